# The paper's clustering.
_target_: cotstates.states.clustering.KMeans
k_clu: 5  # or auto: the highest silhouette from 2 to 12
starts: 10

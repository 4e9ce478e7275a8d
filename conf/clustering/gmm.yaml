# Gaussians with diagonal covariances, for states of unequal spread.
_target_: cotstates.states.clustering.GaussianMixture
k_clu: 5  # or auto: the highest silhouette from 2 to 12
starts: 3

# The traces' step_labels are the states.
_target_: cotstates.states.clustering.Labels
k_clu: auto  # a number must equal the number of labels

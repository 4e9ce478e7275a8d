# Learn from the traces that have step_labels, and label the rest.
_target_: cotstates.states.clustering.Probe
k_clu: auto  # a number must equal the number of labels
prior_variance: 3.0  # lower regularises more

# Token states averaged over each step.
_target_: cotstates.embedding.pooled.Pooled
layer: 0.6
random_weights: false

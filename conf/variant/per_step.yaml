# @package _global_
# Each step's own Gram matrix, not the running sum.
variant: per_step
embedding:
  _target_: cotstates.embedding.spectral.SpectralStep

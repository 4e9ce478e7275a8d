# @package _global_
# A narrower projection.
variant: projection_64
embedding:
  projection_dim: 64

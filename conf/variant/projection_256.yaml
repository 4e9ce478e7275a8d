# @package _global_
# A wider projection.
variant: projection_256
embedding:
  projection_dim: 256

# @package _global_
# Another draw of the projection.
variant: projection_seed
embedding:
  projection_seed: 1

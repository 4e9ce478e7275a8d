# @package _global_
# Token states from 0.6 of the depth.
variant: middle_layer
embedding:
  layer: 0.6

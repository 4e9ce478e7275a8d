# @package _global_
# Control: an untrained reader.
variant: random_weights
embedding:
  random_weights: true

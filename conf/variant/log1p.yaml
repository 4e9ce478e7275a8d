# @package _global_
# The eigenvalues on a log scale.
variant: log1p
embedding:
  transform: log1p

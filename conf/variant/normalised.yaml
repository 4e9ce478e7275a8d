# @package _global_
# The eigenvalues as shares of their sum.
variant: normalised
embedding:
  transform: normalised

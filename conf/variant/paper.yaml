# @package _global_
# The baseline, with nothing changed.
variant: paper

# @package _global_
# Rollouts start in every state alike.
variant: uniform_start
simulation:
  start: uniform

# @package _global_
# The Slurm path on this machine, a process a shard, to try it out. Needs the `slurm` extra.
defaults:
  - base
  - override /hydra/launcher: submitit_local
  - _self_

shard:
  count: 2
hydra:
  launcher:
    timeout_min: 240

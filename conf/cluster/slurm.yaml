# @package _global_
# A Slurm array job with a GPU for each shard. Needs the `slurm` extra.
defaults:
  - base
  - override /hydra/launcher: submitit_slurm
  - _self_

hydra:
  launcher:
    gpus_per_node: 1
    cpus_per_task: 4
    mem_gb: 48
    timeout_min: 240
    max_num_timeout: 3  # a requeued shard resumes from the cache

# @package _global_
# Search the ranges on the command line for the highest `objective`. Needs the `optuna` extra.
defaults:
  - override /hydra/sweeper: optuna

objective: stability_ari

hydra:
  mode: MULTIRUN
  sweeper:
    direction: maximize    # Optuna's own default is to minimise
    n_jobs: 1
    max_failure_rate: 1.0  # a failed trial does not end the search
    sampler:
      seed: 0

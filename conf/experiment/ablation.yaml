# @package _global_
# One change from the paper at a time, on identical traces. The variants are in variant/.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      variant: >-
        paper,per_step,projection_64,projection_256,projection_seed,middle_layer,
        log1p,normalised,uniform_start,token_count,random_weights

# @package _global_
# A grid over the paper's two sizes. The model reads once.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      embedding.k_eig: 16,32,64
      clustering.k_clu: 3,4,5,8

# @package _global_
# The paper's three models on its six data sets, each fitted apart. The paper gives no sample
# size, token limit or decoding, so those are ours. Each model's commit is pinned in
# cotstates.llm.revisions, and each data set's split and answer rule in its own file.
defaults:
  - override /segmentation: markers

model:
  dtype: bfloat16
dataset:
  sample: 500  # all of MATH-500
  seed: 0
  instruction: Let's solve this problem step-by-step.
generation:
  max_new_tokens: 1024
  temperature: 0.0

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: gemma2_2b,llama3_2_3b,qwen2_5_7b
      dataset: gsm8k,math,hotpotqa,musique,csqa,socialiqa

# A reasoning model. To generate with it, raise generation.max_new_tokens to many thousands.
defaults: [base, _self_]

name: deepseek-ai/DeepSeek-R1-Distill-Qwen-7B

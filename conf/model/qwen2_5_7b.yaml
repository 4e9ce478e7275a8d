# The paper's Qwen.
defaults: [base, _self_]

name: Qwen/Qwen2.5-7B-Instruct

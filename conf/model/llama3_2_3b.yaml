# The paper's Llama. Gated: run hf auth login.
defaults: [base, _self_]

name: meta-llama/Llama-3.2-3B-Instruct

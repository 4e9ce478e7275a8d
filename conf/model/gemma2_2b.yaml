# The paper's Gemma 2B, if it means the second generation. Gated: run hf auth login.
defaults: [base, _self_]

name: google/gemma-2-2b-it

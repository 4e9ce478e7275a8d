# The paper's Gemma 2B, if it means the first generation. Gated: run hf auth login.
defaults: [base, _self_]

name: google/gemma-2b-it

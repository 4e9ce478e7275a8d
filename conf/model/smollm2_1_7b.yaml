# Near the size of the paper's Gemma 2B, and can do GSM8K. It needs no login.
defaults: [base, _self_]

name: HuggingFaceTB/SmolLM2-1.7B-Instruct

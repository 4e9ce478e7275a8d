# Writes usable steps and still runs on a laptop.
defaults: [base, _self_]

name: HuggingFaceTB/SmolLM2-360M-Instruct

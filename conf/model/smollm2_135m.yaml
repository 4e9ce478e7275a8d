# The quickest reader on a CPU.
defaults: [base, _self_]

name: HuggingFaceTB/SmolLM2-135M-Instruct

# It thinks unless +model.template_options.enable_thinking=false, and needs no login.
defaults: [base, _self_]

name: HuggingFaceTB/SmolLM3-3B

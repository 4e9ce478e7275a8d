# 48 model-written questions that ship with the package: arithmetic, commonsense, multi-hop.
defaults: [base, _self_]

name: starter
bundled: starter.jsonl
fields:
  context: context
  options: options

# Traces that you have already: dataset=traces dataset.path=traces.jsonl
defaults: [base, _self_]

name: traces
holds: traces

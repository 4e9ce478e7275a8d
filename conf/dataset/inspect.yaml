# An Inspect log in JSON.
defaults: [base, _self_]

name: inspect
holds: traces
records: samples
fields:
  messages: messages
  answer: [target]
  correct: [scores.*.value]
  model: [output.model]
  truncated: [output.choices.0.stop_reason]

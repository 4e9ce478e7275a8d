# The samples file of lm_eval --log_samples, which repeats a document for each filter.
defaults: [base, _self_]

name: lm_eval
holds: traces
one_per_id: true
fields:
  id: doc_id
  question: [doc.question, doc.problem, doc.input, arguments.gen_args_0.arg_0, arguments.0.0]
  prompt: [arguments.gen_args_0.arg_0, arguments.0.0]
  response: resps.0
  answer: [target]
  # Its scores differ by filter and call an unreadable answer wrong, so the traces are graded anew.
  correct: null

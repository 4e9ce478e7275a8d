# Your own questions: dataset=questions dataset.path=questions.csv
defaults: [base, _self_]

name: questions
fields:
  context: context
  options: [options, choices.text, choices]

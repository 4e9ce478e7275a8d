# CommonsenseQA, five options. Paths are listed as [original release, Hub].
defaults: [base, _self_]

name: csqa
hub: {id: tau/commonsense_qa}
split: validation
grader: choice
required: [options]
fields:
  question: [question.stem, question]
  options: [question.choices.*.text, choices.text]
  answer: [answerKey]

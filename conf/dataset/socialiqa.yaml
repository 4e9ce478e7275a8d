# SocialIQA, three options. The original release has a letter, and the Hub a number from 1.
defaults: [base, _self_]

name: socialiqa
hub: {id: lighteval/siqa}
split: validation
grader: choice
first_option: 1
required: [context, options]
fields:
  context: context
  options: answerA+answerB+answerC
  answer: [correct, label]

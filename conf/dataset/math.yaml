# Competition mathematics. Where a row has no answer field, it is the box in the solution.
defaults: [base, _self_]

name: math
hub: {id: HuggingFaceH4/MATH-500}
split: test
grader: math
fields:
  id: [unique_id, id]
  question: problem
  answer: [answer, solution]

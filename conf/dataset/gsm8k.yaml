# Grade-school arithmetic. The answer is what follows #### in the solution.
defaults: [base, _self_]

name: gsm8k
hub: {id: openai/gsm8k, config: main}
split: test
grader: number

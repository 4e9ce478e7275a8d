# Two-hop questions over ten passages. Paths are listed as [Hub, original release].
defaults: [base, _self_]

name: hotpotqa
hub: {id: hotpotqa/hotpot_qa, config: distractor}
split: validation
grader: text
required: [context]
fields:
  id: [id, _id]
  titles: [context.title, context.*.0]
  context: [context.sentences, context.*.1]

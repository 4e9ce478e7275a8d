# Questions of two to four hops over twenty passages. The Hub copy is unofficial.
defaults: [base, _self_]

name: musique
hub: {id: dgslibisey/MuSiQue}
split: validation
grader: text
required: [context]
fields:
  titles: paragraphs.*.title
  context: paragraphs.*.paragraph_text
  aliases: [answer_aliases]

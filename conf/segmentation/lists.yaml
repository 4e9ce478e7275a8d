# At the top-level items of numbered or bulleted lists.
rule: lists
pattern: null
part: all  # or thinking, answer

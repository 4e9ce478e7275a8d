# At the ends of sentences and lines.
rule: sentences
pattern: null
part: all  # or thinking, answer

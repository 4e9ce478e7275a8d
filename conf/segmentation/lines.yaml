# At line breaks.
rule: lines
pattern: null
part: all  # or thinking, answer

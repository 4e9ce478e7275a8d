# At blank lines.
rule: paragraphs
pattern: null
part: all  # or thinking, answer

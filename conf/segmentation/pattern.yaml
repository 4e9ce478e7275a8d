# At the matches of a regular expression: segmentation.pattern='^Thought:'
rule: pattern
pattern: null
part: all  # or thinking, answer

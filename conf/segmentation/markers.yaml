# The paper's rule: at "Step 1:" markers, or at paragraphs in a trace with fewer than two.
rule: markers
pattern: null
part: all  # or thinking, answer

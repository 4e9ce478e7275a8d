# Make the model answer before its first step, and at places along its reasoning.
_target_: cotstates.interventions.settings.Answer
cue: auto            # "The final answer is", and an open box for a number or a formula; or your words
max_new_tokens: 256  # a bound: an answer is written until its line or its box closes
traces: null         # how many traces; null is all
places: auto         # each step, but ever further apart in a long trace; steps, paragraphs or a number

# Sample continuations from before the first step, and after each.
_target_: cotstates.interventions.settings.Branch
rollouts: 8       # continuations from each place
traces: 12        # how many traces; null is all
temperature: auto # 0.7 or, for a model that thinks, that of its traces
steps: 40         # a longer trace is branched around so many steps, evenly spread; null is all

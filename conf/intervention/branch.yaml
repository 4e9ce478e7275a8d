# Sample continuations from before the first step, and after each.
_target_: cotstates.interventions.settings.Branch
rollouts: 8       # continuations from each place
traces: 12        # how many traces; null is all
temperature: 0.7

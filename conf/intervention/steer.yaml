# Generate traces while steering toward a state of an earlier run, whose method they take.
_target_: cotstates.interventions.settings.Steer
run: null         # required: that run's folder
state: null       # required: a state's number or name, or a list such as [verify,reflect]
strength: toward  # or away: the strongest push that a pilot finds fluent; or a number, below 0 away
direction: state  # with its control, a random direction of the same norm; random is that alone
seed: 0           # of the random direction

# Write new traces while pushing toward a state of an earlier run, whose method they take.
_target_: cotstates.interventions.settings.Steer
run: null         # required: that run's folder
state: null       # required: a state's number or name
strength: 1.0     # times the state's mean vector less that of all steps; below 0 pushes away
direction: state  # or random: the control, of the same norm
seed: 0           # of the random direction

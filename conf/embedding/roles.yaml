# The pooled recipe that follows what a step does rather than where it stands: docs/roles.md.
defaults: [pooled, _self_]

layer: 0.55
opening_weight: 0.5
last_weight: 0.7
standardise: true

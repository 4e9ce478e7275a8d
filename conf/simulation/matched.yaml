# Each rollout takes the first state and the length of a real trace. For long traces.
_target_: cotstates.chain.Simulation
horizon: null
rollouts: 10000
start: empirical
matched: true

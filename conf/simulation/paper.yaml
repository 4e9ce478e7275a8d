# The paper's rollouts: ten steps from the most frequent first state.
_target_: cotstates.chain.Simulation
horizon: 10
rollouts: 10000
start: common  # or uniform, empirical
matched: false

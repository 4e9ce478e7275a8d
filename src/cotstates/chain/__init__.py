"""The Markov chain over states: estimation, rollouts and validation."""

"""The Markov chain over states: estimation, rollouts and validation."""

from cotstates.chain.markov import Chain, fit_chain
from cotstates.chain.simulation import Simulation

__all__ = ["Chain", "Simulation", "fit_chain"]

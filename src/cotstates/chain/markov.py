"""A first-order Markov chain, fitted to sequences of states."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from cotstates.arrays import Floats, Ints
from cotstates.chain import prediction
from cotstates.chain.positions import locate_states
from cotstates.chain.sequences import Sequences, transition_matrix
from cotstates.chain.simulation import Simulation, plan_rollouts, roll_out
from cotstates.errors import require

PAPER = Simulation()


@dataclass(frozen=True, eq=False, repr=False)
class Chain:
    """A fitted chain over the states 0 to k-1. Make one with `fit_chain`."""

    _sequences: Sequences

    @property
    def counts(self) -> Ints:
        """(k, k) transitions seen from the row's state to the column's."""
        return self._sequences.counts.copy()

    @property
    def matrix(self) -> Floats:
        """(k, k) P, the row-normalised counts. A state that is never left loops on itself."""
        return transition_matrix(self.counts)

    @property
    def log_likelihood(self) -> float:
        """The sum of C log P, in nats, given the first states."""
        return float(xlogy(self.counts, self.matrix).sum())

    @property
    def stationary(self) -> Floats:
        """(k,) pi = pi P. Where there are several, the one reached from the real first states."""
        # Staying put half the time leaves pi as it is, and lets a periodic chain settle.
        limit: Floats = (self.matrix + np.eye(self._sequences.k)) / 2
        for _ in range(64):
            limit = transition_matrix(limit @ limit)
        settled: Floats = limit[self._sequences.first_states].mean(0)
        return settled

    @property
    def real_positions(self) -> Floats:
        """(k,) each state's mean step index, from 1; NaN for a state with no step."""
        return self._sequences.real_positions()

    def expected_positions(self, simulation: Simulation = PAPER) -> Floats:
        """(k,) the exact mean index of each state's visits in rollouts; NaN if it has none."""
        return locate_states(self._sequences, simulation).expected

    def rollouts(self, simulation: Simulation = PAPER, *, seed: int = 0) -> Ints:
        """(rollouts, longest) simulated states, with -1 after the end of a shorter rollout."""
        rng = np.random.default_rng(seed)
        plan = plan_rollouts(self._sequences, simulation)
        paths = np.full((simulation.rollouts, plan.lengths[-1]), -1)
        for column, states in enumerate(roll_out(self.matrix, plan, simulation.rollouts, rng)):
            paths[: len(states), column] = states
        return rng.permutation(paths)

    def surprise(self, sequence: ArrayLike) -> Floats:
        """(len(sequence),) the bits of the transition into each step; NaN for the first.

        The counts are smoothed, so a transition that was never seen costs a finite amount.
        """
        return prediction.surprise(self.counts, _gather([sequence], self._sequences.k))

    def __repr__(self) -> str:
        return f"Chain({self._sequences.k} states, {self.counts.sum()} transitions)"


def fit_chain(sequences: Iterable[ArrayLike], n_states: int | None = None) -> Chain:
    """Fit a chain to sequences of states, such as `[[0, 0, 1], [0, 1, 2, 2]]`.

    No transition crosses from one sequence to the next, and empty sequences are skipped.
    `n_states` defaults to the highest state plus one.
    """
    return Chain(_gather(sequences, n_states))


def _gather(sequences: Iterable[ArrayLike], n_states: int | None) -> Sequences:
    arrays = [array for array in map(np.asarray, sequences) if array.size]
    require(arrays, "a chain needs at least one sequence with a step")
    require(
        all(array.ndim == 1 and array.dtype.kind in "iu" for array in arrays),
        "each sequence must be a flat list of whole numbers, as in [[0, 0, 1], [0, 1]]",
    )
    states = np.concatenate(arrays, dtype=np.int64, casting="unsafe")
    k = int(states.max()) + 1 if n_states is None else n_states
    require(states.min() >= 0, f"states are numbered from 0, but one is {states.min()}")
    require(states.max() < k, f"state {states.max()} does not fit in a chain of {k} states")
    return Sequences(states=states, lengths=np.array([len(array) for array in arrays]), k=k)

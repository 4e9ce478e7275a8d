"""Sequences of states, laid end to end, and the counts taken from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from cotstates.arrays import Floats, Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class Sequences:
    """The states of every trace."""

    states: Ints
    """(n_steps,) from 0 to k-1."""
    lengths: Ints
    """(n_traces,) each at least 1."""
    k: int

    @cached_property
    def trace(self) -> Ints:
        """(n_steps,) which trace each step is in."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def position(self) -> Ints:
        """(n_steps,) the step's index in its trace, from 1."""
        first_row: Ints = np.cumsum(self.lengths) - self.lengths
        return np.arange(1, len(self.states) + 1) - first_row[self.trace]

    @cached_property
    def first_states(self) -> Ints:
        first: Ints = self.states[self.position == 1]
        return first

    @cached_property
    def last_states(self) -> Ints:
        return self.states[np.cumsum(self.lengths) - 1]

    @cached_property
    def arrivals(self) -> Ints:
        """(n_transitions,) the row of the step that each transition leads to."""
        return np.flatnonzero(self.position > 1)

    @cached_property
    def cells(self) -> Ints:
        """(n_transitions,) each transition i -> j as i * k + j."""
        return self.states[self.arrivals - 1] * self.k + self.states[self.arrivals]

    @cached_property
    def counts(self) -> Ints:
        """(k, k) C[i, j], the consecutive pairs i -> j within a trace."""
        return np.bincount(self.cells, minlength=self.k**2).reshape(self.k, self.k)

    @cached_property
    def sizes(self) -> Ints:
        """(k,) the steps in each state."""
        return np.bincount(self.states, minlength=self.k)

    def real_positions(self) -> Floats:
        """(k,) the mean step index of each state: sum of t over S_c, divided by |S_c|."""
        return ratio(np.bincount(self.states, self.position, self.k), self.sizes)

    def counts_by_trace(self) -> csr_array:
        """(n_traces, k * k) each trace's own C, flattened."""
        return tally(self.trace[self.arrivals], self.cells, (len(self.lengths), self.k**2))

    def visits_by_trace(self, weights: Ints | None = None) -> csr_array:
        """(n_traces, k) each trace's steps in each state, or the sum of their weights."""
        return tally(self.trace, self.states, (len(self.lengths), self.k), weights)


def tally(
    rows: Ints, columns: Ints, shape: tuple[int, int], weights: Floats | Ints | None = None
) -> csr_array:
    """A sparse table of how often each (row, column) occurs, or the sum of its weights."""
    values = np.ones(len(rows)) if weights is None else weights.astype(float)
    return csr_array((values, (rows, columns)), shape=shape)


def ratio(top: Floats | Ints, bottom: Floats | Ints) -> Floats:
    """top / bottom, and NaN where the bottom is 0."""
    return top / np.where(bottom == 0, np.nan, bottom)


def transition_matrix(counts: Floats | Ints) -> Floats:
    """(..., k, k) P[i, j] = C[i, j] / sum of C[i, :]. A state never left loops on itself."""
    totals = counts.sum(-1, keepdims=True)
    return np.where(totals > 0, ratio(counts, totals), np.eye(counts.shape[-1]))

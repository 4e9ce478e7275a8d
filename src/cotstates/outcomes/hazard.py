"""A logistic model of going wrong at each step, if all before it were right.

With one step a trace it is a plain logistic regression.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from cotstates.arrays import Bools, Floats, Ragged


@dataclass(frozen=True, kw_only=True)
class Truth:
    """What is known of each step. A step in neither is not learnt from."""

    is_right: Bools
    is_suspect: Bools
    """One of a trace's suspects is its first error. With `first_error` there is only one."""


@dataclass(frozen=True)
class Hazard:
    weights: Floats
    """For the raw features, and last the intercept."""

    @classmethod
    def fit(cls, x: Floats, steps: Ragged, truth: Truth, *, priors: Floats, rising: Bools) -> Self:
        """`priors` are the spreads of the standardised weights; `rising` ones stay above 0."""
        used = truth.is_right | truth.is_suspect
        x, is_suspect = x[used], truth.is_suspect[used]
        centre, scale = x.mean(0), scale_for(x, priors)
        design = np.column_stack([(x - centre) * scale, np.ones(len(x))])
        _, trace = np.unique(steps.trace_index[used][is_suspect], return_inverse=True)

        def loss(weights: Floats) -> tuple[float, Floats]:
            logits = design @ weights
            costs, slopes = np.logaddexp(0, logits), expit(logits)  # of a step's being right
            totals = np.bincount(trace, costs[is_suspect]).clip(1e-12, 600)
            slopes[is_suspect] /= -np.expm1(totals)[trace]
            value = costs[~is_suspect].sum() - np.log(-np.expm1(-totals)).sum()
            shrunk = np.append(weights[:-1], 0)
            return value + shrunk @ shrunk / 2, design.T @ slopes + shrunk

        found = best_weights(loss, np.append(rising, False))
        return cls(np.append(found[:-1] * scale, found[-1] - (found[:-1] * scale) @ centre))

    def first_error(self, x: Floats, steps: Ragged) -> Floats:
        """(n_steps,) the chance that each is its trace's first error."""
        logits = np.round(x @ self.weights[:-1] + self.weights[-1], 9)  # equal rows must tie
        costs = np.logaddexp(0, logits)
        before = np.cumsum(costs) - costs
        before = np.where(
            steps.position == 1, 0, before - before[steps.first_row][steps.trace_index]
        )
        return np.asarray(expit(logits) * np.exp(-before))


def scale_for(x: Floats, priors: Floats) -> Floats:
    """What gives each column the spread of its prior. A constant one gets 0."""
    spread = x.std(0)
    return priors / np.where(spread > 1e-9 * (np.abs(x.mean(0)) + 1e-9), spread, np.inf)


def best_weights(loss: Callable[[Floats], tuple[float, Floats]], rising: Bools) -> Floats:
    """`loss` also gives its gradient."""
    bounds = [(0, None) if only_up else (None, None) for only_up in rising]
    found = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, method="L-BFGS-B")
    return np.asarray(found.x)

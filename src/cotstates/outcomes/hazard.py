"""A logistic model of going wrong at each step, if all before it were right.

With one step a trace it is a plain logistic regression.
"""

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
        centre, spread = x.mean(0), x.std(0)
        scale = priors / np.where(spread > 1e-9 * (np.abs(centre) + 1e-9), spread, np.inf)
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

        bounds = [(0, None) if only_up else (None, None) for only_up in [*rising, False]]
        found = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, method="L-BFGS-B").x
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

"""Values with 95% intervals over questions. With too few questions the ends are NaN."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from cotstates.arrays import Bools, Floats, Ints
from cotstates.evidence.pieces import Evidence, with_intervals
from cotstates.stats.resampling import MIN_QUESTIONS, bootstrap_weights, interval, mean_intervals


class Estimate(NamedTuple):
    value: float
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan
    """For the value being 0, where that was tested."""

    def named(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def with_estimates(names: Iterable[str], estimates: Sequence[Estimate]) -> Evidence:
    ends = np.array([(each.low, each.high) for each in estimates])
    return with_intervals(names, [each.value for each in estimates], ends)


def means(
    questions: Ints, columns: Sequence[Floats | Bools], seed: int, weights: Ints | None = None
) -> list[Estimate]:
    values = [float(np.average(column, weights=weights)) for column in columns]
    if len(np.unique(questions)) < MIN_QUESTIONS:
        return list(map(Estimate, values))
    ends = mean_intervals(questions, columns, seed, weights)
    return [Estimate(value, *each) for value, each in zip(values, ends, strict=True)]


def bootstrapped(statistic: Callable[[Floats], Floats], n: int, seed: int) -> list[Estimate]:
    """`statistic` maps (n_resamples, n) weights of the questions to (n_resamples, n_values)."""
    (values,) = statistic(np.ones((1, n)))
    if n < MIN_QUESTIONS:
        return list(map(Estimate, values))
    lows, highs = interval(np.vstack(list(map(statistic, bootstrap_weights(n, seed)))), n)
    return list(map(Estimate, values, lows, highs))


def jackknifed(statistic: Callable[[Bools], float], questions: Ints, n_telling: int) -> Estimate:
    """For a statistic of the kept rows that a question drawn twice would distort.

    `n_telling` counts the questions that it really rests on, and sets the degrees of freedom.
    """
    value = statistic(np.ones(len(questions), bool))
    if n_telling < MIN_QUESTIONS:
        return Estimate(value)
    without = np.array([statistic(questions != each) for each in np.unique(questions)])
    error = np.sqrt((len(without) - 1) * without.var())
    if not error > 1e-12:
        return Estimate(value)
    student = stats.t(n_telling - 1)
    reach = student.ppf(0.975) * error
    return Estimate(value, value - reach, value + reach, 2 * student.sf(abs(value) / error))

"""How well risks rank wrong traces above right ones, with intervals over questions."""

from collections.abc import Mapping

import numpy as np
from scipy import stats

from cotstates.arrays import Bools, Floats, Ints
from cotstates.evidence.correctness import WIDENING, auroc
from cotstates.stats.resampling import bootstrap_weights, interval

Draws = dict[str, Floats]
"""For each model, its score and then that of each resample."""


def overall(risks: Mapping[str, Floats], wrong: Bools, questions: Ints, seed: int) -> Draws:
    _, question = np.unique(questions, return_inverse=True)
    batches = [np.ones((1, question.max() + 1))]
    batches += bootstrap_weights(int(question.max()) + 1, seed, width=len(wrong))
    return {
        name: np.concatenate([auroc(risk, wrong, draws[:, question]) for draws in batches])
        for name, risk in risks.items()
    }


def mixed_questions(wrong: Bools, questions: Ints) -> list[Ints]:
    """The rows of each question that has both a right and a wrong trace."""
    return [rows for rows in by_question(questions) if 0 < wrong[rows].sum() < len(rows)]


def by_question(questions: Ints) -> list[Ints]:
    order = np.argsort(questions, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(questions[order])) + 1)


def within(risks: Mapping[str, Floats], wrong: Bools, mixed: list[Ints], seed: int) -> Draws:
    """The mean of each question's own AUROC."""

    def own(risk: Floats, is_wrong: Bools) -> float:
        n = is_wrong.sum()
        return float((stats.rankdata(risk)[is_wrong].mean() - (n + 1) / 2) / (len(risk) - n))

    each = {
        n: np.array([own(risk[rows], wrong[rows]) for rows in mixed]) for n, risk in risks.items()
    }
    return resampled_means(each, np.arange(len(mixed)), seed)


def resampled_means(values: Mapping[str, Floats], questions: Ints, seed: int) -> Draws:
    _, question = np.unique(questions, return_inverse=True)
    sums = np.column_stack([np.bincount(question, each) for each in (None, *values.values())])
    batches = [np.ones((1, len(sums))), *bootstrap_weights(len(sums), seed)]
    totals = np.vstack([draws @ sums for draws in batches])
    return dict(zip(values, (totals[:, 1:] / totals[:, :1]).T, strict=True))


def estimate(
    name: str, draws: Floats, n_questions: int, *, is_gain: bool = False, is_learnt: bool = True
) -> dict[str, float]:
    """A value and its interval, which is wider for what the same questions also trained."""
    ends = interval(draws[1:], n_questions)
    ends = draws[0] + (WIDENING if is_learnt else 1) * (ends - draws[0])
    low, high = ends.clip(-1 if is_gain else 0, 1)
    return {name: float(draws[0]), f"{name}_low": float(low), f"{name}_high": float(high)}


def p_of_gain(draws: Floats, n_questions: int, *, is_learnt: bool = True) -> float:
    """Twice the chance of so high a gain where there is none, from the spread of its resamples."""
    if np.isnan(draws[1:]).all():
        return np.nan
    spread = np.nanstd(draws[1:]) * (WIDENING if is_learnt else 1)
    t = draws[0] / max(spread, 1e-12) * np.sqrt(1 - 1 / n_questions)
    return float(min(1, 2 * stats.t.sf(t, n_questions - 1)))

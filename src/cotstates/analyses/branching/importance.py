"""Which steps mattered: how each changes the share of continuations that end right.

This is resampling importance, after Bogdan et al. (2025). A step's noise floor comes from an exact
permutation test of the continuations before it against those after, by the mid-p (Lancaster, 1961).

A continuation that is cut off, unreadable or refused is neither right nor wrong. Those that come to
an answer may be the easy ones, so where one side of a step has fewer, the test gives it the missing
answers that shrink the change most: the worst case of monotone selection, as in Lee (2009).
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

from cotstates.analyses.evidence import Evidence, left_out, measured, withheld
from cotstates.analyses.interventions.points import Points
from cotstates.arrays import Bools, Floats, Ints
from cotstates.stats.blocks import comparable, ratio
from cotstates.stats.estimate import ALPHA, Estimate
from cotstates.stats.estimators import bounded_mean, jackknife, widened
from cotstates.stats.permutation import holm
from cotstates.stats.resampling import count_questions, enough_questions

POSITION_BINS = 10
_SHARES = ("important_step_share", "control_important_step_share", "important_step_excess")


def step_importance(points: Points, is_right: Floats | Bools, states: Ints) -> Evidence:
    """The tables `branches` and `importance`, and the share of steps that clear the noise floor.

    `is_right` is (n_points, rollouts), and NaN for neither. `states` is for the whole corpus.
    """
    n, rows = is_right.shape[1], np.flatnonzero(points.n_new_steps == 1)
    n_right, n_answered = (is_right == 1).sum(1), (~np.isnan(is_right)).sum(1)
    own = points.rows[points.n_new_steps[points.follows_step] == 1]
    counts = np.column_stack(
        [each[at] for at in (rows - 1, rows) for each in (n_right, n_answered)]
    )
    steps = pd.DataFrame([_test_step(*each) for each in counts.tolist()], rows).assign(
        question=points.question[rows],
        state=states[own],
        position=points.corpus.relative_position[own],
    )
    # Too few rollouts test no single step, but their changes still add up to a state's.
    scored = steps[steps["is_tested"] | (counts[:, 1::2] == n).all(1)]
    tested = steps[steps["is_tested"]]
    table = (
        points.table()
        .assign(n_rollouts=n, n_answered=n_answered, share_right=ratio(n_right, n_answered))
        .join(scored[["importance", "noise_floor"]])
        .join(tested[["clears_floor"]].astype("boolean"))
    )
    return (
        Evidence(tables={"branches": table, "importance": _by_state(steps, scored)})
        | measured(n_branched_traces=len(points.spans), n_untested_steps=len(steps) - len(tested))
        | _shares(tested, n)
    )


@cache
def _test_step(
    right_before: int, n_before: int, right_after: int, n_after: int
) -> dict[str, float]:
    """One step, from the counts of right answers and of all answers on each side of it."""
    n, fewer = max(n_before, n_after), min(n_before, n_after)
    if not fewer:
        return _test_step(0, 1, 0, 1)  # which cannot be tested either
    before = min(max(right_after, right_before), right_before + n - n_before)
    after = min(max(before, right_after), right_after + n - n_after)
    floor, noise, chance = permutation_null(before + after, n)
    importance, least = right_after / n_after - right_before / n_before, abs(after - before) / n
    total, known = right_before + right_after, right_before / n_before
    splits = np.arange(total + 1)
    chances = stats.hypergeom.pmf(splits, n_before + n_after, total, n_after)
    return {
        "is_tested": bool(fewer / n > permutation_null(fewer, n)[0] + 1e-9),
        "importance": importance,
        "noise_floor": floor + abs(importance) - least,
        "clears_floor": bool(least > floor + 1e-9),
        "chance": chance,
        "noise": chances @ np.abs(splits / n_after - (total - splits) / n_before),
        "least_excess": least - noise,
        "uncertainty": known * (1 - known),
    }


def _shares(tested: pd.DataFrame, rollouts: int) -> Evidence:
    """The share of steps that clear the floor, the share that chance gives, and the excess."""
    questions = tested["question"].to_numpy()
    if permutation_null(rollouts, rollouts)[0] == 1:
        return left_out(_SHARES, f"with {rollouts} rollouts no step can clear the noise floor")
    if not enough_questions(questions):
        what = "questions in which enough continuations came to an answer"
        return withheld(_SHARES, count_questions(questions), what)
    observed = bounded_mean(questions, tested["clears_floor"].to_numpy())
    # Given each step's answers, its chance of clearing is known exactly.
    chance = float(tested["chance"].mean())
    excess = replace(
        observed,
        value=observed.value - chance,
        low=observed.low - chance,
        high=observed.high - chance,
    )
    return measured(
        important_step_share=observed,
        important_step_excess=excess,
        control_important_step_share=chance,
    )


@cache
def permutation_null(n_right: int, n: int) -> tuple[float, float, float]:
    """Split 2n continuations into two halves in every way, and take the gap in their shares.

    Returns the largest gap that is usual, the mean gap, and the chance of a gap above the usual.
    """
    gaps, chances, mid_p = _splits(n_right, n)
    is_usual = mid_p > _level(n)
    return gaps[is_usual].max(), float(gaps @ chances), chances[~is_usual].sum()


def _splits(n_right: int, n: int) -> tuple[Floats, Floats, Floats]:
    """Each possible gap between the halves, with its hypergeometric probability and its mid-p."""
    in_one_half = np.arange(max(0, n_right - n), min(n, n_right) + 1)
    gaps, which = np.unique(np.abs(2 * in_one_half - n_right), return_inverse=True)
    chances = np.bincount(which, stats.hypergeom.pmf(in_one_half, 2 * n, n_right, n))
    mid_p = np.cumsum(chances[::-1])[::-1] - chances / 2
    return gaps / n, chances.astype(float), mid_p.round(10)


@cache
def _level(n: int) -> float:
    """The mid-p at which the share nearest to `ALPHA` clears, if every answer is a coin toss.

    Few rollouts allow few gaps, so at a mid-p of `ALPHA` itself only half as many would.
    """
    splits = [_splits(n_right, n) for n_right in range(2 * n + 1)]
    chances = [stats.binom.pmf(i, 2 * n, 0.5) * split[1] for i, split in enumerate(splits)]
    levels, which = np.unique(np.concatenate([split[2] for split in splits]), return_inverse=True)
    cleared = np.cumsum(np.bincount(which, np.concatenate(chances)))
    return min(float(levels[np.abs(cleared - ALPHA).argmin()]), 2 * ALPHA)


def _by_state(steps: pd.DataFrame, scored: pd.DataFrame) -> pd.DataFrame:
    """A row for each state. The p-values are corrected for their number (Holm, 1979)."""

    def row(state: int) -> dict[str, float]:
        own, every = scored[scored["state"] == state], steps[steps["state"] == state]
        is_enough = enough_questions(own["question"].to_numpy())
        adjusted = _adjusted_importance(scored, state)
        return {
            "state": state,
            "n_steps": len(own),
            "n_untested": (~every["is_tested"]).sum(),
            "n_clearing": own["clears_floor"].sum(),
            "mean_size": own["importance"].abs().mean() if is_enough else np.nan,
            "mean_noise": own["noise"].mean() if is_enough else np.nan,
            **adjusted.columns("adjusted"),
            "p": adjusted.p,
        }

    table = pd.DataFrame(list(map(row, np.unique(steps["state"]))))
    return table.assign(p_holm=holm(table["p"].to_numpy()))


def _adjusted_importance(steps: pd.DataFrame, state: int) -> Estimate:
    """The state's coefficient in a regression of the change less its noise, on the controls.

    The controls are partialled out (Frisch-Waugh-Lovell), and the interval is the jackknife's.
    It must hold both as observed, which selection inflates, and at its least, which it deflates.
    """
    own, questions = steps["state"].to_numpy() == state, steps["question"].to_numpy()
    position, excess = steps["position"].to_numpy(), steps["importance"].abs() - steps["noise"]
    # States often follow position, and a curve alone would compare them where they never meet.
    bins = (position * POSITION_BINS).astype(int)
    meets = comparable(own, ~own, bins)
    if not (n_informing := min(count_questions(questions, side & meets) for side in (own, ~own))):
        return Estimate()
    controls = [
        bins[:, None] == np.unique(bins),
        position,
        position**2,
        steps["uncertainty"].to_numpy(),
    ]
    columns = np.column_stack([own, excess, steps["least_excess"], *controls])
    by_question = [columns[questions == each] for each in np.unique(questions)]
    grams = np.array([np.zeros((columns.shape[1],) * 2), *(each.T @ each for each in by_question)])
    grams = grams.sum(0) - grams  # all the questions, then all but each
    inverse = np.linalg.pinv(grams[:, 3:, 3:], rtol=1e-11, hermitian=True)
    residual = (grams[:, :1, :3] - grams[:, :1, 3:] @ inverse @ grams[:, 3:, :3])[:, 0]
    coefficients = residual[:, 1:] / np.where(residual[:, :1] > 1e-6, residual[:, :1], np.nan)
    observed, least = (jackknife(each[0], each[1:], n_informing) for each in coefficients.T)
    if np.isnan(observed.p + least.p):
        return Estimate(observed.value, n_questions=observed.n_questions)
    p = max(observed.p, least.p) if observed.value * least.value > 0 else 1.0
    return replace(widened(observed, least.low, least.high), p=p)

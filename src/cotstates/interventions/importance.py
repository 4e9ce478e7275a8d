"""Which steps mattered: how each changes the share of continuations that end right."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

from cotstates.arrays import Bools, Floats, Ints
from cotstates.evidence.pieces import Evidence, measured, warning
from cotstates.interventions.estimates import jackknifed, means, with_estimates
from cotstates.interventions.points import Points
from cotstates.stats.permutation import holm

ALPHA = 0.05
_SHARES = ("important_step_share", "control_important_step_share", "important_step_excess")


def weigh_steps(points: Points, is_right: Bools, states: Ints, seed: int) -> Evidence:
    """`is_right` is (n_places, rollouts), and `states` has a row for each step of the corpus."""
    n, n_right, steps = is_right.shape[1], is_right.sum(1), points.follows_step
    before, after = np.roll(n_right, 1)[steps], n_right[steps]
    floor, noise, chance = np.array([by_chance(int(total), n) for total in before + after]).T
    importance = (after - before) / n
    clears = np.abs(importance) > floor + 1e-9
    table = points.table().assign(n_rollouts=n, share_right=n_right / n)
    columns = {"importance": importance, "noise_floor": floor, "clears_floor": clears}
    table = table.join(pd.DataFrame(columns, np.flatnonzero(steps)))

    questions = points.question[steps]
    place, known = points.corpus.place[points.rows], before / n
    controls = np.column_stack([np.ones(len(place)), place, place**2, known * (1 - known)])
    by_state = _by_state(
        np.abs(importance), noise, clears, controls, states[points.rows], questions
    )
    evidence = (
        Evidence(tables={"branches": table.astype({"clears_floor": "boolean"})})
        | Evidence(tables={"importance": by_state})
        | measured(n_branched_traces=len(points.spans))
        | with_estimates(_SHARES, means(questions, [clears, chance, clears - chance], seed))
    )
    if by_chance(n, n)[0] == 1:
        evidence |= warning(f"With {n} rollouts no step can clear the noise floor; 8 are usual.")
    return evidence


@cache
def by_chance(n_right: int, n: int) -> tuple[float, float, float]:
    """Split 2n continuations into two halves in every way, and take the gap in their shares.

    Returns the largest gap that is usual, the mean gap, and the chance of a gap above the usual.
    """
    gaps, chances, mid_p = _splits(n_right, n)
    is_usual = mid_p > _level(n)
    return gaps[is_usual].max(), float(gaps @ chances), chances[~is_usual].sum()


def _splits(n_right: int, n: int) -> tuple[Floats, Floats, Floats]:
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


def _by_state(
    sizes: Floats, noise: Floats, clears: Bools, controls: Floats, states: Ints, questions: Ints
) -> pd.DataFrame:
    def row(state: int) -> dict[str, float]:
        own = states == state

        def lead(kept: Bools) -> float:
            design = np.column_stack([own, controls])[kept]
            fit, _, rank, _ = np.linalg.lstsq(design, (sizes - noise)[kept])
            return float(fit[0]) if rank > np.linalg.matrix_rank(design[:, 1:]) else np.nan

        n_telling = min(len(np.unique(questions[side])) for side in (own, ~own))
        adjusted = jackknifed(lead, questions, n_telling)
        return {
            "state": state,
            "n_steps": own.sum(),
            "n_clearing": clears[own].sum(),
            "mean_size": sizes[own].mean(),
            "mean_noise": noise[own].mean(),
            **adjusted.named("adjusted"),
            "p": adjusted.p,
        }

    table = pd.DataFrame(list(map(row, np.unique(states))))
    return table.assign(p_holm=holm(table["p"].to_numpy()))

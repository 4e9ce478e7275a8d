"""What steering changed, question by question, with broken text told apart.

A large enough vector in any direction breaks the model, and broken text can look like any state.
So an effect is claimed only among intact pairs, and only against a random direction as well.
"""

from typing import Any, Literal

import numpy as np
import pandas as pd

from cotstates.analyses.evidence import Evidence, measured, warning, withheld
from cotstates.analyses.steering.generation import MOST_GROWTH
from cotstates.arrays import Bools, Floats, Ints
from cotstates.stats.blocks import ratio
from cotstates.stats.estimate import Estimate, columns_of
from cotstates.stats.estimators import (
    DIFFERENCE_BOUNDS,
    bootstrap_estimates,
    bootstrap_means,
    bounded_mean,
    few_questions_differ,
    widened,
)
from cotstates.stats.resampling import MIN_QUESTIONS, count_questions

BROKEN_LOOP_SHARE = 0.2
"""A trace with this share of its tokens in loops is broken."""
BROKEN_LOGPROB_DROP = 1.0
"""So is one that the unsteered model finds this many nats a token less likely than its twin."""
MOST_BROKEN = 0.5
"""With a larger share of broken traces, no effect is claimed."""
PAIR = ["question", "sample"]
"""The columns that pair a trace with its twin in another condition."""
MEASURES = {
    "share": ("state_tokens", "n_tokens"),
    "intact_share": ("state_tokens", "n_tokens"),
    "length": ("n_tokens", "one"),
    "accuracy": ("correct", "graded"),
    "cut_off_share": ("cut_off", "one"),
    "loop_share": ("loop_tokens", "n_tokens"),
    "logprob": ("total_logprob", "scored_tokens"),
    "broken_share": ("broken", "one"),
}
"""Each is a ratio of two sums over traces.

`intact_share` takes the pairs with no broken trace, and `accuracy` those of right or wrong ones.
"""
THINKING = "thinking_ratio"
"""One more measure: the length of the thinking over its twin's; or of all, if neither thinks."""
UNBOUNDED = ("length", "logprob")
_QUESTIONS = {
    "intact_share": "questions with a pair of intact traces",
    THINKING: "questions with a pair of intact traces",
    "accuracy": "questions with a pair of answers that are right or wrong",
}

Effect = Literal["broken", "too few", "none", "more", "less"]
Claim = Effect | Literal["no control", "too few controls", "as random"]


def steering_effects(
    steered: pd.DataFrame, unsteered: pd.DataFrame, seed: int, control: pd.DataFrame | None = None
) -> Evidence:
    """The tables and the metrics of a steered run.

    Each condition has a row a trace, with `PAIR`, `seen` and the columns that `MEASURES` sums.
    `control` was generated with a random vector of the same norm.
    """
    steered, unsteered = _with_broken(steered, unsteered), _with_broken(unsteered, unsteered)
    table = paired_changes(steered, unsteered, seed)
    sides = pd.concat([steered.assign(steered=True), unsteered.assign(steered=False)])
    tables = {"steered": sides.reset_index(drop=True)}
    if control is not None:
        tables["steering_control"] = control = _with_broken(control, unsteered).assign(steered=True)
        over = paired_changes(steered, control, seed)
        table["n_questions_random"] = over["n_questions"]
        table[list(columns_of("over_random"))] = over[list(columns_of("change"))]
        table["random"] = _levels_of_control(control, steered, unsteered, seed)
    evidence = Evidence(tables=tables | {"steering": table})
    for row in table.to_dict("records"):
        evidence |= _metrics(row)
    if n_reused := steered.loc[steered["seen"], "question"].nunique():
        evidence |= warning(
            f"The direction for steering came from a run that saw {n_reused} of these "
            f"{steered['question'].nunique()} questions. They are marked `seen`."
        )
    return evidence


def paired_changes(traces: pd.DataFrame, base: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A row for each measure: its `value`, its `base` and the `change`, on shared questions."""
    pairs = traces.assign(one=1).merge(base.assign(one=1), on=PAIR, suffixes=("", "_base"))
    questions, sides = pd.factorize(pairs["question"], sort=True)[0], ("", "_base")
    kept = {
        "intact_share": np.array([~pairs[f"broken{side}"] for side in sides]),
        "accuracy": np.array([_is_answered(pairs, side) for side in sides]),
    }
    rows = []
    for name, parts in MEASURES.items():
        numerators, denominators = (
            np.nan_to_num(pairs[[part + side for side in sides]].astype(float).to_numpy()).T
            for part in parts
        )
        both = kept[name].all(0) if name in kept else np.ones(len(pairs), bool)
        n = min(count_questions(questions, both & (each > 0)) for each in denominators)
        value = baseline = change = Estimate()
        if n >= MIN_QUESTIONS:
            value, baseline, change = _change(
                name, numerators[:, both], denominators[:, both], questions[both], seed
            )
            if name in kept and (kept[name][0] != kept[name][1]).any():
                change = widened(
                    change, *_lee_bounds(numerators, denominators, kept[name], questions, seed)
                )
        row = {"measure": name, "n_questions": n, **value.columns("value"), "base": baseline.value}
        rows.append(row | change.columns("change"))
    lengths, thinks = (
        pairs[[name + side for side in sides]].to_numpy(float).T
        for name in ("thinking_tokens", "thinks")
    )
    # A reply stands in for thinking only where the twin has none either.
    lengths = lengths * (thinks == thinks.max(0))
    rows.append(_length_ratio(lengths, np.logical_and(*kept["intact_share"]), questions, seed))
    return pd.DataFrame(rows)


def effect_of(table: pd.DataFrame, measure: str = "intact_share") -> Effect:
    """What a table of `paired_changes` shows of a measure."""
    rows = table.set_index("measure")
    broken, own = rows.loc["broken_share"].to_dict(), rows.loc[measure].to_dict()
    if broken["value"] > MOST_BROKEN and broken["change"] > 0:
        return "broken"
    return "too few" if own["n_questions"] < MIN_QUESTIONS else _sign(own, "change")


def claim_of(table: pd.DataFrame, measure: str = "intact_share") -> Claim:
    """As `effect_of`, but a change counts only if it is shown against the control too."""
    if (effect := effect_of(table, measure)) in ("broken", "too few"):
        return effect
    if "over_random" not in table:
        return "no control"
    own = table.set_index("measure").loc[measure].to_dict()
    if effect != "none" and own["n_questions_random"] < MIN_QUESTIONS:
        return "too few controls"
    return effect if effect in ("none", _sign(own, "over_random")) else "as random"


def _levels_of_control(
    control: pd.DataFrame, steered: pd.DataFrame, unsteered: pd.DataFrame, seed: int
) -> "pd.Series[float]":
    """They are shown beside the steered ones, so leave out the pairs that those leave out."""
    own = control[PAIR].merge(steered, how="left", on=PAIR).set_index(control.index)
    matched = control.assign(
        broken=control["broken"] | own["broken"], graded=control["graded"] & _is_answered(own, "")
    )
    every, some = (paired_changes(each, unsteered, seed) for each in (control, matched))
    return some["value"].where(some["measure"].isin(_QUESTIONS), every["value"])


def _sign(row: dict[Any, Any], name: str) -> Literal["more", "less", "none"]:
    change = Estimate.read(row, name)
    return "more" if change.is_above() else "less" if change.is_below() else "none"


def _metrics(row: dict[Any, Any]) -> Evidence:
    """Those of one measure, from its row of the table `steering`."""
    name, what = f"steered_{row['measure']}", _QUESTIONS.get(row["measure"], "questions")
    evidence = Evidence()
    for column, count in {"change": "n_questions", "over_random": "n_questions_random"}.items():
        levels = {name: row["value"], f"un{name}": row["base"]} if column == "change" else {}
        if column in row and row[count] < MIN_QUESTIONS:
            evidence |= withheld([*levels, f"{name}_{column}"], row[count], what)
        elif column in row:
            found = Estimate.read(row, column, row[count])
            evidence |= measured(**levels, **{f"{name}_{column}": found})
    return evidence


def _change(
    name: str, numerators: Floats, denominators: Floats, questions: Ints, seed: int
) -> list[Estimate]:
    """The measure on each side and the difference, from (2, n_pairs) parts of its ratio."""
    _, question = np.unique(questions, return_inverse=True)
    sums = np.column_stack([np.bincount(question, each) for each in (*numerators, *denominators)])

    def statistic(weights: Floats) -> Floats:
        totals = weights @ sums
        sides = ratio(totals[:, :2], totals[:, 2:])
        return np.column_stack([sides, sides[:, 0] - sides[:, 1]])

    value, base, change = bootstrap_estimates(statistic, len(sums), seed)
    if name in UNBOUNDED:
        return [value, base, change]
    own, other = np.nan_to_num(ratio(numerators, denominators))
    if MEASURES[name][1] != "n_tokens" or few_questions_differ(questions, own - other):
        exact = bounded_mean(questions, own - other, bounds=DIFFERENCE_BOUNDS)
        change = widened(change, exact.low, exact.high)
    return [bounded_mean(questions, own, denominators[0]), base, change]


def _length_ratio(lengths: Floats, is_intact: Bools, questions: Ints, seed: int) -> dict[str, Any]:
    """The row of `THINKING`, from (2, n_pairs) lengths: the geometric mean ratio in intact pairs.

    A steered trace is cut off at a multiple of its twin's length. Each ratio is winsorised there
    and at its inverse, so that the limit favours neither side. The intact pairs are no random
    sample, so the interval also covers that of all pairs, as they were written.
    """
    most = np.log(MOST_GROWTH)
    logs = np.subtract(*np.log(lengths.clip(min=1))).clip(-most, most)

    def mean(rows: Bools) -> Estimate:
        if few_questions_differ(questions[rows], logs[rows]):
            return bounded_mean(questions[rows], logs[rows], bounds=(-most, most))
        return bootstrap_means(questions[rows], [logs[rows]], seed)[0]

    ratios = np.full(3, np.nan)
    if (n := count_questions(questions, is_intact)) >= MIN_QUESTIONS:
        every = mean(np.ones_like(is_intact))
        found = widened(mean(is_intact), every.low, every.high)
        ratios = np.exp([found.value, found.low, found.high])
    row = {"measure": THINKING, "n_questions": n, **Estimate(*ratios).columns("value")}
    return (
        row
        | {"base": 1.0 if n >= MIN_QUESTIONS else np.nan}
        | Estimate(*ratios - 1).columns("change")
    )


def _lee_bounds(
    numerators: Floats, denominators: Floats, kept: Bools, questions: Ints, seed: int
) -> tuple[float, float]:
    """The ends of a 95% interval for the change, whichever traces steering took away.

    These are Lee's (2009) trimming bounds. The traces that survive steering are no random sample:
    a limit spares the short ones. So the side with more survivors is trimmed to as many, once from
    its top and once from its bottom.
    """
    orders = np.argsort(np.nan_to_num(ratio(numerators, denominators)), axis=1)

    def statistic(weights: Floats) -> Floats:
        sides = [weights[:, questions] * each for each in kept]
        n_kept = np.minimum(*(each.sum(1, keepdims=True) for each in sides))

        def trimmed(side: int, order: Ints) -> Floats:
            drawn = sides[side][:, order]
            drawn = (n_kept - drawn.cumsum(1) + drawn).clip(0, drawn)
            return ratio(drawn @ numerators[side, order], drawn @ denominators[side, order])

        return np.column_stack(
            [trimmed(0, orders[0][::s]) - trimmed(1, orders[1][::-s]) for s in (1, -1)]
        )

    least, most = bootstrap_estimates(statistic, questions.max() + 1, seed)
    return least.low, most.high


def _is_answered(pairs: pd.DataFrame, side: str) -> "pd.Series[bool]":
    return pairs[f"graded{side}"] & ~pairs[f"cut_off{side}"] & pairs[f"correct{side}"].notna()


def _logprob(traces: pd.DataFrame) -> Floats:
    return ratio(traces["total_logprob"].to_numpy(), traces["scored_tokens"].to_numpy())


def _with_broken(traces: pd.DataFrame, unsteered: pd.DataFrame) -> pd.DataFrame:
    """Mark as `broken` the traces that are cut off, end in their thinking, loop or are garbled."""
    of_twins = _logprob(traces[PAIR].merge(unsteered, how="left", on=PAIR))
    # An empty trace counts as one that loops.
    is_looping = traces["loop_tokens"] >= BROKEN_LOOP_SHARE * traces["n_tokens"]
    is_garbled = _logprob(traces) < of_twins - BROKEN_LOGPROB_DROP
    return traces.assign(broken=traces["cut_off"] | traces["unclosed"] | is_looping | is_garbled)

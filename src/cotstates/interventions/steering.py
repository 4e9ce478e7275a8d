"""What steering changed, question by question, with broken text told apart."""

from typing import Any

import numpy as np
import pandas as pd

from cotstates.arrays import Floats
from cotstates.evidence.pieces import Evidence, measured, warning
from cotstates.interventions.estimates import Estimate, bootstrapped, with_estimates
from cotstates.stats.resampling import MIN_QUESTIONS
from cotstates.stats.tallies import ratio

LOOPING = 0.2
"""The share of a trace's tokens."""
UNLIKELY = 1.0
"""Nats a token below the unsteered trace, as the unsteered model reads both."""
MOST_BROKEN = 0.5
PAIR = ["question", "sample"]
MEASURES = {
    "share": ("state_tokens", "n_tokens"),
    "intact_share": ("state_tokens", "n_tokens"),
    "length": ("n_tokens", "one"),
    "accuracy": ("correct", "graded"),
    "cut_off_share": ("cut_off", "one"),
    "loop_share": ("loop_tokens", "n_tokens"),
    "logprob": ("total_logprob", "n_tokens"),
    "broken_share": ("broken", "one"),
}
"""Each is a ratio of two sums over traces. `intact_share` takes the pairs with no broken trace."""


def steering_effects(steered: pd.DataFrame, unsteered: pd.DataFrame, seed: int) -> Evidence:
    """Both have a row a trace, with `PAIR`, `seen` and the columns that `MEASURES` sums."""
    usual = steered[PAIR].merge(unsteered, how="left", on=PAIR)
    steered = steered.assign(broken=_is_broken(steered, _logprob(usual)))
    unsteered = unsteered.assign(broken=_is_broken(unsteered, _logprob(unsteered)))
    table = paired(steered, unsteered, seed)
    sides = pd.concat([steered.assign(steered=True), unsteered.assign(steered=False)])
    evidence = Evidence(tables={"steering": table, "steered": sides.reset_index(drop=True)})
    for row in table.to_dict("records"):
        name, change = row["measure"], Estimate(*(row[f"change{e}"] for e in ("", "_low", "_high")))
        evidence |= measured(**{f"steered_{name}": row["value"], f"unsteered_{name}": row["base"]})
        evidence |= with_estimates([f"steered_{name}_change"], [change])
    if n_seen := steered.loc[steered["seen"], "question"].nunique():
        evidence |= warning(
            f"The direction for steering came from a run that saw {n_seen} of these "
            f"{steered['question'].nunique()} questions. They are marked `seen`."
        )
    return evidence


def paired(traces: pd.DataFrame, base: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A row for each measure: its `value`, its `base` and the `change`, on shared questions."""
    pairs = traces.assign(one=1).merge(base.assign(one=1), on=PAIR, suffixes=("", "_base"))
    is_intact = ~(pairs["broken"] | pairs["broken_base"])
    rows = []
    for name, parts in MEASURES.items():
        kept = pairs[is_intact] if name == "intact_share" else pairs
        columns = [*parts, *(f"{part}_base" for part in parts)]
        sums = kept.groupby("question")[columns].sum().to_numpy(float)
        rows.append({"measure": name, "n_questions": len(sums), **_change(sums, seed)})
    return pd.DataFrame(rows)


def effect_of(table: pd.DataFrame) -> str:
    """What a table of `paired` supports: `broken`, `too few`, `none`, `more` or `less`."""
    rows = table.set_index("measure")
    broken, intact = rows.loc["broken_share"].to_dict(), rows.loc["intact_share"].to_dict()
    if broken["value"] > MOST_BROKEN and broken["change"] > 0:
        return "broken"
    if intact["n_questions"] < MIN_QUESTIONS:
        return "too few"
    return "more" if intact["change_low"] > 0 else "less" if intact["change_high"] < 0 else "none"


def _change(sums: Floats, seed: int) -> dict[str, Any]:
    def statistic(weights: Floats) -> Floats:
        totals = weights @ sums
        value, base = ratio(totals[:, 0], totals[:, 1]), ratio(totals[:, 2], totals[:, 3])
        return np.column_stack([value, base, value - base])

    value, base, change = bootstrapped(statistic, len(sums), seed)
    return {**value.named("value"), "base": base.value, **change.named("change")}


def _logprob(traces: pd.DataFrame) -> Floats:
    return ratio(traces["total_logprob"].to_numpy(), traces["n_tokens"].to_numpy())


def _is_broken(traces: pd.DataFrame, usual_logprob: Floats) -> "pd.Series[bool]":
    is_looping = traces["loop_tokens"] >= LOOPING * traces["n_tokens"]  # so is an empty one
    return traces["cut_off"] | is_looping | (_logprob(traces) < usual_logprob - UNLIKELY)

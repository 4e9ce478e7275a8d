"""The sides of a change, and the steps on each."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from cotstates.analyses.profile.links import looping_steps
from cotstates.analyses.trend.measures import ACCURACY, CUT_OFF, LOOPS
from cotstates.arrays import Bools, Floats
from cotstates.display.declarations import Row
from cotstates.result.links import Steps

_MEASURED = {
    LOOPS: looping_steps(),
    ACCURACY: Steps(outcome="right"),
    CUT_OFF: Steps(outcome="cut"),
}


def steps_of_change(row: Row, numbers: Mapping[str, float]) -> Iterator[Steps]:
    """What a row of `trend` or `trend_transients` measures, on each side. `numbers` rise."""
    if not numbers:
        return
    what = _MEASURED.get(row["measure"], Steps())
    if not pd.isna(row["state"]):
        what = Steps(state=int(row["state"]), outcome="finished")
    names, at = np.array([*numbers], object), np.array([*numbers.values()])
    for side in filter(np.any, sides_of(row, at).values()):
        first, last = (f"{number:.15g}" for number in at[side][[0, -1]])
        called = f"checkpoint {first}" if first == last else f"checkpoints {first} to {last}"
        yield replace(what, groups=names[side].tolist(), groups_called=called)


def sides_of(row: Row, at: Floats) -> dict[str, Bools]:
    """Which of these groups' numbers lie on each. With no break, the first and the last third."""
    if "first" in row:
        during = (at >= row["first"]) & (at <= row["last"])
        return {"before": at < row["first"], "during": during, "after": at > row["last"]}
    if not pd.isna(row["change_at"]):
        return {"before": at < row["change_at_low"], "after": at >= row["change_at_high"]}
    early, late = np.nanquantile(np.unique(at), [1 / 3, 2 / 3])
    return {"before": at < early, "after": at > late}

"""The steps behind a difference and behind a loop, for the findings and the tables alike."""

from collections.abc import Iterable

import pandas as pd

from cotstates.arrays import Bools
from cotstates.display.declarations import Row
from cotstates.result.findings import Finding
from cotstates.result.links import Steps
from cotstates.result.record import Result
from cotstates.traces.rest import REST


def steps_of_sides(row: Row) -> list[Steps]:
    """Of a row of `profile_contrasts`. The rest is no side to read."""
    state = int(row["state"])
    if row["contrast"] == "correct":
        return [
            Steps(state=state, group=row["within"], outcome="wrong"),
            Steps(state=state, group=row["within"], outcome="right"),
        ]
    groups = (row["a"], row["b"])
    return [Steps(state=state, group=each, outcome="finished") for each in groups if each != REST]


def finished_in(*groups: str) -> list[Steps]:
    return [Steps(group=group, outcome="finished") for group in groups if group != REST]


def traces_of(contrasts: pd.DataFrame) -> list[Steps]:
    """Both sides of some rows of `profile_contrasts`; of many groups, all together."""
    if (contrasts["contrast"] == "correct").all():
        return [Steps(outcome="wrong"), Steps(outcome="right")]
    if (contrasts["b"] == REST).any():
        return [Steps(outcome="finished")]
    return finished_in(*contrasts[["a", "b"]].iloc[0])


def compared_groups(findings: Iterable[Finding]) -> list[str]:
    """Those whose share of a state these findings tell, so that a figure can show them."""
    links = (steps for finding in findings for steps in finding.links)
    of_groups = (each for each in links if each.state is not None and each.outcome == "finished")
    return list(dict.fromkeys(each.group for each in of_groups if each.group))


def is_looping(run: Result) -> Bools:
    return run.steps["looping"].to_numpy(bool)


def looping_steps(trace_id: str | None = None) -> Steps:
    """Of one trace, or of all."""
    trace_ids = None if trace_id is None else [trace_id]
    return Steps(where=is_looping, trace_ids=trace_ids, called="loops", order="loops")

"""How many traces have a rare role, never without how well the labeller finds it."""

from collections.abc import Iterator

import pandas as pd

from cotstates.analyses.profile.findings import CATCH_ALL
from cotstates.display.declarations import Row, rows
from cotstates.display.formats import counted
from cotstates.display.share_basis import Basis, basis_of
from cotstates.result.findings import Finding, State
from cotstates.result.links import Steps
from cotstates.result.record import Result
from cotstates.stats.estimate import Estimate

MOST_TOLD = 3


def rare_role_findings(run: Result) -> Iterator[Finding]:
    found = rows(run.tables.get("rare_roles"))
    if found and run.states["token_share"].max() <= CATCH_ALL:
        # With no catch-all, an unused role is no headline, nor is a label that came with the file.
        found = [row for row in found if row["n_steps"] and basis_of(run) != Basis.STATES]
    for row in sorted(found, key=lambda row: -row["n_steps"])[:MOST_TOLD]:
        parts = [_count(row, is_marked=basis_of(run) != Basis.STATES), *_skill(run, row["state"])]
        if row["n_steps"] and basis_of(run) != Basis.STATES:
            parts.append(Finding("One wrong mark is enough for a trace to count."))
        yield Finding("{parts: }", parts=parts)


def _count(row: Row, *, is_marked: bool) -> Finding:
    template = "{n:,} of {traces} {have} {state}"
    if is_marked:
        template = "By the labeller's marks, " + template
    if row["n_steps"]:
        template += ", in {steps}"
    if row["n_cut_off"] and row["counts_cut_off"]:
        template += "; {n_cut_off:,} were cut off, perhaps before it came"
    elif row["n_cut_off"]:
        template += "; that leaves out {n_cut_off:,} cut off"
    if is_marked and not row["n_steps"]:
        template += ". That does not show that it is absent"
    return Finding(
        template + ".",
        n=row["n_traces_with"],
        traces=counted(row["n_traces"], "trace"),
        have="has" if 1 in (row["n_traces_with"], row["n_traces"]) else "have",
        state=State(row["state"]),
        steps=counted(row["n_steps"], "step"),
        n_cut_off=row["n_cut_off"],
        link=Steps(state=row["state"], outcome="" if row["counts_cut_off"] else "finished"),
    )


def _skill(run: Result, state: int) -> Iterator[Finding]:
    """From an audit, a taxonomy's examples, or the labels that `clustering=probe` learnt."""
    for row in rows(run.tables.get("audit")):
        audited = [
            Finding("a {name} of {share}", name=name, share=_share(Estimate.read(row, name)))
            for name in ("recall", "precision")
            if row["state"] == state and not pd.isna(row[name])
        ]
        if audited:
            yield Finding("In the audit, the labeller has {scores}.", scores=audited)
            return
    if "example_scores" in run.tables:
        scores = run.tables["example_scores"]
        (row,) = rows(scores[scores["state"] == state])
        precision, recall = Estimate.read(row, "precision"), Estimate.read(row, "recall")
        what = counted(row["n_examples"], "held-out example")
        has_lone = bool(scores["n_lone"].any())
    elif "recalls" in run.tables:
        label = run.states.get("own_name", run.states["name"]).tolist()[state]
        table = run.tables["recalls"]
        if not (found := rows(table[table["label"] == label].dropna(subset="recall"))):
            return
        (row,) = found
        precision = Estimate(row["precision"])
        recall = Estimate(row["recall"], row["low"], row["high"])
        what, has_lone = counted(row["n_steps"], "held-out step"), False
    else:
        return
    if pd.isna(recall.value):
        return
    template = "On its {what}, the probe has a recall of {recall}"
    if not pd.isna(precision.value):
        template += " and a precision of {precision}"
    if has_lone:
        template += "; lone sentences are among the examples, so that says little of real traces"
    yield Finding(template + ".", recall=_share(recall), precision=_share(precision), what=what)


def _share(share: Estimate) -> Finding:
    return Finding("{share:.0%}" if share.has_interval else "{share.value:.0%}", share=share)

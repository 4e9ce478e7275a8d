"""Across runs: a sweep over checkpoints as curves, or several training runs' curves together."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import pandas as pd

from cotstates.analyses.sweeps import SweepFigure, SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.sweeps.runs import ComparedRun, common_roles, stand_in_notes
from cotstates.analyses.trend.figures import Series, curves_size, plot_curves
from cotstates.analyses.trend.findings import (
    MATCHED_P,
    P,
    every_change,
    shown_table,
    trend_findings,
)
from cotstates.analyses.trend.fitting import MIN_POINTS, fit_trends
from cotstates.analyses.trend.history import history_of
from cotstates.analyses.trend.measures import TraceValues
from cotstates.display.canvas import new_axes
from cotstates.display.grid import Figures
from cotstates.display.share_basis import Basis, basis_of
from cotstates.display.table import Table
from cotstates.result.findings import Finding
from cotstates.traces.groups import group_numbers

CAPTION = (
    "The fitted change from the first checkpoint to the last, in points or tokens, with its 95% "
    "interval. p is corrected for the number of measures (Holm), and the intervals are not. When "
    "gives the first checkpoint after a break. "
    "A change that is not lasting is against the checkpoints before and after it."
)
_OF_CHECKPOINTS = ("dataset.path", "model", "model.name", "model.revision", "generation.model")
"""The axes whose values may name checkpoints. A number on any other is a setting."""


def compare(sweep: Sweep) -> SweepReport:
    """States are followed only if they are the same roles in every run."""
    runs = sweep.lowest_seed_runs
    roles = common_roles(runs)
    notes = []
    if own := {sweep.label(run): run.result for run in runs if "trend" in run.result.tables}:
        series = {name: _tables(run.tables, has_states=bool(roles)) for name, run in own.items()}
        bases = {name: basis_of(run) for name, run in own.items()}
    else:
        series = dict(_over_runs(sweep, roles))
        bases = dict.fromkeys(series, Basis.MARKS if roles else Basis.STATES)
        if series and any(basis_of(run.result) == Basis.AUDIT for run in runs):
            notes.append(
                "The trends are of the labeller's marks. For an audit to correct them, give all "
                "the checkpoints to one run, and audit that."
            )
    if not series:
        return SweepReport()
    if not roles:
        notes.append("Each run has its own states, so their shares have no curves here.")

    findings = [
        Finding("{name}: {finding}", name=name, finding=finding) if len(series) > 1 else finding
        for name, tables in series.items()
        for finding in trend_findings(tables, bases[name], roles)
    ]
    history = {
        metric: values
        for name, tables in series.items()
        for metric, values in history_of(
            tables["trend_points"],
            " " + re.sub(r"[^\w.-]+", "_", name)[-100:] if len(series) > 1 else "",
        ).items()
    }
    draw = partial(_draw, series, roles, set(bases.values()))
    return SweepReport(
        findings=findings,
        tables={"trend": _table(series, roles, [*notes, *stand_in_notes(runs)])},
        figures=[SweepFigure("Over the checkpoints", draw, table="trend")],
        notes=notes,
        history=history,
    )


def _tables(tables: Mapping[str, pd.DataFrame], *, has_states: bool) -> dict[str, pd.DataFrame]:
    trend = tables["trend"]
    kept = trend[trend["state"].isna() | has_states]["measure"]
    return {
        n: tables[n][tables[n]["measure"].isin(kept)]
        for n in ("trend", "trend_points", "trend_transients")
    }


def _over_runs(sweep: Sweep, roles: Sequence[str]) -> Iterator[tuple[str, dict[str, pd.DataFrame]]]:
    """The runs along the first axis of checkpoints are taken as the groups of one."""
    for axis in (axis for axis in sweep.axes if axis in _OF_CHECKPOINTS):
        along = [
            (name, {c.values[axis]: c.runs[0] for c in each}) for name, each in sweep.along(axis)
        ]
        numbered = [(name, runs) for name, runs in along if len(group_numbers(runs)) >= MIN_POINTS]
        for name, runs in numbered:
            parts = {group: _values(run, roles) for group, run in runs.items()}
            if tables := fit_trends(TraceValues.joined(parts), group_numbers(runs)):
                yield name, tables
        if numbered:
            return


def _values(run: ComparedRun, roles: Sequence[str]) -> TraceValues:
    """A run without calls has none of its tokens in that state."""
    states = run.result.states
    names = [*states.get("own_name", states["name"]), *roles[run.k :]] if roles else []
    return TraceValues.of(run.result, run.corpus, names, are_roles=bool(roles))


def _table(series: Series, roles: Sequence[str], caveats: Sequence[str]) -> Table:
    trends = {name: pd.DataFrame(every_change(tables)) for name, tables in series.items()}
    shown = {name: shown_table(every_change(tables), roles) for name, tables in series.items()}
    has_names = len(series) > 1
    values, text = (
        pd.concat(each, names=[key]).reset_index(key, drop=not has_names)
        for each, key in ((trends, "run"), (shown, "Run"))
    )
    return Table(
        title="Trends",
        caption=CAPTION,
        caveats=caveats,
        values=values,
        shown=text,
        n_keys=1 + has_names,
        controls=[P, MATCHED_P],
    )


def _draw(series: Series, roles: Sequence[str], bases: set[Basis]) -> Figures:
    ax = new_axes(curves_size(series))
    plot_curves(ax, series, roles, bases)
    yield "trend", ax

"""Trends over numbered groups, such as a training run's checkpoints.

`measures` gives each trace's values, `fitting` their curves and changes, and `examples` the steps
to read. The statistics are in `stats/trend.py`.
"""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from cotstates.analyses.base import Analyser
from cotstates.analyses.evidence import Evidence, left_out, measured
from cotstates.analyses.inputs import Context
from cotstates.analyses.metrics import HISTORY_FILE, Metric
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.trend.corrected import AuditedShares
from cotstates.analyses.trend.examples import draw_examples
from cotstates.analyses.trend.findings import (
    MATCHED_P,
    shown_changes,
    shown_table,
    title_of,
    trend_findings,
)
from cotstates.analyses.trend.fitting import MIN_POINTS, fit_trends
from cotstates.analyses.trend.history import history_of
from cotstates.analyses.trend.measures import LENGTH, SHARE, TraceValues
from cotstates.analyses.trend.small_table import curves_table
from cotstates.display.declarations import Annotations, Figure, Section, SmallTable, rows
from cotstates.display.naming import state_titles
from cotstates.display.share_basis import basis_of
from cotstates.result.findings import Finding
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.stats.prediction_powered import AuditSample
from cotstates.stats.resampling import MIN_QUESTIONS
from cotstates.support.files import json_bytes
from cotstates.traces.corpus import Corpus
from cotstates.traces.groups import group_numbers

METRICS = {
    "trend/<measure>": Metric("a measure in the last numbered group; MLflow has each as a step")
}


def _history_file(run: Result) -> bytes | None:
    points = run.tables.get("trend_points")
    return None if points is None else json_bytes(history_of(points))


class Trend(Analyser):
    """It follows length, accuracy, loops and each state's share, and tests which of them change."""

    name = "trend"
    stage = "behaviour"
    place = 28
    rank = Rank.COMPARISON
    metrics = METRICS
    tables = ("trend", "trend_points", "trend_transients", "trend_examples")
    files = {HISTORY_FILE: _history_file}  # noqa: RUF012

    def analyse(self, context: Context) -> Evidence:
        states = context.states
        numbered = list(map(str, range(len(states.names))))
        names = states.names if states.fitted.has_fixed_numbers else numbered
        are_roles = context.labeller.has_predefined_states
        return trend_evidence(context.run, context.corpus, names, context.seed, are_roles=are_roles)

    def findings(self, run: Result) -> Iterable[Finding]:
        if "trend" not in run.tables:
            return ()
        groups = group_numbers(trace.group for trace in run.traces if trace.group)
        return trend_findings(run.tables, basis_of(run), groups=groups)

    def small_table(self, run: Result, cited: Sequence[int]) -> SmallTable | None:
        return curves_table(run) if "trend" in run.tables else None

    def figures(self) -> Mapping[str, Figure]:
        from cotstates.analyses.trend.figures import FIGURES

        return FIGURES

    def section(self, run: Result) -> Section | None:
        if "trend" not in run.tables:
            return None
        titles = state_titles(run)
        steps = run.tables["trend_examples"]
        tokens = run.tables["traces"].set_index("trace_id")["n_tokens"]
        steps = steps.assign(n_tokens=steps["trace_id"].map(tokens))
        examples = [
            (
                row,
                title_of(row, titles),
                [(side, rows(each)) for side, each in own.groupby("side", sort=False)],
            )
            for row in shown_changes(run.tables)
            if len(own := steps[steps["measure"] == row["measure"]])
        ]
        return Section.of_package(
            __name__,
            changes=rows(shown_table(rows(run.tables["trend"]), titles)),
            transients=rows(shown_table(rows(run.tables["trend_transients"]), titles)),
            basis=basis_of(run),
            examples=examples,
            most_pooled=run.tables["trend_points"]["n_groups"].max(),
            least=MIN_QUESTIONS,
        )

    def annotations(self, run: Result) -> Annotations:
        examples = run.tables.get("trend_examples")
        return Annotations(linked=[] if examples is None else examples["trace_id"].tolist())

    def terminal(self, run: Result) -> Iterable[RenderableType]:
        """The measures that changed."""
        if "trend" not in run.tables or not (changes := shown_changes(run.tables)):
            return
        shown = shown_table(changes, state_titles(run))
        shown = shown.drop(columns=["At equal length", MATCHED_P])
        table = Table(
            Column("Measure", overflow="fold"),
            *(Column(head, justify="right") for head in shown.columns[1:]),
            box=box.SIMPLE_HEAD,
            pad_edge=False,
            show_edge=False,
            caption="Changes over the checkpoints, in points or tokens.\n",
            caption_justify="left",
        )
        for cells in shown.to_numpy():
            table.add_row(*map(Text, cells))
        yield table

    def compare(self, sweep: Sweep) -> SweepReport:
        from cotstates.analyses.trend.sweep import compare

        return compare(sweep)


def audited_trends(run: Result, corpus: Corpus, audit: AuditSample) -> Evidence:
    """Those of a run that has trends, once more, with the states' shares corrected."""
    measures = run.tables["trend"].dropna(subset="state")["measure"]
    names = [measure.removeprefix(SHARE) for measure in measures]
    return trend_evidence(run, corpus, names, int(run.settings.get("seed", 0)), audit=audit)


def trend_evidence(
    run: Result,
    corpus: Corpus,
    names: Sequence[str],
    seed: int,
    *,
    are_roles: bool = True,
    audit: AuditSample | None = None,
) -> Evidence:
    """Nothing, unless the groups are numbered. `names` are the states' in the measures."""
    numbers = group_numbers(trace.group for trace in run.traces if trace.group)
    if not numbers:
        return Evidence()
    values = TraceValues.of(run, corpus, names, are_roles=are_roles)
    tables = fit_trends(
        values, numbers, AuditedShares(run.traces, corpus, audit) if audit else None
    )
    if not tables:
        needs = f"it needs {MIN_POINTS} numbered groups, each with {MIN_QUESTIONS} questions"
        return left_out([f"trend/{LENGTH}"], needs)
    tables["trend_examples"] = draw_examples(run, corpus, tables, numbers, seed)
    last = {name: curve[-1][1] for name, curve in history_of(tables["trend_points"]).items()}
    return Evidence(tables=tables) | measured(**last)

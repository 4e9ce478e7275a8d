"""What an agent does before it calls a tool, and after the result comes back."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from cotstates.analyses.agents.findings import agent_findings, is_shown
from cotstates.analyses.agents.windows import (
    SIDES,
    WINDOW,
    Windows,
    find_windows,
    opening_shares,
    window_shares,
)
from cotstates.analyses.base import Analyser
from cotstates.analyses.evidence import Evidence, measured
from cotstates.analyses.inputs import Context
from cotstates.analyses.metrics import Metric
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.arrays import Bools, Ints
from cotstates.display.declarations import Annotations, Figure, Section, TraceNote, rows
from cotstates.display.share_basis import Basis, basis_of
from cotstates.display.text import one_line
from cotstates.result.findings import Finding
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.result.steps import stored_corpus
from cotstates.stats.estimators import bootstrap_means
from cotstates.stats.permutation import holm
from cotstates.traces.calls import results_after
from cotstates.traces.corpus import Corpus
from cotstates.traces.groups import ordered_groups

N_EXAMPLES = 5
MOST_TOOLS = 12
RESULT_CHARACTERS = 400
METRICS = {
    "n_calls": Metric("steps that call a tool"),
    "calls_per_trace": Metric("the mean of those in a trace", shown=("compare",)),
    "n_bare_calls": Metric("calls in a turn that has no other words"),
}


class Agents(Analyser):
    """It gives nothing for a run in which no trace calls a tool."""

    name = "agents"
    stage = "behaviour"
    place = 25
    rank = Rank.COMPARISON
    metrics = METRICS
    tables = ("tools", "around_calls", "around_call_examples")

    def analyse(self, context: Context) -> Evidence:
        corpus = context.corpus
        if not corpus.is_call.any():
            return Evidence()
        windows, steps = find_windows(corpus), context.run.steps
        tools = steps.groupby("tool").agg(
            n_calls=("step", "size"), n_traces=("trace_id", "nunique")
        )
        (per_trace,) = bootstrap_means(
            corpus.question_index, [corpus.sum_by_trace(corpus.is_call)], context.seed
        )
        calls = pd.Series(corpus.is_call).groupby([corpus.trace_index, corpus.turns])
        return measured(
            n_calls=corpus.is_call.sum(),
            calls_per_trace=per_trace,
            n_bare_calls=calls.transform("all").sum(),
        ) | Evidence(
            tables={
                "tools": tools.sort_values("n_calls", ascending=False, kind="stable").reset_index(),
                "around_calls": _around_calls(context, windows),
                "around_call_examples": _examples(context, windows),
            }
        )

    def findings(self, run: Result) -> Iterator[Finding]:
        return agent_findings(run)

    def figures(self) -> Mapping[str, Figure]:
        from cotstates.analyses.agents.figures import FIGURES

        return FIGURES

    def section(self, run: Result) -> Section | None:
        if "around_calls" not in run.tables:
            return None
        table = run.tables["around_calls"].query("group == ''").dropna(subset="share")
        examples = run.tables["around_call_examples"]
        sides = {
            side: [row | {"is_shown": is_shown(row)} for row in rows(table[table["side"] == side])]
            for side in SIDES
        }
        return Section.of_package(
            __name__,
            window=WINDOW,
            are_marks=basis_of(run) != Basis.STATES,
            tools=rows(run.tables["tools"][:MOST_TOOLS]),
            sides=sides,
            examples={side: rows(examples[examples["side"] == side]) for side in SIDES},
        )

    def compare(self, sweep: Sweep) -> SweepReport:
        (figure,) = super().compare(sweep).figures
        return SweepReport(figures=[replace(figure, title="Around a call")])

    def annotations(self, run: Result) -> Annotations:
        if "around_calls" not in run.tables:
            return Annotations()
        corpus = stored_corpus(run)
        return Annotations(
            legend="A tool's result is shown under its call. It is no step, and nothing counts it.",
            notes={
                trace.trace_id: _note(corpus, number)
                for number, trace in enumerate(corpus.traces)
                if trace.agent_calls
            },
            linked=run.tables["around_call_examples"]["trace_id"].tolist(),
        )


def _around_calls(context: Context, windows: Windows) -> pd.DataFrame:
    """In all, and in each group. Holm's correction is over a group's states on both sides."""
    corpus, states, k = context.corpus, context.sequences.states, context.sequences.k
    groups = np.array([trace.group or "" for trace in corpus.traces], object)
    names = ordered_groups(filter(None, groups)) if len(set(groups)) > 1 else []
    n_roles = len(context.states.fitted.cluster_names()) or k  # `call` comes after them
    has_result = corpus.sum_by_trace(windows.after_result) > 0
    tables = []
    for group in ["", *names]:
        among = groups == group if group else np.ones(len(groups), bool)
        before, after = (
            window_shares(corpus, states, k, getattr(windows, side), among).assign(side=side)
            for side in SIDES
        )
        opening = opening_shares(corpus, states, k, windows.opening, among & has_result)
        after = after.join(pd.DataFrame(each.columns("opening_share") for each in opening))
        table = pd.concat([before[:n_roles], after[:n_roles]], ignore_index=True)
        tables.append(table.assign(group=group, p_holm=holm(table["p"].to_numpy())))
    table = pd.concat(tables, ignore_index=True)
    return table[["group", "side", *table.columns.drop(["group", "side"])]]


def _examples(context: Context, windows: Windows) -> pd.DataFrame:
    """The steps of a few windows, drawn at random."""
    rng, tables = np.random.default_rng(context.seed), []
    for side in SIDES:
        number = _numbered(context.corpus, getattr(windows, side))
        drawn = rng.permutation(number.max())[:N_EXAMPLES] + 1
        steps = context.run.steps.loc[np.isin(number, drawn), ["trace_id", "step", "state", "text"]]
        tables.append(steps.assign(side=side))
    return pd.concat(tables, ignore_index=True)


def _numbered(corpus: Corpus, window: Bools) -> Ints:
    """(n_steps,) each window's number from 1, and 0 outside them."""
    opens = window & (~np.roll(window, 1) | (corpus.position == 1))
    return np.where(window, np.cumsum(opens), 0)


def _note(corpus: Corpus, trace: int) -> TraceNote:
    lines = [
        "" if result is None else f"Result: {one_line(result, RESULT_CHARACTERS) or '(empty)'}"
        for result in results_after(corpus, trace)
    ]
    n_calls = len(corpus.traces[trace].agent_calls or ())
    return TraceNote(
        tags=[f"{n_calls:,} call{'s' * (n_calls > 1)}"], steps=[(line, "") for line in lines]
    )

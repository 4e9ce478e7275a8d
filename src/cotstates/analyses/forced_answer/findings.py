"""What the forced answers showed, in words: for the summary, and beside each step of a trace.

Each finding says only what an interval supports.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from cotstates.analyses.interventions.notes import (
    MISCOUNTED,
    in_percent,
    in_points,
    why_omitted,
    with_stand_in_note,
)
from cotstates.arrays import Bools
from cotstates.display.declarations import MOST_SMALL_ROWS, Row, SmallTable, TraceNote, rows
from cotstates.display.formats import percent
from cotstates.display.naming import state_titles
from cotstates.display.text import one_line
from cotstates.result.findings import Finding, State
from cotstates.result.links import Steps
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.stats.estimate import Estimate
from cotstates.stats.resampling import MIN_QUESTIONS
from cotstates.traces.thinking import has_thinking

REPORTED_REPEATS = 3
"""The rule of early exit in the summary. It is fixed beforehand, since the best would flatter."""
BEARABLE_LOSS = 0.05
"""Stopping early is said to pay only if it is shown to cost no more accuracy than this."""
N_NAMED_STATES = 3
LONGEST_ANSWER = 200


class HowForced(NamedTuple):
    """Where a run's answers were forced."""

    in_thinking: bool
    """Whether replies that follow thinking were left out."""
    is_sparse: bool
    """Whether some places are several steps apart."""
    n_places: float
    """In the median trace."""
    gap: float
    """The tokens between the two places around the median token."""

    @property
    def tokens(self) -> str:
        return "thinking's tokens" if self.in_thinking else "tokens"


def forced_answer_findings(run: Result) -> list[Finding]:
    """Of a run that has the table `forced`."""
    if "forced" in run.outdated:
        return with_stand_in_note(run, [Finding(MISCOUNTED)])
    how = how_forced(run)
    found = [_settling(run, how), *_early_exit(run, how), *_states(run), *_accuracy(run)]
    return with_stand_in_note(run, found)


def how_forced(run: Result) -> HowForced:
    """From its table `forced`."""
    by_trace = run.tables["forced"].groupby("trace_id", sort=False)
    gaps = by_trace["tokens_so_far"].diff().dropna().to_numpy()
    return HowForced(
        # Runs of 0.1.0 have no `places`, and went on through the reply.
        in_thinking="places" in run.settings.get("intervention", ())
        and any(has_thinking(t.response) for t in run.traces if t.trace_id in by_trace.groups),
        is_sparse=bool((by_trace["step"].diff() > 1).any()),
        n_places=float(by_trace.size().median() - 1),
        gap=float(np.quantile(gaps, 0.5, weights=gaps, method="inverted_cdf")),
    )


def settled_steps(state: int | None = None) -> Steps:
    """The steps of reasoning that come after their trace's answer has settled."""

    def come_after(run: Result) -> Bools:
        settled = run.tables["forced"].query("step > 0").dropna(subset="settled").query("settled")
        ends, ids = settled.groupby("trace_id")["step"], run.steps["trace_id"]
        first, last = (ids.map(each).astype(float) for each in (ends.min(), ends.max()))
        return np.asarray(run.steps["step"].between(first, last, inclusive="right"))

    return Steps(state=state, where=come_after, called="steps after the answer has settled")


def settling_table(run: Result) -> SmallTable | None:
    """The states that take most of the tokens after settling."""
    if not (largest := _largest_after(run, MOST_SMALL_ROWS)):
        return None
    titles = state_titles(run, 30)
    return SmallTable(
        ["Share of the tokens", "After the answer settles", "Before"],
        [
            [
                titles[row["state"]],
                in_percent(Estimate.read(row, "share_after")).sentence(),
                percent(row["share_before"]),
            ]
            for row in largest
        ],
    )


def why_no_early_exit(table: pd.DataFrame) -> str:
    """Why the rules in the table `early_exit` have no scores; empty if they have."""
    if table["tokens_saved"].notna().any():
        return ""
    return (
        f"Early exit is not scored: it needs {MIN_QUESTIONS} questions with a finished trace and "
        "most of its forced answers, and most traces to finish."
    )


def trace_notes(run: Result) -> dict[str, TraceNote]:
    """For each trace, its forced answers and the step at which they settle."""
    notes, cue = defaultdict[str, TraceNote](TraceNote), run.settings["intervention"]["cue"]
    for row in rows(run.tables["forced"]):
        note, step = notes[row["trace_id"]], row["step"]
        is_all_shown = row["text"].strip(" .\n") in ("", _answer(row))
        note.details += [""] * (step - len(note.details))
        note.details.append("" if is_all_shown else (cue + row["text"]).strip())
        if not step:
            note.start = f"Made to answer before any step: {_graded_answer(row)}"
            continue
        n_skipped, mark = step - 1 - len(note.steps), ""
        if row["settled"] is True and not note.tags:
            note.tags.append(f"settles {'by' if n_skipped else 'at'} step {step}")
            mark = "has settled by here" if n_skipped else "settles here"
        note.steps += [("", "")] * n_skipped
        note.steps.append((f"Made to answer here: {_graded_answer(row)}", mark))
    return dict(notes)


def _settling(run: Result, how: HowForced) -> Finding:
    if not (share := run.estimate("settled_token_share")).has_interval:
        reason = why_omitted(run, "settled_token_share")
        return Finding("When the answer settles is not measured: {reason}.", reason=reason)
    control = run.estimate("control_settled_token_share")
    template = "{share} of the {tokens}"
    if "settled_tokens" in run.metrics:
        template += ", {n:,.0f} a trace,"
    template += " come after the answer has settled: made to answer from there on, the model gives "
    template += "its final answer. "
    if share.is_above(control.high):
        template += "By chance it would be {control.value:.0%}."
    else:
        template += "That is not shown to be more than chance, which gives {control:.0%}."
    if unresolved := run.metrics.get("unresolved_token_share"):
        template += (
            " It was asked about every {gap:,.0f} tokens, so the share may be up to {unresolved} "
            "points higher, or lower if it wavered in between."
        )
    elif how.is_sparse:
        template += " It was asked about every {gap:,.0f} tokens, and may have wavered in between."
    return Finding(
        template,
        share=in_percent(share),
        tokens=how.tokens,
        n=run.metrics.get("settled_tokens"),
        control=control,
        gap=how.gap,
        unresolved=int(np.ceil(100 * (unresolved or 0))),
        steps=settled_steps(),
    )


def _largest_after(run: Result, n: int) -> list[Row]:
    if "share_after" not in (table := run.tables.get("settling", pd.DataFrame())):
        return []
    return rows(table[table["share_after"] > 0].nlargest(n, "share_after"))


def _states(run: Result) -> Iterator[Finding]:
    if largest := _largest_after(run, N_NAMED_STATES):
        yield Finding(
            "Of the tokens after settling, the largest shares go to {shares}.",
            shares=[
                Finding(
                    "{state} ({after.value:.0%}; {before} before)",
                    state=State(row["state"]),
                    after=Estimate.read(row, "share_after"),
                    before=percent(row["share_before"]),
                    steps=settled_steps(row["state"]),
                )
                for row in largest
            ],
        )


def _early_exit(run: Result, how: HowForced) -> Iterator[Finding]:
    if (table := run.tables.get("early_exit")) is None:
        return
    (row,) = rows(table.query(f"rule == 'repeats' and setting == {REPORTED_REPEATS}"))
    saved, gain, change = (
        Estimate.read(row, name) for name in ("tokens_saved", "gain", "accuracy_change")
    )
    rule = Finding("to stop once {m} forced answers in a row agree", m=REPORTED_REPEATS)
    if saved.value <= 0:
        yield Finding(
            "Stopping early does not pay: {rule} saves nothing, as those cost tokens too.",
            rule=rule,
        )
        return
    accuracy, whole = Estimate.read(row, "accuracy"), table["accuracy"].iloc[-1]
    if np.isnan(saved.value + accuracy.value):
        return
    template = "Stopping early {verdict}: {rule} saves {saved} of the {tokens}, and is right in "
    template += "{accuracy.value:.0%}" + ", against {whole:.0%} for whole traces" * pd.notna(whole)
    template += ": {change}." if change.has_interval else "."
    if gain.has_interval:
        template += " It {verb} a fixed length that saves as much."
    verdict = "is not shown to pay"
    if change.is_below():
        verdict = "costs accuracy"
    elif saved.is_above() and change.is_above(-BEARABLE_LOSS):
        verdict = "pays"
    yield Finding(
        template,
        verdict=verdict,
        rule=rule,
        saved=in_percent(saved),
        tokens=how.tokens,
        accuracy=accuracy,
        whole=whole,
        change=in_points(change),
        verb="beats" if gain.is_above() else "is not shown to beat",
        steps=Steps(
            trace_ids=run.tables["forced"]["trace_id"].unique().tolist(),
            order="noted",
            called="traces with forced answers",
        ),
    )


def _accuracy(run: Result) -> Iterator[Finding]:
    if run.estimate("reasoning_gain").has_interval:
        is_measured = run.estimate("settled_token_share").has_interval
        yield Finding(
            "Made to answer at once, the model is right in {before} of the traces, and after all "
            "its reasoning in {after}.",
            before=in_percent(run.estimate("no_reasoning_accuracy")),
            after=in_percent(run.estimate("full_reasoning_accuracy")),
            rank=Rank.DETAIL if is_measured else Rank.EXPERIMENT,
        )


def _answer(row: Row) -> str:
    """A long one keeps its end, since a sentence leads up to its answer."""
    if pd.isna(row["answer"]):
        return "no reply" if row["missing"] else "cut off" if row["truncated"] else "unreadable"
    answer = one_line(row["answer"])
    return answer if len(answer) <= LONGEST_ANSWER else f"…{answer[-LONGEST_ANSWER:]}"


def _graded_answer(row: Row) -> str:
    grade: str = "" if pd.isna(row["correct"]) else f" ({'right' if row['correct'] else 'wrong'})"
    return _answer(row) + grade

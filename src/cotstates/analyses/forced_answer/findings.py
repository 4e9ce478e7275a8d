"""What the forced answers showed, in words: for the summary, and beside each step of a trace.

Each finding says only what an interval supports.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from cotstates.analyses.forced_answer.forcing import cue_words
from cotstates.analyses.interventions.notes import (
    MISCOUNTED,
    as_limit,
    in_percent,
    in_points,
    rests_on,
    ungraded,
    why_omitted,
)
from cotstates.arrays import Bools
from cotstates.display.declarations import Row, SmallTable, TraceNote, rows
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
        return [Finding(MISCOUNTED), *as_limit(run)]
    how = how_forced(run)
    found = [_settling(run, how), *_early_exit(run, how), *_states(run), *_accuracy(run)]
    return [*found, *as_limit(run, *_limits(run))]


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


def settled_steps(state: int | None = None, *, with_first: bool = False) -> Steps:
    """The steps of reasoning after their trace's answer has settled, or from where it does."""

    def come_after(run: Result) -> Bools:
        settled = run.tables["forced"].query("step > 0").dropna(subset="settled").query("settled")
        ends, ids = settled.groupby("trace_id")["step"], run.steps["trace_id"]
        first, last = (ids.map(each).astype(float) for each in (ends.min(), ends.max()))
        return np.asarray(run.steps["step"].between(first, last, "both" if with_first else "right"))

    when = (
        "from the one at which the answer settles" if with_first else "after the answer has settled"
    )
    return Steps(state=state, where=come_after, called=f"steps {when}")


def settling_table(run: Result) -> SmallTable | None:
    """The states that take most of the tokens after settling."""
    if not (largest := _largest_after(run)):
        return None
    titles = state_titles(run, 30)
    cells = [
        [
            titles[row["state"]],
            in_percent(Estimate.read(row, "share_after")).sentence(),
            percent(row["share_before"]),
        ]
        for row in largest
    ]
    table = run.tables["settling"]
    if len(others := table[~table["state"].isin([row["state"] for row in largest])]):
        shares = others[["share_after", "share_before"]].sum(min_count=1)
        cells.append(["all others", *map(percent, shares)])
    return SmallTable(["State", "Of all tokens after settling", "Of all before"], cells)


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
    notes = defaultdict[str, TraceNote](TraceNote)
    cue = cue_words(run.settings["intervention"]["cue"])
    for row in rows(run.tables["forced"]):
        note, step = notes[row["trace_id"]], row["step"]
        is_all_shown = row["text"].strip(" .\n") in ("", _answer(row), f"\\boxed{{{_answer(row)}}}")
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
    if share.is_above(control.high):
        verdict, chance = "goes on", "would give {control.value:.0%}"
    else:
        verdict, chance = "is not shown to go on", "could give up to {control.high:.0%}"
    template = (
        "The model {verdict} reasoning after its answer has settled. {share.value:.0%} of the "
        "{tokens} ({share.low:.0%} to {share.high:.0%}) come after the step from which, when made "
        "to answer, it always gives the trace's final answer. "
    )
    if "settled_tokens" in run.metrics:
        template += "That is {n:,.0f} tokens in an average trace. "
    template += f"Chance, measured as settling on another question's answer, {chance}."
    if unresolved := run.metrics.get("unresolved_token_share"):
        template += (
            " It was asked about every {gap:,.0f} tokens, so the share may be up to "
            "{unresolved} points higher, or lower if it wavered in between."
        )
    elif how.is_sparse:
        template += " It was asked about every {gap:,.0f} tokens, and may have wavered in between."
    return Finding(
        template,
        verdict=verdict,
        share=share,
        tokens=how.tokens,
        n=run.metrics.get("settled_tokens"),
        control=control,
        gap=how.gap,
        unresolved=int(np.ceil(100 * (unresolved or 0))),
        steps=settled_steps(with_first=True),
    )


def _largest_after(run: Result) -> list[Row]:
    if "share_after" not in (table := run.tables.get("settling", pd.DataFrame())):
        return []
    return rows(table[table["share_after"] > 0].nlargest(N_NAMED_STATES, "share_after"))


def _states(run: Result) -> Iterator[Finding]:
    if largest := _largest_after(run):
        yield Finding(
            "Of the tokens after settling, the largest shares go to {shares}.",
            shares=[
                Finding(
                    "{state} ({after.value:.0%}, against {before} of those before)",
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
    rule = Finding(
        "The rule of stopping once {m} forced answers in a row agree", m=REPORTED_REPEATS
    )
    if saved.value <= 0:
        yield Finding(
            "{rule} {verdict}: counting those answers, it takes {cost} more tokens than not "
            "stopping.",
            rule=rule,
            verdict="does not pay" if saved.is_below() else "is not shown to pay",
            cost=in_percent(Estimate(-saved.value, -saved.high, -saved.low)),
        )
        return
    accuracy, whole = Estimate.read(row, "accuracy"), table["accuracy"].iloc[-1]
    if np.isnan(saved.value + accuracy.value):
        return
    template = "{rule} {verdict}: it saves {saved} of the {tokens}, and is right in "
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
        as_written = (
            run.tables["early_exit"]["accuracy"].iloc[-1] if "early_exit" in run.tables else np.nan
        )
        yield Finding(
            "Made to answer before any step, the model is right in {before} of the traces, and "
            "made to answer after the last, in {after}."
            + " As written, with no answer forced, {whole:.0%} are right."
            * pd.notna(as_written),
            before=in_percent(run.estimate("no_reasoning_accuracy")),
            after=in_percent(run.estimate("full_reasoning_accuracy")),
            whole=as_written,
            rank=Rank.DETAIL if is_measured else Rank.EXPERIMENT,
        )


def _limits(run: Result) -> Iterator[Finding]:
    table = run.tables["forced"]
    counted = set(table.dropna(subset="settled")["trace_id"])
    template = "{rests_on}."
    if n_left_out := table["trace_id"].nunique() - len(counted):
        template = "{rests_on}; {n:,} more got cut off or gave unreadable answers."
    yield Finding(template, rests_on=rests_on(run, counted), n=n_left_out)
    is_cut = table["truncated"]
    n_unread = (table["answer"].isna() & ~is_cut).sum()
    yield Finding(
        "{counts}.", counts=ungraded(len(table), "forced answers", is_cut.sum(), n_unread)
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

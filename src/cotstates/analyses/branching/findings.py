"""What the continuations showed, in words: for the summary, and beside each step of a trace.

Each finding says only what an interval or a test supports.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from cotstates.analyses.branching.copying import states_answer
from cotstates.analyses.interventions.notes import (
    MISCOUNTED,
    as_limit,
    in_bits,
    in_percent,
    in_points,
    rests_on,
    ungraded,
    why_omitted,
)
from cotstates.display.declarations import Row, SmallTable, TraceNote, rows
from cotstates.display.formats import counted
from cotstates.display.naming import state_titles
from cotstates.result.findings import Finding, State
from cotstates.result.links import Steps
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.stats.estimate import ALPHA, Estimate

N_LISTED_STEPS, N_LISTED_STATES = 10, 3
MANY_ROLLOUTS = 32
"""With fewer, the noise floor can be over 25 points."""
PREDICTOR_TITLES = {
    "frequencies": "How common each state is",
    "step_index": "The step's number",
    "token_count": "The tokens so far",
    "chain": "The chain's row",
}
_BASELINES = {
    "branch_gain_over_index": "the step's number",
    "branch_gain_over_tokens": "the tokens so far",
}


def branching_findings(run: Result) -> list[Finding]:
    """Of a run that has the table `branches`. What it says of the chain rests on no grade."""
    if "continuations" in run.outdated:
        return [Finding(MISCOUNTED), *_next_state(run), *_markov_gap(run), *as_limit(run)]
    found = [_steps(run), *_next_state(run), *_states(run), *_markov_gap(run)]
    return [*found, *as_limit(run, *_limits(run))]


def clearing_steps(run: Result) -> pd.DataFrame:
    """The rows of `branches` that clear the noise floor, with `state`, `text`, `states_answer`."""
    table = run.tables["branches"].dropna(subset="clears_floor").query("clears_floor")
    table = table.merge(run.steps[["trace_id", "step", "state", "text"]])
    answers = {trace.trace_id: trace.extracted_answer for trace in run.traces}
    is_stated = [states_answer(row["text"], answers[row["trace_id"]]) for row in rows(table)]
    return table.assign(states_answer=np.array(is_stated, bool))


def most_important_steps(run: Result) -> list[Row]:
    """The largest changes that clear the noise floor, each with its trace's index."""
    table = clearing_steps(run).sort_values("importance", key=abs, ascending=False, kind="stable")
    index = {trace_id: n for n, trace_id in enumerate(run.tables["traces"]["trace_id"])}
    return rows(table.assign(index=table["trace_id"].map(index)).head(N_LISTED_STEPS))


def changes_table(run: Result) -> SmallTable | None:
    """By state, the steps that were tested and what came of them."""
    tested = run.tables["branches"].dropna(subset="clears_floor")
    if tested.empty or "continuations" in run.outdated:
        return None
    clearing = clearing_steps(run)
    columns = {
        "Steps tested": tested.merge(run.steps[["trace_id", "step", "state"]]),
        "Raised the chance": clearing[clearing["importance"] > 0],
        "Lowered it": clearing[clearing["importance"] < 0],
        "Of these, stating the answer": clearing[clearing["states_answer"]],
    }
    counts = pd.DataFrame({head: steps["state"].value_counts() for head, steps in columns.items()})
    counts = counts.fillna(0).astype(int)
    order = np.lexsort([-counts.iloc[:, 0], -counts.iloc[:, 1:3].sum(axis=1)])
    counts, titles = counts.iloc[order], state_titles(run, 30)
    cells = [[titles[state], *own] for state, *own in counts.head(N_LISTED_STATES).itertuples()]
    if len(others := counts.iloc[N_LISTED_STATES:]):
        cells.append(["all others", *others.sum()])
    return SmallTable(["State", *columns], [list(map(str, row)) for row in cells])


def trace_notes(run: Result) -> dict[str, TraceNote]:
    """For each trace, how the continuations from each of its points ended."""
    notes, points = defaultdict[str, TraceNote](TraceNote), rows(run.tables["branches"])
    cut_off = run.tables["continuations"].groupby(["trace_id", "step"])["truncated"].sum()
    copyable = set(_places(clearing_steps(run).query("states_answer")))
    for at, row in enumerate(points):
        note, place = notes[row["trace_id"]], (row["trace_id"], row["step"])
        outcome = _outcome(row, cut_off.get(place, 0))
        if not row["step"]:
            note.start, note.tags = f"Before any step, {outcome}.", ["branched"]
            continue
        if n_skipped := row["step"] - 1 - len(note.steps):
            note.steps += [("", "")] * n_skipped + [(f"From here, {outcome}.", "")]
            continue
        line, mark = f"From here, {outcome}. {_change(points[at - 1], row)}", ""
        if row["clears_floor"] is True:
            note.tags, mark = ["a step changes the outcome"], "beyond noise"
        if place in copyable:
            line += " The step states the final answer, so the model may only be copying it."
            mark += ", but states the answer"
        note.steps.append((line, mark))
    return dict(notes)


def _places(steps: pd.DataFrame) -> list[tuple[str, int]]:
    return list(zip(steps["trace_id"], steps["step"], strict=True))


def _right_of_answered(row: Row) -> str:
    return f"{round(row['share_right'] * row['n_answered'])} of {row['n_answered']}"


def _outcome(row: Row, n_cut_off: int) -> str:
    if not (n_lost := row["n_rollouts"] - row["n_answered"]):
        return f"{_right_of_answered(row)} continuations end right"
    n_cut_off = min(n_cut_off, n_lost)  # 0.1.0 counted them as answers
    counts = {"cut off": n_cut_off, "with no answer to grade": n_lost - n_cut_off}
    lost = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    if not row["n_answered"]:
        return f"no continuation comes to an answer ({lost})"
    return f"{_right_of_answered(row)} continuations end right (not counting {lost})"


def _change(before: Row, row: Row) -> str:
    if pd.isna(row["clears_floor"]):
        return "This step could not be tested: there are too few answers before or after it."
    change, floor = 100 * row["importance"], 100 * row["noise_floor"]
    size = f"{change:+.0f} points, within noise (up to {floor:.0f})"
    if not change:
        size = "no change, so within noise"
    elif row["clears_floor"]:
        size = f"{change:+.0f} points, where noise gives up to {floor:.0f}"
    return f"Before this step it was {_right_of_answered(before)}: {size}."


def _steps(run: Result) -> Finding:
    if not (excess := run.estimate("important_step_excess")).has_interval:
        return Finding(
            "Whether single steps change the chance of a right answer is not measured: {reason}.",
            reason=why_omitted(run, "important_step_share"),
        )
    clearing = clearing_steps(run)
    n_up, n_stating = (clearing["importance"] > 0).sum(), clearing["states_answer"].sum()
    verdict = "Some steps change the chance of a right answer"
    if not excess.is_above():
        verdict = "Single steps are not shown to change the chance of a right answer"
    elif n_stating == len(clearing):
        verdict = "Only steps that state the answer are shown to change the chance of a right one"
    template = "{verdict}. Of {n_tested:,} testable steps, none changed it beyond noise: "
    if len(clearing):
        template = "{verdict}. Of {n_tested:,} testable steps, {n_up} raised it and {n_down} "
        template += "lowered it beyond noise, in {traces}: "
    template += "{share}, where {chance:.1%} are expected as false alarms."
    if n_stating:
        template += (
            " The trace's final answer is stated in {stating} of those, so {there}the model "
        )
        template += "may only be copying it."
    return Finding(
        template,
        verdict=verdict,
        n_tested=run.tables["branches"]["clears_floor"].count(),
        n_up=n_up or "none",
        n_down=len(clearing) - n_up or "none",
        traces=counted(clearing["trace_id"].nunique(), "trace"),
        share=in_percent(run.estimate("important_step_share")),
        chance=run.metrics["control_important_step_share"],
        stating="each" if n_stating == len(clearing) else n_stating,
        there="there " * bool(n_stating < len(clearing)),
        steps=[Steps(at=at, called="steps that change the outcome")]
        if (at := _places(clearing))
        else [],
    )


def _limits(run: Result) -> Iterator[Finding]:
    table = run.tables["branches"]
    steps = table[table["step"].diff() == 1]
    tested = steps.dropna(subset="clears_floor")
    yield Finding(
        "{rests_on}.", rests_on=rests_on(run, set((tested if len(tested) else table)["trace_id"]))
    )
    if (went := run.tables.get("continuations")) is not None:
        n_cut_off = (went["truncated"] & went["correct"].isna()).sum()
        n_unread = went["correct"].isna().sum() - n_cut_off
        is_cause = len(tested) < len(steps) and bool(n_cut_off + n_unread)
        yield Finding(
            "{counts}" + "; {n:,} of {of:,} steps could not be tested" * is_cause + ".",
            counts=ungraded(len(went), "continuations", n_cut_off, n_unread),
            n=len(steps) - len(tested),
            of=len(steps),
        )
    if (n := table["n_rollouts"].iloc[0]) < MANY_ROLLOUTS:
        yield Finding("With {n} from each point, only a large change shows.", n=n)


def _states(run: Result) -> Iterator[Finding]:
    table = run.tables["importance"]
    significant = rows(table[table["p_holm"] <= ALPHA])
    for row in significant:
        yield Finding(
            "Steps of {state} move the share of right answers {more} than other steps as far along "
            "and as uncertain: {adjusted}.",
            state=State(row["state"]),
            more="more" if row["adjusted"] > 0 else "less",
            adjusted=in_points(Estimate.read(row, "adjusted")),
        )
    if table["p"].notna().any() and not significant:
        yield Finding("No state's steps are shown to matter more than others at the same place.")


def _next_state(run: Result) -> Iterator[Finding]:
    gains = {baseline: run.estimate(metric) for metric, baseline in _BASELINES.items()}
    if all(gain.has_interval for gain in gains.values()):
        verdict = "is not shown to predict the next step's state better"
        if all(gain.is_above() for gain in gains.values()):
            verdict = "predicts the next step's state better"
        elif all(gain.is_below() for gain in gains.values()):
            verdict = "predicts the next step's state worse"
        yield Finding(
            "In the continuations, a step's state {verdict} than its position does: {gains} (1 bit "
            "doubles the chance given to the true state).",
            verdict=verdict,
            gains=[
                Finding("{gain} over {baseline}", gain=in_bits(gain), baseline=baseline)
                for baseline, gain in gains.items()
            ],
        )


def _markov_gap(run: Result) -> Iterator[Finding]:
    if (gap := run.estimate("markov_gap")).has_interval:
        yield Finding(
            "Steps in one state {verdict}: two continuations of one step go to the same state "
            "{same_step:.0%} of the time, and those of two steps in one state {same_state:.0%}, a "
            "gap of {gap}.",
            same_step=run.metrics["same_step_agreement"],
            same_state=run.metrics["same_state_agreement"],
            gap=in_points(gap),
            verdict="differ in their future, which a Markov chain denies"
            if gap.is_above()
            else "are not shown to differ in their future",
            rank=Rank.DETAIL,
        )

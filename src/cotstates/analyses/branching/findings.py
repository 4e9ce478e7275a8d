"""What the continuations showed, in words: for the summary, and beside each step of a trace.

Each finding says only what an interval or a test supports.
"""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from cotstates.analyses.interventions.notes import (
    MISCOUNTED,
    in_bits,
    in_percent,
    in_points,
    why_omitted,
    with_stand_in_note,
)
from cotstates.display.declarations import Row, TraceNote, rows
from cotstates.result.findings import Finding, State
from cotstates.result.links import Steps
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.stats.estimate import ALPHA, Estimate

N_LISTED_STEPS = 10
PREDICTOR_TITLES = {
    "frequencies": "How common each state is",
    "step_index": "The step's index",
    "token_count": "The tokens so far",
    "chain": "The chain's row",
}
_BASELINES = {
    "branch_gain_over_index": "the step's index",
    "branch_gain_over_tokens": "the tokens so far",
}


def branching_findings(run: Result) -> list[Finding]:
    """Of a run that has the table `branches`. What it says of the chain rests on no grade."""
    is_outdated = "continuations" in run.outdated
    first, *of_states = [Finding(MISCOUNTED)] if is_outdated else [_steps(run), *_states(run)]
    return with_stand_in_note(run, [first, *_next_state(run), *of_states, *_markov_gap(run)])


def most_important_steps(run: Result) -> list[Row]:
    """The largest changes that clear the noise floor, each with its text and its trace's index."""
    table = run.tables["branches"].dropna(subset="clears_floor").query("clears_floor")
    table = table.sort_values("importance", key=abs, ascending=False, kind="stable")
    index = {trace_id: n for n, trace_id in enumerate(run.tables["traces"]["trace_id"])}
    steps = table.head(N_LISTED_STEPS).merge(run.steps[["trace_id", "step", "state", "text"]])
    return rows(steps.assign(index=steps["trace_id"].map(index)))


def trace_notes(run: Result) -> dict[str, TraceNote]:
    """For each trace, how the continuations from each of its points ended."""
    notes = defaultdict[str, TraceNote](TraceNote)
    cut_off = run.tables["continuations"].groupby(["trace_id", "step"])["truncated"].sum()
    for row in rows(run.tables["branches"]):
        note = notes[row["trace_id"]]
        outcome = _outcome(row, cut_off.get((row["trace_id"], row["step"]), 0))
        if not row["step"]:
            note.start, note.tags = f"Before any step, {outcome}.", ["branched"]
            continue
        if n_skipped := row["step"] - 1 - len(note.steps):
            note.steps += [("", "")] * n_skipped + [(f"From here, {outcome}.", "")]
            continue
        matters = row["clears_floor"] is True
        note.steps.append((f"From here, {outcome}. {_change(row)}", "beyond noise" * matters))
        if matters:
            note.tags = ["a step changes the outcome"]
    return dict(notes)


def _outcome(row: Row, n_cut_off: int) -> str:
    n = row["n_answered"]
    n_right, n_lost = round(row["share_right"] * n) if n else 0, row["n_rollouts"] - n
    n_cut_off = min(n_cut_off, n_lost)  # 0.1.0 counted them as answers
    counts = {
        "wrong": n - n_right,
        "cut off": n_cut_off,
        "with no answer to grade": n_lost - n_cut_off,
    }
    others = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    return f"{n_right} of {row['n_rollouts']} continuations end right" + (others and f" ({others})")


def _change(row: Row) -> str:
    if pd.isna(row["clears_floor"]):
        return "This step could not be tested: there are too few answers before or after it."
    change, floor = 100 * row["importance"], 100 * row["noise_floor"]
    if not change:
        return "That is no change, so within noise."
    if row["clears_floor"]:
        return f"That is {change:+.0f} points, where noise gives up to {floor:.0f}."
    return f"That is {change:+.0f} points, within noise (up to {floor:.0f})."


def _steps(run: Result) -> Finding:
    if not (excess := run.estimate("important_step_excess")).has_interval:
        reason = why_omitted(run, "important_step_share")
        return Finding(
            "Whether single steps decide the answer is not measured: {reason}.", reason=reason
        )
    table = run.tables["branches"]
    clearing = table.dropna(subset="clears_floor").query("clears_floor")
    template = (
        "{verdict}: {n_clearing:,} of {n_tested:,} steps, or {share}, change how often the model "
        "ends right by more than noise, and chance would give {chance:.1%}. With {n} "
        "continuations from each point, only a large change shows."
    )
    is_step = table["step"].diff() == 1
    if n_untested := table.loc[is_step, "clears_floor"].isna().sum():
        template += (
            " {n_untested:,} more cannot be tested, as too few continuations came to an answer."
        )
    at = list(zip(clearing["trace_id"], clearing["step"], strict=True))
    return Finding(
        template,
        verdict="Some single steps decide the answer"
        if excess.is_above()
        else "Single steps are not shown to decide the answer",
        n_clearing=len(clearing),
        n_tested=table["clears_floor"].count(),
        share=in_percent(run.estimate("important_step_share")),
        chance=run.metrics["control_important_step_share"],
        n=table["n_rollouts"].iloc[0],
        n_untested=n_untested,
        steps=[Steps(at=at, called="steps that change the outcome")] if at else [],
    )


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
        is_better = all(gain.is_above() for gain in gains.values())
        yield Finding(
            "A step's state {verb} what the model does next better than a clock: on fresh "
            "continuations it {clauses:, and }.",
            verb="foretells" if is_better else "is not shown to foretell",
            clauses=[_against(*each) for each in gains.items()],
        )


def _against(baseline: str, gain: Estimate) -> Finding:
    verb = "beats" if gain.is_above() else "loses to" if gain.is_below() else "is not shown to beat"
    return Finding("{verb} {baseline}, at {gain}", verb=verb, baseline=baseline, gain=in_bits(gain))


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

"""What steering changed, in words: for the summary, and at the head of each trace.

Each finding says only what an interval supports.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cotstates.analyses.evidence import too_few
from cotstates.analyses.interventions.notes import in_points
from cotstates.analyses.steering.effects import PAIR, THINKING, claim_of
from cotstates.display.declarations import Row, SmallTable, TraceNote, rows
from cotstates.display.formats import percent
from cotstates.display.text import one_line
from cotstates.interventions.settings import as_list
from cotstates.result.findings import Finding, State
from cotstates.result.links import Steps
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.stats.estimate import Estimate
from cotstates.stats.resampling import MIN_QUESTIONS

MEASURE_TITLES = {
    "share": "Share, with broken traces",
    "intact_share": "Share in intact pairs",
    "length": "Tokens written a trace",
    THINKING: "Length of the reasoning, as a ratio",
    "accuracy": "Right answers",
    "cut_off_share": "Cut off",
    "loop_share": "Tokens in loops",
    "logprob": "Log-probability a token",
    "broken_share": "Broken",
}
_DOUBTS = {
    "none": "which may be chance",
    "as random": "which is not shown to go beyond what the random direction does",
    "no control": "but no random direction was run beside it",
    "too few controls": "but the random direction leaves too few traces intact to compare",
}
_BEYOND = "which goes beyond what the random direction does"


def steering_findings(run: Result) -> list[Finding]:
    """Of a run that has the table `steering`."""
    return list(_findings(run))


def steering_condition(run: Result) -> Finding:
    """How the run was steered, such as `away from verify at strength -0.5`."""
    strength = run.settings["intervention"]["strength"]
    return Finding("{way} at strength {strength:g}", way=_way(run), strength=strength)


def steered_state_title(run: Result) -> str:
    """The names of the states that the run was steered along, or else their numbers."""
    return Finding("{states}", states=_steered_states(run)).sentence(run.states["name"].tolist())


def _steered_steps(run: Result) -> list[Steps]:
    """The steps of those states."""
    return [Steps(state=each.number) for each in _steered_states(run) if isinstance(each, State)]


def steering_table(run: Result) -> SmallTable | None:
    """The main measures under each condition."""
    by_measure = _by_measure(run)
    titles = {
        "intact_share": f"Share of tokens in {one_line(steered_state_title(run), 40)}",
        THINKING: f"Length of the {_reasoning(run)}, if unsteered is 100%",
        "accuracy": "Right answers"
        + ", of those readable" * bool(_unanswered(run.tables["steered"])),
        "broken_share": "Broken traces",
    }
    columns = {"base": "Unsteered", "value": "Steered"}
    columns |= {"random": "Random direction"} if "random" in run.tables["steering"] else {}
    cells = [
        [title, *(f"{row[c]:.0%}" if pd.notna(row[c]) else "-" for c in columns)]
        for measure, title in titles.items()
        if (row := by_measure.get(measure, {})) and pd.notna(row["value"])
    ]
    return SmallTable(["", *columns.values()], cells) if cells else None


def trace_notes(run: Result) -> dict[str, TraceNote]:
    """For each steered trace, its measures beside those of its unsteered twin."""
    table, state = run.tables["steered"], one_line(steered_state_title(run), 40)
    steered = table[table["steered"]]
    twins = steered[PAIR].merge(table[~table["steered"]], on=PAIR, how="left")
    return {
        row["trace_id"]: TraceNote(
            tags=["broken"] * row["broken"] + ["question seen before"] * row["seen"],
            start=f"Steered: {_describe(row, state)}. Unsteered: {_describe(twin, state)}.",
        )
        for row, twin in zip(rows(steered), rows(twins), strict=True)
    }


def _findings(run: Result) -> Iterator[Finding]:
    table, by_measure = run.tables["steering"], _by_measure(run)
    if (n_questions := by_measure["broken_share"]["n_questions"]) < MIN_QUESTIONS:
        yield Finding(
            "Steering {condition} is not measured: {reason}.",
            condition=steering_condition(run),
            reason=too_few(n_questions),
        )
        return
    if claim_of(table) in ("broken", "too few"):
        yield Finding(
            "Steering {condition} is unproven: too many traces are broken to tell.",
            condition=steering_condition(run),
        )
    else:
        shown = {m for m in by_measure if claim_of(table, m) in ("more", "less")}
        length_leads = THINKING in shown and "intact_share" not in shown
        share = _share(run, by_measure["intact_share"], leads=not length_leads)
        # As one finding, so that a shorter trace is never told without what it cost.
        sentences = [_accuracy(run, by_measure["accuracy"])]
        if THINKING in by_measure:
            sentences.insert(0, _length(run, by_measure[THINKING], leads=length_leads))
        if length_leads:
            sentences.insert(1, share)
        else:
            yield share
        yield Finding("{sentences: }", sentences=sentences)
    yield _broken(run, by_measure["broken_share"], by_measure["intact_share"]["n_questions"])


def _share(run: Result, row: Row, *, leads: bool) -> Finding:
    settings, claim = run.settings["intervention"], claim_of(run.tables["steering"])
    verdict = "is unproven"
    if settings["direction"] == "random" or not settings["strength"]:
        verdict = "is only a control"
    elif claim in ("more", "less"):
        is_as_meant = (claim == "more") == (settings["strength"] > 0)
        verdict = "gives more of it" if claim == "more" else "gives less of it"
        verdict += ", the opposite of what was meant" * (not is_as_meant)
    opening = "Steering {condition} {verdict}: the share of the tokens in {states} is"
    if not leads:
        opening = "An effect on the share of the tokens in {states} {verdict}: it is"
    return Finding(
        opening + " {levels}. The change from unsteered is {change}{doubt}.",
        condition=steering_condition(run),
        verdict=verdict,
        states=_steered_states(run),
        levels=_levels(row),
        change=in_points(Estimate.read(row, "change")),
        doubt=_doubt(run, "intact_share"),
        steps=_steered_steps(run),
    )


def _length(run: Result, row: Row, *, leads: bool) -> Finding:
    change, claim = Estimate.read(row, "change"), claim_of(run.tables["steering"], THINKING)
    twins = run.tables["steered"].query("not steered and not broken")
    template = "{verdict}: the length changes by {change:+.0%} from a median of {n:,.0f} tokens"
    if pd.notna(random := row.get("random", np.nan)):
        template += ", and by {random:+z.0%} under the random direction"
    subject = "Steering {condition}" if leads else "It"
    verdicts = {"more": subject + " lengthens the {what}", "less": subject + " shortens the {what}"}
    verdict = verdicts.get(claim, "An effect on the length of the {what} is unproven")
    return Finding(
        template + ".",
        verdict=Finding(verdict, condition=steering_condition(run), what=_reasoning(run)),
        change=change,
        n=twins["thinking_tokens"].median(),
        random=random - 1,
    )


def _accuracy(run: Result, row: Row) -> Finding:
    if pd.isna(row["value"]):
        return Finding("Too few pairs of answers are right or wrong to measure accuracy.")
    change = Estimate.read(row, "change")
    is_shown = change.is_above() or change.is_below()
    verdict = "rises" if change.is_above() else "falls" if is_shown else "is not shown to change"
    return Finding(
        "Accuracy {verdict}: it is {levels}, a change of {change}{doubt}.{left_out}",
        verdict=verdict,
        levels=_levels(row),
        change=in_points(change),
        doubt=_doubt(run, "accuracy") if is_shown else "",
        left_out=_unanswered(run.tables["steered"]),
    )


def _unanswered(traces: pd.DataFrame) -> str:
    """Accuracy is of the pairs that both answer, and steering may itself take answers away."""
    lost = traces.loc[traces["graded"] & traces["correct"].isna(), "steered"]
    if lost.empty:
        return ""
    return (
        f" That leaves out {lost.sum():,} steered and {len(lost) - lost.sum():,} unsteered traces "
        "with no readable answer, and their twins."
    )


def has_unclosed(run: Result) -> bool:
    """Whether any trace counts as broken since it never closes its thinking."""
    tables = (run.tables[name] for name in ("steered", "steering_control") if name in run.tables)
    return any(table["unclosed"].any() for table in tables)


def _broken(run: Result, row: Row, n_intact: int) -> Finding:
    template = (
        "This rests on {n_intact:,} of the {n:,} questions. Broken traces, which are cut off, "
        + "never close their thinking, " * has_unclosed(run)
        + "loop or are garbled, are left out. Under steering their share is {levels}."
    )
    if "steering_pilot" in run.tables:
        template += " A pilot chose the strength, as the strongest that leaves the text fluent."
    steered = run.tables["steered"].query("steered and broken")
    return Finding(
        template,
        n_intact=n_intact,
        n=row["n_questions"],
        levels=_levels(row),
        rank=Rank.LIMIT,
        steps=Steps(trace_ids=list(steered.get("trace_id", ())), called="broken traces"),
    )


def _levels(row: Row) -> Finding:
    template = "{steered.value:.0%}, against {unsteered:.0%} unsteered"
    if pd.notna(random := row.get("random", np.nan)):
        template += " and {random:.0%} under a random direction"
    return Finding(
        template, steered=Estimate.read(row, "value"), unsteered=row["base"], random=random
    )


def _doubt(run: Result, measure: str) -> str:
    """What a change from the unsteered traces is worth beside the control, as a clause."""
    settings = run.settings["intervention"]
    if settings["direction"] == "random" or not settings["strength"]:
        return ""
    return ", " + _DOUBTS.get(claim_of(run.tables["steering"], measure), _BEYOND)


def _by_measure(run: Result) -> dict[str, Row]:
    return {row["measure"]: row for row in rows(run.tables["steering"])}


def _reasoning(run: Result) -> str:
    return "thinking" if run.tables["steered"]["thinks"].any() else "traces"


def _way(run: Result) -> Finding:
    settings = run.settings["intervention"]
    if settings["direction"] == "random":
        return Finding("in a random direction")
    way = "away from" if settings["strength"] < 0 else "toward"
    return Finding("{way} {states}", way=way, states=_steered_states(run))


def _steered_states(run: Result) -> list[State | str]:
    """The settings hold names or numbers. A name that no state has now stays as it is."""
    names = run.states["name"].tolist()
    return [
        (State(names.index(each)) if each in names else each)
        if isinstance(each, str)
        else State(each)
        for each in as_list(run.settings["intervention"]["state"])
    ]


def _describe(trace: Row, state: str) -> str:
    n = trace["n_tokens"]
    parts = [f"{n:,} tokens", f"{percent(trace['state_tokens'] / max(n, 1))} {state}"]
    if trace["cut_off"]:
        parts.append("cut off")
    elif trace["graded"]:
        correct = trace["correct"]
        parts.append("unreadable" if pd.isna(correct) else "right" if correct else "wrong")
    return ", ".join(parts + ["broken"] * trace["broken"])

"""What an intervention found. Each sentence says only what an interval supports."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from cotstates.interventions.steering import effect_of
from cotstates.result.record import Result

ALPHA = 0.05
TOLD_REPEATS = 3
"""Fixed beforehand, since the best of the rules would flatter them."""


def summarise_intervention(run: Result) -> list[str]:
    tellers = {"forced": _answer, "branches": _branch, "steering": _steer}
    found = [text for table, tell in tellers.items() if table in run.tables for text in tell(run)]
    note = stand_in_note(run)
    return [f"{note} {found[0]}", *found[1:]] if note and found else found


def stand_in_note(run: Result) -> str:
    """Goes wherever an intervention's numbers show."""
    made = run.settings.get("intervention") or {}
    if made.get("is_writer", True):
        return ""
    return f"This describes {made['model']}, which is not known to have written the traces."


def state_title(run: Result, state: int | str) -> str:
    return state if isinstance(state, str) else run.states["name"].iloc[state] or f"state {state}"


def push_of(run: Result) -> str:
    made = run.settings["intervention"]
    along = f"along {state_title(run, made['state'])}"
    way = "in a random direction" if made["direction"] == "random" else along
    return f"{way} at strength {made['strength']:g}"


def in_percent(found: Mapping[Any, Any], name: str) -> str:
    return _ranged(found, name, ".0%", sign="")


def in_points(found: Mapping[Any, Any], name: str) -> str:
    scaled = {
        key: 100 * found[key] for key in (name, f"{name}_low", f"{name}_high") if key in found
    }
    return _ranged(scaled, name, ".1f", " points")


def _ranged(found: Mapping[Any, Any], name: str, form: str, unit: str = "", sign: str = "+") -> str:
    value, low, high = (found.get(name + end) for end in ("", "_low", "_high"))
    # A value that rounds to 0 has no sign, but a bound keeps it, to show which side it is on.
    ends = "" if pd.isna(low) else f" ({low:{sign}{form}} to {high:{sign}{form}})"
    return f"{value:{sign}z{form}}{unit}{ends}"


def _answer(run: Result) -> Iterator[str]:
    found = run.metrics
    if "reasoning_gain" in found:
        yield (
            f"Made to answer at once, the model is right in "
            f"{in_percent(found, 'no_reasoning_accuracy')} of {found['n_forced_traces']:.0f} "
            f"traces, and after all its steps in {in_percent(found, 'full_reasoning_accuracy')}."
        )
    if "settled_token_share" in found:
        yield (
            f"{in_percent(found, 'settled_token_share')} of the tokens come after the answer has "
            f"settled; on another question's answer it would be "
            f"{found['control_settled_token_share']:.0%}."
        )
    if (table := run.tables.get("early_exit")) is None:
        return
    (rule,) = table.query(f"rule == 'repeats' and setting == {TOLD_REPEATS}").to_dict("records")
    stopping = f"Stopping once {TOLD_REPEATS} forced answers in a row agree"
    if rule["tokens_saved"] <= 0:
        yield f"{stopping} saves nothing, as the forced answers cost tokens too."
        return
    verdict = "better than" if rule["gain_low"] > 0 else "not shown to beat"
    yield (
        f"{stopping} saves {in_percent(rule, 'tokens_saved')} of the tokens and is right in "
        f"{rule['accuracy']:.0%}, against {table['accuracy'].iloc[-1]:.0%} for whole traces. That "
        f"is {verdict} a fixed length that saves as much: {in_points(rule, 'gain')}."
    )


def _branch(run: Result) -> Iterator[str]:
    found, roles = run.metrics, run.tables["importance"]
    is_more = found.get("important_step_excess_low", 0) > 0
    yield (
        f"{roles['n_clearing'].sum()} of {roles['n_steps'].sum()} steps change the share of right "
        f"answers by more than the noise floor. That is {found['important_step_share']:.0%}, and "
        f"{'more' if is_more else 'not shown to be more'} than the "
        f"{found['control_important_step_share']:.1%} that chance gives."
    )
    for row in roles[roles["p_holm"] <= ALPHA].to_dict("records"):
        yield (
            f"Steps of {state_title(run, row['state'])} move it by {in_points(row, 'adjusted')} "
            "against other steps as far along and as uncertain."
        )
    if roles["p"].notna().any() and not (roles["p_holm"] <= ALPHA).any():
        yield "No state's steps are shown to matter more than others at the same place."
    if "branch_gain_over_index_low" in found:
        rivals = {"index": "the step's index", "tokens": "the tokens so far"}
        parts = [_against(found, f"branch_gain_over_{key}", text) for key, text in rivals.items()]
        yield f"For the next state of real continuations, the chain {', and '.join(parts)}."
    if "markov_gap_low" in found:
        is_refuted = found["markov_gap_low"] > 0
        yield (
            f"Two continuations of one step go to the same state {found['same_step_agreement']:.0%}"
            f" of the time, and those of two steps in one state {found['same_state_agreement']:.0%}"
            f". The gap is {in_points(found, 'markov_gap')}, so steps in one state "
            + ("do not have the same future." if is_refuted else "are not shown to differ in this.")
        )


def _against(found: Mapping[str, float], name: str, rival: str) -> str:
    low, high = found[f"{name}_low"], found[f"{name}_high"]
    verb = "beats" if low > 0 else "loses to" if high < 0 else "is not shown to beat"
    return f"{verb} {rival}, at {_ranged(found, name, '.2f', ' bits')}"


def _steer(run: Result) -> Iterator[str]:
    made, table = run.settings["intervention"], run.tables["steering"]
    rows = {row["measure"]: row for row in table.to_dict("records")}
    state, is_random = state_title(run, made["state"]), made["direction"] == "random"
    share, intact, broken = rows["share"], rows["intact_share"], rows["broken_share"]
    yield (
        f"Pushed {push_of(run)}, the model gives {share['value']:.0%} of its tokens to {state}, "
        f"against {share['base']:.0%} unsteered. {broken['value']:.0%} of the traces are broken "
        f"(cut off, looping or garbled), against {broken['base']:.0%}."
    )
    effect = effect_of(table)
    if effect in ("broken", "too few"):
        yield "Too few pairs of traces are intact to call that an effect on reasoning."
        return
    verb = {"more": "rises", "less": "falls", "none": "is not shown to change"}[effect]
    yield (
        f"In the {intact['n_questions']} questions with intact traces the share {verb}: "
        f"{in_points(intact, 'change')}."
    )
    if effect != "none" and not is_random:
        yield "Any push might do that, so compare it with a run of intervention.direction=random."

"""The lines that open what a run prints: who wrote its traces, and what read them."""

from collections import Counter

from cotstates.analyses import registry
from cotstates.display.formats import counted
from cotstates.display.naming import reader_of
from cotstates.display.share_basis import Basis, basis_of
from cotstates.display.text import one_line
from cotstates.llm.checkpoints import last_part, names_one_model
from cotstates.result.findings import listed
from cotstates.result.method import stored_labeller
from cotstates.result.provenance import roles_reader, stand_in_of
from cotstates.result.record import Result
from cotstates.traces.grading.grade import outcome
from cotstates.traces.groups import group_numbers, ordered_groups

MOST_NAMED, LONGEST_NAME = 3, 40


def opening_of(run: Result) -> str:
    """It also introduces the words that the findings use."""
    counts = Counter(map(outcome, run.traces))
    outcomes = [
        f"{counts[name]:,} {name.replace('_', ' ')}"
        for name in ("right", "wrong", "cut_off", "unreadable")
        if counts[name]
    ]
    traces = counted(len(run.traces), "trace") + f" ({', '.join(outcomes)})" * bool(outcomes)
    return f"{traces} by {_writers(run)}{_groups(run)}. {_states(run)}{_reader(run)}."


def _name(model: str) -> str:
    return one_line(last_part(model), LONGEST_NAME)


def _writers(run: Result) -> str:
    models = {trace.model for trace in run.traces}
    named = sorted({_name(model) for model in models if model})
    if len(named) >= MOST_NAMED:
        named = [counted(len(named), "model")]
    return listed(named + ["an unnamed writer"] * (not all(models)))


def _groups(run: Result) -> str:
    groups = ordered_groups(trace.group for trace in run.traces if trace.group)
    if len(groups) < 2:
        return ""
    names = [f"`{one_line(group, LONGEST_NAME)}`" for group in groups]
    if "trend" in run.tables and (numbers := list(group_numbers(groups).values())):
        span = f"{numbers[0]:.15g} to {numbers[-1]:.15g}"
        return f", in {len(groups):,} groups taken as checkpoints {span}"
    if all(trace.group == trace.model for trace in run.traces):
        return ", each of which is a group"
    named = listed(names) if len(names) <= MOST_NAMED else f"such as {names[0]}"
    return f", in {len(groups):,} groups, {named}"


def _states(run: Result) -> str:
    steps, k = counted(len(run.steps), "step"), len(run.states)
    if basis_of(run) != Basis.STATES:
        return f"An automatic labeller sorted their {steps} into {k} roles, also called states"
    if stored_labeller(run.settings).has_predefined_states:
        return f"Their {steps} have {counted(k, 'label')}, also called states"
    return f"Their {steps} were clustered, with no labels, into {counted(k, 'state')}"


def _reader(run: Result) -> str:
    """What the states were found from. The run's name has `model` in it, whatever that did."""
    embedding, model = run.settings.get("embedding", {}), reader_of(run)
    reader, kind = roles_reader(run), embedding.get("kind")
    untrained = "an untrained " * bool(embedding.get("random_weights"))
    if run.settings.get("clustering", {}).get("kind") in ("labels", "judge"):
        said = ""
    elif kind in ("words", "token_count"):
        said = ", by their words" if kind == "words" else ", by counts of tokens"
    elif reader:
        said = f", as read by {untrained}{_name(reader)}"
    else:
        doubt = ", which is not known to be their writer" * bool(stand_in_of(run))
        return f", as read by {untrained}{_name(model)}{doubt}"
    has_other_part = registry.requested(run.settings)
    others = {reader, *(trace.model for trace in run.traces)}
    if has_other_part or any(names_one_model(other, model) for other in others if other):
        return said
    return f"{said}; {_name(model)} only counted the tokens"

"""The names and descriptions that users give to states."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from typing import Any

from cotstates.analyses import registry
from cotstates.errors import require
from cotstates.result.record import Record, Result
from cotstates.states.base import FittedStates
from cotstates.support.mappings import unprefixed

Names = Mapping[str, Mapping[str, str]]
"""A state's number, as text -> its `name`, its `description` or both."""
NAME_KEYS = ("name", "description")


def with_names(analysis: Record, names: Mapping[Any, Any]) -> Record:
    """An empty text gives a state back its own, such as its label. All that names it follows."""
    states, own = analysis.states.copy(), own_names(analysis)
    if any(map(any, own.values())):  # stored, since they are about to be covered
        states = states.assign(**{f"own_{key}": texts for key, texts in own.items()})
    for state, entry in validate_names(names, analysis).items():
        for key, text in entry.items():
            states.loc[int(state), key] = text or own[key][int(state)]
    steps = analysis.steps.assign(state_name=states["name"].to_numpy()[analysis.steps["state"]])
    old, new = analysis.states["name"].tolist(), states["name"].tolist()
    _require_distinct(old, new)
    named = replace(analysis, steps=steps, tables={**analysis.tables, "states": states})
    named = replace(named, warnings=[warning.named(new) for warning in named.warnings])
    for analyser in registry.ANALYSERS:
        named = analyser.renamed(named, old)
    return replace(named, summary=registry.summarise(named))


def validate_names(names: Mapping[Any, Any], analysis: Result) -> Names:
    """Names as a user gives them, checked against the run's states."""
    k, entries = len(analysis.states), {}
    for state, given in names.items():
        require(
            str(state) in map(str, range(k)),
            f"There is no state {state!r}; this run has the states 0 to {k - 1}.",
        )
        entry = {"name": given} if isinstance(given, str) else given
        require(
            isinstance(entry, Mapping)
            and all(key in NAME_KEYS and isinstance(text, str) for key, text in entry.items()),
            f"State {state} takes a name, or a `name` and a `description`, all of them text. "
            "In a file, put quotes around text that holds a colon or starts with a bracket.",
        )
        entries[str(state)] = {key: text.strip() for key, text in entry.items()}
    return entries


def names_of(analysis: Result) -> Names:
    """The present name and description of every state."""
    rows = analysis.states.to_dict("records")
    return {str(row["state"]): {key: row[key] for key in NAME_KEYS} for row in rows}


def own_names(analysis: Result) -> dict[str, list[str]]:
    """What the clustering called the states."""
    states = analysis.states
    if "own_name" in states:
        return {key: states[f"own_{key}"].tolist() for key in NAME_KEYS}
    kind = analysis.settings.get("clustering", {}).get("kind", "kmeans")
    own = {key: [""] * len(states) for key in NAME_KEYS}
    if kind in ("labels", "probe"):  # the table may hold names from an earlier run
        arrays = unprefixed("states", analysis.fitted)
        labels = FittedStates.restore(arrays).cluster_names()
        label_of = dict(zip(arrays["state_of_cluster"].tolist(), labels, strict=True))
        return own | {"name": [label_of[state] for state in range(len(states))]}
    if kind in ("kmeans", "gmm") or ":" in kind:
        return own
    return {key: states[key].tolist() for key in NAME_KEYS}


def _require_distinct(old: list[str], new: list[str]) -> None:
    """Only of what changes, as a stored run may have repeats."""
    shown = [" ".join((name or f"state {n}").split()) for n, name in enumerate(new)]
    for one, other in permutations(range(len(new)), 2):
        require(
            shown[one] != shown[other] or new[one] == old[one],
            f"States {one} and {other} would both be called {new[one] or new[other]!r}. Give one "
            "of them another name.",
        )

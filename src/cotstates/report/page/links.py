"""A page's links to steps. Each is a query in the URL's fragment, which the trace browser reads.

What the browser's own filters can say is left to them. Any other `Steps` becomes a selection,
whose steps are found here and travel with each trace.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import urlencode
from zlib import crc32

import numpy as np
import pandas as pd
from markupsafe import Markup

from cotstates.arrays import Bools, Ints
from cotstates.display.declarations import Row
from cotstates.display.formats import counted
from cotstates.display.naming import group_title, state_titles, text_of
from cotstates.display.text import one_line
from cotstates.display.trace_states import TraceStates
from cotstates.result.links import Steps
from cotstates.result.record import Result
from cotstates.traces.groups import is_bare_number, ordered_groups
from cotstates.traces.records import Trace

FOR_A_FINDING = 3
"""Traces that a full page holds for each link of a finding. Any other link gets one."""
MOST_GROUPS = 500
"""Of the census."""
_OUTCOMES = {"right": "right ", "wrong": "wrong ", "ungraded": "ungraded ", "cut": "cut-off "}


@dataclass(frozen=True, eq=False)
class Selection:
    """What a `Steps` picks in the whole run."""

    words: str
    traces: Bools
    unit: str
    """What is counted: "step", "occurrence" of a path, or whole "trace"."""
    n: int
    starts: Ints
    ends: Ints
    """The rows at which each stretch of steps starts, and after which it ends."""


class Links:
    """It writes the links of one page, and then says what that page must hold for them."""

    def __init__(self, run: Result, sequences: TraceStates) -> None:
        self.run, self.sequences = run, sequences
        self.groups = pd.Categorical([group_of(trace) for trace in sequences.traces])
        self.outcomes = pd.Categorical([outcome_of(trace) for trace in sequences.traces])
        self.index = pd.Index([trace.trace_id for trace in sequences.traces])
        self.selections: dict[str, Selection] = {}
        self._wanted: list[tuple[Bools, int]] = []

    def link(self, *given: Steps | str, **fields: Any) -> Markup:
        """For a template: a `Steps` or its fields, and the link's text, or else it says what it
        opens. Where there are no such steps, only the text is left."""
        steps = next((each for each in given if isinstance(each, Steps)), Steps(**fields))
        text = next((each for each in given if isinstance(each, str)), None)
        return self._anchor(steps, text, 1) or Markup.escape(text or "")

    def of_finding(self, links: Collection[Steps]) -> list[Markup]:
        """Each once, but for those that have no step."""
        anchors = (self._anchor(steps, None, FOR_A_FINDING) for steps in links)
        return list(dict.fromkeys(filter(None, anchors)))

    def pinned(self, held: Collection[int]) -> list[int]:
        """These traces and further ones, drawn at random, so that no link opens on nothing."""
        is_held = np.isin(np.arange(len(self.index)), list(held))
        for traces, least in self._wanted:
            if (lacking := least - int((traces & is_held).sum())) > 0:
                is_held[self._shuffled[(traces & ~is_held)[self._shuffled]][:lacking]] = True
        return np.flatnonzero(is_held).tolist()

    def stretches(self, trace: int) -> dict[str, list[list[int]]]:
        """By selection that has this trace: the first step of each stretch, and its length."""
        rows, found = self.sequences.rows(trace), {}
        for key, each in self.selections.items():
            if each.traces[trace]:
                own = slice(*np.searchsorted(each.starts, [rows.start, rows.stop]))
                starts, ends = each.starts[own], each.ends[own]
                found[key] = np.column_stack([starts - rows.start, ends - starts]).tolist()
        return found

    def totals(self) -> Row:
        """The whole run's counts, which a page that holds a sample cannot make by itself."""
        selections = {
            key: {"words": s.words, "unit": s.unit, "n": s.n, "traces": int(s.traces.sum())}
            for key, s in self.selections.items()
        }
        return {"selections": selections, "census": list(self._census())}

    def _census(self) -> Iterator[Row]:
        """For each group and outcome, its traces, and each state's steps and traces."""
        names = ordered_groups(self.groups.categories)[:MOST_GROUPS]
        number = self.groups.set_categories(names).codes
        cells = pd.DataFrame({"group": number, "outcome": self.outcomes.astype(str)})
        for (group, outcome), rows in cells.groupby(["group", "outcome"]).indices.items():  # type: ignore[misc]
            visits = self._visits[rows]
            yield {
                "group": names[group] if group >= 0 else None,  # type: ignore[has-type]
                "outcome": outcome,  # type: ignore[has-type]
                "traces": len(rows),
                "steps": visits.sum(0).tolist(),
                "reached": (visits > 0).sum(0).tolist(),
            }

    def _anchor(self, steps: Steps, text: str | None, least: int) -> Markup | None:
        if steps.outcome == "finished" and "cut" not in self.outcomes.categories:
            steps = replace(steps, outcome="")
        if not (found := self._select(steps)).n:
            return None
        self._wanted.append((found.traces, least))
        href = "#" + urlencode({name: x for name, x in self._query(steps, found).items() if x})
        amount = counted(found.n, found.unit)
        if text is not None:
            template = '<a class="link" href="{}" title="Read {} ({})">{}</a>'
            return Markup(template).format(href, found.words, amount, text)
        template = '<a class="chip" href="{}">{}<small>{}</small></a>'
        if found.unit == "trace" and "traces" in found.words.split():
            amount = f"{found.n:,}"
        return Markup(template).format(href, found.words, "" if amount == "1 trace" else amount)

    def _query(self, steps: Steps, found: Selection) -> dict[str, str]:
        query = {"only": "" if found.unit == "trace" else "1", "order": str(steps.order)}
        if _fits_the_filters(steps):
            state = "" if steps.state is None else str(int(steps.state))
            return {"state": state, "group": one_line(steps.group), "grade": steps.outcome} | query
        picked = (found.words.encode(), found.traces, found.starts, found.ends)
        key = f"{crc32(b''.join(map(bytes, picked))):08x}"
        finished = " (finished traces only)" * (steps.outcome == "finished")
        self.selections[key] = replace(found, words=found.words + finished)
        return {"show": key} | query

    def _select(self, steps: Steps) -> Selection:
        sequences, words, none = self.sequences, self._words(steps), np.zeros(0, np.int64)
        traces = np.ones(len(sequences.traces), bool)
        if steps.group:
            traces &= self.groups == one_line(steps.group)
        if steps.groups:
            traces &= self.groups.isin([one_line(group) for group in steps.groups])
        if steps.outcome:
            is_finished = steps.outcome == "finished"
            traces &= self.outcomes != "cut" if is_finished else self.outcomes == steps.outcome
        if steps.trace_ids is not None:
            traces &= self.index.isin(steps.trace_ids)
        if steps.state is None and not _picks_steps(steps):
            return Selection(words, traces, "trace", int(traces.sum()), none, none)
        if _fits_the_filters(steps):
            visits = self._visits[:, int(steps.state or 0)] * traces
            return Selection(words, visits > 0, "step", int(visits.sum()), none, none)

        is_picked = self._picked(steps) & traces[sequences.trace_index]
        if steps.path:
            starts, ends = _occurrences(sequences, steps.path)
            starts, ends = starts[is_picked[starts]], ends[is_picked[starts]]
        else:
            starts, ends = stretches(is_picked, sequences.position)
        traces = np.bincount(sequences.trace_index[starts], minlength=len(traces)) > 0
        unit, n = ("occurrence", len(starts)) if steps.path else ("step", int(is_picked.sum()))
        return Selection(words, traces, unit, n, starts, ends)

    def _picked(self, steps: Steps) -> Bools:
        sequences = self.sequences
        is_picked = np.ones(len(sequences.states), bool)
        if steps.state is not None:
            is_picked &= sequences.states == steps.state
        if steps.where:
            is_picked &= np.asarray(steps.where(self.run), bool)
        if steps.at is not None:
            traces = self.index.get_indexer(pd.Index([trace_id for trace_id, _ in steps.at]))
            numbers = np.array([step for _, step in steps.at], np.int64)
            exists = (traces >= 0) & (numbers >= 1) & (numbers <= sequences.lengths[traces])
            rows = (sequences.first_row[traces] + numbers - 1)[exists]
            is_picked &= np.bincount(rows, minlength=len(is_picked)) > 0
        return is_picked

    def _words(self, steps: Steps) -> str:
        """Such as "verify in wrong traces of llama"."""
        named = [self._name(int(steps.state))] if steps.state is not None else []
        what = " → ".join(map(self._name, steps.path)) or ", among ".join(
            filter(None, [*named, one_line(steps.called, 120)])
        )
        where = one_line(steps.groups_called or group_title(steps.group), 60)
        if steps.trace_ids is not None and len(steps.trace_ids) == 1:
            where = one_line(steps.trace_ids[0], 60)
            where = f"trace {where}" if is_bare_number(where) else where
        elif outcome := _OUTCOMES.get(steps.outcome):
            where = f"{outcome}traces" + f" of {where}" * bool(where)
        return " in ".join(filter(None, [what, where])) or f"{steps.outcome or 'all'} traces"

    def _name(self, state: int) -> str:
        return self._titles[state] if text_of(self.run.states["name"][state]) else f"state {state}"

    @cached_property
    def _titles(self) -> list[str]:
        return state_titles(self.run)

    @cached_property
    def _visits(self) -> Ints:
        """(n_traces, k)"""
        return np.asarray(self.sequences.visits_by_trace().astype(np.int32).toarray())

    @cached_property
    def _shuffled(self) -> Ints:
        seed = int(self.run.settings.get("seed", 0))
        return np.random.default_rng(seed).permutation(len(self.sequences.traces))


def group_of(trace: Trace) -> str:
    return one_line(trace.group or "")


def outcome_of(trace: Trace) -> str:
    if trace.truncated:
        return "cut"
    return "ungraded" if trace.is_right is None else "right" if trace.is_right else "wrong"


def stretches(is_picked: Bools, position: Ints) -> tuple[Ints, Ints]:
    """The rows at which picked steps in a row start, and after which they end, in each trace."""
    goes_on = is_picked & np.roll(is_picked, 1) & (position > 1)
    starts = np.flatnonzero(is_picked & ~goes_on)
    return starts, np.flatnonzero(is_picked & ~np.roll(goes_on, -1)) + 1


def _fits_the_filters(steps: Steps) -> bool:
    return steps.trace_ids is None and not steps.groups and not _picks_steps(steps)


def _picks_steps(steps: Steps) -> bool:
    """By more than their state."""
    return bool(steps.path or steps.where or steps.at is not None)


def _occurrences(sequences: TraceStates, path: Collection[int]) -> tuple[Ints, Ints]:
    """Each runs from the last step in the path's first state to the first step in its last."""
    states = sequences.states
    stops = np.flatnonzero((states != np.roll(states, 1)) | (sequences.position == 1))
    first = np.arange(max(len(stops) - len(path) + 1, 0))
    for ahead, state in enumerate(path):
        rows = stops[first + ahead]
        first = first[(states[rows] == state) & ((sequences.position[rows] > 1) | (ahead == 0))]
    ends = stops[first + len(path) - 1] + 1
    return (stops[first + 1] if len(path) > 1 else ends) - 1, ends

"""The chain in the report: its arc diagram, matrix and commonest paths, and its diagnostics.

In the diagram the states stand in a row, with moves to the right above and to the left below. So no
two arcs share a path however many states there are. Where states are numbered by position, this
also shows at a glance whether a chain only runs forward.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cotstates.analyses.chain.evaluation import BEYOND_COUNTS, GAINS, PREDICTOR_NAMES
from cotstates.analyses.metrics import Metric
from cotstates.arrays import Bools
from cotstates.display.declarations import Row, Section, rows
from cotstates.display.naming import numbered_by_position, state_titles, text_of
from cotstates.display.trace_states import TraceStates
from cotstates.result.links import Steps
from cotstates.result.record import Result
from cotstates.traces.complete import mostly_finished

MOST_STATES = 40
WIDTH = 900
MOST_PATHS = 8
OPENING = 4
"""The states of a path's opening, with consecutive steps in one state merged."""


class Edge(NamedTuple):
    """One transition's arc, with its SVG path."""

    source: int
    target: int
    probability: float
    few_counts: bool
    path: str
    x: float
    y: float
    """Where the arc is furthest from the row, and carries its label."""


class Graph(NamedTuple):
    """The arc diagram, in pixels. The row of states is at y = 0."""

    width: float
    top: float
    bottom: float
    radius: float
    xs: dict[int, float]
    """The place of each state that has steps."""
    labelled: bool
    edges: list[Edge]
    threshold: float


def chain_section(run: Result) -> Section:
    """The diagram and the matrix, which the page's script links to real pairs of steps."""
    k, graph = len(run.states), chain_graph(run)
    cells = rows(run.tables["transitions"]) if graph else []
    return Section.of_package(
        "cotstates.analyses.chain",
        graph=graph,
        matrix=[cells[start : start + k] for start in range(0, len(cells), k)],
        seen=_seen_states(run),
        paths=_commonest_paths(TraceStates.of(run), run.states["name"].tolist()),
        by_position=numbered_by_position(run),
        short_titles=state_titles(run, 14),
    )


def chain_diagnostics(run: Result, metrics: Mapping[str, Metric]) -> Section:
    """The states' positions, and the predictors' bits with their paired differences."""
    # Each of the paper's vectors holds that of the step before, whatever the reader.
    has_running_sums = run.settings.get("embedding", {}).get("kind") == "spectral"
    gains = [
        [metrics[n].row(n, run) for n in (name, metrics[name].control) if n and n in run.metrics]
        for name in (*GAINS, *(() if has_running_sums else BEYOND_COUNTS))
        if name in run.metrics
    ]
    return Section.of_package(
        "cotstates.analyses.chain",
        "diagnostics.html",
        seen=_seen_states(run),
        predictors=rows(run.tables.get("predictors")),
        predictor_names=PREDICTOR_NAMES,
        gains=gains,
        running_sums=has_running_sums,
    )


def chain_graph(run: Result) -> Graph | None:
    """None where there are too many states to draw."""
    if len(run.states) > MOST_STATES:
        return None
    seen = np.flatnonzero(run.states["n_steps"]).tolist()
    k = len(seen)
    spacing = float(np.clip(WIDTH / k, 52, 220))
    radius = 20 if k <= 10 else 14
    xs = {state: spacing * (place + 0.5) for place, state in enumerate(seen)}
    threshold = 0.05 if k <= 6 else 0.1
    transitions, few = run.transitions, run.states["few_counts"].tolist()
    edges = []
    for source, target in np.argwhere(_drawn(run, threshold)).tolist():
        rise = _rise(abs(seen.index(target) - seen.index(source)), k)
        rise *= 1 if target < source else -1
        path = _loop(xs[source], rise) if source == target else _arc(xs[source], xs[target], rise)
        x, probability = (xs[source] + xs[target]) / 2, transitions[source, target]
        edges.append(Edge(source, target, probability, few[source], path, x, rise))
    heights = [-radius, radius, *(edge.y for edge in edges)]
    top, bottom = min(heights) - 14, max(heights) + 14
    return Graph(spacing * k, top, bottom, radius, xs, k <= 10, edges, threshold)


def _seen_states(run: Result) -> list[Row]:
    return rows(run.states[run.states["n_steps"] > 0])


def _commonest_paths(sequences: TraceStates, names: Sequence[str]) -> Row:
    """Long traces hardly ever share a full path, so their openings are counted instead."""
    paths = sequences.paths(finished=True)
    are_shared = mostly_finished(paths.total(), len(sequences.traces) - paths.total())
    are_shared = are_shared and max(paths.values()) >= max(2, 0.03 * paths.total())
    if not are_shared:
        paths = Counter(path[:OPENING] for path in sequences.paths().elements())
    takers = defaultdict(list)
    for path, trace in zip(sequences.path_of_each(), sequences.traces, strict=True):
        if not (are_shared and trace.truncated):
            takers[path if are_shared else path[:OPENING]].append(str(trace.trace_id))
    called = "traces that take the path" if are_shared else "traces that open with"
    shown = [
        (path, n, n / paths.total(), Steps(trace_ids=takers[path], called=f"{called} {stops}"))
        for path, n in paths.most_common(MOST_PATHS)
        for stops in [" → ".join(text_of(names[state]) or str(state) for state in path)]
    ]
    return {"opening": None if are_shared else OPENING, "rows": shown}


def _drawn(run: Result, threshold: float) -> Bools:
    """The likely moves, and each state's commonest way in and out, so that none looks cut off."""
    moves = run.counts * (1 - np.eye(len(run.counts)))
    commonest = (moves == moves.max(axis=0)) | (moves == moves.max(axis=1, keepdims=True))
    likely = (run.transitions >= threshold) & (run.counts > 0)
    drawn: Bools = likely | (commonest & (moves > 0))
    return drawn


def _rise(hops: int, k: int) -> float:
    """How far from the row an arc gets. Longer arcs clear the loops and labels that they pass."""
    loop, neighbour, further = (44, 24, 76) if k <= 10 else (32, 16, 50)
    return {0: loop, 1: neighbour}.get(hops, further + (hops - 2) * min(28, 190 / k))


def _arc(start: float, end: float, rise: float) -> str:
    return f"M{start:.0f} 0Q{(start + end) / 2:.0f} {2 * rise:.0f} {end:.0f} 0"


def _loop(x: float, rise: float) -> str:
    pull = rise * 4 / 3
    return f"M{x:.0f} 0C{x + pull:.0f} {pull:.0f} {x - pull:.0f} {pull:.0f} {x:.0f} 0"

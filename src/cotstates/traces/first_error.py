"""The trace format's `first_error`: the first wrong step from 1, or null where none is wrong."""

from collections.abc import Sequence

import numpy as np

from cotstates.arrays import Ints
from cotstates.errors import require
from cotstates.traces.corpus import Corpus
from cotstates.traces.given_steps import locate_steps
from cotstates.traces.records import Trace

FIELD = "first_error"
NO_ERROR, UNKNOWN = 0, -1


def given_first_error(trace: Trace) -> int:
    """Among the trace's given steps."""
    if FIELD not in trace.extra:
        return UNKNOWN
    if (value := trace.extra[FIELD]) is None:
        return NO_ERROR
    where = f"Trace {trace.trace_id or trace.id!r} has {FIELD}={value!r:.40}"
    require(trace.steps, f"{where}, but no `steps` for that to count. Give the steps as a list.")
    require(
        type(value) in (int, float) and value in range(1, len(trace.steps or ()) + 1),
        f"{where}, which is none of its steps, 1 to {len(trace.steps or ())}. Count from 1, and "
        "give null where no step is wrong. ProcessBench's `label` counts from 0, and has -1.",
    )
    return int(value)


def first_errors(corpus: Corpus) -> Ints:
    """(n_traces,) among the corpus's steps; unknown if it lies outside the analysed part."""
    rows = zip(corpus.traces, corpus.first_row, corpus.lengths, strict=True)
    return np.array([_among(t, corpus.texts[first : first + n]) for t, first, n in rows])


def _among(trace: Trace, texts: Sequence[str]) -> int:
    """Blank steps have been merged, so this goes by where the wrong one begins."""
    if (given := given_first_error(trace)) < 1:
        return given
    edges = trace.response.rfind("".join(texts)) + np.cumsum([0, *map(len, texts)])
    start = locate_steps(trace.steps or (), trace.response)[given - 1]
    step = int(np.searchsorted(edges, start, side="right"))
    return step if 1 <= step <= len(texts) else UNKNOWN

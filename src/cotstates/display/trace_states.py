"""A run's traces as sequences of states, and which of them its states' shares count."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from cotstates.chain.sequences import Sequences
from cotstates.display.formats import counted
from cotstates.display.share_basis import basis_note
from cotstates.result.record import Result
from cotstates.traces.complete import too_few_finished
from cotstates.traces.records import Trace


@dataclass(frozen=True, kw_only=True, eq=False)
class TraceStates(Sequences):
    traces: list[Trace]
    """Those that have steps."""

    @classmethod
    def of(cls, analysis: Result) -> Self:
        steps = analysis.steps
        first_row = np.flatnonzero(steps["step"].to_numpy() == 1)
        by_id = {trace.trace_id: trace for trace in analysis.traces}
        return cls(
            traces=[by_id[trace_id] for trace_id in steps["trace_id"].iloc[first_row].tolist()],
            lengths=np.diff(first_row, append=len(steps)),
            states=steps["state"].to_numpy(dtype=np.int64),
            k=len(analysis.states),
        )

    def rows(self, trace: int) -> slice:
        first = int(self.first_row[trace])
        return slice(first, first + int(self.lengths[trace]))

    def path_of_each(self) -> list[tuple[int, ...]]:
        """Each trace's states, with consecutive steps in one state merged."""
        stops = self.collapsed()
        return [tuple(path.tolist()) for path in np.split(stops.states, stops.first_row[1:])]

    def paths(self, *, finished: bool = False) -> Counter[tuple[int, ...]]:
        """How many traces take each path."""
        paths = zip(self.path_of_each(), self.traces, strict=True)
        return Counter(path for path, trace in paths if not (finished and trace.truncated))


def what_shares_count(run: Result) -> str:
    """What must be said of the shares of the `states` table; it may be nothing."""
    return " ".join(filter(None, [_which_traces(run), basis_note(run)]))


def _which_traces(run: Result) -> str:
    analysed, states = set(run.tables["traces"]["trace_id"]), run.states
    n_cut_off = sum(bool(t.truncated) for t in run.traces if t.trace_id in analysed)
    n_finished = len(analysed) - n_cut_off
    if not n_cut_off:
        return ""
    n_counted = states["n_counted_steps"].sum()
    if n_counted == states["n_steps"].sum():
        cut_off = counted(n_cut_off, "cut-off trace")
        return f"The shares are the states' sizes, with the steps of {cut_off}."
    if not n_counted:
        return f"The shares are left out: {too_few_finished(n_finished, n_cut_off)}."
    return f"The shares are those of the {counted(n_finished, 'trace')} that finished."

"""How the states split as their number grows: an alluvial diagram, with a row for each k."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from cotstates.analyses.choose_k.rule import K_CLU, KSweep
from cotstates.analyses.sweeps.agreement import contingency_table
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.sweeps.runs import ComparedRun, stand_in_notes
from cotstates.arrays import Floats, Ints
from cotstates.display.canvas import SMALL, TEXT, badge_style, inches_of, wrapped, write
from cotstates.display.grid import Figures, Panel, sheets
from cotstates.display.matrix import centres
from cotstates.display.naming import state_titles
from cotstates.display.palette import state_colour

HALF_BAR = 0.16
SLOT = 0.17  # inches that even the rarest state gets, for its number
_NOTE = (
    "A bar is a state, as wide as its share of the steps. A ribbon is the steps that two states "
    "share. Each run numbers and colours its own states. The k to report is in bold."
)


def draw_splits(sweep: Sweep, k_sweeps: Sequence[KSweep], reported: int) -> Figures:
    """A panel for each sweep over k, or for the first alone if they all have the same states."""
    others = (each for each in sweep.sensitivities if each.axis not in (K_CLU, "seed"))
    note = _NOTE
    if len(k_sweeps) > 1 and all(each.is_slight for each in others):
        k_sweeps, note = k_sweeps[:1], f"{note} The other settings give nearly the same states."
    runs = [at_k.runs[0] for k_sweep in k_sweeps for at_k in k_sweep.by_k.values()]
    panels = [
        Panel(
            title=k_sweep.name,
            draw=partial(_draw, k_sweep, reported),
            height=min(0.55 * len(k_sweep.by_k), 6.8),
            columns=1,
            left=0.55,
            right=1.35,
        )
        for k_sweep in k_sweeps
    ]
    yield from sheets("splits", panels, " ".join([note, *stand_in_notes(runs)]))


def _draw(k_sweep: KSweep, reported: int, ax: Axes) -> None:
    runs = [at_k.runs[0] for at_k in k_sweep.by_k.values()]
    inches = inches_of(ax)[0]
    slot = min(SLOT / inches, 0.5 / max(run.k for run in runs))
    scale = (1 - slot * max(run.k for run in runs)) / len(runs[0].result.steps)
    sizes = [scale * np.bincount(run.states, minlength=run.k) for run in runs]
    shared = [scale * contingency_table(above, below) for above, below in pairwise(runs)]
    starts = [_starts(sizes[0], np.arange(runs[0].k))]
    for row, flows in enumerate(shared):
        # A state stands under those that its steps came from, so that few ribbons cross.
        pull = (starts[row] + sizes[row] / 2) @ flows / np.maximum(sizes[row + 1], scale)
        starts.append(_starts(sizes[row + 1], np.argsort(pull, kind="stable")))
        _draw_ribbons(ax, row, flows, starts[row], starts[row + 1])
    for row, run in enumerate(runs):
        _draw_states(ax, row, run, starts[row], sizes[row], is_numbered=slot * inches > 0.13)
    ax.set(xlim=(0, 1), ylim=(len(runs) - 0.5, -0.5))
    ax.set_axis_off()
    for k, run, y in zip(k_sweep.by_k, runs, 1 - centres(len(runs)), strict=True):
        style = {"va": "center", "weight": "bold" if k == reported else "normal"}
        write(ax, f"k = {k}", (0, y), (-4, 0), ha="right", **TEXT | style)
        verdict = k_sweep.verdicts[k]
        support = f"rarest: {k_sweep.supports[run].n_in_rarest:,} questions"
        write(ax, f"{verdict}\n{support}", (1, y), (4, 0), **SMALL | {"va": "center"})


def _starts(sizes: Floats, order: Ints) -> Floats:
    """Each state's left edge, with equal gaps."""
    gap, starts = (1 - sizes.sum()) / len(sizes), np.empty(len(sizes))
    starts[order] = np.cumsum(sizes[order] + gap) - sizes[order] - gap / 2
    return starts


def _draw_ribbons(ax: Axes, row: int, flows: Floats, above: Floats, below: Floats) -> None:
    used_above, used_below, outlines, colours = above.copy(), below.copy(), [], []
    t = np.linspace(0, 1, 16)
    y = row + HALF_BAR + t * (1 - 2 * HALF_BAR)
    for a, b in sorted(np.argwhere(flows).tolist(), key=lambda c: (above[c[0]], below[c[1]])):
        x = used_above[a] + (used_below[b] - used_above[a]) * t * t * (3 - 2 * t)
        outlines.append(np.column_stack([[*x, *x[::-1] + flows[a, b]], [*y, *y[::-1]]]))
        colours.append(state_colour(a))
        used_above[a] += flows[a, b]
        used_below[b] += flows[a, b]
    ax.add_collection(PolyCollection(outlines, facecolors=colours, alpha=0.36, linewidths=0))


def _draw_states(
    ax: Axes, row: int, run: ComparedRun, starts: Floats, sizes: Floats, *, is_numbered: bool
) -> None:
    colours = [state_colour(state) for state in range(run.k)]
    spans = list(zip(starts.tolist(), sizes.tolist(), strict=True))
    ax.broken_barh(spans, (row - HALF_BAR, 2 * HALF_BAR), facecolors=colours)
    for state in range(run.k):
        room = sizes[state] * inches_of(ax)[0] - 0.08
        text, style = str(state), badge_style(state)
        if room > 0.55 and (title := state_titles(run.result, int(16 * room) - 3)[state]):
            text = wrapped(f"{state}: {title}", room, style["fontsize"], most_lines=1)
        if room > 0.06:
            del style["bbox"]
        if is_numbered or room > 0.06:
            ax.text(starts[state] + sizes[state] / 2, row, text, style, parse_math=False)

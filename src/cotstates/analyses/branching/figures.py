"""The figure of the branched traces."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import PercentFormatter

from cotstates.analyses.branching.findings import clearing_steps
from cotstates.analyses.interventions.notes import draw_footnote
from cotstates.display.canvas import side_legend, state_patches, style_axes, title
from cotstates.display.declarations import Figure, Size
from cotstates.display.naming import state_titles
from cotstates.display.palette import INK, RULE, state_colour
from cotstates.display.text import one_line
from cotstates.result.record import Result

MOST_TRACES = 20
BAND = 0.72
"""The height of a trace's band, as a share of the distance between two traces."""
_RING: dict[str, Any] = {"marker": "o", "ls": "", "mfc": "none", "mec": INK, "ms": 7, "mew": 0.9}
_UNTESTED: dict[str, Any] = {"facecolor": "white", "edgecolor": RULE, "hatch": "/////", "lw": 0}
_STATED: dict[str, Any] = _RING | {"marker": "s", "ms": 6.5}


def draw_branches(run: Result, ax: Axes) -> None:
    """A line for each trace: the share of continuations that end right, from point to point."""
    states = run.steps[["trace_id", "step", "state"]]
    table = run.tables["branches"].merge(states, how="left")
    traces = list(table.groupby("trace_id", sort=False))
    lengths = run.steps.groupby("trace_id")["n_tokens"].sum().to_dict()
    stated = set(clearing_steps(run).query("states_answer").set_index(["trace_id", "step"]).index)
    shown, used, has_untested = traces[:MOST_TRACES], set[int](), False
    for line, (trace_id, rows) in enumerate(shown):
        x = rows["tokens_so_far"].to_numpy() / lengths[trace_id]
        y = -line + BAND * (rows["share_right"].to_numpy() - 0.5)
        ax.axhspan(-line - BAND / 2, -line + BAND / 2, color=RULE, alpha=0.3, lw=0)
        for at, step in enumerate(rows.iloc[1:].to_dict("records")):
            if step["step"] > rows["step"].iloc[at] + 1:  # not branched in between
                continue
            if pd.isna(step["importance"]):  # the whole band, as a line would be read as a share
                has_untested = True
                ax.add_patch(
                    Rectangle((x[at], -line - BAND / 2), x[at + 1] - x[at], BAND, **_UNTESTED)
                )
                continue
            used.add(state := int(step["state"]))
            ax.plot(x[at : at + 2], y[at : at + 2], color=state_colour(state), linewidth=1.6)
            if step["clears_floor"] is True:
                mark = _STATED if (trace_id, step["step"]) in stated else _RING
                ax.plot(x[at : at + 2].mean(), y[at : at + 2].mean(), **mark)
    style_axes(ax, "Place in the trace, by tokens")
    ax.set_yticks(
        -np.arange(len(shown)), [one_line(str(name), 24) for name, _ in shown], parse_math=False
    )
    ax.set_ylim(0.5 - len(shown), 0.5)
    ax.margins(x=0.01)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    patches = state_patches(state_titles(run, 18))
    marks = [Line2D([], [], label="Beyond noise", **_RING)]
    marks += [Line2D([], [], label="The same, but states the answer", **_STATED)] * bool(stated)
    untested = [Patch(label="Too few answers to test", **_UNTESTED)] * has_untested
    side_legend(ax, [*marks, *untested, *(patches[state] for state in sorted(used))])
    title(ax, "Continuations that end right")
    some = f" The first {len(shown)} of {len(traces)} traces." * (len(shown) < len(traces))
    n = table["n_rollouts"].iloc[0]
    band = "A band runs from 0% right at its foot to 100% at its top."
    draw_footnote(run, "continuations", ax, f"{n} continuations a place. {band}{some}")


def _size(run: Result) -> Size:
    return 3.6, 0.3 * max(4, min(run.tables["branches"]["trace_id"].nunique(), MOST_TRACES))


FIGURES = {"branches": Figure("branches", draw_branches, _size)}

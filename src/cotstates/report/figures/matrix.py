"""A heatmap with its values written in, and states along its sides."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_hex

from cotstates.arrays import Floats
from cotstates.report.figures.canvas import TEXT, badge_style, write
from cotstates.report.formats import probability
from cotstates.report.palette import ink_on

CellText = Callable[[int, int], str]


def side_inches(cells: int) -> float:
    return max(1.8, 0.9 + 0.3 * min(cells, 8) + 0.22 * max(cells - 8, 0))


def heatmap(
    ax: Axes,
    values: Floats,
    text: CellText,
    *,
    colours: str = "Blues",
    limits: tuple[float, float] = (0, 1),
) -> None:
    """Row 0 is at the top, and a NaN is grey."""
    n_rows, n_columns = values.shape
    colour_map = colormaps[colours].with_extremes(bad="#e4e7eb")
    faces = colour_map(Normalize(*limits)(np.ma.masked_invalid(values)))
    ax.pcolormesh(faces, edgecolors="white", linewidth=0.8)
    ax.set(xlim=(0, n_columns), ylim=(n_rows, 0))
    ax.set_axis_off()
    style = {"fontsize": 7.5 if max(values.shape) <= 10 else 6, "ha": "center", "va": "center"}
    for row, column in np.ndindex(n_rows, n_columns):
        if label := text(row, column):
            ink = ink_on(to_hex(faces[row, column]))
            ax.text(column + 0.5, row + 0.5, label, style, color=ink, in_layout=False)


def state_rows(
    ax: Axes, states: Sequence[int], titles: Sequence[str] = (), colour: str | None = None
) -> None:
    heights = 1 - centres(len(states))
    for state, y in zip(states, heights, strict=True):
        write(ax, str(state), (0, y), (-9, 0), **badge_style(state, colour))
    for text, y in zip(titles, heights, strict=False):
        write(ax, text, (0, y), (-19, 0), ha="right", va="center", **TEXT)


def state_columns(ax: Axes, states: Sequence[int], colour: str | None = None) -> None:
    for state, x in zip(states, centres(len(states)), strict=True):
        write(ax, str(state), (x, 1), (0, 9), **badge_style(state, colour))


def centres(cells: int) -> Floats:
    return (np.arange(cells) + 0.5) / cells


def share_text(share: float) -> str:
    return probability(share).replace("0.", ".") if share > 0 else ""

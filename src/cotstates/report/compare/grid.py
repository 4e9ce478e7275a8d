"""Panels of one size in rows and columns."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import TypeVar

from matplotlib.axes import Axes

from cotstates.report.figures.canvas import TEXT, Size, footnote, new_axes, write
from cotstates.report.text import one_line

T = TypeVar("T")

MOST_PANELS = 18
LETTERS_AN_INCH = 14


def grid(n_panels: int, columns: int, size: Size, gaps: Size) -> tuple[Axes, list[Axes]]:
    """The blank axes that hold the panels, and the panels row by row. Sizes are in inches."""
    columns = min(columns, n_panels)
    rows = math.ceil(n_panels / columns)
    across, down = size[0] + gaps[0], size[1] + gaps[1]
    width, height = columns * across - gaps[0], rows * down - gaps[1]
    frame = new_axes((width, height))
    frame.set_axis_off()
    places = (divmod(panel, columns) for panel in range(n_panels))
    corners = ((column * across, (rows - 1 - row) * down) for row, column in places)
    return frame, [
        frame.inset_axes((x / width, y / height, size[0] / width, size[1] / height))
        for x, y in corners
    ]


def pages(name: str, items: Sequence[T]) -> Iterator[tuple[str, Sequence[T]]]:
    """`name`, `name_2` and so on, so that no figure is too large and no panel is left out."""
    for page, start in enumerate(range(0, len(items), MOST_PANELS), start=1):
        yield name if page == 1 else f"{name}_{page}", items[start : start + MOST_PANELS]


def panel_title(ax: Axes, text: str, above: float = 4) -> None:
    lines = _wrap(text, ax.bbox.width / ax.figure.dpi)
    write(ax, "\n".join(lines), (0, 1), (0, above), va="bottom", weight="bold", **TEXT)


def grid_note(frame: Axes, text: str, below: float) -> None:
    inches = max(frame.bbox.width / frame.figure.dpi, 3.5)
    footnote(frame, "\n".join(_wrap(text, 1.3 * inches)), below)


def _wrap(text: str, inches: float) -> list[str]:
    return textwrap.wrap(one_line(text), int(inches * LETTERS_AN_INCH))

"""Panels in rows, on as many figures as it takes for each to fit a printed page."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from matplotlib.axes import Axes

from cotstates.display.canvas import (
    MARGIN,
    PAGE,
    SMALL,
    TEXT,
    WIDTH,
    ColumnLegend,
    caption,
    inches_of,
    new_axes,
    wrapped,
    write,
)

Figures = Iterator[tuple[str, Axes]]

# All in inches.
GAP = 0.14
LINE = 0.14
CAPTION_ROOM = 0.7


def share_of_page(columns: int) -> float:
    """The width of one of so many panels in a row."""
    return (WIDTH + GAP) / columns - GAP


@dataclass(frozen=True, kw_only=True)
class Panel:
    """A plot, and the room for the labels that it writes around itself. Sizes are in inches."""

    title: str
    draw: Callable[[Axes], object]
    height: float
    columns: int
    """How many such panels share a row."""
    widest: float = WIDTH
    """Of the plot, where it should not fill its column."""
    left: float = 0.0
    right: float = 0.0
    above: float = 0.0
    below: float = 0.0
    legend: Sequence[Any] = ()
    remark: str = ""
    """A line of small type under the legend."""

    @property
    def width(self) -> float:
        return share_of_page(self.columns)

    @cached_property
    def heading(self) -> str:
        return wrapped(self.title, self.width, TEXT["fontsize"], bold=True, most_lines=4)

    @property
    def head(self) -> float:
        return LINE * (self.heading.count("\n") + 1) + 0.05 + self.above

    @property
    def foot(self) -> float:
        key = ColumnLegend(self.legend, self.width).height
        return self.below + (key and key + 0.06) + _height(self._remark) + 0.04 * bool(self.remark)

    @cached_property
    def _remark(self) -> str:
        return wrapped(self.remark, self.width, SMALL["fontsize"], most_lines=3)

    def put(self, frame: Axes, x: float, top: float) -> None:
        """`top` is that of the plot, from the frame's bottom."""
        across, down = inches_of(frame)
        width = min(self.widest, self.width - self.left - self.right)
        box = (x + self.left) / across, (top - self.height) / down, width / across
        ax = frame.inset_axes((*box, self.height / down))
        self.draw(ax)
        left, style = -72 * self.left, TEXT | {"weight": "bold", "va": "bottom"}
        write(ax, self.heading, (0, 1), (left, 72 * self.above + 3), **style)
        ColumnLegend(self.legend, self.width).draw(ax, self.left, self.below + 0.06)
        if self.remark:
            below = 72 * (self.foot - _height(self._remark))
            write(ax, self._remark, (0, 0), (left, -below), va="top", **SMALL)


def sheets(name: str, panels: Sequence[Panel], note: str) -> Figures:
    """`name`, `name_2` and so on, each with the note as its caption."""
    if not panels:
        return
    rows = _rows(panels)
    width = max(len(row) * (row[0].width + GAP) - GAP for row in rows)
    pages: list[list[list[Panel]]] = [[]]
    for row in rows:
        if pages[-1] and _depth([*pages[-1], row]) + CAPTION_ROOM + 2 * MARGIN > PAGE[1]:
            pages.append([])
        pages[-1].append(row)
    for number, page in enumerate(pages, start=1):
        top = _depth(page)
        frame = new_axes((width, top))
        frame.set_axis_off()
        for row in page:
            for column, panel in enumerate(row):
                panel.put(frame, column * (panel.width + GAP), top - max(p.head for p in row))
            top -= _depth([row])
        caption(frame, note)
        yield name if number == 1 else f"{name}_{number}", frame


def _rows(panels: Sequence[Panel]) -> list[list[Panel]]:
    rows: list[list[Panel]] = []
    for panel in panels:
        if not (rows and len(rows[-1]) < rows[-1][0].columns == panel.columns):
            rows.append([])
        rows[-1].append(panel)
    return rows


def _depth(rows: Sequence[Sequence[Panel]]) -> float:
    return sum(
        max(panel.head for panel in row) + max(panel.height + panel.foot for panel in row) + GAP
        for row in rows
    )


def _height(text: str) -> float:
    return LINE * len(text.splitlines())

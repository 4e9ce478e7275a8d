"""The look that all figures share, with their text and legends, and how they reach a file."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.ft2font import FT2Font
from matplotlib.patches import Patch
from matplotlib.transforms import offset_copy

from cotstates.display.declarations import Size
from cotstates.display.palette import INK, MUTED, ink_on, state_colour
from cotstates.display.text import wrap

DPI = 200
MARGIN = 0.08  # inches
PAGE: Size = (6.5, 8.5)
"""The most that a figure takes, in inches, so that it is printed with its type at full size."""
WIDTH = PAGE[0] - 2 * MARGIN - 0.02
NARROWEST = 1.5  # inches of plot
MOST_BESIDE = 22  # entries in a legend at the side
TEXT: dict[str, Any] = {"fontsize": 8, "color": INK, "parse_math": False}
SMALL: dict[str, Any] = TEXT | {"fontsize": 7, "color": MUTED}

_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    # With no date, a rerun gives the same bytes. The tight box leaves no gap where a caption was.
    "pdf": {"metadata": {"CreationDate": None}, "bbox_inches": "tight", "pad_inches": MARGIN},
}
DOTS: dict[str, Any] = {"markersize": 4, "markeredgewidth": 0, "linewidth": 1.2}
"""The style of a line with markers."""
LEGEND_POINTS = 7
_ROW = 0.135  # inches
_MARK = 0.26  # inches for a handle and the space around it
_MOST_ROWS = 20
_CAPTION = "caption"  # the gid of a figure's title and footnotes
_MISSING_GLYPH = 1.15  # ems
_HINTING = 1.03  # a bitmap's letters can come out this much wider


def new_axes(size: Size) -> Axes:
    """Axes that fill a new figure. Draw around them freely, then call `fit`."""
    figure = Figure(figsize=size, dpi=DPI, facecolor="white")
    figure.set_layout_engine("none")
    FigureCanvasAgg(figure)
    return figure.add_axes((0, 0, 1, 1))


def inches_of(ax: Axes) -> Size:
    return ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi


def fit(ax: Axes) -> None:
    """Grow the figure around its axes until all their labels are in, and no wider than a page.

    One measurement mostly does it, where a layout engine would draw everything twice more.
    """
    figure = cast(Figure, ax.figure)
    for tries_left in (3, 2, 1, 0):
        plot_width, plot_height = figure.get_size_inches()
        with _quiet_about_glyphs():
            box = figure.get_tightbbox().padded(MARGIN)
        if box.width <= PAGE[0] or plot_width <= NARROWEST or not tries_left:
            break
        narrower = plot_width - (box.width - PAGE[0]) - 0.02
        figure.set_size_inches(max(narrower, NARROWEST), plot_height)
    figure.set_size_inches(box.width, box.height)
    width, height = box.size
    ax.set_position((-box.x0 / width, -box.y0 / height, plot_width / width, plot_height / height))


def export(ax: Axes, formats: Sequence[str]) -> dict[str, bytes]:
    """The axes' figure in each format."""
    files = {}
    # Publishers refuse Matplotlib's default Type 3 fonts; 42 is TrueType.
    with mpl.rc_context({"pdf.fonttype": 42}), _quiet_about_glyphs():
        for suffix in formats:
            buffer = io.BytesIO()
            options = _SAVE_OPTIONS.get(suffix, {})
            cast(Figure, ax.figure).savefig(buffer, format=suffix, dpi=DPI, **options)
            files[suffix] = buffer.getvalue()
    return files


@contextmanager
def _quiet_about_glyphs() -> Iterator[None]:
    """A character that the font lacks is drawn as a box, which says enough."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing from|.* does not support ")
        yield


def style_axes(ax: Axes, xlabel: str = "", ylabel: str = "") -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set(color=MUTED, linewidth=0.6)
    ax.tick_params(color=MUTED, labelcolor=INK, labelsize=7.5, length=2.5, width=0.6)
    ax.set_xlabel(xlabel, **TEXT)
    ax.set_ylabel(ylabel, **TEXT)


def write(
    ax: Axes, text: str, at: tuple[float, float], offset: tuple[float, float], **style: Any
) -> None:
    """Write `offset` points away from a place given as fractions of the axes."""
    ax.annotate(text, at, offset, xycoords="axes fraction", textcoords="offset points", **style)


def title(ax: Axes, text: str, above: float = 6) -> None:
    style = TEXT | {"fontsize": 9, "weight": "bold"}
    write(ax, text, (0, 1), (0, above), va="bottom", gid=_CAPTION, **style)


def footnote(ax: Axes, text: str, below: float = 8) -> None:
    write(ax, text, (0, 0), (0, -below), va="top", linespacing=1.4, gid=_CAPTION, **SMALL)


def caption(ax: Axes, text: str) -> None:
    """Words that go with the figure, and are never drawn in it."""
    ax.text(0, 0, text, visible=False, gid=_CAPTION)


def take_caption(ax: Axes) -> str:
    """Remove the figure's title and footnotes, and give them as sentences. A panel's own stay."""
    texts = [text for text in ax.texts if text.get_gid() == _CAPTION]
    for text in texts:
        text.remove()
    texts.sort(key=lambda text: text.get_fontweight() != "bold")
    lines = (" ".join(re.sub(r"(?<=[_/])\n", "", text.get_text()).split()) for text in texts)
    return " ".join(line.removesuffix(".") + "." for line in lines if line)


def badge_style(state: int, colour: str | None = None) -> dict[str, Any]:
    """Text properties that set a state's number on its colour."""
    colour = colour or state_colour(state)
    box = {"boxstyle": "round,pad=0.25", "facecolor": colour, "linewidth": 0}
    return {"color": ink_on(colour), "bbox": box, "fontsize": 7, "ha": "center", "va": "center"}


def number_on(ax: Axes, state: int, x: float, y: float) -> None:
    """A state's number on a patch of its colour, so that colour is not the only cue."""
    ink = ink_on(state_colour(state))
    ax.text(x, y, str(state), color=ink, fontsize=7, ha="center", va="center", in_layout=False)


def state_patches(titles: Sequence[str]) -> list[Patch]:
    return [
        Patch(facecolor=state_colour(state), label=f"{state}: {text}" if text else str(state))
        for state, text in enumerate(titles)
    ]


def side_legend(ax: Axes, handles: Sequence[Any]) -> None:
    """One that would be taller than its plot goes below it."""
    if len(handles) > MOST_BESIDE:
        ColumnLegend(handles, max(inches_of(ax)[0], 4.0)).draw(ax, 0, 0.6)
        return
    lines = max(1, 2 * MOST_BESIDE // len(handles))
    labels = [wrapped(handle.get_label(), 1.75, 7.5, most_lines=lines) for handle in handles]
    legend(ax, handles, labels, bbox_to_anchor=(1, 1), fontsize=7.5, labelspacing=0.4)


@dataclass(frozen=True)
class ColumnLegend:
    """A legend in as many columns as its labels leave room for."""

    handles: Sequence[Any]
    width: float

    @property
    def columns(self) -> int:
        widest = max(inches(handle.get_label(), LEGEND_POINTS) for handle in self.handles)
        fitting = int(self.width / (widest + _MARK))
        return max(min(fitting, len(self.handles)), math.ceil(len(self.handles) / _MOST_ROWS))

    @property
    def height(self) -> float:
        return _ROW * math.ceil(len(self.handles) / self.columns) if self.handles else 0.0

    def draw(self, ax: Axes, left: float, below: float) -> None:
        """Its corner is this many inches from the lower left one of the axes."""
        if not self.handles:
            return
        room = self.width / self.columns - _MARK
        legend(
            ax,
            self.handles,
            [
                wrapped(handle.get_label(), room, LEGEND_POINTS, most_lines=1)
                for handle in self.handles
            ],
            bbox_to_anchor=(0, 0),
            bbox_transform=offset_copy(ax.transAxes, ax.get_figure(root=True), -left, -below),
            ncols=self.columns,
            fontsize=LEGEND_POINTS,
            borderpad=0,
            borderaxespad=0,
            labelspacing=0.3,
            handletextpad=0.4,
            columnspacing=1,
        )


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], **style: Any) -> None:
    """One with no frame, whose labels are never read as mathematics."""
    drawn = ax.legend(
        handles, labels, loc="upper left", frameon=False, labelcolor=INK, handlelength=1.1, **style
    )
    for text in drawn.get_texts():
        text.set_parse_math(False)


def inches(text: str, size: float, *, bold: bool = False) -> float:
    """How wide a figure's text is at this size in points, known before it is drawn."""
    return _HINTING * size / 72 * sum(_ems(letter, bold) for letter in text)


def wrapped(
    text: str, room: float, size: float, *, bold: bool = False, most_lines: int | None = None
) -> str:
    """The text in lines of at most `room` inches."""
    return "\n".join(wrap(text, room, lambda line: inches(line, size, bold=bold), most_lines))


@cache
def _ems(letter: str, bold: bool) -> float:
    font = _font(bold)
    if not font.get_char_index(ord(letter)):
        return _MISSING_GLYPH
    return font.load_char(ord(letter)).linearHoriAdvance / 2**16 / 100


@cache
def _font(bold: bool) -> FT2Font:
    font = FT2Font(findfont(FontProperties(weight="bold" if bold else "normal")))
    font.set_size(100, 72)
    return font

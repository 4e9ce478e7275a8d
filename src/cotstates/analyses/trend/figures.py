"""The curves: a small panel for each measure, for one training run or several."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from cotstates.analyses.trend.findings import TITLES, every_change, shown_changes, title_of, written
from cotstates.analyses.trend.measures import ACCURACY, LENGTH
from cotstates.display.canvas import (
    SMALL,
    TEXT,
    WIDTH,
    ColumnLegend,
    footnote,
    inches_of,
    style_axes,
    wrapped,
    write,
)
from cotstates.display.declarations import Figure, Row, Size, rows
from cotstates.display.naming import state_titles
from cotstates.display.palette import INK, MUTED, state_colour
from cotstates.display.share_basis import Basis, basis_of
from cotstates.display.text import one_line
from cotstates.result.record import Result
from cotstates.stats.estimate import ends_of

Series = Mapping[str, Mapping[str, pd.DataFrame]]
"""A training run's name -> its tables."""
ACROSS, MOST_PANELS = 4, 20
MOST_MARKERS = 30
HEADROOM = 1.6
"""The axis ends at most so far above a curve, since a rare state's interval can be very wide."""
_CLIPPED: dict[str, Any] = {
    "marker": "$\\uparrow$",
    "markersize": 5,
    "markeredgewidth": 0.1,
    "color": INK,
    "linestyle": "",
    "clip_on": False,
}
# All in inches.
ROW, LEFT, RIGHT, ABOVE, BELOW = 1.35, 0.42, 0.08, 0.28, 0.24
NOTE_WIDTH = 3.3  # what a phone shows of the figure without scrolling


def curves_size(series: Series) -> Size:
    return WIDTH, ROW * math.ceil(len(_panels(series)) / ACROSS)


def plot_curves(frame: Axes, series: Series, titles: Sequence[str], bases: set[Basis]) -> None:
    """`titles` are the states', and `bases` say what the runs' shares are of."""
    frame.set_axis_off()
    panels, (width, height) = _panels(series), inches_of(frame)
    across, down = width / ACROSS, height / math.ceil(len(panels) / ACROSS)
    size = max(across - LEFT - RIGHT, 0.1) / width, max(down - ABOVE - BELOW, 0.1) / height
    any_clipped = False
    for place, panel in enumerate(panels):
        line, column = divmod(place, ACROSS)
        corner = (column * across + LEFT) / width, 1 - ((line + 1) * down - BELOW) / height
        ax = frame.inset_axes((*corner, *size))
        has_trend, is_clipped = _plot_measure(ax, panel, series)
        any_clipped |= is_clipped
        title = wrapped(title_of(panel, titles), across - 0.3, 8, bold=True, most_lines=1)
        style = TEXT | {"va": "bottom", "weight": "bold" if has_trend else "normal"}
        write(ax, title + " *" * has_trend, (0, 1), (-18, 6), **style)

    keys = [Line2D([], [], label=one_line(n, 60), **_style(i)) for i, n in enumerate(series)]
    legend = ColumnLegend(keys if len(series) > 1 else [], width)
    legend.draw(frame, 0, 0.02)
    note = _note(series, titles, bases)
    note += " An arrow at the top marks an interval that goes on above it." * any_clipped
    note = wrapped(note, min(width, NOTE_WIDTH), SMALL["fontsize"])
    footnote(frame, note, below=4 + 72 * legend.height)


def _measures(series: Series) -> pd.DataFrame:
    """A row for each, the best first. One that is too rare to test comes last, and is not drawn."""
    every = pd.DataFrame(row for tables in series.values() for row in every_change(tables))
    every = every.assign(is_rare=every["p_holm"].isna() & (every["measure"] != ACCURACY))
    ranked = every.assign(is_state=every["state"].notna())
    return ranked.sort_values(["is_rare", "is_state", "p_holm"]).drop_duplicates("measure")


def _panels(series: Series) -> list[Row]:
    shown = _measures(series).query("not is_rare").head(MOST_PANELS).sort_index()
    order = {measure: place for place, measure in enumerate(TITLES)}
    return sorted(rows(shown), key=lambda r: order.get(r["measure"], len(order) + r["state"]))


def _plot_measure(ax: Axes, panel: Row, series: Series) -> tuple[bool, bool]:
    """Returns whether any of the series shows a change, and whether an interval is cut off."""
    highs: list[tuple[float, float]] = []
    measure, has_trend, top, numbers = panel["measure"], False, 0.0, set[float]()
    for place, tables in enumerate(series.values()):
        points = tables["trend_points"][tables["trend_points"]["measure"] == measure]
        if points.empty:
            continue
        x, style = points["number"].to_numpy(), _style(place)
        band = style["color"]
        if len(series) == 1:
            style["color"] = INK
            band = MUTED if pd.isna(panel["state"]) else state_colour(int(panel["state"]))
        low, high = ends_of(points, "value")
        ax.fill_between(x, low, high, color=band, alpha=0.3 / len(series) ** 0.5, linewidth=0)
        style |= {"marker": ""} if len(x) > MOST_MARKERS else {}
        ax.plot(x, points["value"], clip_on=False, **style)
        for row in shown_changes(tables):
            if row["measure"] == measure:
                has_trend = True
                _mark_change(ax, row, points, MUTED if len(series) == 1 else str(band))
        highest = points["value"].max()
        top = max(top, 1.05 * highest, min(high.fillna(0).max(), HEADROOM * highest))
        numbers |= set(x)
        highs += zip(x, high, strict=True)
    _style_panel(ax, np.array(sorted(numbers)), top, is_share=measure != LENGTH)
    if clipped := sorted({at for at, high in highs if high > ax.get_ylim()[1] + 1e-9}):
        ax.plot(clipped, [1] * len(clipped), transform=ax.get_xaxis_transform(), **_CLIPPED)
    return has_trend, bool(clipped)


def _mark_change(ax: Axes, row: Row, points: pd.DataFrame, colour: str) -> None:
    x = points["number"].to_numpy()
    ax.plot(x, points["by_length"], color=colour, linewidth=0.8, linestyle=(0, (3, 1.5)))
    along_the_top: dict[str, Any] = {
        "transform": ax.get_xaxis_transform(),
        "clip_on": False,
        "color": colour,
    }
    if "first" in row:
        ax.plot(
            [row["first"], row["last"]],
            [1.04] * 2,
            "v-",
            markersize=3,
            linewidth=1,
            **along_the_top,
        )
    elif not pd.isna(row["change_at"]):
        ax.axvline(row["change_at"], color=colour, linewidth=0.7)
        ax.plot(ends_of(row, "change_at"), [1, 1], linewidth=2, **along_the_top)


def _style_panel(ax: Axes, numbers: np.ndarray, top: float, *, is_share: bool) -> None:
    style_axes(ax)
    ax.tick_params(labelsize=6.5, pad=1.5)
    ax.set_ylim(0, min(top or 0.01, 1) if is_share else top)
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    scale, unit = (100, "%") if is_share else (1, "")
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{scale * y:,g}{unit}"))
    middle = numbers[(len(numbers) - 1) // 2]
    if numbers[0] >= 0 and middle - numbers[0] < np.ptp(numbers) / 8:  # as in 1, 2, 4, 8, ...
        ax.set_xscale("symlog", linthresh=numbers[numbers > 0][0], linscale=0.3)
        ax.minorticks_off()
    places = ax.xaxis.get_transform().transform(numbers)
    off_centre = np.abs((places - places[0]) / np.ptp(places) - 0.5)
    has_room = len(written(numbers[-1])) <= 5 and off_centre.min() < 0.15
    ticks = [numbers[0], *[numbers[off_centre.argmin()]] * bool(has_room), numbers[-1]]
    ax.set_xticks(ticks, list(map(written, ticks)))


def _style(place: int) -> dict[str, Any]:
    marker = "os^Dv"[place % 5]
    return {"color": state_colour(place), "marker": marker, "markersize": 2.2, "linewidth": 1}


def _note(series: Series, titles: Sequence[str], bases: set[Basis]) -> str:
    corrected = [each["trend_points"]["is_corrected"].any() for each in series.values()]
    how = "" if bases == {Basis.STATES} else ", as the labeller marks it"
    if any(corrected):
        how = ", corrected by the audit" + " where there is one" * (not all(corrected))
    note = (
        "By checkpoint, with 95% intervals over questions. A state's curve is its mean share of a "
        f"finished trace's tokens{how}."
    )
    changes = [row for tables in series.values() for row in shown_changes(tables)]
    drawn = {row["measure"] for row in _panels(series)}
    others = [title_of(r, titles) for r in rows(_measures(series)) if r["measure"] not in drawn]
    if changes:
        note += " * A change is shown; a dashed curve is what length alone would give."
    if any(not pd.isna(row.get("change_at")) for row in changes):
        note += " An upright line is the first checkpoint after a break, under its range."
    if any("first" in row for row in changes):
        note += " Triangles span a change that does not last."
    if others:
        why = "rare" if len(drawn) < MOST_PANELS else "many"
        note += f" Too {why} to draw: {one_line(', '.join(others), 200)}."
    return note


def _draw(run: Result, ax: Axes) -> None:
    plot_curves(ax, {run.name: run.tables}, state_titles(run), {basis_of(run)})


FIGURES = {"trend": Figure("trend", _draw, lambda run: curves_size({run.name: run.tables}))}

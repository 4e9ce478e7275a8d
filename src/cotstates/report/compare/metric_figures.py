"""A metric over one or two swept parameters, beside its control."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from cotstates.analyses.registry import controls, formatter_of
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import Configuration, SeedSummary, Sweep, as_number, in_order
from cotstates.analyses.sweeps.runs import stand_in_notes
from cotstates.display import matrix
from cotstates.display.canvas import TEXT, inches, inches_of, style_axes, wrapped, write
from cotstates.display.grid import Figures, Panel, share_of_page, sheets
from cotstates.display.palette import MUTED, state_colour
from cotstates.report.compare.headings import axis_heading, glossary, metric_heading
from cotstates.report.compare.metrics import OVER_SEEDS
from cotstates.report.compare.notes import cautions
from cotstates.traces.groups import group_numbers

Cells = dict[tuple[str, ...], SeedSummary]
"""By the values on the plotted axes."""
Limits = tuple[float, float]
Formatter = Callable[[float], str]

# All in inches.
CELL = 0.45
LONGEST_TICK = 1.5
TALLEST = 6.0


def metric_figures(sweep: Sweep, reports: Sequence[SweepReport], metrics: Sequence[str]) -> Figures:
    """For each metric: a curve or dots over one axis, or a heatmap over two."""
    if not sweep.plotted:
        return
    beside_another = {controls().get(name) for name in metrics}
    for name in metrics:
        if name not in beside_another and any(name in run.metrics for run in sweep.runs):
            with_control = [name, controls()[name]] if name in controls() else [name]
            yield from _figures(sweep, with_control, cautions(reports, name))


def _figures(sweep: Sweep, metrics: list[str], caveats: list[str]) -> Figures:
    ticks = [in_order(each.values[axis] for each in sweep.configurations) for axis in sweep.plotted]
    names = [axis_heading(sweep, axis) for axis in sweep.plotted]
    limits = _limits(sweep, metrics)
    panels = []
    for facet, configurations in _facets(sweep).items():
        for metric in metrics:
            cells = {
                tuple(each.values[axis] for axis in sweep.plotted): each.over_seeds(metric)
                for each in configurations
            }
            title = metric_heading(metric) + f": {facet}" * bool(facet)
            panels.append(_panel(title, cells, ticks, names, limits, formatter_of(metric)))
    seeds = OVER_SEEDS if sweep.has_replicates else "One seed each."
    note = " ".join([glossary(metrics), seeds, *caveats, *stand_in_notes(sweep.runs)])
    return sheets("metric_" + re.sub(r"\W", "_", metrics[0]), panels, note)


def _panel(
    title: str,
    cells: Cells,
    ticks: list[list[str]],
    names: list[str],
    limits: Limits,
    as_text: Formatter,
) -> Panel:
    rows, panel = ticks[0], partial(Panel, title=title, columns=2, right=0.1, below=0.4)
    if len(ticks) == 1 and (numbers := _numbers(rows)):
        cells = {(numbers[row],): cell for (row,), cell in cells.items()}
        draw = partial(
            _curve, cells=cells, ticks=list(numbers.values()), name=names[0], limits=limits
        )
        return panel(draw=draw, height=1.7, left=0.45)
    left = 0.33 + _longest(rows)
    if len(ticks) == 1:
        draw = partial(_dots, cells=cells, ticks=rows, name=names[0], limits=limits)
        height = min(0.3 + 0.2 * len(rows) * max(_lines(rows) / 1.4, 1), TALLEST)
        return panel(draw=draw, height=height, left=left, below=0.22)
    width = max(CELL, min(_longest(ticks[1]) + 0.08, 1.0)) * len(ticks[1])
    return panel(
        draw=partial(
            _heatmap, cells=cells, ticks=ticks, names=names, limits=limits, as_text=as_text
        ),
        height=min(max(1.0, 0.42 * len(rows)), TALLEST),
        columns=2 if left + width + 0.1 <= share_of_page(2) else 1,
        widest=max(1.3 * width, 2.0),
        left=left,
        below=0.24 + 0.14 * (1 if _longest(ticks[1]) < CELL - 0.08 else 3),
    )


def _facets(sweep: Sweep) -> dict[str, list[Configuration]]:
    """Whatever else was swept gets panels of its own, and is never averaged over."""
    facets = defaultdict(list)
    for configuration in sweep.configurations:
        rest = {
            axis: configuration.values[axis] for axis in sweep.axes if axis not in sweep.plotted
        }
        facets[sweep.describe(rest)].append(configuration)
    return facets


def _limits(sweep: Sweep, metrics: list[str]) -> Limits:
    """At least 0 to 1, so that a small difference looks small."""
    values = [
        x for each in sweep.configurations for name in metrics for x in each.over_seeds(name).values
    ]
    return min(0, *values), max(1, *values)


def _numbers(values: list[str]) -> dict[str, str]:
    """Each value's number, if all are numbers or are a series such as checkpoints."""
    if all(as_number(value) is not None for value in values):
        return {value: value for value in values}
    series = group_numbers(values) if len(values) > 2 else {}
    return {value: f"{number:.15g}" for value, number in series.items()}


def _tick(value: str) -> str:
    return wrapped(value, LONGEST_TICK, TEXT["fontsize"], most_lines=3)


def _longest(values: list[str]) -> float:
    lines = (line for value in values for line in _tick(value).split("\n"))
    return max(inches(line, TEXT["fontsize"]) for line in lines)


def _lines(values: list[str]) -> int:
    return max(_tick(value).count("\n") + 1 for value in values)


def _heatmap(
    ax: Axes,
    cells: Cells,
    ticks: list[list[str]],
    names: list[str],
    limits: Limits,
    as_text: Formatter,
) -> None:
    rows, columns = ticks
    summaries = [
        [cells.get((row, column), SeedSummary([], 0)) for column in columns] for row in rows
    ]
    means = np.array([[each.mean for each in row] for row in summaries])
    width, height = np.array(inches_of(ax)) / (len(columns), len(rows))

    def text(row: int, column: int) -> str:
        """With little room the mean alone, and with less the colour alone."""
        cell = summaries[row][column].text(as_text)
        lines = cell.replace(" ±", "\n±").replace(" (", "\n(").split("\n")
        is_roomy = width >= CELL - 0.01 and height >= 0.13 * len(lines)
        return "\n".join(lines) if is_roomy else lines[0] * bool(width > 0.3 and height > 0.12)

    matrix.heatmap(ax, means, text, limits=limits)
    for label, y in zip(rows, 1 - matrix.centres(len(rows)), strict=True):
        write(ax, _tick(label), (0, y), (-4, 0), ha="right", va="center", **TEXT)
    most_lines = 1 if _longest(columns) < CELL - 0.08 else 3
    for label, x in zip(columns, matrix.centres(len(columns)), strict=True):
        label = wrapped(label, width - 0.03, TEXT["fontsize"], most_lines=most_lines)
        write(ax, label, (x, 0), (0, -4), va="top", ha="center", **TEXT)
    muted = TEXT | {"color": MUTED, "ha": "center", "va": "center"}
    write(ax, names[0], (0, 0.5), (-14 - 72 * _longest(rows), 0), rotation=90, **muted)
    write(ax, names[1], (0.5, 0), (0, -11 - 10 * most_lines), **muted)


def _curve(ax: Axes, cells: Cells, ticks: list[str], name: str, limits: Limits) -> None:
    xs = [float(tick) for tick in ticks]
    means, sds = _means_and_sds(cells, ticks)
    ax.errorbar(xs, means, sds, fmt="o-", color=state_colour(0), markersize=4, linewidth=1)
    if xs[0] > 0 and xs[-1] >= 8 * xs[0] and not np.allclose(np.diff(xs), np.diff(xs)[0]):
        ax.set_xscale("log")
        ax.minorticks_off()
        name += " (log scale)"
    # Of ticks that would touch, the later one is left out.
    places = ax.xaxis.get_transform().transform(xs)
    places = (places - places[0]) / ((places[-1] - places[0]) or 1) * inches_of(ax)[0]
    kept = [0]
    for at in range(1, len(xs)):
        if 0.9 * (places[at] - places[kept[-1]]) > _longest(ticks) + 0.03:
            kept.append(at)
    ax.set_xticks([xs[at] for at in kept], [ticks[at] for at in kept])
    ax.set_ylim(_padded(limits))
    style_axes(ax, name)


def _dots(ax: Axes, cells: Cells, ticks: list[str], name: str, limits: Limits) -> None:
    means, sds = _means_and_sds(cells, ticks)
    rows = range(len(ticks))
    ax.errorbar(means, rows, xerr=sds, fmt="o", color=state_colour(0), markersize=4, linewidth=1)
    ax.set_yticks(rows, [_tick(tick) for tick in ticks], parse_math=False)
    ax.set(xlim=_padded(limits), ylim=(len(ticks) - 0.5, -0.5), axisbelow=True)
    ax.grid(axis="y", color="#e4e7eb", linewidth=0.6)
    style_axes(ax, ylabel=name)


def _means_and_sds(cells: Cells, ticks: list[str]) -> tuple[list[float], list[float]]:
    summaries = [cells.get((tick,), SeedSummary([], 0)) for tick in ticks]
    return [each.mean for each in summaries], [np.nan_to_num(each.sd) for each in summaries]


def _padded(limits: Limits) -> Limits:
    margin = 0.05 * (limits[1] - limits[0])
    return limits[0] - margin, limits[1] + margin

"""A row for each group, with its tokens by state; and a map of which groups are alike."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_hex
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from cotstates.analyses.groups.distances import distance_matrix
from cotstates.analyses.groups.lengths import in_shown_order
from cotstates.analyses.profile.shares import profiles_by_group
from cotstates.arrays import Floats
from cotstates.display.canvas import (
    SMALL,
    ColumnLegend,
    footnote,
    inches,
    number_on,
    state_patches,
    style_axes,
    title,
    wrapped,
    write,
)
from cotstates.display.declarations import Figure, Row, Size, rows
from cotstates.display.naming import state_titles
from cotstates.display.palette import INK, MUTED, ink_on, state_colour
from cotstates.display.share_basis import Basis, basis_of
from cotstates.display.text import one_line
from cotstates.result.record import Result
from cotstates.stats.estimate import ALPHA, ends_of
from cotstates.traces.complete import mostly_finished
from cotstates.traces.groups import group_numbers

MOST_NAMED = 44
"""Rows of a page. Beyond it every group is still drawn, and only some are named."""
MOST_WRITTEN = 30
NUMBERED = 0.1
"""The share that has room for its state's number."""
NAME_INCHES = 1.65
PANELS = (0.0, 0.42), (0.47, 0.27), (0.79, 0.21)
"""The left edge and the width of each."""
_BASES = {
    Basis.MARKS: "States are as the labeller marks them.",
    Basis.USUAL_ERROR: "Roles are as the labeller marks them.",
    Basis.AUDIT: "Roles are corrected by the audit.",
}


def draw_groups(run: Result, ax: Axes) -> None:
    """Tokens a trace by state, the same as shares, and the length against the rest."""
    shown, profiles = _shown(run), profiles_by_group(run)
    ax.set_axis_off()
    tokens, shares, ratios = (ax.inset_axes((left, 0, width, 1)) for left, width in PANELS)
    for panel, name in ((tokens, "tokens_per_trace"), (shares, "token_share")):
        values = np.nan_to_num([profiles[group][name] for group in shown["group"]])
        _stack(panel, values, are_numbered=panel is shares and len(shown) <= MOST_NAMED)
    y = np.arange(len(shown))
    tokens.hlines(y, *ends_of(shown, "tokens_per_trace"), INK, linewidth=0.7)
    style_axes(tokens, "Tokens a trace")
    # One wide interval must not shrink every bar.
    tokens.set_xlim(
        0, min(shown["tokens_per_trace_high"].max(), 1.7 * shown["tokens_per_trace"].max())
    )
    goes_on = y[shown["tokens_per_trace_high"] > (edge := tokens.get_xlim()[1])]
    tokens.plot([edge] * len(goes_on), goes_on, ">", color=INK, markersize=2.5, clip_on=False)
    tokens.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
    tokens.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.0f}"))
    style_axes(shares, "Share of tokens")
    shares.set(xlim=(0, 1), xticks=[0, 0.5, 1])
    shares.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _draw_ratios(ratios, shown)
    for panel in (tokens, shares, ratios):
        panel.set(ylim=(len(shown) - 0.4, -0.6), yticks=[])
    ratios.spines["left"].set_visible(False)

    marked, every = _dominated(run), math.ceil(len(shown) / MOST_NAMED)
    labels = [
        f"{_name(row['group'])}{' †' * (row['group'] in marked)} ({row['n_finished_questions']:,})"
        for row in rows(shown)
    ]
    tokens.set_yticks(y[::every], labels[::every], parse_math=False, fontsize=7)
    tokens.tick_params(axis="y", length=0)
    for number, row in list(enumerate(rows(shown)))[::every]:
        if np.isnan(profiles[row["group"]]["token_share"]).all():
            tokens.annotate(
                _why_blank(row),
                (0, number),
                (3, 0),
                textcoords="offset points",
                va="center",
                **SMALL,
            )
    title(ax, "What each group spends its tokens on")
    left = min(max(inches(label, 7) for label in labels), 1.5)
    keys = ColumnLegend(state_patches(state_titles(run)), 4.2 + left)
    keys.draw(ax, left, 0.55)
    notes = wrapped(" ".join(_notes(run, shown, marked)), 4.2 + left, 7)
    write(
        ax,
        notes,
        (0, 0),
        (-72 * left, -72 * (0.62 + keys.height)),
        va="top",
        linespacing=1.4,
        **SMALL,
    )


def draw_group_map(run: Result, ax: Axes) -> None:
    """The distances as a heatmap, ordered by average linkage so that alike groups lie together."""
    table = distance_matrix(run.tables["group_distances"])
    if not group_numbers(table.index):
        tree = linkage(squareform(table.to_numpy(), checks=False), "average", optimal_ordering=True)
        table = table.iloc[leaves_list(tree), leaves_list(tree)]
    points, n = 100 * table.to_numpy(), len(table)
    # Never so narrow a scale that a trifle looks large.
    scale = Normalize(0, max(points.max(), 20))
    mesh = ax.pcolormesh(
        points, cmap="Blues_r", norm=scale, edgecolors="white", linewidth=0.4 * (n <= MOST_NAMED)
    )
    for row, column in np.ndindex(points.shape if n <= MOST_WRITTEN else (0, 0)):
        ink = ink_on(to_hex(mesh.cmap(scale(points[row, column]))))
        text = f"{points[row, column]:.0f}"
        ax.text(
            column + 0.5,
            row + 0.5,
            text,
            ha="center",
            va="center",
            fontsize=7,
            color=ink,
            in_layout=False,
        )
    for place in range(n * (n <= MOST_NAMED)):
        ax.fill(
            place + np.array([0, 1, 1, 0]),
            place + np.array([0, 0, 1, 1]),
            fill=False,
            color=state_colour(1),
            linewidth=1,
            clip_on=False,
        )
    named = range(0, n, math.ceil(n / MOST_WRITTEN))
    centres = np.array(named) + 0.5
    ax.set(xlim=(0, n), ylim=(n, 0))
    ax.set_yticks(centres, [f"{_name(table.index[i])}  {i + 1:2}" for i in named], parse_math=False)
    across = named[:: 1 + (n > 99)]
    ax.set_xticks(np.array(across) + 0.5, [str(i + 1) for i in across])
    ax.xaxis.tick_top()
    ax.tick_params(length=0, labelsize=7, labelcolor=INK, pad=2)
    ax.spines[:].set_visible(False)
    title(ax, "Which groups reason alike", above=16)
    marks = "" if basis_of(run) == Basis.STATES else ", as the labeller marks them"
    note = (
        f"Points of the tokens that would have to change state to make two groups alike{marks}. "
        f"Darker is closer, from {scale.vmax:.0f} points to 0. Diagonal: two halves of one group."
    )
    footnote(ax, wrapped(note, max(_map_size(run)[0], 2.6), 7), below=6)


def _stack(ax: Axes, values: Floats, *, are_numbered: bool) -> None:
    """A bar for each row of (n_groups, k) values."""
    starts = values.cumsum(1) - values
    colours = [state_colour(state) for state in range(values.shape[1])]
    for y, spans in enumerate(np.stack([starts, values], axis=-1)):
        ax.broken_barh(spans.tolist(), (y - 0.38, 0.76), facecolors=colours, linewidth=0)
        for state in np.flatnonzero((values[y] > NUMBERED) & are_numbered).tolist():
            number_on(ax, state, starts[y, state] + values[y, state] / 2, y + 0.04)


def _draw_ratios(ax: Axes, shown: pd.DataFrame) -> None:
    y, is_pair = np.arange(len(shown)), shown["p"].count() == 2
    if is_pair:  # the shorter one's ratio is the same, inverted
        y = y[[int(np.nanargmax(shown["length_ratio"]))]]
        shown = shown.iloc[y]
    low, high = ends_of(shown, "length_ratio")
    ax.axvline(1, color=MUTED, linewidth=0.6)
    ax.hlines(y, low, high, INK, linewidth=0.7)
    faces = np.where(shown["p_holm"] <= ALPHA, INK, "white")
    ax.scatter(shown["length_ratio"], y, 11, faces, edgecolors=INK, linewidths=0.6, zorder=3)
    reach = max(np.nan_to_num(np.abs(np.log2([low, high]))).max(), 1.0)
    tick = 2 ** max(int(0.8 * reach), 1)
    ax.set(xscale="log", xlim=(2 ** (-1.1 * reach), 2 ** (1.1 * reach)))
    ax.set_xticks([1 / tick, 1, tick], [f"1/{tick}", "1", str(tick)])
    ax.xaxis.set_minor_locator(NullLocator())
    style_axes(ax, "Length against\nthe " + ("other" if is_pair else "rest"))


def _notes(run: Result, shown: pd.DataFrame, marked: set[str]) -> list[str]:
    lengths = run.tables["group_lengths"]
    is_paired = (shown.dropna(subset="p")["paired_questions"] > 0).all()
    notes = ["In brackets, a group's questions. Lines are 95% intervals."]
    where = "the same questions" if is_paired else "shared questions where there are enough"
    notes.append(f"The ratio is of geometric means, on {where}; filled if Holm's p ≤ {ALPHA}.")
    notes += [_BASES.get(basis_of(run), "")]
    if n_cut_off := lengths["n_cut_off"].sum():
        notes.append(f"Only traces that finished, with {n_cut_off:,} cut off.")
    if marked & set(shown["group"]):
        notes.append("† One trace makes a third of its length, or of a large share.")
    if len(shown) < len(lengths):
        notes.append(f"Groups with too few finished traces to draw: {len(lengths) - len(shown):,}.")
    return [note for note in notes if note]


def _why_blank(row: Row) -> str:
    if not mostly_finished(row["n_traces"], row["n_cut_off"]):
        return "mostly cut off"
    return "too few questions" if np.isnan(row["tokens_per_trace"]) else "too few audited"


def _dominated(run: Result) -> set[str]:
    table = run.tables.get("dominant_traces")
    return set() if table is None else set(table["group"])


def _name(group: str) -> str:
    """Models' names differ at their ends as often as at their starts."""
    text = one_line(group)
    for kept in range(min(len(text), 60), 8, -1):
        short = text if kept == len(text) else f"{text[: kept // 2]}…{text[-(kept // 2) :]}"
        if inches(short, 7) <= NAME_INCHES:
            return short
    return text[:9]


def _shown(run: Result) -> pd.DataFrame:
    lengths = in_shown_order(run.tables["group_lengths"])
    return lengths if len(lengths) <= MOST_NAMED else lengths.dropna(subset="tokens_per_trace")


def _groups_size(run: Result) -> Size:
    return 4.3, float(np.interp(len(_shown(run)), [2, 10, MOST_NAMED], [0.6, 1.9, 5.8]))


def _map_size(run: Result) -> Size:
    n = run.tables["group_distances"]["a"].nunique()
    side = float(np.interp(n, [2, 12, MOST_WRITTEN], [0.7, 2.7, 4.4]))
    return side, side


FIGURES = {
    "groups": Figure("group_distances", draw_groups, _groups_size, needs_names=True),
    "group_map": Figure("group_distances", draw_group_map, _map_size, needs_names=True),
}

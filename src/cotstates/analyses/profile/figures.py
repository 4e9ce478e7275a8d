"""What the traces do, in figures: the states' shares, their places, and a timeline of traces."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from cotstates.analyses.profile.findings import profile_findings
from cotstates.analyses.profile.links import compared_groups
from cotstates.analyses.profile.shares import ALL, overall, profiles_by_group
from cotstates.display.canvas import (
    footnote,
    inches_of,
    number_on,
    side_legend,
    state_patches,
    style_axes,
    title,
    wrapped,
)
from cotstates.display.declarations import Figure, Size
from cotstates.display.naming import state_titles
from cotstates.display.palette import INK, MUTED, RULE, state_colour
from cotstates.display.share_basis import Basis, basis_of
from cotstates.display.text import one_line
from cotstates.display.trace_states import TraceStates
from cotstates.result.record import Result
from cotstates.stats.estimate import columns_of
from cotstates.traces.groups import ordered_groups
from cotstates.traces.records import Trace

MARKERS = "osD^vP"

MOST_TRACES = 36
NUMBERED = 0.035
"""Of the longest trace: steps in one state that are so wide have room for its number."""
_MARKS = {True: " ✓", False: " ✗", None: ""}


def profile_size(n_states: int, n_series: int) -> Size:
    """In inches, for `plot_profiles`."""
    return 3.6, min(n_states * (0.14 + 0.08 * n_series), 7.6)


def draw_profile(run: Result, ax: Axes) -> None:
    """Each state's share of the tokens: by group, or by right and wrong."""
    series, titles, bases = _series(run), state_titles(run), {basis_of(run)}
    if len(series) <= len(MARKERS):
        plot_profiles(ax, series, titles, bases)
    else:
        groups = profiles_by_group(run)
        named = {name: groups[name] for name in compared_groups(profile_findings(run))}
        _plot_spread(ax, overall(run.tables["profile"]), [*series.values()], named, titles, bases)
    _note_cut_offs(run, ax)


def plot_profiles(
    ax: Axes, series: dict[str, pd.DataFrame], titles: list[str], bases: set[Basis]
) -> None:
    """Each of `series` is a profile with a row for every state. `bases` are theirs."""
    rows, height = np.arange(len(titles)), 0.84 / len(series)
    colours, keys = [state_colour(state) for state in rows.tolist()], []
    for number, (name, table) in enumerate(series.items()):
        y, marker = rows - 0.42 + (number + 0.5) * height, MARKERS[number % len(MARKERS)]
        shares, lows, highs = (table[column] for column in columns_of("token_share"))
        ax.barh(y, shares, 0.85 * height, color=colours, alpha=0.8)
        ax.hlines(y, lows, highs, INK, linewidth=0.7)
        style = {"marker": marker, "markersize": 3.5, "linestyle": "", "markeredgewidth": 0.6}
        ink: dict[str, object] = style | {
            "color": INK,
            "markerfacecolor": "white" if number % 2 else INK,
        }
        ax.add_line(Line2D(shares, y, **ink))  # type: ignore[arg-type]
        keys.append(Line2D([], [], label=one_line(name, 50), **ink))  # type: ignore[arg-type]
    _label_profile(ax, titles, bases, keys)


def _plot_spread(
    ax: Axes,
    of_all: pd.DataFrame,
    groups: list[pd.DataFrame],
    named: dict[str, pd.DataFrame],
    titles: list[str],
    bases: set[Basis],
) -> None:
    """For more groups than can be told apart: a bar for all traces, a tick for each group, and a
    marker for those that the summary names."""
    rows = np.arange(len(titles))
    shares, lows, highs = (of_all[column] for column in columns_of("token_share"))
    ax.barh(
        rows - 0.18, shares, 0.36, color=[state_colour(row) for row in rows.tolist()], alpha=0.8
    )
    ax.hlines(rows - 0.18, lows, highs, INK, linewidth=0.7)
    y = np.tile(rows, len(groups))
    ax.vlines(pd.concat(groups)["token_share"], y + 0.06, y + 0.36, INK, linewidth=0.6, alpha=0.6)
    keys = [
        Patch(facecolor=RULE, label=f"all (n = {of_all['n_traces'].iloc[0]:,})"),
        Line2D([], [], color=INK, marker="|", linestyle="", label=f"each of {len(groups)} groups"),
    ]
    for marker, (name, table) in zip(MARKERS, named.items(), strict=False):
        style = {"markersize": 4, "markerfacecolor": "white", "markeredgewidth": 0.7}
        shares, label = table["token_share"], one_line(name, 50)
        keys += ax.plot(shares, rows + 0.21, marker, color=INK, label=label, **style)  # type: ignore[arg-type]
    _label_profile(ax, titles, bases, keys)


def _label_profile(ax: Axes, titles: list[str], bases: set[Basis], keys: Sequence[Artist]) -> None:
    what = "Share of tokens"
    if bases == {Basis.AUDIT}:
        what = "Audited share of tokens"
    elif bases == {Basis.MARKS}:
        what = "Share of tokens that the labeller marks"
    style_axes(ax, f"{what}, with 95% interval")
    lines = max(1, int(inches_of(ax)[1] / len(titles) / 0.13))
    labels = [wrapped(text, 1.5, 7.5, most_lines=lines) for text in titles]
    ax.set_yticks(range(len(titles)), labels, parse_math=False)
    ax.set_ylim(len(titles) - 0.5, -0.5)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.xaxis.get_major_locator().set_params(nbins=6, steps=[1, 2, 5, 10])  # type: ignore[call-arg]
    ax.grid(axis="x", color=MUTED, alpha=0.15, linewidth=0.5)
    side_legend(ax, keys)
    title(ax, "Where the tokens go")


def draw_places(run: Result, ax: Axes) -> None:
    """Which states fill each tenth of a trace."""
    shares = run.tables["places"]["token_share"].to_numpy().reshape(-1, len(run.states))
    edges, below = np.linspace(0, 1, len(shares) + 1), 1 - shares.cumsum(1)
    for state in range(shares.shape[1]):
        bars = edges[:-1], shares[:, state], edges[1], below[:, state]
        ax.bar(*bars, align="edge", color=state_colour(state), edgecolor="white", linewidth=0.4)
        if shares[widest := np.nan_to_num(shares[:, state]).argmax(), state] > 0.045:
            middle = below[widest, state] + shares[widest, state] / 2
            number_on(ax, state, edges[widest] + edges[1] / 2, middle)
    marked = "" if basis_of(run) == Basis.STATES else ", as marked"
    style_axes(ax, "How far through the trace", f"Share of tokens{marked}")
    ax.set(xlim=(0, 1), ylim=(0, 1))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    side_legend(ax, state_patches(state_titles(run)))
    title(ax, "Where in a trace each state falls")
    _note_cut_offs(run, ax)


def draw_timeline(run: Result, ax: Axes) -> None:
    """A row for each trace, coloured by the state of each step."""
    sequences = TraceStates.of(run)
    shown, loops = _chosen(run, sequences), False
    longest = run.tables["traces"]["n_tokens"].to_numpy()[shown].max()
    for y, trace in enumerate(shown):
        steps = run.steps.iloc[sequences.rows(trace)]
        spans = np.column_stack([steps["n_tokens"].cumsum() - steps["n_tokens"], steps["n_tokens"]])
        colours = [state_colour(state) for state in steps["state"]]
        ax.broken_barh(spans.tolist(), (y - 0.4, 0.8), facecolors=colours, antialiased=False)
        stops = steps.groupby(steps["state"].diff().ne(0).cumsum())
        widths = stops["n_tokens"].sum()
        for state, end, width in zip(stops["state"].first(), widths.cumsum(), widths, strict=True):
            if width > NUMBERED * longest:
                number_on(ax, state, end - width / 2, y + 0.04)
        if "looping" in steps and steps["looping"].any():
            loops = True
            repeats = spans[steps["looping"].to_numpy()].tolist()
            ax.broken_barh(repeats, (y + 0.22, 0.18), facecolors=INK, antialiased=False)
    traces = [sequences.traces[trace] for trace in shown]
    style_axes(ax, "Tokens")
    labels = [_name(trace) + _mark(trace) for trace in traces]
    ax.set_yticks(range(len(shown)), labels, parse_math=False, fontsize=7)
    ax.set(xlim=(0, ax.dataLim.x1), ylim=(len(shown) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    keys = [Patch(facecolor=INK, label="repeats itself")] * loops
    side_legend(ax, [*state_patches(state_titles(run)), *keys])
    title(ax, "The traces, step by step")
    total = len(sequences.traces)
    sample = f"A seeded sample of {len(shown)} of {total:,} traces. " * (len(shown) < total)
    footnote(ax, f"{sample}✓ right, ✗ wrong, … cut off.", below=30)


def _profile_size(run: Result) -> Size:
    n_series = len(_series(run))
    return profile_size(len(run.states), n_series if n_series <= len(MARKERS) else 2)


def _has_shares(run: Result) -> bool:
    return bool(_series(run))


def _note_cut_offs(run: Result, ax: Axes) -> None:
    first = overall(run.tables["profile"]).iloc[0]
    if "profile" in run.outdated:
        footnote(ax, "Stored with cut-off traces counted as whole.", below=30)
    elif n_cut_off := first["n_cut_off"]:
        text = f"Only traces that finished: {first['n_traces']:,}, with {n_cut_off:,} cut off."
        footnote(ax, text, below=30)


def _series(run: Result) -> dict[str, pd.DataFrame]:
    profile = run.tables["profile"].dropna(subset="token_share")
    if (profile["group"] != ALL).any():
        tables = {
            name: t.dropna(subset="token_share") for name, t in profiles_by_group(run).items()
        }
    else:
        tables = {str(name): table for name, table in profile.groupby("outcome")}
    return {
        f"{name or 'all'} (n = {table['n_traces'].iloc[0]:,})": table
        for name, table in tables.items()
        if len(table)
    }


def _timeline_size(run: Result) -> Size:
    return 4.2, max(1.8, 0.135 * min(len(run.tables["traces"]), MOST_TRACES))


def _mark(trace: Trace) -> str:
    return " …" if trace.truncated else _MARKS[trace.is_right]


def _name(trace: Trace) -> str:
    """With its group, unless its id tells that."""
    name, group = trace.trace_id or "", trace.group or ""
    return _tail(name if group in name else f"{group}: {name}")


def _tail(trace_id: str) -> str:
    """Ids differ at their ends, and mostly share their middle."""
    text = one_line(trace_id)
    return text if len(text) <= 30 else f"{text[:16]}…{text[-13:]}"


def _chosen(run: Result, sequences: TraceStates) -> list[int]:
    """As many of each group as fit, by group and then by length."""
    groups = [trace.group or "" for trace in sequences.traces]
    table = pd.DataFrame({"group": pd.Categorical(groups, ordered_groups(groups)).codes})
    table["n_tokens"] = run.tables["traces"]["n_tokens"].to_numpy()
    table = table.sample(frac=1, random_state=int(run.settings.get("seed", 0)))
    kept = table.loc[
        table.groupby("group").cumcount().sort_values(kind="stable").index[:MOST_TRACES]
    ]
    return list(kept.sort_values(["group", "n_tokens"]).index)


FIGURES = {
    "profile": Figure(
        "profile",
        draw_profile,
        _profile_size,
        needs_names=True,
        has_values=_has_shares,
    ),
    "places": Figure("places", draw_places, (3.2, 2.4), needs_names=True),
    "timeline": Figure("traces", draw_timeline, _timeline_size, needs_names=True),
}

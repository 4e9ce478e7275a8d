"""One figure for each intervention."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from cotstates.report.figures.canvas import (
    SMALL,
    Size,
    footnote,
    side_legend,
    state_patches,
    style_axes,
    title,
)
from cotstates.report.figures.lettering import wrapped
from cotstates.report.figures.risk import BLUE, DOTS, ORANGE
from cotstates.report.naming import STEERING_MEASURES, state_titles
from cotstates.report.palette import INK, RULE, state_colour
from cotstates.report.text import one_line
from cotstates.result.intervention_summary import push_of, stand_in_note, state_title
from cotstates.result.record import Result

MOST_TRACES = 20
ROW = 0.72
"""Of the distance between two traces, what the range from none right to all takes."""


def draw_early_exit(analysis: Result, ax: Axes) -> None:
    table = analysis.tables["early_exit"]
    rules, cuts = (table[table["rule"] == rule] for rule in ("repeats", "length"))
    cuts = cuts[(cuts["tokens_saved"] > 0) | (cuts.index == cuts.index[-1])]
    cuts = cuts.sort_values("tokens_saved")
    x = cuts["tokens_saved"]
    ax.fill_between(x, cuts["accuracy_low"], cuts["accuracy_high"], color=ORANGE, alpha=0.15, lw=0)
    handles = ax.plot(x, cuts["accuracy"], color=ORANGE, lw=1.2, label="Cut at a fixed length")
    x, label = rules["tokens_saved"], "Stop when m answers in a row agree"
    ax.vlines(x, rules["accuracy_low"], rules["accuracy_high"], color=BLUE, linewidth=0.8)
    handles += ax.plot(x, rules["accuracy"], "o", color=BLUE, label=label, **DOTS)
    for turn, row in enumerate(rules.sort_values("tokens_saved").to_dict("records")):
        is_above = turn % 2 == 0  # neighbours may be close
        ends = [row["accuracy"], row["accuracy_high" if is_above else "accuracy_low"]]
        ax.annotate(
            f"m={row['setting']}",
            (row["tokens_saved"], np.nanmax(ends) if is_above else np.nanmin(ends)),
            (0, 2 if is_above else -2),
            textcoords="offset points",
            ha="center",
            va="bottom" if is_above else "top",
            color=BLUE,
            fontsize=SMALL["fontsize"],
        )
    style_axes(ax, "Tokens saved, less those of the forced answers", "Right answers")
    ax.margins(0.07, 0.1)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    side_legend(ax, handles[::-1])
    title(ax, "Stopping early")
    _foot(analysis, ax, f"{table['n_traces'].iloc[0]:,} traces; 95% intervals over questions.")


def branches_size(analysis: Result) -> Size:
    return 3.6, 0.3 * max(4, min(analysis.tables["branches"]["trace_id"].nunique(), MOST_TRACES))


def draw_branches(analysis: Result, ax: Axes) -> None:
    states = analysis.steps[["trace_id", "step", "state"]]
    table = analysis.tables["branches"].merge(states, how="left")
    traces = list(table.groupby("trace_id", sort=False))
    shown, used = traces[:MOST_TRACES], set[int]()
    for line, (_, rows) in enumerate(shown):
        x = (rows["tokens_so_far"] / rows["tokens_so_far"].max()).to_numpy()
        y = -line + ROW * (rows["share_right"].to_numpy() - 0.5)
        ax.axhspan(-line - ROW / 2, -line + ROW / 2, color=RULE, alpha=0.3, lw=0)
        for at, step in enumerate(rows.iloc[1:].to_dict("records")):
            used.add(state := int(step["state"]))
            ax.plot(x[at : at + 2], y[at : at + 2], color=state_colour(state), linewidth=1.6)
            if step["clears_floor"]:
                ax.plot(x[at : at + 2].mean(), y[at : at + 2].mean(), **_RING)
    style_axes(ax, "Place in the trace, by tokens")
    ax.set_yticks(
        -np.arange(len(shown)), [one_line(str(name), 24) for name, _ in shown], parse_math=False
    )
    ax.set_ylim(0.5 - len(shown), 0.5)
    ax.margins(x=0.01)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    patches = state_patches(state_titles(analysis, 18))
    ring = Line2D([], [], label="Clears the noise floor", **_RING)
    side_legend(ax, [ring, *(patches[state] for state in sorted(used))])
    title(ax, "Continuations that end right")
    some = f" The first {len(shown)} of {len(traces)} traces." * (len(shown) < len(traces))
    n = table["n_rollouts"].iloc[0]
    _foot(analysis, ax, f"A band runs from none of {n} at its foot to all at its top.{some}")


_RING: dict[str, Any] = {"marker": "o", "ls": "", "mfc": "none", "mec": INK, "ms": 7, "mew": 0.9}


def draw_steering(analysis: Result, ax: Axes) -> None:
    table = analysis.tables["steering"].set_index("measure")
    rows = table.drop(["length", "logprob"]).dropna(subset="change")
    y = np.arange(len(rows))
    ax.hlines(y, 100 * rows["change_low"], 100 * rows["change_high"], color=BLUE, linewidth=1.2)
    ax.plot(100 * rows["change"], y, "o", color=BLUE, **DOTS)
    ax.axvline(0, color=RULE, linewidth=0.8, zorder=0)
    style_axes(ax, "Change in points, with 95% interval")
    names = [
        f"{STEERING_MEASURES[str(name)]}: {row['base']:.0%} → {row['value']:.0%}"
        + (f" (n = {row['n_questions']:.0f})" if np.isnan(row["change_low"]) else "")
        for name, row in rows.iterrows()
    ]
    ax.set_yticks(y, names)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    title(ax, "Steered, against unsteered")
    state = one_line(state_title(analysis, analysis.settings["intervention"]["state"]), 30)
    length = table.loc["length"]
    _foot(
        analysis,
        ax,
        f"Pushed {one_line(push_of(analysis), 80)}. Shares are those of {state}. A trace's mean "
        f"length goes from {length['base']:.0f} to {length['value']:.0f} tokens.",
    )


def _foot(analysis: Result, ax: Axes, text: str) -> None:
    text = f"{text} {one_line(stand_in_note(analysis), 200)}".strip()
    footnote(ax, wrapped(text, 3.4, SMALL["fontsize"], most_lines=5), below=32)

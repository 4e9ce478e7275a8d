"""The figure of early exit."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cotstates.analyses.forced_answer.findings import why_no_early_exit
from cotstates.analyses.interventions.notes import draw_footnote, draw_reason
from cotstates.display.canvas import DOTS, SMALL, side_legend, style_axes, title
from cotstates.display.declarations import Figure
from cotstates.display.palette import BLUE, ORANGE, RULE
from cotstates.result.record import Result
from cotstates.stats.estimate import ends_of

CLOSE = 0.06
"""Of the width of the plot."""


def draw_early_exit(run: Result, ax: Axes) -> None:
    """Accuracy against the tokens saved: a dot for each rule, and a line for fixed lengths."""
    table = run.tables["early_exit"]
    title(ax, "Stopping early")
    if table["accuracy"].isna().all():
        unread = "Most of the forced answers are neither right nor wrong."
        draw_reason(run, ax, why_no_early_exit(table) or unread)
        return
    rules, cuts = (table[table["rule"] == rule] for rule in ("repeats", "length"))
    cuts = cuts[(cuts["tokens_saved"] > 0) | (cuts.index == cuts.index[-1])]
    rules, cuts = rules.dropna(subset="accuracy"), cuts.sort_values("tokens_saved")
    x = cuts["tokens_saved"]
    ax.fill_between(x, *ends_of(cuts, "accuracy"), color=ORANGE, alpha=0.15, lw=0)
    handles = ax.plot(x, cuts["accuracy"], color=ORANGE, lw=1.2, label="Cut at a fixed length")
    x, label = rules["tokens_saved"], "Stop when m answers in a row agree"
    ax.vlines(x, *ends_of(rules, "accuracy"), color=BLUE, linewidth=0.8)
    handles += ax.plot(x, rules["accuracy"], "o", color=BLUE, label=label, **DOTS)
    ax.axvline(0, color=RULE, linewidth=0.8, zorder=0)
    _label_rules(rules, np.ptp([0, *x, *cuts["tokens_saved"]]), ax)
    style_axes(ax, "Tokens saved, less those of the forced answers", "Right answers")
    ax.margins(0.1, 0.1)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    side_legend(ax, handles[::-1])
    draw_footnote(
        run, "forced", ax, f"{table['n_traces'].iloc[0]:,} traces; 95% intervals over questions."
    )


def _label_rules(rules: pd.DataFrame, width: float, ax: Axes) -> None:
    """Dots that are close share a label, which names them from left to right."""
    rules = rules.sort_values("tokens_saved", kind="stable")
    clusters = (rules["tokens_saved"].diff() > CLOSE * width).cumsum()
    for turn, (_, close) in enumerate(rules.groupby(clusters)):
        is_above = turn % 2 == 0  # a long label may reach its neighbour's
        heights = np.concatenate([close["accuracy"], *ends_of(close, "accuracy")])
        ax.annotate(
            "m=" + ",".join(map(str, close["setting"])),
            (close["tokens_saved"].mean(), np.nanmax(heights) if is_above else np.nanmin(heights)),
            (0, 2 if is_above else -2),
            textcoords="offset points",
            ha="center",
            va="bottom" if is_above else "top",
            color=BLUE,
            fontsize=SMALL["fontsize"],
        )


FIGURES = {"early_exit": Figure("early_exit", draw_early_exit)}

"""The figure of one steered run."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cotstates.analyses.interventions.notes import draw_footnote, draw_reason
from cotstates.analyses.steering.effects import THINKING
from cotstates.analyses.steering.findings import (
    MEASURE_TITLES,
    steered_state_title,
    steering_condition,
)
from cotstates.display.canvas import DOTS, side_legend, style_axes, title
from cotstates.display.declarations import Figure
from cotstates.display.palette import BLUE, ORANGE, RULE
from cotstates.display.text import one_line
from cotstates.result.record import Result
from cotstates.stats.estimate import columns_of
from cotstates.stats.resampling import MIN_QUESTIONS

_AGAINST: dict[str, dict[str, Any]] = {
    "change": {"color": BLUE, "marker": "o", "label": "Against unsteered"},
    "over_random": {"color": ORANGE, "marker": "s", "label": "Against a random direction"},
}


def draw_steering(run: Result, ax: Axes) -> None:
    """Each share's change, against the unsteered traces and against the control."""
    table = run.tables["steering"].set_index("measure")
    rows = table.drop(["length", "logprob", THINKING], errors="ignore").dropna(subset="change")
    title(ax, "What steering changed")
    if rows.empty:
        draw_reason(run, ax, f"It needs at least {MIN_QUESTIONS} questions.")
        return
    y, handles = np.arange(len(rows)), []
    contrasts = [name for name in _AGAINST if name in rows]
    for turn, name in enumerate(contrasts):
        at, style = y + 0.3 * (turn - (len(contrasts) - 1) / 2), _AGAINST[name]
        change, low, high = (100 * rows[column] for column in columns_of(name))
        ax.hlines(at, low, high, color=style["color"], linewidth=1.2)
        handles += ax.plot(change, at, ls="", **style, **DOTS)
    side_legend(ax, handles)
    ax.axvline(0, color=RULE, linewidth=0.8, zorder=0)
    style_axes(ax, "Change in points, with 95% interval")
    most = table["n_questions"].max()
    names = [
        f"{MEASURE_TITLES[str(name)]}: {row['base']:.0%} → {row['value']:.0%}"
        + (f" (n = {row['n_questions']:.0f})" if row["n_questions"] < most else "")
        for name, row in rows.iterrows()
    ]
    ax.set_yticks(y, names)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    state = one_line(steered_state_title(run), 30)
    condition = one_line(steering_condition(run).sentence(run.states["name"].tolist()), 80)
    length = table.loc["length"]
    lacking = table.index[table["change"].isna() & table.index.isin(["intact_share", "accuracy"])]
    left_out = " and ".join(MEASURE_TITLES[name].lower() for name in lacking)
    text = (
        f"Steered {condition}. Shares are those of {state}. A trace's mean length goes from "
        f"{length['base']:.0f} to {length['value']:.0f} tokens."
    )
    if left_out:
        text += f" Too few questions give the {left_out}."
    draw_footnote(run, "steered", ax, text)


FIGURES = {"steering": Figure("steering", draw_steering, (2.6, 1.7))}

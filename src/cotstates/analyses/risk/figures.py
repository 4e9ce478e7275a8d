"""What risk is worth: for whole traces, for their prefixes, and in choosing among samples."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from cotstates.analyses.risk.findings import SCOPES, SELECTION_RULES
from cotstates.display.canvas import DOTS, side_legend, style_axes, title
from cotstates.display.declarations import Figure
from cotstates.display.palette import BLUE, GREEN, INK, MUTED, ORANGE, PINK, RULE, SKY
from cotstates.result.record import Result
from cotstates.stats.estimate import ends_of

GAINS = {
    "logprobs": "Log-probabilities, added to lengths",
    "baseline": "Text cues, added to those: the baseline",
    "states": "States, added to the baseline",
    "vectors": "Activations, added to the baseline",
    "all": "States and activations: the risk",
}
EARLY = {
    "auroc": ("With states and activations", BLUE, "o"),
    "baseline_auroc": ("Baseline", ORANGE, "s"),
    "question_auroc": ("The question alone", MUTED, "^"),
}
RULES = {
    "oracle": (INK, ":"),
    "weighted_vote": (BLUE, "o-"),
    "majority": (SKY, "s-"),
    "lowest_risk": (GREEN, "o-"),
    "likeliest": (ORANGE, "^-"),
    "shortest": (PINK, "v-"),
    "random": (MUTED, "--"),
}


def draw_failure(analysis: Result, ax: Axes) -> None:
    scopes = analysis.tables["failure"].dropna(subset="gain").groupby("scope", sort=False)
    handles: list[Any] = []
    for (scope, rows), colour, marker in zip(scopes, (BLUE, ORANGE), "os", strict=False):
        y = np.arange(len(rows)) + 0.26 * (len(handles) - (len(scopes) - 1) / 2)
        ax.hlines(y, *ends_of(rows, "gain"), color=colour, linewidth=1.2)
        is_by_writer = scope == "overall" and rows["n_writers"].max() > 1
        label = "Within a writer" if is_by_writer else SCOPES[str(scope)]
        handles += ax.plot(rows["gain"], y, marker, color=colour, label=label, **DOTS)
    ax.axvline(0, color=RULE, linewidth=0.8, zorder=0)
    style_axes(ax, "Gain in AUROC, with 95% interval")
    ax.set_yticks(range(len(rows)), [GAINS[model] for model in rows["model"]])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    side_legend(ax, handles)
    title(ax, "What each adds in telling wrong from right")


def draw_early_warning(analysis: Result, ax: Axes) -> None:
    rows = analysis.tables["early_warning"].query("scope == 'overall'")
    handles = []
    for shift, (name, (label, colour, marker)) in zip((0, 0.05, -0.05), EARLY.items(), strict=True):
        x = np.log2(rows["n_tokens"]) + shift
        ax.vlines(x, *ends_of(rows, name), color=colour, linewidth=0.8)
        handles += ax.plot(x, rows[name], f"{marker}-", color=colour, label=label, **DOTS)
    ax.axhline(0.5, color=RULE, linewidth=0.8, zorder=0)
    style_axes(ax, "Tokens so far, and traces still running", "AUROC, with 95% interval")
    ticks = [f"{n:,}\n({m:,})" for n, m in zip(rows["n_tokens"], rows["n_traces"], strict=True)]
    ax.set_xticks(np.log2(rows["n_tokens"]), ticks)
    ax.margins(x=0.12)
    side_legend(ax, handles)
    title(ax, "Foreseeing a wrong answer")


def draw_selection(analysis: Result, ax: Axes) -> None:
    table, handles = analysis.tables["selection"], []
    for rule, (colour, style) in RULES.items():
        if len(rows := table[table["rule"] == rule]):
            label = SELECTION_RULES[rule]
            handles += ax.plot(
                rows["n"], rows["accuracy"], style, color=colour, label=label, **DOTS
            )
    style_axes(ax, "Samples of a question", "Right answers")
    sizes = sorted(set(table["n"]))
    if sizes[-1] > 10:
        ax.set_xscale("log", base=2)
        ax.xaxis.set_minor_locator(NullLocator())
        sizes = [n for n in sizes if n.bit_count() == 1]
    ax.set_xticks(sizes, list(map(str, sizes)))
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    side_legend(ax, handles)
    title(ax, "Choosing among samples")


FIGURES = {
    "failure": Figure("failure", draw_failure, (2.8, 1.5)),
    "early_warning": Figure("early_warning", draw_early_warning, (2.6, 2.2)),
    "selection": Figure("selection", draw_selection, (2.6, 2.2)),
}

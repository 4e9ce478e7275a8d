"""Across runs: the paper's Table 2, the chains side by side, and what a chain may claim."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cotstates.analyses.chain.figures import (
    FEW_COUNTS_NOTE,
    count_flows,
    label_rollout_axes,
    plot_sankey,
    plot_transitions,
    sankey_patches,
)
from cotstates.analyses.sweeps import Claim, SweepFigure, SweepReport
from cotstates.analyses.sweeps.agreement import (
    adjusted_rand_index,
    contingency_table,
    group_by_steps,
    match_states,
)
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.sweeps.panels import (
    legend_titles,
    runs_by_source,
    runs_with_distinct_states,
    states_label,
    states_note,
)
from cotstates.analyses.sweeps.runs import ComparedRun, stand_in_notes
from cotstates.display.canvas import state_patches
from cotstates.display.formats import counted, number, p_value
from cotstates.display.grid import Figures, Panel, share_of_page, sheets
from cotstates.display.palette import state_colour
from cotstates.display.table import Table
from cotstates.display.trace_states import TraceStates

MOST_LINES = 12
"""In one panel of rollouts."""
COINCIDE = 0.02
_STATISTICS = ("spearman_rho", "control_spearman_rho", "spearman_p", "n_states_ranked")
_CAPTION = (
    "Mean step index of each state in real traces and in rollouts. Rho ranks real positions "
    "against the exact limit of the simulated ones; its p is in-sample, and the control is rho "
    "from token counts alone."
)
_NUMBERS = "Each run numbers its own states by real position, but a role keeps its number."
_GAINS = {
    "chain_gain_beyond_counts": "a state predicts the next better than token and step counts do",
    "second_order_gain_beyond_counts": "the state before it matters too, which a chain ignores",
}
_CLAIMS_PLACE = 20


def compare(sweep: Sweep) -> SweepReport:
    runs = sweep.runs
    # Over one source, or beside the shares of roles, Table 2 is long and says little more.
    is_telling = (len(runs) == 1 or len(sweep.sources) > 1) and not any(
        run.roles for run in sweep.lowest_seed_runs
    )
    return SweepReport(
        tables={"table2": _positions_table(sweep)},
        prints_tables=is_telling,
        tabled_metrics=["spearman_rho"],
        figures=[
            SweepFigure("The chains", partial(_draw_transitions, sweep), place=10),
            SweepFigure("States by step", partial(_draw_sankey, sweep), place=20),
            SweepFigure("Rollouts", partial(_draw_rollouts, sweep), place=40),
        ],
        claims=list(_claims()),
        notes=list(_rho_against_its_control(runs)),
        cautions=partial(_cautions, sweep),
    )


def _claims() -> Iterator[Claim]:
    yield Claim(
        "rho is higher than token counts give",
        "spearman_rho above its control",
        _rho_beats_its_control,
        denial="a count of tokens does as well on Yu et al.'s test (rho)",
        place=_CLAIMS_PLACE,
    )
    for metric, text in _GAINS.items():
        yield Claim.of_interval(
            text, metric, applies=lambda run: not _has_running_sums(run), place=_CLAIMS_PLACE
        )


def _rho_beats_its_control(run: ComparedRun) -> bool | None:
    rho, control = run.metrics.get("spearman_rho"), run.metrics.get("control_spearman_rho")
    return None if rho is None or control is None else rho > control + 1e-9


def _has_running_sums(run: ComparedRun) -> bool:
    """The paper's vectors: each step's holds that of the step before, whatever the reader."""
    return run.config.get("embedding.kind") == "spectral"


def _rho_against_its_control(runs: Sequence[ComparedRun]) -> Iterator[str]:
    beats = [found for run in runs if (found := _rho_beats_its_control(run)) is not None]
    if n_tied := len(beats) - sum(beats):
        yield (
            f"In {n_tied} of {counted(len(beats), 'run')} with a rho, token counts alone give one "
            "at least as high: there it is no evidence that the states carry meaning."
        )


def _cautions(sweep: Sweep, metric: str) -> Iterator[str]:
    if metric in ("spearman_rho", "spearman_p") and len({run.k for run in sweep.runs}) > 1:
        yield (
            f"{metric} cannot rank values of k_clu: a few states fall into order more easily "
            "than many, and the smallest possible p depends on their number."
        )
    if metric in _GAINS and any(map(_has_running_sums, sweep.runs)):
        yield (
            f"With embedding=spectral, {metric} is no evidence of memory: each vector is a running "
            "sum that holds the one before, so an untrained model gains too."
        )
    if metric == "spearman_rho" and "simulation" in sweep.varied_groups:
        yield "The simulation's settings can move spearman_rho, but never the states."


def _positions_table(sweep: Sweep) -> Table:
    """The paper's Table 2, with a run's simulated positions under its real ones."""
    runs = sorted(sweep.runs, key=lambda run: run.source)
    k = max(run.k for run in runs)
    sources = {"Data set": {run.dataset for run in runs}, "Model": {run.model for run in runs}}
    constant = {name: min(found) for name, found in sources.items() if len(found) == 1}
    values, shown = [], []
    for run in runs:
        swept = {axis: sweep.values_of(run)[axis] for axis in sweep.setting_axes}
        values.append({"data_set": run.dataset, "model_name": run.model} | swept | _values(run, k))
        keys = {n: v for n, v in zip(sources, run.source, strict=True) if n not in constant}
        keys |= sweep.with_headings(swept)
        real, simulated = _positions(run)
        shown += [keys | _statistics(run) | real, simulated]
    states = pd.concat(run.result.states for run in runs)
    footnotes = {
        "‡: too few expected visits to enter rho.": not states["ranked"].all(),
        "A dash: never visited, or undefined.": states["simulated_position"].isna().any()
        or any("spearman_rho" not in run.metrics for run in runs),
    }
    notes = [note for note, due in footnotes.items() if due]
    same = [f"{name}: {value}." for name, value in constant.items()]
    table = pd.DataFrame(shown).fillna("")
    return Table(
        title="Real and simulated positions",
        caption=" ".join([*same, _CAPTION, _NUMBERS, *notes]),
        caveats=stand_in_notes(runs),
        values=pd.DataFrame(values),
        shown=table,
        n_keys=table.shape[1] - k,  # so that rho is in every part of a wide table
        numbers=["Rho", "Control", "p", "State"],
    )


def _values(run: ComparedRun, k: int) -> dict[str, object]:
    states = run.result.states.reindex(range(k))
    by_state = {
        f"{column.removesuffix('_position')}_{state}": states[column][state]
        for column in ("real_position", "simulated_position", "expected_position", "ranked")
        for state in range(k)
    }
    statistics = {name: run.metrics.get(name, math.nan) for name in _STATISTICS}
    return {**by_state, **statistics, "run_id": run.run_id}


def _statistics(run: ComparedRun) -> dict[str, str]:
    return {
        "Rho": number(run.metrics.get("spearman_rho")),
        "Control": number(run.metrics.get("control_spearman_rho")),
        "p": p_value(run.metrics.get("spearman_p")),
    }


def _positions(run: ComparedRun) -> tuple[dict[str, str], dict[str, str]]:
    real, simulated = {"State": "Real"}, {"State": "Sim."}
    for row in run.result.states.to_dict("records"):
        real[str(row["state"])] = number(row["real_position"])
        simulated[str(row["state"])] = number(row["simulated_position"]) + "‡" * (not row["ranked"])
    return real, simulated


def _draw_transitions(sweep: Sweep) -> Figures:
    runs, panels = runs_with_distinct_states(sweep), []
    for run in runs:
        columns = 3 if run.k <= 5 and len(runs) > 2 else 2 if run.k <= 10 else 1
        titles, remark = legend_titles(run, columns), ""
        alike = next(group for group in group_by_steps(runs) if run in group)
        other = next(each for each in alike if each.k == run.k)
        if other is not run:
            remark = (
                f"ARI {number(adjusted_rand_index(run, other))} with {states_label(sweep, other)}"
            )
            partners = {} if run.roles else match_states(contingency_table(run, other))
            if moved := [f"{own}≈{its}" for own, its in partners.items() if own != its]:
                remark += f", whose states match as {', '.join(moved)}"
        side = min(0.36 * run.k + 0.1, share_of_page(columns) - 0.7, 5.0)
        panel = Panel(
            title=states_label(sweep, run),
            draw=partial(plot_transitions, run.result),
            height=0.8 * side,
            widest=side,
            columns=columns,
            left=0.22,
            right=0.48,
            above=0.22,
            legend=state_patches(titles),
            remark=remark,
        )
        panels.append(panel)
    reading = "From the row's state to the column's. Blank: never seen. Grey: never left."
    yield from sheets("transitions", panels, states_note(runs, reading, FEW_COUNTS_NOTE))


def _draw_sankey(sweep: Sweep) -> Figures:
    runs, panels = runs_with_distinct_states(sweep), []
    for run in runs:
        has_short_numbers = run.k <= 10 and len(run.result.traces) < 1000
        flows = count_flows(TraceStates.of(run.result), run.k, 10 + 3 * has_short_numbers)
        columns = 2 if run.k <= 20 else 1
        panel = Panel(
            title=states_label(sweep, run),
            draw=partial(plot_sankey, flows),
            height=1.25 if run.k <= 8 else 1.8,
            columns=columns,
            left=0.06,
            right=0.06,
            below=0.48 if flows.steps[1] == 2 else 0.6,
            legend=sankey_patches(flows, legend_titles(run, columns)),
        )
        panels.append(panel)
    yield from sheets(
        "sankey", panels, states_note(runs, "A bar is the traces in a state at that step.")
    )


def _draw_rollouts(sweep: Sweep) -> Figures:
    runs = runs_by_source(sweep)
    every: dict[str, list[tuple[ComparedRun, str]]] = defaultdict(list)
    for run in runs:
        heading, label = _panel_and_line(sweep, run)
        every[heading].append((run, label))
    groups = {heading: _distinct_lines(lines) for heading, lines in every.items()}
    labels = dict.fromkeys(label for group in groups.values() for _, label in group)
    styles: dict[str, dict[str, Any]] = {
        label: {"color": state_colour(index), "marker": marker, "markersize": 3.5, "linewidth": 1}
        for index, (label, marker) in enumerate(zip(labels, cycle("os^Dv<>"), strict=False))
    }

    def draw(lines: list[tuple[ComparedRun, str]], ax: Axes) -> None:
        for run, label in lines:
            table = run.result.tables["rollouts"]
            every = math.ceil(len(table) / 20)
            ax.plot(table["position"], table["mean_real_step"], markevery=every, **styles[label])
        label_rollout_axes(ax)

    panels = [
        Panel(
            title=heading,
            draw=partial(draw, lines),
            height=2.4 if len(groups) == 1 else 1.5,
            columns=min(len(groups), 2),
            left=0.55,
            right=0.1,
            below=0.4,
            legend=[Line2D([], [], label=label, **styles[label]) for _, label in lines],
        )
        for heading, group in groups.items()
        for lines in (group[at : at + MOST_LINES] for at in range(0, len(group), MOST_LINES))
    ]
    note = [
        "How far along real traces a state usually is, at each step of the simulated ones. States "
        "that only count tokens also make these lines rise."
    ]
    if sum(map(len, groups.values())) < len(runs):
        note.append(
            f"Lines that coincide, to within {COINCIDE:.0%} of the highest, are drawn once, and a "
            "slash joins their names."
        )
    yield from sheets("rollouts", panels, " ".join([*note, *stand_in_notes(runs)]))


def _distinct_lines(lines: Sequence[tuple[ComparedRun, str]]) -> list[tuple[ComparedRun, str]]:
    """One of each set that would hide each other, under the names of all."""
    curves = {run: run.result.tables["rollouts"]["mean_real_step"].to_numpy() for run, _ in lines}
    close = COINCIDE * np.nanmax([0, *np.concatenate(list(curves.values()))])
    names: dict[ComparedRun, list[str]] = defaultdict(list)
    for run, label in lines:
        alike = (
            other
            for other in names
            if len(curves[other]) == len(curves[run])
            and np.allclose(curves[other], curves[run], rtol=0, atol=close, equal_nan=True)
        )
        names[next(alike, run)].append(label)
    return [(run, _joined(labels)) for run, labels in names.items()]


def _joined(labels: Sequence[str]) -> str:
    """As `k_eig=16 / 64, k_clu=3`, where they differ in one setting alone."""
    parts = [label.split(", ") for label in labels]
    columns = [list(dict.fromkeys(column)) for column in zip(*parts, strict=False)]
    if len(set(map(len, parts))) > 1 or sum(len(column) > 1 for column in columns) > 1:
        return " / ".join(labels)
    return ", ".join(
        " / ".join([first, *(each.removeprefix(first.partition("=")[0] + "=") for each in rest)])
        for first, *rest in columns
    )


def _panel_and_line(sweep: Sweep, run: ComparedRun) -> tuple[str, str]:
    """Models share a panel, as in the paper's Figure 5."""
    settings, sources = sweep.describe_settings(run), sweep.sources
    if len(sources) == 1:
        return sweep.source_name(run), settings or "Rollouts"
    if len({dataset for dataset, _ in sources}) < len(sources):
        return run.dataset, ", ".join(filter(None, [run.model, settings]))
    return settings or "Real position along the rollouts", sweep.source_name(run)

"""Each run's own figures, side by side."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle

from matplotlib.axes import Axes

from cotstates.report.compare.design import Design
from cotstates.report.compare.grid import grid, grid_note, pages, panel_title
from cotstates.report.compare.matching import ari, match, overlap, same_steps
from cotstates.report.compare.notes import stand_in_notes
from cotstates.report.compare.positions import other_axes
from cotstates.report.compare.runs import ComparedRun
from cotstates.report.figures import matrix, rollouts, sankey, transitions, tsne
from cotstates.report.figures.canvas import footnote, side_legend
from cotstates.report.formats import number
from cotstates.report.palette import state_colour
from cotstates.report.text import one_line

Figures = Iterator[tuple[str, Axes]]

_OWN_STATES = "Each run has its own states: equal colours do not make equal states."


def figures(design: Design) -> Figures:
    runs = [condition.runs[0] for condition in design.conditions]
    by_dataset = sorted(runs, key=lambda run: run.source)
    by_model = sorted(runs, key=lambda run: run.source[::-1])
    yield from _tsne(design, [run for run in by_model if "tsne" in run.analysis.tables])
    yield from _sankey(design, by_dataset)
    yield from _rollouts(design, by_dataset)
    yield from _transitions(design, by_dataset)


def _label(design: Design, run: ComparedRun, *, with_dataset: bool = True) -> str:
    """What tells this run from the others."""
    values = design.values_of(run)
    swept = design.describe(
        {axis: values[axis] for axis in other_axes(design) if axis in design.axes}
    )
    names = {
        run.dataset: with_dataset and len({each.dataset for each in design.runs}) > 1,
        run.model: len({each.model for each in design.runs}) > 1,
    }
    parts = [*(name for name, differs in names.items() if differs), swept]
    return ", ".join(filter(None, parts)) or ", ".join(run.source)


def _columns(design: Design, values: Sequence[str], usual: int) -> int:
    """One column for each value, or else for each value of the last axis, where that fits."""
    last = [each.values[axis] for axis in design.axes[-1:] for each in design.conditions]
    fitting = (n for n in (len(set(values)), len(set(last))) if 3 <= n <= 6)
    return next(fitting, usual)


def _note(frame: Axes, runs: Sequence[ComparedRun], text: str, below: float) -> None:
    grid_note(frame, " ".join([text, *stand_in_notes(runs)]), below)


def _tsne(design: Design, runs: Sequence[ComparedRun]) -> Figures:
    for name, page in pages("tsne", runs):
        columns = _columns(design, [run.dataset for run in page], 4)
        frame, axes = grid(len(page), columns, (2.4, 2.3), (0.25, 0.75))
        for run, ax in zip(page, axes, strict=True):
            tsne.plot(run.analysis, ax)
            panel_title(ax, _label(design, run))
        _note(frame, page, _OWN_STATES, below=20)
        yield name, frame


def _sankey(design: Design, runs: Sequence[ComparedRun]) -> Figures:
    for name, page in pages("sankey", runs):
        columns = _columns(design, [run.model for run in page], 3)
        frame, axes = grid(len(page), columns, (4.2, 2.3), (0.35, 1.0))
        for run, ax in zip(page, axes, strict=True):
            sankey.plot(run.analysis, ax)
            panel_title(ax, _label(design, run))
        _note(frame, page, f"Light grey: ended. Dark grey: cut off. {_OWN_STATES}", below=42)
        yield name, frame


def _rollouts(design: Design, runs: Sequence[ComparedRun]) -> Figures:
    """A panel for each data set and a line for each run; one panel if that leaves lone lines."""
    datasets = list(dict.fromkeys(run.dataset for run in runs))
    apart = 1 < len(datasets) < len(runs)
    groups = {name: [run for run in runs if run.dataset == name] for name in datasets}
    titled = list(groups.items()) if apart else [("Real position along the rollouts", list(runs))]
    labels = {run: one_line(_label(design, run, with_dataset=not apart), 70) for run in runs}
    markers = dict(zip(dict.fromkeys(labels.values()), cycle("os^Dv<>"), strict=False))
    colours = {label: state_colour(index) for index, label in enumerate(markers)}
    for name, page in pages("rollouts", titled):
        frame, axes = grid(len(page), 3, (3.0, 2.3), (0.7, 0.85))
        lines = {}
        for (heading, group), ax in zip(page, axes, strict=True):
            for run in group:
                table, label = run.analysis.tables["rollouts"], labels[run]
                (lines[label],) = ax.plot(
                    table["position"],
                    table["mean_real_step"],
                    color=colours[label],
                    marker=markers[label],
                    markevery=math.ceil(len(table) / 20),
                    markersize=3.5,
                    linewidth=1,
                    label=label,
                )
            rollouts.label_axes(ax)
            panel_title(ax, heading)
        side_legend(frame, list(lines.values()))
        _note(frame, runs, "States that only count tokens also make these lines rise.", below=34)
        yield name, frame


def _transitions(design: Design, runs: Sequence[ComparedRun]) -> Figures:
    references = {run: group[0] for group in same_steps(runs) for run in group}
    side = matrix.side_inches(max(run.k for run in runs))
    for name, page in pages("transitions", runs):
        columns = _columns(design, [run.model for run in page], 4)
        frame, axes = grid(len(page), columns, (side, side), (1.25, 1.05))
        for run, ax in zip(page, axes, strict=True):
            panel_title(ax, _label(design, run), above=20)
            if references[run] is run:
                transitions.plot(run.analysis, ax, range(run.k))
            else:
                _matched_transitions(design, run, references[run], ax)
        notes = ["From the row's state to the column's.", transitions.FEW_COUNTS]
        notes.append("Grey: never left.")
        if any(references[run] is not run for run in page):
            notes.append("≈ gives the matching state of the run named below the panel.")
        _note(frame, page, " ".join(notes), below=30)
        yield name, frame


def _matched_transitions(design: Design, run: ComparedRun, other: ComparedRun, ax: Axes) -> None:
    partners = match(overlap(run, other))
    order = sorted(range(run.k), key=lambda state: partners.get(state, other.k))
    titles = [f"{partners[state]} ≈" if state in partners else "" for state in order]
    transitions.plot(run.analysis, ax, order, titles)
    footnote(ax, f"ARI {number(ari(run, other))} with {one_line(_label(design, other), 44)}", 4)

"""Across runs: the t-SNE plots of their step vectors, side by side."""

from functools import partial

from cotstates.analyses.description.figures import plot_tsne, tsne_sample_note
from cotstates.analyses.sweeps import SweepFigure, SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.sweeps.panels import (
    legend_titles,
    runs_with_distinct_states,
    states_label,
    states_note,
)
from cotstates.display.canvas import state_patches
from cotstates.display.formats import counted
from cotstates.display.grid import Figures, Panel, share_of_page, sheets


def compare(sweep: Sweep) -> SweepReport:
    n_lacking = sum("tsne" not in run.result.tables for run in sweep.runs)
    omission = f"No t-SNE panel for {counted(n_lacking, 'run')} made without that figure."
    return SweepReport(
        figures=[SweepFigure("Step vectors", partial(_draw_tsne, sweep), place=30)],
        omissions=[omission] if n_lacking else [],
    )


def _draw_tsne(sweep: Sweep) -> Figures:
    runs = [run for run in runs_with_distinct_states(sweep) if "tsne" in run.result.tables]
    if not runs:
        return
    runs.sort(key=lambda run: run.model)
    most = max(run.k for run in runs)
    columns = 1 if most > 30 else 2 if most > 10 or len(runs) in (1, 2, 4) else 3
    panels = [
        Panel(
            title=states_label(sweep, run),
            draw=partial(plot_tsne, run.result),
            height=min(0.85 * share_of_page(columns), 3.6),
            columns=columns,
            legend=state_patches(legend_titles(run, columns)),
        )
        for run in runs
    ]
    samples = {tsne_sample_note(run.result) for run in runs}
    sample = samples.pop() if len(samples) == 1 else "A long run shows a sample of its steps."
    yield from sheets(
        "tsne", panels, states_note(runs, "A dot is a step, placed by t-SNE.", sample)
    )

"""What a reader must know before drawing a conclusion from a comparison."""

from collections.abc import Iterator, Sequence

from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import STEPS, Sweep
from cotstates.analyses.sweeps.runs import ComparedRun, share_roles, stand_in_notes
from cotstates.display.formats import counted
from cotstates.report.compare.metrics import baseline_notes
from cotstates.result.provenance import MANY_CUT_OFF


def notes_on(sweep: Sweep, reports: Sequence[SweepReport], metrics: Sequence[str]) -> list[str]:
    """The analyses' notes, among those on the sweep as a whole. `metrics` are the chosen ones."""
    tabled = [name for report in reports for name in report.tabled_metrics]
    return [
        *stand_in_notes(sweep.runs),
        *baseline_notes(sweep.runs),
        *(note for name in dict.fromkeys([*tabled, *metrics]) for note in cautions(reports, name)),
        *(note for report in reports for note in report.notes),
        *_cut_offs(sweep.runs),
        *_warnings_of_the_runs(sweep.runs),
        *_how_runs_were_grouped(sweep),
        *_missing_metrics(sweep.runs, metrics),
        *(note for report in reports for note in report.omissions),
    ]


def urgent_notes(sweep: Sweep) -> list[str]:
    """Those that change what even the briefest account of a sweep means."""
    runs = sweep.runs
    return [*stand_in_notes(runs)[:1], *baseline_notes(runs), *_cut_offs(runs), *_repeats(sweep)]


def cautions(reports: Sequence[SweepReport], metric: str) -> list[str]:
    """Why the metric cannot rank what differs between the runs."""
    return [note for report in reports for note in report.cautions(metric)]


def _cut_offs(runs: Sequence[ComparedRun]) -> Iterator[str]:
    cut_off = [run.metrics.get("n_truncated", 0) / len(run.result.traces) for run in runs]
    if many := sum(share > MANY_CUT_OFF for share in cut_off):
        yield (
            f"In {many} of {counted(len(runs), 'run')}, over {MANY_CUT_OFF:.0%} of the traces "
            f"were cut off before their end, and in the worst {max(cut_off):.0%}."
        )


def _warnings_of_the_runs(runs: Sequence[ComparedRun]) -> Iterator[str]:
    if warned := sum(bool(run.result.warnings) for run in runs):
        yield f"runs.csv has the warnings of {counted(warned, 'run')}."


def _how_runs_were_grouped(sweep: Sweep) -> Iterator[str]:
    if sweep.has_replicates:
        yield (
            "Only seeds are averaged. Their spread is that of the fit on the same traces, not "
            "that of new questions. Panels show the lowest seed."
        )
    if len({run.steps_digest for run in sweep.runs}) > 1 and not share_roles(sweep.runs):
        yield (
            "States are matched only between runs over the same steps; elsewhere equal numbers "
            "and colours do not make equal states."
        )
    if STEPS in sweep.axes:
        yield "Runs with the same settings but different steps are kept apart, by a digest."
    yield from _repeats(sweep)
    versions = {str(run.result.settings.get("version")) for run in sweep.runs}
    if len(versions) > 1:
        yield (
            f"The runs were made by different versions: {', '.join(sorted(versions))}. "
            "CHANGELOG.md lists the metrics that differ between them."
        )


def _repeats(sweep: Sweep) -> Iterator[str]:
    if sweep.repeats:
        ids = ", ".join(run.run_id for run in sweep.repeats)
        yield f"Left out, for repeating another run's settings, seed and steps: {ids}."


def _missing_metrics(runs: Sequence[ComparedRun], metrics: Sequence[str]) -> Iterator[str]:
    for name in metrics:
        if lacking := [run for run in runs if name not in run.metrics]:
            reasons = sorted({run.result.omitted.get(name, "not logged") for run in lacking})
            because = "; ".join(reason.rstrip(".") for reason in reasons[:3])
            share = f"{len(lacking)} of {counted(len(runs), 'run')}"
            yield f"{name} is missing from {share}: {because}."

"""Say what a sweep found, and write a page, tables (CSV, Markdown, LaTeX) and figures.

It takes run folders, a sweep's folder, or runs in MLflow. With no arguments it takes MLflow's
latest sweep. Given only folders, it leaves MLflow alone.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from cotstates.cli.commands import new_folder
from cotstates.cli.terminal import Terminal
from cotstates.display.formats import counted
from cotstates.display.text import one_line
from cotstates.errors import CotstatesError, require
from cotstates.report.compare import PAGE, Comparison, compare_runs
from cotstates.store.comparison import RunCollection, comparison_output, job_folders, report_urls
from cotstates.store.metadata import SWEEP_TAG, RunMetadata
from cotstates.store.run_folder import figure_formats

if TYPE_CHECKING:
    from cotstates.store.tracking import LoggedRun, TrackingStore

_ALWAYS_WRITTEN = (PAGE, "comparison.md", "runs.csv", "metrics.csv", "metrics.md", "metrics.tex")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="*", metavar="RUN", help="a folder, or an MLflow id or its first characters"
    )
    parser.add_argument("--experiment", help="all its runs; with --sweep, where to look")
    parser.add_argument("--sweep", action="append", help="a sweep's id or `latest`; repeatable")
    parser.add_argument("--metric", action="append", help="a metric to show; repeatable")
    parser.add_argument("--by", action="append", help="a parameter for an axis; at most twice")
    parser.add_argument("--verbose", action="store_true", help="print every finding and note")
    parser.add_argument("--pdf", action="store_true", help="draw PDF files too")
    parser.add_argument("--no-figures", dest="figures", action="store_false", help="much quicker")
    parser.add_argument("-o", "--output", type=Path, help="default: under outputs/compare")
    parser.add_argument("--uri", help="default: MLFLOW_TRACKING_URI, else ./mlflow.db")


def run(arguments: Namespace) -> None:
    folders = [name for name in arguments.runs if _is_folder(name)]
    ids = [name for name in arguments.runs if name not in folders]
    store, chosen = None, []
    if ids or not folders or arguments.experiment or arguments.sweep:
        from cotstates.store.tracking import TrackingStore

        store = TrackingStore(arguments.uri, must_exist=True)
        chosen = choose(store.analyses(), ids, arguments.experiment, arguments.sweep or [])
    require(store or not arguments.uri, "--uri is for runs in MLflow, and only folders were given")
    output = comparison_output(arguments.output or new_folder("compare"))
    output.check(_ALWAYS_WRITTEN)

    collection = RunCollection(is_shared=store is not None)
    for folder in folders:
        collection.add_folder(Path(folder))
    if store:
        _fetch(store, chosen, collection)
    comparison = compare_runs(
        collection.runs(),
        metrics=arguments.metric,
        by=arguments.by,
        formats=figure_formats(figures=arguments.figures, pdf=arguments.pdf),
        left_out=collection.left_out,
    )
    reports = report_urls(comparison.sweep.runs, output.folder)
    if store:
        reports |= {run.run_id: store.report_url(run.run_id) for run in chosen}
    files = comparison.files(reports)
    output.replace(files)

    console = Terminal()
    if sweeps := sorted({run.tags[SWEEP_TAG] for run in chosen if SWEEP_TAG in run.tags}):
        console.out(f"From the sweep {', '.join(sweeps)}")
    comparison.print(console, verbose=arguments.verbose)
    console.out(f"\nWritten to {output.folder}")
    console.out(f"Its page:  {(output.folder / PAGE).resolve().as_uri()}")
    if store:
        metadata = _metadata(comparison, chosen[-1].experiment, sweeps)
        with (
            store.run(metadata, kind="comparison") as logged,
            store.wrap_errors("refused the files"),
        ):
            logged.log_files(output.folder, list(files))
        console.out(f"MLflow:    {logged.link_to(PAGE)}")
        for line in store.figure_links((run.run_id for run in chosen), metadata.name):
            console.out(line)


def _is_folder(name: str) -> bool:
    """What could be the start of an id is a folder only if it holds a run."""
    could_be_id = bool(name) and set(name) <= set("0123456789abcdef")
    return not could_be_id or (Path(name).is_dir() and bool(job_folders(Path(name))))


def _metadata(comparison: Comparison, experiment: str, sweeps: Sequence[str]) -> RunMetadata:
    """Its name begins with what was swept, since the UI cuts long names short."""
    sweep, runs = comparison.sweep, comparison.sweep.runs
    swept = ", ".join(map(sweep.heading, sweep.run_axes))
    which = sweeps[0] if len(sweeps) == 1 else f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
    parts = [f"compare {swept}".strip(), counted(len(runs), "run"), comparison.sources, which]
    return RunMetadata(
        name=" · ".join(one_line(part, 80) for part in parts),
        experiment=experiment,
        tags={
            "cotstates.compared": " ".join(run.run_id for run in runs)[:8000],
            "mlflow.note.content": f"{comparison.summary()[:4000]}\nSee {PAGE} under Artifacts.",
        },
    )


def choose(
    runs: Sequence["LoggedRun"], ids: Sequence[str], experiment: str | None, sweeps: Sequence[str]
) -> list["LoggedRun"]:
    """`runs` come oldest first."""
    require(runs, "MLflow holds no run of cotstates")
    if experiment:
        known = ", ".join(sorted({run.experiment for run in runs}))
        runs = [run for run in runs if run.experiment == experiment]
        require(runs, f"No run is in the experiment {experiment!r}. There are: {known}")
    if experiment and not ids and not sweeps:
        return list(runs)

    chosen = []
    for prefix in ids:
        matches = [run for run in runs if run.run_id.startswith(prefix)]
        require(len(matches) == 1, f"{len(matches)} runs have an id that starts {prefix!r}")
        chosen += matches
    known_sweeps = sorted({run.tags[SWEEP_TAG] for run in runs if SWEEP_TAG in run.tags})
    for sweep in sweeps or ([] if ids else ["latest"]):
        require(known_sweeps, "There is no sweep yet. Give run ids, or --experiment cotstates.")
        wanted = known_sweeps[-1] if sweep == "latest" else sweep  # an id starts with its time
        require(wanted in known_sweeps, f"No sweep {sweep!r}. There are: {', '.join(known_sweeps)}")
        chosen += [run for run in runs if run.tags.get(SWEEP_TAG) == wanted]
    return list({run.run_id: run for run in chosen}.values())


def _fetch(
    store: "TrackingStore", chosen: Sequence["LoggedRun"], collection: RunCollection
) -> None:
    unfinished = [logged.name for logged in chosen if not logged.is_finished]
    require(
        len(unfinished) < len(chosen), f"None of these runs has finished: {'; '.join(unfinished)}"
    )
    collection.leave_out_unfinished(unfinished)
    for logged in reversed(chosen):  # of repeated runs, the newest is compared
        if logged.is_finished:
            try:
                collection.add(logged.run_id, logged.name, store.read(logged.run_id), logged.params)
            except CotstatesError as error:
                collection.left_out.append(f"Left out: {error}")

"""One job of the command line: run the pipeline, write the folder, then log it."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cotstates.analyses.inputs import Job
from cotstates.cache.disk import Cache
from cotstates.cache.workspace import NotCached, Workspace
from cotstates.cli.config import Settings
from cotstates.cli.job_folder import JobFolder
from cotstates.cli.job_tracking import tracked
from cotstates.cli.terminal import Terminal, job_line, print_run
from cotstates.embedding.base import Embedding
from cotstates.errors import CotstatesError, require
from cotstates.pipeline.run import run_pipeline
from cotstates.pipeline.shards import fill_shard, missing_shards
from cotstates.result.record import Result
from cotstates.store.metadata import SWEEP_TAG, DataLoadError, RunMetadata, now
from cotstates.store.output import FileConflict
from cotstates.store.run_folder import check_inputs, check_writable, figure_formats, save_run
from cotstates.support.heartbeat import doing
from cotstates.support.mappings import prefixed
from cotstates.traces.loading.datasets import Dataset, load_dataset

log = logging.getLogger(__name__)


def run_job(
    settings: Settings,
    metadata: RunMetadata,
    job: JobFolder,
    upcoming: Sequence[Embedding] = (),
    *,
    needs_objective: bool = False,
    label: str = "",
) -> float:
    """Run a job in its folder. Returns the objective; NaN for a shard, or if it is undefined.

    `upcoming` are the embeddings of the sweep's other jobs, which the same pass can serve. A
    sweep's job has a `label`, and prints one line.
    """
    options, folder = settings.options, job.folder
    workspace = Workspace(
        cache=Cache(options.cache_dir),
        cache_only=options.cache_only,
        upcoming=upcoming,
        read_ahead=options.read_ahead,
    )
    if options.shard.index is not None:
        job.begin()
        whole = _pipeline_job(settings, load_dataset(settings.dataset), workspace)
        fill_shard(whole, options.shard.index, options.shard.count)
        log.info("Shard %d of %d is in the cache.", options.shard.index, options.shard.count)
        return math.nan

    try:
        check_writable(
            folder, figure_formats(figures=options.figures, pdf=options.pdf), job.configs
        )
    except CotstatesError:
        if SWEEP_TAG not in metadata.tags:
            raise
        with tracked(options.tracking, metadata, folder):  # leaves a FAILED run
            raise
    job.begin()
    console = Terminal()
    with tracked(options.tracking, metadata, folder) as tracked_job:
        analysis = replace(_analyse(settings, workspace, folder), name=metadata.name)
        metadata = replace(_with_reader(metadata, analysis, workspace.device), end_time=now())
        with doing("Drawing the figures and the report" if options.figures else "Saving the run"):
            analysis = save_run(
                analysis,
                folder,
                figures=options.figures,
                pdf=options.pdf,
                metadata=metadata,
                configs=job.configs,
            )
        for metric, reason in analysis.omitted.items():
            log.debug("%s is left out: %s", metric, reason)
        is_one_line = bool(label) and not options.verbose
        if not is_one_line:
            print_run(analysis, "verbose=true", verbose=options.verbose)
            console.out(f"Run folder: {folder}\nReport:     {(folder / 'report.html').as_uri()}")
        with doing("Logging to MLflow"):
            links = "\n".join(tracked_job.send(metadata))
        objective = _objective(analysis, options.objective, needs_objective)
        if is_one_line:
            log.debug(links)
            score = f", {options.objective} {objective:.3g}" * needs_objective
            links = job_line(label, analysis) + score
        console.out(links)
        return objective


def _analyse(settings: Settings, workspace: Workspace, folder: Path) -> Result:
    with workspace.timed("loading"):
        inputs = settings.dataset.input_files()
        try:
            dataset = load_dataset(settings.dataset)
        except CotstatesError as error:
            raise DataLoadError(*error.args) from error
    check_inputs(folder, inputs, dataset.traces)
    earlier = settings.earlier
    if earlier and earlier.folder == folder.resolve():
        raise FileConflict("The run would replace intervention.run. Choose another hydra.run.dir.")
    job = _pipeline_job(settings, dataset, workspace)
    try:
        return run_pipeline(job)
    except NotCached as error:
        lacking = missing_shards(job, settings.options.shard.count)
        raise CotstatesError(f"{error}. {lacking}") from None


def _pipeline_job(settings: Settings, dataset: Dataset, workspace: Workspace) -> Job:
    return Job(
        dataset=dataset,
        dataset_name=settings.dataset.name,
        label=settings.label,
        method=settings.method,
        workspace=workspace,
        generation=settings.generation,
        grader=settings.dataset.grader,
        tsne=settings.options.tsne if settings.options.figures else False,
        keep_vectors=settings.options.keep_vectors,
        earlier=settings.earlier,
        judge=settings.judge,
    )


def _with_reader(metadata: RunMetadata, analysis: Result, device: str | None) -> RunMetadata:
    """Add what `auto` and a branch name came to."""
    model = analysis.settings["model"]
    resolved = {"model.revision": model["revision"], "model.dtype": model["dtype"]}
    resolved["model.device"] = device or "none (from the cache)"
    sampling = prefixed("generation", analysis.settings.get("generation", {}))
    resolved |= {key: str(v) for key, v in sampling.items() if metadata.params.get(key) == "auto"}
    return replace(metadata, params={**metadata.params, **resolved})


def _objective(analysis: Result, name: str, is_needed: bool) -> float:
    if name in analysis.omitted:
        require(not is_needed, f"objective={name} is undefined here: {analysis.omitted[name]}")
        log.debug("The objective is undefined: %s", analysis.omitted[name])
        return math.nan
    require(
        name in analysis.metrics,
        f"The run is whole, but objective={name} is none of its metrics: "
        + ", ".join(analysis.metrics),
    )
    return float(analysis.metrics[name])

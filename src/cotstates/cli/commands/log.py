"""Log run folders to MLflow, once each, and failed jobs too. A folder that changed is updated."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cotstates.errors import CotstatesError, require
from cotstates.store.metadata import (
    METADATA,
    SWEEP_TAG,
    UNFINISHED,
    RunMetadata,
    given_uri,
    save_uri,
    saved_uri,
)
from cotstates.store.output import PRIVATE, recover
from cotstates.store.run_folder import metadata_of, run_output
from cotstates.store.run_format import MANIFEST
from cotstates.store.sharing import check_intact


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="a run, or many below")
    parser.add_argument(
        "--uri", help="default: MLFLOW_TRACKING_URI, else the run's own, else ./mlflow.db"
    )
    parser.add_argument("--experiment", help="default: where the run is, or the one it was given")
    parser.add_argument(
        "--extra-fields",
        action=BooleanOptionalAction,
        help="send the fields that were not read to a remote store; default: as the run asked",
    )


def run(arguments: Namespace) -> None:
    folders = [folder for given in arguments.folders for folder in _jobs_in(given)]
    by_address: dict[str | None, list[tuple[Path, RunMetadata, bool]]] = {}
    faults = []
    for folder in dict.fromkeys(folders):
        try:
            for metadata, is_complete in _metadata_in(folder):
                if arguments.extra_fields is not None:
                    metadata = replace(metadata, extra_fields=arguments.extra_fields)
                uri = given_uri(arguments.uri) or _own_address(folder, metadata)
                by_address.setdefault(uri, []).append((folder, metadata, is_complete))
        except (CotstatesError, OSError) as error:
            faults.append(str(error))
    for uri, jobs in by_address.items():
        try:
            faults += _send(jobs, uri, arguments.experiment)
        except CotstatesError as error:
            faults.append(str(error))
    require(not faults, "\n".join(["Not logged:", *dict.fromkeys(faults)]))


def _send(
    jobs: list[tuple[Path, RunMetadata, bool]], uri: str | None, into: str | None
) -> list[str]:
    from cotstates.store.tracking import TrackingStore
    from cotstates.store.tracking.store import DELETED, log_job

    store, faults = TrackingStore(uri), []
    for folder, metadata, is_complete in jobs:
        metadata = replace(metadata, experiment=into or metadata.experiment)
        try:
            done = log_job(
                store, folder, metadata, is_complete=is_complete, in_experiment=bool(into)
            )
        except CotstatesError as error:
            faults.append(str(error))
            store = TrackingStore(uri)  # if the server has gone, the rest need not each wait for it
            continue
        save_uri(folder, metadata.key, store.uri)
        for outcome, logged in done:
            restore = f"To bring it back: mlflow runs restore --run-id {logged.id}"
            print(f"{outcome}: {folder}\n  {restore if outcome == DELETED else logged.link}")
    sweeps = (metadata.tags.get(SWEEP_TAG) for _, metadata, _ in jobs)
    for sweep in dict.fromkeys(filter(None, sweeps)):
        with suppress(CotstatesError):  # the runs are logged, and each has its link
            print(*store.sweep_links(sweep), sep="\n")
    return faults


def _metadata_in(folder: Path) -> list[tuple[RunMetadata, bool]]:
    """Each with whether its run is whole. A failed job may share a folder with an earlier run."""
    found = {}
    if (folder / MANIFEST).exists():
        check_intact(folder)
        metadata = metadata_of(folder)
        found[metadata.key] = metadata, True
    if (folder / UNFINISHED).exists():
        job = RunMetadata.load(folder, UNFINISHED)
        metadata, is_complete = found.get(job.key, (job, False))
        found[job.key] = replace(metadata, failure=job.failure), is_complete
    return list(found.values())


def _own_address(folder: Path, metadata: RunMetadata) -> str | None:
    from cotstates.store.tracking.connection import would_get_credentials

    uri = saved_uri(folder, metadata)
    # The folder may be someone else's, so it cannot choose who gets the user's credentials.
    require(
        not (uri and would_get_credentials(uri)),
        f"A run is tracked at {uri}. To send your credentials there, name it with --uri.",
    )
    return uri


def _jobs_in(given: Path) -> list[Path]:
    top = given.expanduser().resolve()
    for private in list(top.rglob(PRIVATE)):
        recover(private.parent)
    manifests = [f for f in top.rglob(MANIFEST) if PRIVATE not in f.relative_to(top).parts]
    markers = [f.with_name(METADATA) if f.with_name(METADATA).exists() else f for f in manifests]
    # MLflow's own copies of runs, in mlruns/, have neither metadata nor a record.
    found = {
        file: file.parent
        for file in markers
        if file.name == METADATA or file.parent == top or run_output(file.parent).has_record
    }
    found |= {file: file.parent.parent for file in top.rglob(UNFINISHED)}
    require(found, f"{given} holds no finished run of cotstates")
    return [found[file] for file in sorted(found, key=lambda file: (file.stat().st_mtime, file))]

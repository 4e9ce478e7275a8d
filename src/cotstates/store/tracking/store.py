"""An MLflow database or server: start runs in it, log finished jobs, and find them again."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any
from urllib.parse import quote

import mlflow
from filelock import FileLock
from mlflow import entities

from cotstates.errors import CotstatesError, require
from cotstates.result.record import Result
from cotstates.store.metadata import SWEEP_TAG, Failure, RunMetadata, log_command, now
from cotstates.store.output import lock
from cotstates.store.run_format import read_run
from cotstates.store.tracking import database
from cotstates.store.tracking.connection import Connection
from cotstates.store.tracking.run import Run
from cotstates.store.tracking.views import name_that_fits, side_by_side

KIND_TAG, KEY_TAG = "cotstates.kind", "cotstates.key"
_EXPERIMENTS_A_SEARCH = 100  # a server may limit how many one request names
_DATA_SUFFIXES = (".json", ".jsonl", ".parquet", ".npz")
LOGGED, UNCHANGED, DELETED = "Logged", "Already logged", "Deleted in MLflow, so not logged"
_LOGGED_AS = {"FAILED": "Logged as failed", "KILLED": "Logged as killed"}


@dataclass(frozen=True, kw_only=True)
class LoggedRun:
    """What a search tells of a run."""

    run_id: str
    name: str
    experiment: str
    is_finished: bool
    params: Mapping[str, str]
    tags: Mapping[str, str]


class TrackingStore(Connection):
    """The experiments and runs at one tracking address."""

    @contextmanager
    def run(self, metadata: RunMetadata, *, kind: str = "analysis") -> Iterator[Run]:
        """A new run, which ends FINISHED, FAILED or KILLED as the block does."""
        with self.create(metadata, kind=kind).ending(metadata) as run:
            with self.wrap_errors("refused the run"):
                run.log_params(metadata.early_params)
            run.check_artifact_store()
            yield run

    def create(self, metadata: RunMetadata, *, kind: str = "analysis") -> Run:
        """A new run, which the caller must end."""
        tags = {**metadata.tags, KIND_TAG: kind, KEY_TAG: metadata.key}
        name = name_that_fits(metadata.name) if SWEEP_TAG in tags else metadata.name
        with self.wrap_errors("refused the run"):
            experiment = self._experiment_id(metadata.experiment)
            created = self.client.create_run(experiment, metadata.start_time, tags, name)
            if metadata.numeric_params:  # now, so that a run that fails sorts among the others
                copies = metadata.params_as_metrics.items()
                metrics = [entities.Metric(name, value, now(), 0) for name, value in copies]
                self.client.log_batch(created.info.run_id, metrics)
                created = self.client.get_run(created.info.run_id)
        return Run(self, created)

    def find(self, key: str, experiment: str | None = None) -> list[Run]:
        """The runs with this `RunMetadata.key`, deleted ones too, in one experiment or in all."""
        everything = entities.ViewType.ALL
        with self.wrap_errors("cannot be searched"):
            ids = [i for i, name in self._experiments(everything) if experiment in (None, name)]
            found = self._search(ids, f"tags.`{KEY_TAG}` = '{key}'", everything)
            return [Run(self, run) for run in found]

    def analyses(self) -> list[LoggedRun]:
        """The analyses in every experiment, oldest first; no comparisons."""
        with self.wrap_errors("cannot be searched"):
            names = dict(self._experiments())
            runs = list(self._search(names, f"tags.`{KIND_TAG}` = 'analysis'"))
        return [
            LoggedRun(
                run_id=run.info.run_id,
                name=run.info.run_name,
                experiment=names[run.info.experiment_id],
                is_finished=run.info.status == "FINISHED",
                params=run.data.params,
                tags=run.data.tags,
            )
            for run in sorted(runs, key=lambda run: run.info.start_time)
        ]

    def sweep_links(self, sweep_id: str) -> list[str]:
        """Lines that link to a sweep's runs, failed ones too, and to their figures."""
        query = f"tags.`{SWEEP_TAG}` = '{sweep_id}'"
        with self.wrap_errors("cannot be searched"):
            runs = [Run(self, run) for run in self._search(dict(self._experiments()), query)]
            pages = dict.fromkeys(f"{run.experiment_id}/runs" for run in runs)
            links = [self.link(page, f"&searchFilter={quote(query)}") for page in pages]
            views = side_by_side(self, runs, f"Figures of the sweep {sweep_id}")
        return [*(f"MLflow: {link}" for link in links), *views]

    def figure_links(self, run_ids: Iterable[str], title: str) -> list[str]:
        """Lines that link to these runs' figures, side by side in a view with that title."""
        with self.wrap_errors("cannot be searched"):
            return side_by_side(self, [Run(self, self.client.get_run(i)) for i in run_ids], title)

    def report_url(self, run_id: str) -> str:
        """Where the UI shows a run's report, without the words on how to start it."""
        with self.wrap_errors("cannot be searched"):
            return Run(self, self.client.get_run(run_id)).link_to("report.html").partition(" ")[0]

    def kill_running(self, sweep_id: str) -> None:
        """End those of a sweep's runs that are still RUNNING."""
        with self.wrap_errors("could not end the sweep's runs"):
            query = f"tags.`{SWEEP_TAG}` = '{sweep_id}' and attributes.status = 'RUNNING'"
            for run in list(self._search(dict(self._experiments()), query)):
                self.client.set_terminated(run.info.run_id, "KILLED")

    def download(self, run_id: str, folder: Path) -> Path:
        """The run's data, without the figures and pages that are drawn from it."""
        folder.mkdir()
        with self.wrap_errors(f"cannot give the files of run {run_id}"):
            run = Run(self, self.client.get_run(run_id))
            names = [
                name for name in run.file_sizes(["", "tables"]) if name.endswith(_DATA_SUFFIXES)
            ]
            require(names, f"there are none at {run.artifact_uri}")
            run.fetch(names, folder)
        return folder

    def read(self, run_id: str) -> Result:
        """Raises a CotstatesError that names the run if its files are damaged or gone."""
        with TemporaryDirectory() as scratch:
            folder = self.download(run_id, Path(scratch, "run"))
            try:
                return read_run(folder)
            except CotstatesError as error:
                cause = str(error).replace(f"The run in {folder}", str(folder))
                raise CotstatesError(cause.replace(str(folder), f"MLflow's run {run_id}")) from None

    def _experiments(self, view: int = entities.ViewType.ACTIVE_ONLY) -> list[tuple[str, str]]:
        found = _every_page(partial(self.client.search_experiments, view))
        return [(experiment.experiment_id, experiment.name) for experiment in found]

    def _search(
        self, experiments: Iterable[str], query: str, view: int = entities.ViewType.ACTIVE_ONLY
    ) -> Iterator[entities.Run]:
        ids = list(experiments)
        for start in range(0, len(ids), _EXPERIMENTS_A_SEARCH):
            some = ids[start : start + _EXPERIMENTS_A_SEARCH]
            yield from _every_page(partial(self.client.search_runs, some, query, view))

    def _experiment_id(self, name: str) -> str:
        require(
            name.startswith("/") or not self.is_databricks,
            f"Databricks names an experiment by a path in the workspace, which {name!r} is not. "
            f"Set tracking.experiment, or --experiment, to such as /Users/YOU/{name}.",
        )
        location = database.artifact_root(self.database).as_uri() if self.database else None
        kind = {"mlflow.experimentKind": "custom_model_development"}
        with self.setup_lock():
            if (experiment := self.client.get_experiment_by_name(name)) is None:
                try:
                    made = self.client.create_experiment(name, location, kind)
                    experiment = self.client.get_experiment(made)
                except mlflow.MlflowException:  # another machine may just have made it
                    if (experiment := self.client.get_experiment_by_name(name)) is None:
                        raise
            require(
                experiment.lifecycle_stage == "active",
                f"the experiment {name!r} is deleted. Set another tracking.experiment, or run "
                f"`mlflow experiments restore -x {experiment.experiment_id}`.",
            )
        return str(experiment.experiment_id)


def log_job(
    store: TrackingStore,
    folder: Path,
    metadata: RunMetadata,
    *,
    is_complete: bool,
    in_experiment: bool,
) -> list[tuple[str, Run]]:
    """Log a job's folder after the job: once, and without undoing what was done in the UI.

    Returns what was done, for each copy of the run. `in_experiment` looks in its experiment alone.
    """
    experiment = metadata.experiment if in_experiment else None
    remedy = f"Try again with: {log_command(folder, store.uri, experiment)}"
    with _log_lock(folder, metadata.key):
        found = store.find(metadata.key, experiment)
        if found and all(run.is_deleted for run in found):
            return [(DELETED, found[0])]
        runs = [run for run in found if not run.is_deleted] or [store.create(metadata)]
        with store.wrap_errors("failed during logging", remedy):
            if is_complete:
                return [(_log_complete(run, folder, metadata), run) for run in runs]
            return [(_log_unfinished(run, metadata, is_new=not found), run) for run in runs]


def _every_page(search: Callable[..., Any]) -> Iterator[Any]:
    yield from (page := search())
    while page.token:
        yield from (page := search(page_token=page.token))


def _log_complete(run: Run, folder: Path, metadata: RunMetadata) -> str:
    due = metadata.failure.status if metadata.failure else "FINISHED"
    if run.status in (due, "FINISHED") and run.holds(folder, metadata):
        return UNCHANGED
    try:
        run.log_folder(folder, metadata)
    except BaseException as error:
        if run.status == "RUNNING":  # one that has ended stays as it ended
            with suppress(Exception):
                run.fail(Failure.of(error), metadata)
        raise
    if run.status == "FINISHED":
        return LOGGED
    if metadata.failure:
        run.fail(metadata.failure, metadata)
    else:
        run.finish(metadata.end_time)
    return _LOGGED_AS.get(due, LOGGED)


def _log_unfinished(run: Run, metadata: RunMetadata, *, is_new: bool) -> str:
    if is_new:
        run.log_params(metadata.early_params)
    if metadata.failure and run.status == "RUNNING":
        run.fail(metadata.failure, metadata)
        return _LOGGED_AS[metadata.failure.status]
    return "Logged as running, since it has not ended" if is_new else UNCHANGED


def _log_lock(folder: Path, key: str) -> ExitStack:
    """Two commands at once would both find the run missing."""
    held = ExitStack()
    try:
        held.enter_context(lock(folder, "log"))
    except OSError:  # a read-only folder
        with suppress(OSError):
            held.enter_context(FileLock(Path(gettempdir(), f"cotstates-{key}.lock")))
    return held

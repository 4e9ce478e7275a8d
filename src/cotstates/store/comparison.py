"""A comparison's runs, from folders, from memory or as MLflow gave them; and its folder."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from cotstates.analyses.sweeps.runs import ComparedRun
from cotstates.errors import CotstatesError, require
from cotstates.result.record import Result
from cotstates.store.metadata import METADATA, RunMetadata
from cotstates.store.migrations import backfill, migrate_params
from cotstates.store.output import PRIVATE, Output, recover
from cotstates.store.run_folder import params_of
from cotstates.store.run_format import MANIFEST, read_run
from cotstates.store.sharing import without_extra_fields

_BESIDE_THE_RESULT = (
    *("tracking.", "shard.", "cache_", "figures", "pdf", "objective", "read_ahead"),
    *("keep_vectors", "tsne", "verbose"),
    *("model.device", "model.batch_tokens"),
    *("generation.concurrency", "generation.retries", "generation.timeout", "generation.api_key"),
    *("judge.concurrency", "judge.retries", "judge.timeout", "judge.api_key", "judge.budget"),
)


@dataclass
class RunCollection:
    """Runs in the order given, and a note on each that could not be read."""

    is_shared: bool = False
    """The comparison goes to MLflow, so it is made without the fields that were not read."""
    left_out: list[str] = field(default_factory=list)
    _runs: list[ComparedRun] = field(default_factory=list)
    _seen: set[Path] = field(default_factory=set)

    def add(self, run_id: str, name: str, run: Result, params: Mapping[str, str] = {}) -> None:
        """`params` are those of the command that made the run, if one did."""
        run = replace(backfill(run), embeddings=None)  # a sweep's would fill the memory
        kept = {key: v for key, v in params.items() if not key.startswith(_BESIDE_THE_RESULT)}
        kept = migrate_params(kept) if "cache_only" in params else {}  # else `log` made them up
        run = without_extra_fields(run) if self.is_shared else run
        self._runs.append(ComparedRun(run_id, name, kept, run.metrics, run))

    def add_folder(self, given: Path) -> None:
        """A run's folder, or one with runs anywhere below it, newest first."""
        given = given.expanduser()
        require(given.is_dir(), f"There is no folder {given}")
        jobs = job_folders(given)
        require(jobs, f"{given} holds no run: there is no {MANIFEST} in it, or below it")
        unfinished = [str(job) for job in jobs if not (job / MANIFEST).exists()]
        self.leave_out_unfinished(unfinished)
        for folder in jobs:
            if str(folder) not in unfinished and folder.resolve() not in self._seen:
                self._seen.add(folder.resolve())
                try:
                    run = read_run(folder)
                    is_logged = (folder / METADATA).exists()
                    params = RunMetadata.load(folder).params if is_logged else {}
                except CotstatesError as error:
                    self.left_out.append(f"Left out: {error}")
                else:
                    self.add(str(folder), run.name, run, params)

    def leave_out_unfinished(self, names: Sequence[str]) -> None:
        """Say in the comparison that these jobs have no result."""
        if names:
            self.left_out.append(
                f"Left out, as failed, killed or still running: {'; '.join(names)}."
            )

    def runs(self) -> list[ComparedRun]:
        """If any has no params, all go by their settings: a key that one lacks would look swept."""
        if all(run.params for run in self._runs):
            return list(self._runs)
        return [replace(run, params=params_of(run.result)) for run in self._runs]


def comparison_output(folder: Path) -> Output:
    """The files of the comparison in a folder."""
    return Output(folder, "compare")


def report_urls(runs: Sequence[ComparedRun], folder: Path) -> dict[str, str]:
    """By id, the reports of the runs that came from folders, as a page in `folder` reaches them."""
    reports = {run.run_id: Path(run.run_id, "report.html") for run in runs}
    return {
        run_id: quote(os.fsencode(os.path.relpath(report.resolve(), folder.resolve())))
        for run_id, report in reports.items()
        if report.is_file()
    }


def job_folders(top: Path) -> list[Path]:
    """The folder if it holds a run; else the jobs below it, finished or not, newest first."""
    for private in list(top.rglob(PRIVATE)):
        recover(private.parent)
    signs = [*top.rglob(MANIFEST), *top.rglob(".hydra")]  # Hydra's are there before the run ends
    found = {sign.parent for sign in signs if PRIVATE not in sign.relative_to(top).parts}
    return [top] if (top / MANIFEST).exists() else sorted(found, key=_age, reverse=True)


def _age(folder: Path) -> tuple[float, Path]:
    manifest = folder / MANIFEST
    return (manifest if manifest.exists() else folder).stat().st_mtime, folder

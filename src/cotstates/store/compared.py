"""A comparison's runs, from folders, from memory or as MLflow gave them; and its folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cotstates.errors import CotstatesError, require
from cotstates.pipeline.refit import with_valley_depth
from cotstates.report.compare import ComparedRun
from cotstates.result.provenance import part_name
from cotstates.result.record import Result
from cotstates.store import logbook
from cotstates.store.output import PRIVATE, Output, recover
from cotstates.store.run_folder import MANIFEST, read_run
from cotstates.store.unrecorded import comparison_files
from cotstates.support.mappings import flatten

_BESIDE_THE_RESULT = (
    *("tracking.", "shard.", "cache_", "figures", "pdf", "objective", "read_ahead"),
    *("model.device", "model.batch_tokens"),
    *("generation.concurrency", "generation.retries", "generation.timeout", "generation.api_key"),
)
_ADDED = {
    "risk": "False",
    "intervention": "none",
    "model.int8": "False",
    "describe_by": "None",
    "model.system_prompt": "None",
}
"""Keys that earlier runs lack, and the value that they amount to there."""
_PARTS = ("model", "segmentation", "embedding", "clustering", "simulation")


@dataclass
class Gathering:
    """Runs in the order given, and a note on each that could not be read."""

    left_out: list[str] = field(default_factory=list)
    _runs: list[ComparedRun] = field(default_factory=list)
    _seen: set[Path] = field(default_factory=set)

    def add(self, run_id: str, name: str, run: Result, params: Mapping[str, str] = {}) -> None:
        """`params` are those of the command that made the run, if one did."""
        run = replace(with_valley_depth(run), embeddings=None)  # a sweep's would fill the memory
        kept = {key: v for key, v in params.items() if not key.startswith(_BESIDE_THE_RESULT)}
        kept = kept and _ADDED | kept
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
                    is_logged = (folder / logbook.FILE).exists()
                    params = logbook.Logbook.load(folder).params if is_logged else {}
                except CotstatesError as error:
                    self.left_out.append(f"Left out: {error}")
                else:
                    self.add(str(folder), run.name, run, params)

    def leave_out_unfinished(self, names: Sequence[str]) -> None:
        if names:
            self.left_out.append(
                f"Left out, as failed, killed or still running: {'; '.join(names)}."
            )

    def runs(self) -> list[ComparedRun]:
        """If any has no params, all go by their settings: a key that one lacks would look swept."""
        if all(run.params for run in self._runs):
            return list(self._runs)
        return [replace(run, params=_params_of(run.analysis)) for run in self._runs]


def comparison_output(folder: Path) -> Output:
    return Output(folder, "compare", comparison_files)


def job_folders(top: Path) -> list[Path]:
    for private in list(top.rglob(PRIVATE)):
        recover(private.parent)
    signs = [*top.rglob(MANIFEST), *top.rglob(".hydra")]  # Hydra's are there before the run ends
    found = {sign.parent for sign in signs if PRIVATE not in sign.relative_to(top).parts}
    return [top] if (top / MANIFEST).exists() else sorted(found, key=_age, reverse=True)


def _age(folder: Path) -> tuple[float, Path]:
    manifest = folder / MANIFEST
    return (manifest if manifest.exists() else folder).stat().st_mtime, folder


def _params_of(run: Result) -> dict[str, str]:
    settings = run.settings
    values = flatten({part: settings.get(part, {}) for part in _PARTS}) | {
        "dataset": settings.get("dataset", {}).get("label"),
        **{part: part_name(settings.get(part, {})) for part in ("embedding", "clustering")},
        **{key: settings.get(key) for key in ("seed", "describe_by")},
        "risk": settings.get("risk") or None,
        "model.int8": settings.get("model", {}).get("int8") or None,
    }
    if made := dict(settings.get("intervention") or {}):
        values["intervention"] = made.pop("kind")
        values |= {
            f"intervention.{k}": v for k, v in made.items() if k not in ("model", "is_writer")
        }
    # A key that a later version added is empty unless it was used, and is no difference then.
    return {key: str(value) for key, value in values.items() if value not in (None, [])}

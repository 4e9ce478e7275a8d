"""Name a job and track it as it runs, or leave what `cotstates log` needs to do so later."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from os.path import commonprefix
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from cotstates.cli.config import Tracking
from cotstates.cli.sweep import FAILED_RUN, NAMING_KEYS, SweepPlan
from cotstates.store.metadata import (
    ALWAYS_NUMERIC,
    SWEEP_TAG,
    UNFINISHED,
    Failure,
    RunMetadata,
    given_uri,
    log_command,
    now,
    save_uri,
)
from cotstates.store.output import FileConflict
from cotstates.support.credentials import may_be_a_key, redact
from cotstates.support.files import write_atomically
from cotstates.support.heartbeat import doing
from cotstates.support.mappings import flatten

if TYPE_CHECKING:
    from cotstates.store.tracking import Run, TrackingStore

_VISIBLE = 16  # characters of a name that the UI's narrowest column shows
_SUFFIXES = re.compile(r"(\.[A-Za-z]+)+$")
_GROUPS = (
    *("model", "dataset", "generation", "segmentation", "embedding", "clustering"),
    *("simulation", "intervention"),
)


def describe_job(
    config: Mapping[str, Any], choices: Mapping[str, Any], sweep: SweepPlan | None, name: str
) -> RunMetadata:
    """What MLflow is told of a job: its config as params, and its name and tag in the sweep."""
    values = {key: v for key, v in flatten(config).items() if not key.endswith("._target_")}
    values = {group: choices[group] for group in _GROUPS if choices.get(group)} | values
    values |= {k: "***" for k, v in values.items() if k.endswith("_key_env") and may_be_a_key(v)}
    swept = {key: values[key] for key in sweep.keys if key in values} if sweep else {}
    return RunMetadata(
        name=redact(swept_name(name, swept, sweep.paths if sweep else {})),
        experiment=str(config["tracking"]["experiment"]),
        params={key: redact(str(value)) for key, value in values.items()},
        numeric_params={
            key: values[key]
            for key in (*ALWAYS_NUMERIC, *swept)
            if type(values.get(key)) in (int, float)
        },
        tags={SWEEP_TAG: sweep.id} if sweep else {},
        extra_fields=config["tracking"].get("extra_fields") is True,
        start_time=now(),
    )


def swept_name(name: str, swept: Mapping[str, Any], paths: Mapping[str, Sequence[Any]]) -> str:
    """Begin a name with what differs in its sweep, since the UI cuts long names short.

    `swept` has this job's values, and `paths` all the jobs' values for the keys with paths.
    """
    last_words = [key.rpartition(".")[2] for key in swept]
    for (key, value), word in reversed(list(zip(swept.items(), last_words, strict=True))):
        is_path = key in paths or key in NAMING_KEYS
        shown = _distinguishing_part(value, paths.get(key, ())) if is_path else value
        is_clear = last_words.count(word) == 1 and word not in ("name", "seed", "path")
        setting = shown if key in NAMING_KEYS else f"{word if is_clear else key}={shown}"
        if key not in NAMING_KEYS:
            name = f"{name} ".replace(f" {setting} ", " ").strip()
        name = " · ".join([setting, *(part for part in name.split(" · ") if part != shown)])
    return name


@dataclass
class TrackedJob:
    """A job in progress. `live` is its run in MLflow, or None where logging is deferred."""

    folder: Path
    uri: str | None
    live: "tuple[TrackingStore, Run] | None" = None
    is_sending: bool = False

    def save_unfinished(self, metadata: RunMetadata) -> None:
        """Leave what `cotstates log` needs for a job that has not succeeded."""
        write_atomically(self.folder / UNFINISHED, metadata.as_json())
        if self.uri:
            save_uri(self.folder, metadata.key, self.uri)

    def send(self, metadata: RunMetadata) -> list[str]:
        """Log the saved run, unless that is deferred. Returns what to tell the user."""
        command = log_command(self.folder, self.uri)
        if self.live is None:
            return [f"To log it:  {command}"]
        (store, run), self.is_sending = self.live, True
        remedy = f"The run folder is whole. Log it with: {command}"
        with store.wrap_errors("failed during logging", remedy):
            run.log_folder(self.folder, metadata)
        self.is_sending = False
        return [f"MLflow:     {run.link}"]


@contextmanager
def tracked(tracking: Tracking, metadata: RunMetadata, folder: Path) -> Iterator[TrackedJob]:
    """Track a job, which ends FINISHED, FAILED or KILLED as the block does."""
    job, has_begun = TrackedJob(folder, given_uri(tracking.uri)), False
    with _linking_errors(job), ExitStack() as stack:
        try:
            if tracking.mode == "live":
                with doing("Opening MLflow"):
                    from cotstates.store.tracking import TrackingStore

                    store = TrackingStore(tracking.uri)
                job.uri, job.live = store.uri, (store, stack.enter_context(store.run(metadata)))
            has_begun = True
            job.save_unfinished(metadata)  # kill -9 gives no warning
            yield job
        except BaseException as error:
            is_refused = not has_begun or isinstance(error, FileConflict)
            with suppress(OSError):  # the job's own error matters more
                # A sweep's grid must show its hole, whatever the cause.
                if not job.is_sending and (SWEEP_TAG in metadata.tags or not is_refused):
                    job.save_unfinished(
                        replace(metadata, end_time=now(), failure=Failure.of(error))
                    )
                elif has_begun:
                    (folder / UNFINISHED).unlink()
            raise
        with suppress(OSError):  # beside its whole run, the file is harmless
            (folder / UNFINISHED).unlink()


@contextmanager
def _linking_errors(job: TrackedJob) -> Iterator[None]:
    """Outermost, so that the note is no part of the cause that MLflow is given."""
    try:
        yield
    except Exception as error:
        if job.live and not job.is_sending:
            error.add_note(f"{FAILED_RUN} {job.live[1].link}")
        raise


def _distinguishing_part(value: Any, all_values: Sequence[Any]) -> str:
    """The shortest end of a path that no other has, less a long start that they all share."""
    values = list(all_values) if value in all_values else [value]
    deepest = max(len(path.parts) for v in values for path in _paths(v))
    endings = [(depth, bare) for depth in range(1, deepest + 1) for bare in (True, False)]
    for depth, bare in endings:
        names = ["+".join(_end(path, depth, bare) for path in _paths(v)) for v in values]
        if len(set(names)) == len(set(map(str, values))):
            break
    own = names[values.index(value)]
    shared = re.sub(r"[^-_/+ ]*$", "", commonprefix(names))  # noqa: RUF071 (of names, not paths)
    is_hidden = len(set(names)) > 1 and len({name[:_VISIBLE] for name in names}) < len(set(names))
    return f"…{own.removeprefix(shared)}" if is_hidden and shared else own


def _paths(value: Any) -> list[PurePosixPath]:
    listed = value if isinstance(value, list) and value else [value]
    return [PurePosixPath(str(path).replace("\\", "/")) for path in listed]


def _end(path: PurePosixPath, depth: int, bare: bool) -> str:
    end = "/".join(part for part in path.parts[-depth:] if part != "/")
    return (_SUFFIXES.sub("", end) if bare else end) or str(path)

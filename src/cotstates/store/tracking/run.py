"""One run in MLflow: its files, its description and how it ends."""

import html
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import quote, urlsplit

import mlflow
import numpy as np
from mlflow import entities
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from cotstates.analyses.metrics import HISTORY_FILE
from cotstates.display.text import shorten
from cotstates.store.metadata import Failure, RunMetadata, is_remote, now
from cotstates.store.output import inside
from cotstates.store.run_format import read_manifest
from cotstates.store.sharing import (
    Uploads,
    charted_figures,
    content_hash,
    is_labelled,
    labelled,
    optional_files,
    parent_folders,
    preview,
    short_hash,
    upload_sizes,
    uploads_of,
    webp,
)
from cotstates.store.tracking.connection import Connection
from cotstates.support.files import read_json

CONTENT_TAG, ERROR_TAG = "cotstates.content", "cotstates.error"
DESCRIPTION_TAG, _DESCRIBED_TAG = "mlflow.note.content", "cotstates.described"
_TAG_LENGTH = 5000  # what every kind of store takes
_DATA_LOAD_ERROR = "The data could not be loaded; error.txt in the job's folder says why."
_REVISED = (
    "Some curves have changed since they were first logged, as after an audit. Their present "
    "values are the metrics whose names end in revised, or in revised and the highest number."
)
_MARKUP = re.compile(r"[\\`*\[\]]|\b_|_\b")
_IMAGE = re.compile(r"images/(?P<key>.+?)[+%]step[+%].*\.(?P<kind>png|webp)")


class Run:
    """A run in a tracking store."""

    def __init__(self, store: Connection, found: entities.Run) -> None:
        self._store, self._client, self._found = store, store.client, found
        self.id, self.artifact_uri = found.info.run_id, found.info.artifact_uri
        self.status = found.info.status
        self.is_deleted = found.info.lifecycle_stage != "active"
        self.experiment_id, self.start_time = found.info.experiment_id, found.info.start_time
        self._runs_page = f"{self.experiment_id}/runs"
        self._uploads: dict[Path, Uploads] = {}

    @property
    def link(self) -> str:
        return self._store.link(f"{self._runs_page}/{self.id}")

    def link_to(self, artifact: str) -> str:
        """Opens one of the run's files in the UI's viewer."""
        return self._store.link(f"{self._runs_page}/{self.id}/artifacts/{quote(artifact)}")

    def figure_keys(self) -> set[str]:
        """The names of its figures in the UI's chart view."""
        return {image["key"] for image in self._images()}

    @contextmanager
    def ending(self, metadata: RunMetadata) -> Iterator["Run"]:
        """End the run as the block ends."""
        try:
            yield self
        except BaseException as error:
            with suppress(Exception):  # the job's own error matters more
                self.fail(Failure.of(error), metadata)
            raise
        with self._store.wrap_errors("could not end the run"):
            self._client.set_terminated(self.id)

    def finish(self, end_time: int | None) -> None:
        if ERROR_TAG in self._found.data.tags:
            self._client.delete_tag(self.id, ERROR_TAG)
        self._client.set_terminated(self.id, end_time=end_time or self._found.info.end_time)

    def fail(self, failure: Failure, metadata: RunMetadata) -> None:
        """End the run as FAILED or KILLED, with the cause as its description."""
        if failure.quotes_data and not self._takes_extra_fields(metadata):
            failure = Failure(status=failure.status, cause=_DATA_LOAD_ERROR)
        self._client.set_terminated(self.id, failure.status, metadata.end_time)
        self._client.set_tag(self.id, ERROR_TAG, shorten(failure.cause, _TAG_LENGTH))
        self.describe(map(str.strip, failure.cause.splitlines()))
        if len(failure.cause) > _TAG_LENGTH or failure.traceback:
            self._send("error.txt", (failure.traceback or failure.cause).encode())

    def describe(self, paragraphs: Iterable[str]) -> None:
        """Fill the Overview with plain text, unless the user has written there."""
        escaped = (_MARKUP.sub(r"\\\g<0>", html.escape(text, quote=False)) for text in paragraphs)
        self._set_description("\n\n".join(escaped))

    def check_artifact_store(self) -> None:
        """Now, since MLflow imports what a bucket needs only when the work is done."""
        with self._store.wrap_errors(f"cannot keep files at {self.artifact_uri}"):
            self.file_sizes([""])

    def log_params(self, params: Mapping[str, str]) -> None:
        self._client.log_batch(self.id, params=[entities.Param(k, v) for k, v in params.items()])

    def holds(self, folder: Path, metadata: RunMetadata) -> bool:
        """Whether the folder was sent as it stands, and its files are still there."""
        files = self._files(folder, metadata)
        if self._found.data.tags.get(CONTENT_TAG) != content_hash(files):
            return False
        sizes = self.file_sizes(parent_folders(files))
        return all(
            name in sizes and (sizes[name] == size or is_labelled(name))
            for name, size in upload_sizes(files).items()
        )

    def log_folder(self, folder: Path, metadata: RunMetadata) -> None:
        """Send a run folder's params, metrics and files, and delete those that it has lost."""
        manifest, files = read_manifest(folder), self._files(folder, metadata)
        metrics = read_json(folder / "metrics.json")
        metrics |= metadata.params_as_metrics
        by_step = self._log_history(folder) if HISTORY_FILE in files else {}
        metrics = {name: value for name, value in metrics.items() if name not in by_step}
        known, time = self._found.data.metrics, now()
        tags = {
            "cotstates.version": str(manifest["settings"].get("version", "unknown")),
            "cotstates.stand_in": str(manifest["settings"].get("stand_in", "unknown")).lower(),
            CONTENT_TAG: "incomplete",
        }
        # MLflow takes a param once, and one may hold a state's name, which has changed since.
        self.log_params(
            {k: v for k, v in metadata.params.items() if k not in self._found.data.params}
        )
        self._client.log_batch(
            self.id,
            [entities.Metric(k, v, time, 0) for k, v in metrics.items() if known.get(k) != v],
            tags=[entities.RunTag(key, value) for key, value in tags.items()],
        )
        self._send_all(files)
        if CONTENT_TAG in self._found.data.tags:
            self._delete_outdated(files)
        is_revised = any(name != key for name, key in by_step.items())
        self.describe([manifest["verdict"], *[_REVISED] * is_revised])
        self._client.set_tag(self.id, CONTENT_TAG, content_hash(files))

    def log_files(self, folder: Path, names: Sequence[str]) -> None:
        """Upload files by their paths in a folder, and put its PNG files in the UI's chart view."""
        self._send_all({name: folder / name for name in names})
        if HISTORY_FILE in names:
            self._log_history(folder)

    def file_sizes(self, folders: Iterable[str]) -> dict[str, int]:
        listed = (self._client.list_artifacts(self.id, folder or None) for folder in folders)
        return {f.path: f.file_size or 0 for files in listed for f in files if not f.is_dir}

    def fetch(self, names: Iterable[str], folder: Path) -> None:
        for name in names:
            (target := inside(folder, name).parent).mkdir(exist_ok=True)
            mlflow.artifacts.download_artifacts(
                f"{self.artifact_uri}/{name}", dst_path=str(target), tracking_uri=self._store.uri
            )

    def _log_history(self, folder: Path) -> dict[str, str]:
        """Send the points that MLflow lacks. Returns each metric's name there."""
        keys, new, time = {}, [], now()
        for name, points in read_json(folder / HISTORY_FILE).items():
            keys[name], known = self._free_curve(name, dict(points))
            new += [entities.Metric(keys[name], v, time, at) for at, v in points if at not in known]
        self._client.log_batch(self.id, new)
        return keys

    def _free_curve(self, name: str, points: Mapping[int, float]) -> tuple[str, set[int]]:
        """MLflow never replaces a value, so a curve that has changed needs a name of its own.

        Returns that name, and the steps that it has already.
        """
        revisions = (f"{name} revised" + f" {n}" * (n > 1) for n in count(1))
        key = name
        while (following := next(revisions)) in self._found.data.metrics:
            key = following
        is_known = key in self._found.data.metrics
        logged = self._client.get_metric_history(self.id, key) if is_known else []
        known = {m.step: m.value for m in sorted(logged, key=lambda m: m.timestamp)}
        if all(np.isclose(v, points.get(at, v), equal_nan=True) for at, v in known.items()):
            return key, set(known)
        return following, set()

    def _takes_extra_fields(self, metadata: RunMetadata) -> bool:
        """A local database may keep its files in a bucket."""
        has_files_here = (
            urlsplit(self.artifact_uri).scheme == "file" or Path(self.artifact_uri).is_absolute()
        )
        return metadata.extra_fields or (has_files_here and not is_remote(self._store.uri))

    def _files(self, folder: Path, metadata: RunMetadata) -> Uploads:
        if folder not in self._uploads:
            self._uploads[folder] = uploads_of(
                folder, extra_fields=self._takes_extra_fields(metadata)
            )
        return self._uploads[folder]

    def _delete_outdated(self, files: Uploads) -> None:
        """Such as a figure of names that were since deleted. What the user added stays."""
        outdated = optional_files() - files.keys()
        names = [*(outdated & self.file_sizes(parent_folders(outdated)).keys())]
        names += [image[0] for image in self._images() if f"{image['key']}.png" in outdated]
        repository = get_artifact_repository(self.artifact_uri, self._store.uri)
        for name in names:
            repository.delete_artifacts(name)

    def _send_all(self, files: Uploads) -> None:
        for name, source in files.items():
            if is_labelled(name) and isinstance(source, Path):
                source = labelled(source, self._found.info.run_name)
            self._send(name, source)
        if figures := charted_figures(files):
            self._chart(figures)

    def _chart(self, figures: Mapping[str, Path]) -> None:
        """MLflow names an image's two files, and shows one of 256 pixels. Ours replace both."""
        for key in figures.keys() - self.figure_keys():
            self._client.log_image(self.id, preview(figures[key], 32), key=key, synchronous=True)
        for image in self._images():
            if figure := figures.get(image["key"]):
                is_preview = image["kind"] == "webp"
                self._send(image[0], webp(preview(figure)) if is_preview else figure)

    def _images(self) -> list[re.Match[str]]:
        return list(filter(None, map(_IMAGE.fullmatch, self.file_sizes(["images"]))))

    def _send(self, name: str, source: Path | bytes) -> None:
        path = PurePosixPath(name)
        with TemporaryDirectory() as scratch:
            if isinstance(source, bytes) or source.name != path.name:
                content = source if isinstance(source, bytes) else source.read_bytes()
                (source := Path(scratch, path.name)).write_bytes(content)
            self._client.log_artifact(self.id, str(source), name.rpartition("/")[0] or None)

    def _set_description(self, markdown: str) -> None:
        tags, text = self._client.get_run(self.id).data.tags, shorten(markdown, _TAG_LENGTH)
        present = tags.get(DESCRIPTION_TAG)
        if present is None or short_hash(present) == tags.get(_DESCRIBED_TAG):
            new = {DESCRIPTION_TAG: text, _DESCRIBED_TAG: short_hash(text)}
            self._client.log_batch(self.id, tags=[entities.RunTag(*tag) for tag in new.items()])

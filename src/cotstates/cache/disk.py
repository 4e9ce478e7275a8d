"""A content-addressed store for the costly stages.

A namespace is a folder for one definition of a result, such as a model and an extractor. Each
file in it holds a batch of rows under their keys, and is named by its checksum, so damage shows.
"""

import hashlib
import io
import json
import logging
import re
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from cotstates.arrays import Arrays
from cotstates.support.files import write_atomically

log = logging.getLogger(__name__)

FORMAT = "v1"
"""The folder for this layout of files."""
VERSION = 2
"""Part of every namespace's key. Raise it when cached results may differ from today's.

Older entries are then never read, though `Cache.sizes` and `Cache.clear` still find them.
"""
KINDS = ("traces", "readings", "judge", "tsne", "models")
"""Generated text, features, a judge's labels, t-SNE layouts and metadata, by their names."""
# Whatever is not named like this belongs to someone else, and is neither read nor deleted.
_NAMESPACE = re.compile(r"[0-9a-f]{32}")
_BATCH = re.compile(r"\d+-[0-9a-f]{32}\.npz")
_UNFINISHED = re.compile(r"\.[0-9a-f]{32}\.partial")


@dataclass(frozen=True)
class Namespace:
    """The rows of one definition of a result, by key. A row maps names to arrays."""

    folder: Path

    def put(self, rows: Mapping[str, Arrays]) -> None:
        """Store rows that have the same array names, all or none of them."""
        arrays: dict[str, Any] = {"keys": np.array(list(rows), "S")}
        for name in next(iter(rows.values())):
            parts = [row[name] for row in rows.values()]
            arrays[f"values.{name}"] = np.concatenate([p for p in parts if len(p)] or parts[:1])
            arrays[f"stops.{name}"] = np.cumsum([len(part) for part in parts])
        np.savez(buffer := io.BytesIO(), **arrays)
        data = buffer.getvalue()
        write_atomically(self.folder / f"{time.time_ns()}-{_checksum(data)}.npz", data)

    def replace(self, rows: Mapping[str, Arrays]) -> None:
        """Store these rows, if any, in place of all that the namespace holds."""
        older = _named(self.folder, _BATCH)
        if rows:
            self.put(rows)
        for file in older:
            file.unlink(missing_ok=True)
        if older and not rows:
            with suppress(OSError):  # another job has begun to write there
                self.folder.rmdir()

    def get(self, keys: Collection[str]) -> dict[str, Arrays]:
        """The stored rows among `keys`."""
        return dict(self.scan(keys))

    def scan(self, keys: Collection[str]) -> Iterator[tuple[str, Arrays]]:
        """The same, a file at a time. The oldest copy wins, so a rerun sees the same one."""
        wanted = set(keys)
        for file in _named(self.folder, _BATCH):
            if not wanted:
                break
            for key, row in _read_batch(file, wanted):
                wanted.remove(key)
                yield key, row


class Cache:
    """The cache in a folder, by default the user's. Several processes may share it."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = Path(folder).expanduser() if folder else user_cache_path("cotstates")
        self._root = self.folder / FORMAT

    def namespace(self, kind: str, definition: Mapping[str, Any]) -> Namespace:
        """The namespace for a definition, which holds all that a row depends on beside its key."""
        return Namespace(self._root / kind / digest(VERSION, definition))

    def get_metadata(self, *name: Any) -> str | None:
        """The text last stored under a name, such as a model's resolved revision."""
        namespace = self.namespace("models", {"name": name})
        for file in reversed(_named(namespace.folder, _BATCH)):
            for _, row in _read_batch(file, {"note"}):
                return str(row["text"][0])
        return None

    def set_metadata(self, text: str, *name: Any) -> None:
        """Store a short text under a name of plain values. The latest wins."""
        if self.get_metadata(*name) != text:
            self.namespace("models", {"name": name}).put({"note": {"text": np.array([text])}})

    @contextmanager
    def lock(self, *work: Any) -> Iterator[None]:
        """Let one process at a time do this work. The lock dies with its holder."""
        folder = self._root / "locks"
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / f"{digest(*work)}.lock")
        try:
            lock.acquire(timeout=1)
        except Timeout:
            log.info("Waiting for another job that is doing the same work")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def sizes(self) -> dict[str, int]:
        """Bytes by kind."""
        return {k: sum(file.stat().st_size for file in self._files(k)) for k in KINDS}

    def clear(self, kinds: Collection[str] = KINDS) -> None:
        """Remove what this package stored, and nothing else that shares the folder."""
        for kind in kinds:
            for file in self._files(kind):
                file.unlink(missing_ok=True)
            for namespace in _named(self._root / kind, _NAMESPACE):
                with suppress(OSError):  # it holds something else
                    namespace.rmdir()

    def _files(self, kind: str) -> list[Path]:
        namespaces = _named(self._root / kind, _NAMESPACE)
        return [
            f
            for namespace in namespaces
            for name in (_BATCH, _UNFINISHED)
            for f in _named(namespace, name)
        ]


def digest(*parts: Any) -> str:
    """A key for plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _named(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    return sorted(path for path in folder.glob("*") if pattern.fullmatch(path.name))


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _read_batch(file: Path, wanted: set[str]) -> Iterator[tuple[str, Arrays]]:
    # Most files are other runs'. Damage has many errors, and the checksum below tells it.
    with suppress(Exception), file.open("rb") as stream, np.load(stream) as batch:
        if wanted.isdisjoint(batch["keys"].astype(str).tolist()):
            return
    try:
        data = file.read_bytes()
    except FileNotFoundError:  # another job found it damaged
        return
    if not file.stem.endswith(_checksum(data)):
        log.warning("Discarding a damaged cache file; its rows will be computed again: %s", file)
        file.unlink(missing_ok=True)
        return
    with np.load(io.BytesIO(data)) as batch:
        keys = batch["keys"].astype(str).tolist()
        names = [entry.removeprefix("stops.") for entry in batch if entry.startswith("stops.")]
        columns = {n: (batch[f"values.{n}"], [0, *batch[f"stops.{n}"].tolist()]) for n in names}
    for i, key in enumerate(keys):
        if key in wanted:
            yield key, {n: values[at[i] : at[i + 1]] for n, (values, at) in columns.items()}

"""What MLflow is told about a run, and at which address.

Both are kept in the run's folder, so that it can be logged later. Nothing here imports MLflow.
"""

import json
import os
import re
import shlex
import time
import traceback
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from cotstates.errors import CotstatesError, require
from cotstates.store.output import PRIVATE
from cotstates.support.credentials import redact
from cotstates.support.files import json_bytes, read_json, write_atomically

METADATA = "tracking.json"
UNFINISHED = f"{PRIVATE}/unfinished.json"
"""The metadata of a job from its start until it has succeeded."""
SWEEP_TAG = "cotstates.sweep"
ALWAYS_NUMERIC = ("embedding.k_eig", "clustering.k_clu")
_RESOLVED_LATER = {"model.revision", "model.dtype", "model.device"}
_URI_VARIABLE = "MLFLOW_TRACKING_URI"
_ADDRESSES = f"{PRIVATE}/address.json"
_SQLITE = "sqlite:///"


@dataclass(frozen=True, kw_only=True)
class Failure:
    """How a job ended that did not succeed."""

    status: str
    cause: str
    traceback: str = ""
    """Only for an error that cotstates did not foresee."""
    quotes_data: bool = False

    def __post_init__(self) -> None:
        require(self.status in ("FAILED", "KILLED"), f"its status is {self.status!r}")

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if not isinstance(error, Exception):
            return cls(status="KILLED", cause="Interrupted by a signal.")
        if isinstance(error, CotstatesError | OSError):
            quotes_data = isinstance(error, DataLoadError)
            return cls(status="FAILED", cause=_storable(str(error)), quotes_data=quotes_data)
        cause = "".join(traceback.format_exception_only(error)).strip()
        whole = "".join(traceback.format_exception(error))
        return cls(status="FAILED", cause=_storable(cause), traceback=_storable(whole))


@dataclass(frozen=True, kw_only=True)
class RunMetadata:
    """A run's name, params, tags and times, as MLflow takes them. No field holds a credential."""

    name: str
    experiment: str
    params: Mapping[str, str] = field(default_factory=dict)
    numeric_params: Mapping[str, float] = field(default_factory=dict)
    """Logged as metrics too, since the UI sorts params as text."""
    tags: Mapping[str, str] = field(default_factory=dict)
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Finds the run in any MLflow store, so that it is logged there once."""
    extra_fields: bool = False
    """Whether the fields that were not read may go to a store on another machine."""
    start_time: int | None = None
    end_time: int | None = None
    failure: Failure | None = None
    format: int = 1

    def __post_init__(self) -> None:
        require(self.format == 1, f"its format is {self.format!r}")
        require(
            all(isinstance(text, str) for text in (self.name, self.experiment, self.key))
            and all(isinstance(m, Mapping) for m in (self.params, self.tags, self.numeric_params))
            and all(isinstance(text, str) for text in [*self.params.values(), *self.tags.values()])
            and all(isinstance(number, int | float) for number in self.numeric_params.values())
            and all(isinstance(time, int | None) for time in (self.start_time, self.end_time))
            and isinstance(self.extra_fields, bool),
            "a field has the wrong type",
        )
        require(re.fullmatch(r"[\w-]+", self.key), f"its key is {self.key!r}")  # it enters a query

    @property
    def early_params(self) -> dict[str, str]:
        """Those that the job's work cannot change, since MLflow takes a param only once."""
        return {
            key: value
            for key, value in self.params.items()
            if key not in _RESOLVED_LATER
            and not (key.startswith("generation.") and value == "auto")
        }

    @property
    def params_as_metrics(self) -> dict[str, float]:
        return {f"param.{key}": value for key, value in self.numeric_params.items()}

    def as_json(self) -> bytes:
        return json_bytes({key: value for key, value in asdict(self).items() if value is not None})

    @classmethod
    def load(cls, folder: Path, name: str = METADATA) -> Self:
        try:
            fields = dict(json.loads((folder / name).read_bytes()))
            if "failure" in fields:
                fields["failure"] = Failure(**fields["failure"])
            require("key" in fields, "it has no key")  # a new one would log the run anew each time
            return cls(**fields)
        except (ValueError, TypeError) as error:
            raise CotstatesError(f"{folder / name} is damaged or too new: {error}") from error


class DataLoadError(CotstatesError):
    """The user's data could not be loaded. The message may quote any part of a row."""


def now() -> int:
    """In milliseconds, as MLflow counts."""
    return int(time.time() * 1000)


def given_uri(uri: str | None) -> str | None:
    """The address that the user gave, here or in the environment."""
    return uri or os.environ.get(_URI_VARIABLE) or None


def is_databricks(uri: str) -> bool:
    return uri.partition("://")[0] == "databricks"


def is_remote(uri: str) -> bool:
    """Whether the store is a server or a database that may be on another machine."""
    return is_databricks(uri) or ("://" in uri and not uri.startswith(("sqlite", "file")))


def sqlite_file(uri: str) -> Path | None:
    """The file of a SQLite address; None for any other."""
    path = unquote(uri.removeprefix(_SQLITE).partition("?")[0])
    is_file = uri.startswith(_SQLITE) and path and not path.startswith((":memory:", "file:"))
    return Path(path).resolve() if is_file else None


def sqlite_uri(database: Path) -> str:
    """The address of a SQLite file."""
    return _SQLITE + database.as_posix().replace("%", "%25").replace("?", "%3F")


def absolute_uri(uri: str) -> str:
    """The same address from any working folder."""
    database = sqlite_file(uri)
    return sqlite_uri(database) + "".join(uri.partition("?")[1:]) if database else uri


def save_uri(folder: Path, key: str, uri: str) -> None:
    """Record where the run with this key is tracked, unless the folder is read-only."""
    saved = {"uri": redact(absolute_uri(uri))}
    with suppress(OSError, ValueError):
        if database := sqlite_file(uri):
            saved["from_here"] = os.path.relpath(database, folder.resolve())
        if (addresses := _saved_addresses(folder)).get(key) != saved:
            write_atomically(folder / _ADDRESSES, json_bytes(addresses | {key: saved}))


def saved_uri(folder: Path, metadata: RunMetadata) -> str | None:
    """Where a run is tracked, without credentials. None for a database that was left behind."""
    if (saved := _saved_addresses(folder).get(metadata.key)) is None:  # the param may still tell
        given = metadata.params.get("tracking.uri", "")
        database = sqlite_file(given)
        return given if is_remote(given) or (database and database.is_file()) else None
    uri, from_here = saved.get("uri"), saved.get("from_here")
    if not (uri and from_here and (database := sqlite_file(uri))):
        return uri
    moved_along = (folder / from_here).resolve()
    if moved_along != database and moved_along.is_file():
        return sqlite_uri(moved_along)
    return uri if moved_along == database or database.is_file() else None


def log_command(folder: Path, uri: str | None, experiment: str | None = None) -> str:
    """The command that sends a folder to `uri`, for the user to copy."""
    words = ["cotstates", "log", str(folder)]
    usual = given_uri(None) or sqlite_uri(Path("mlflow.db").resolve())
    if uri and redact(absolute_uri(uri)) != redact(absolute_uri(usual)):
        words += ["--uri", redact(absolute_uri(uri))]
    return shlex.join(words + (["--experiment", experiment] if experiment else []))


def _storable(text: str) -> str:
    return redact(text).replace("\0", " ").encode(errors="backslashreplace").decode()


def _saved_addresses(folder: Path) -> dict[str, dict[str, str]]:
    with suppress(CotstatesError, AttributeError):  # a damaged file says nothing
        addresses = read_json(folder / _ADDRESSES)
        return {key: {k: str(v) for k, v in saved.items()} for key, saved in addresses.items()}
    return {}

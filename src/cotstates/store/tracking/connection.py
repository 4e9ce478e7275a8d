"""Reach a tracking address within seconds, and link to its pages."""

import os
import shlex
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from urllib.parse import urlsplit

import mlflow
from filelock import FileLock
from mlflow.utils import credentials, databricks_utils

from cotstates.errors import CotstatesError, require
from cotstates.store.metadata import absolute_uri, is_databricks, sqlite_file, sqlite_uri
from cotstates.store.tracking import database
from cotstates.support.credentials import redact

CONNECT_SECONDS = 5
_DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}
_PACKAGES = {
    "boto3": "boto3",
    "botocore": "boto3",
    "google.cloud": "google-cloud-storage",
    "psycopg": "'psycopg[binary]'",
    "psycopg2": "psycopg2-binary",
}
_OR_DEFER = "tracking.mode=deferred runs without it"


class Connection:
    """An MLflow client. Opening it checks that the store answers."""

    def __init__(self, uri: str | None, *, must_exist: bool = False) -> None:
        self.uri = absolute_uri(uri or _default_uri())
        require("***" not in self.uri, f"Give {self.uri} with its credentials in place of ***")
        self.database = sqlite_file(self.uri)
        self.is_databricks = is_databricks(self.uri)
        if self.database and must_exist:
            require(self.database.exists(), f"There is no {self.database}")
        with self.wrap_errors("is unreachable", _OR_DEFER):
            self._ping()
        with self.wrap_errors("cannot be opened", _OR_DEFER), self.setup_lock():
            if self.database:
                database.prepare(self.database)
            self.client = mlflow.MlflowClient(self.uri)

    @contextmanager
    def wrap_errors(self, what: str, remedy: str = "") -> Iterator[None]:
        """MLflow passes on the errors of many libraries, some with the address in full."""
        try:
            yield
        except Exception as error:
            lines = [f"MLflow at {self.uri} {what}: {error}"]
            if isinstance(error, ImportError) and error.name in _PACKAGES:
                lines.append(f"Install it with: pip install {_PACKAGES[str(error.name)]}")
            raise CotstatesError(redact("\n".join(filter(None, [*lines, remedy])))) from None

    def setup_lock(self) -> AbstractContextManager[object]:
        """Parallel jobs would race to create a new database's tables."""
        return FileLock(f"{self.database}.lock") if self.database else nullcontext()

    def link(self, page: str, query: str = "") -> str:
        """`page` is the UI's path from `experiments/` on."""
        if self.is_databricks:
            host = databricks_utils.get_databricks_host_creds(self.uri).host
            return f"{host.rstrip('/')}/ml/experiments/{page}"
        page = f"/#/experiments/{page}?workflowType=machine_learning{query}"
        uri = redact(self.uri)
        if uri.startswith("http"):
            return uri.replace("***@", "").rstrip("/") + page
        is_found = self.database == Path("mlflow.db").resolve()
        is_found = is_found and not database.has_file_store(Path())
        flag = "" if is_found else f" --backend-store-uri {shlex.quote(uri)}"
        return f"http://127.0.0.1:5000{page} (after `mlflow ui{flag}`)"

    def _ping(self) -> None:
        """Fail within seconds, where MLflow would retry for minutes."""
        parts = urlsplit(self.uri)
        scheme = parts.scheme.partition("+")[0]
        if scheme in ("http", "https") or self.is_databricks:
            with _environment(
                MLFLOW_HTTP_REQUEST_MAX_RETRIES="0",
                MLFLOW_HTTP_REQUEST_TIMEOUT=str(CONNECT_SECONDS),
            ):
                mlflow.MlflowClient(self.uri).search_experiments(max_results=1)
        elif scheme in _DATABASE_PORTS and parts.hostname:
            port = parts.port or _DATABASE_PORTS[scheme]
            socket.create_connection((parts.hostname, port), CONNECT_SECONDS).close()


def would_get_credentials(uri: str) -> bool:
    """Whether MLflow would send this server a password or token of the user's."""
    if not uri.startswith("http"):
        return uri.startswith("postgresql") and bool(os.environ.get("PGPASSWORD"))
    found = credentials.get_default_host_creds(uri)
    return bool(found.password or found.token or found.auth or found.aws_sigv4)


def _default_uri() -> str:
    """MLflow's own is a file store that it finds in ./mlruns, which it then refuses to open."""
    allows_files = os.environ.get("MLFLOW_ALLOW_FILE_STORE", "").lower() in ("true", "1")
    if mlflow.is_tracking_uri_set() or allows_files:
        return mlflow.get_tracking_uri()
    return sqlite_uri(Path("mlflow.db").resolve())


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
    """MLflow takes its timeouts and retries from the environment alone."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)

"""The files of a run folder, and how they are read. docs/outputs.md describes the format."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cotstates.display.text import csv_text
from cotstates.errors import CotstatesError, require
from cotstates.result.findings import RunWarning
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.store.migrations import migrate, migrate_manifest
from cotstates.store.output import recover
from cotstates.support.files import json_bytes
from cotstates.traces.loading.trace_format import load_traces

FORMAT = 1
MANIFEST = "run.json"
IN_MANIFEST = {"name": str, "verdict": str, "warnings": list, "omitted": dict, "settings": dict}
_ADDED = {"summary": list, "outdated": list, "n_questions": dict}
_ADDED |= {"warning_notes": list, "warning_parts": dict}
_COLUMNS = {
    "steps": ("trace_id", "step", "text", "n_tokens", "state", "surprise"),
    "states": ("state", "name", "description", "share", "words"),
    "transitions": ("count", "probability"),
    "rollouts": ("position",),
    "traces": ("trace_id",),
}
_DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile)


def read_run(folder: str | Path) -> Result:
    """Open a run folder. An error names the file that is damaged."""
    folder = Path(folder).expanduser()
    recover(folder)
    manifest = read_manifest(folder)
    with _reading(folder, "fitted.npz") as file, np.load(file) as arrays:
        fitted = dict(arrays)
    with _reading(folder, "metrics.json") as file:
        metrics = json.loads(file.read_bytes())
        is_numeric = isinstance(metrics, dict) and set(map(type, metrics.values())) <= {int, float}
        require(is_numeric, "it must map names to numbers")
    with _reading(folder, MANIFEST):
        missing = _COLUMNS.keys() - {"steps", *manifest["tables"]}
        require(not missing, f"it lacks the tables {', '.join(sorted(missing))}")
    steps = _table(folder, "steps.parquet")
    with _reading(folder, "traces.jsonl") as file:
        traces = load_traces(file)
        lost = set(steps["trace_id"]) - {trace.trace_id for trace in traces}
        require(not lost, f"it lacks {len(lost)} of the traces in steps.parquet")
    with _reading(folder, "embeddings.npy") as file:
        embeddings = np.load(file) if file.exists() else None
        require(embeddings is None or len(embeddings) == len(steps), "it lacks a row for each step")
    tables = {name: _table(folder, f"tables/{name}.parquet") for name in manifest["tables"]}
    _check_agreement(folder, steps, tables)
    with _reading(folder, MANIFEST):
        warnings = [_warning(text, manifest) for text in map(str, manifest["warnings"])]
    run = Result(
        **{name: manifest[name] for name in IN_MANIFEST if name != "warnings"},
        warnings=warnings,
        summary=tuple(manifest["summary"]),
        n_questions=manifest["n_questions"],
        outdated=frozenset(map(str, manifest["outdated"])),
        traces=traces,
        steps=steps,
        tables=tables,
        metrics=metrics,
        fitted=fitted,
        embeddings=embeddings,
        folder=folder.resolve(),
    )
    with _reading(folder, "its tables"):
        return migrate(run)


def read_manifest(folder: Path) -> dict[str, Any]:
    """A folder's run.json, validated and with today's keys."""
    require((folder / MANIFEST).is_file(), f"{folder} is not a finished run: it has no {MANIFEST}")
    with _reading(folder, MANIFEST) as file:
        manifest: dict[str, Any] = json.loads(file.read_bytes())
        if manifest["format"] <= FORMAT:
            for key, kind in (IN_MANIFEST | {"tables": list}).items():
                require(isinstance(manifest[key], kind), f"`{key}` is not a {kind.__name__}")
            manifest = migrate_manifest(manifest)
            for key, kind in _ADDED.items():
                require(isinstance(manifest[key], kind), f"`{key}` is not a {kind.__name__}")
            return manifest
    raise CotstatesError(f"{folder} was written by a later cotstates; upgrade to open it")


def manifest_file(run: Result) -> dict[str, bytes]:
    """The run.json of a run, by its name."""
    plain = {name: getattr(run, name) for name in (*IN_MANIFEST, "n_questions", "summary")}
    plain["warning_stages"] = {warning: warning.source for warning in run.warnings}
    plain["warning_notes"] = [w for w in run.warnings if w.rank == Rank.DETAIL]
    plain["warning_parts"] = {warning: warning.parts for warning in run.warnings if warning.parts}
    plain |= {"outdated": sorted(run.outdated)} if run.outdated else {}
    return {MANIFEST: json_bytes({"format": FORMAT, **plain, "tables": list(run.tables)})}


def csv_files(tables: Mapping[str, pd.DataFrame]) -> dict[str, bytes]:
    """The tables that are also written for spreadsheets."""
    k, texts = len(tables["states"]), {"states.csv": csv_text(tables["states"])}
    for name, column in [("counts.csv", "count"), ("transitions.csv", "probability")]:
        matrix = pd.DataFrame(tables["transitions"][column].to_numpy().reshape(k, k))
        texts[name] = csv_text(matrix.rename_axis("from_state"), index=True)
    return {name: text.encode() for name, text in texts.items()}


def rounded_csv_files(tables: Mapping[str, pd.DataFrame]) -> dict[str, bytes]:
    """Those with fractions, to read on a screen. Nothing is rounded to 0."""
    rounded = {name: tables[name].copy() for name in ("states", "transitions")}
    for table in rounded.values():
        for column in table.select_dtypes("float"):
            table[column] = [
                float(f"{x:.4g}" if abs(x) < 1e3 else f"{x:.0f}") for x in table[column]
            ]
    return {name: text for name, text in csv_files(rounded).items() if name != "counts.csv"}


def spreadsheet_tables(folder: Path) -> dict[str, pd.DataFrame]:
    """The tables of a stored run that `csv_files` takes."""
    return {name: _table(folder, f"tables/{name}.parquet") for name in ("states", "transitions")}


def _warning(text: str, manifest: Mapping[str, Any]) -> RunWarning:
    rank = Rank.DETAIL if text in manifest["warning_notes"] else Rank.LIMIT
    parts = manifest["warning_parts"].get(text, [])
    is_sound = len(parts) != 1 and all(type(part) in (str, int) for part in parts)
    require(is_sound, "`warning_parts` must hold texts and states' numbers")
    return RunWarning(text, manifest["warning_stages"][text], rank, parts)


def _check_agreement(folder: Path, steps: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> None:
    """Each file may be sound, and yet come from another run."""
    k = len(tables["states"])
    with _reading(folder, "tables/transitions.parquet"):
        require(len(tables["transitions"]) == k * k, f"it does not fit the {k} states")
    with _reading(folder, "steps.parquet"):
        require(len(steps), "it is empty")
        require(steps["state"].isin(range(k)).all(), f"it does not fit the {k} states")


def _table(folder: Path, name: str) -> pd.DataFrame:
    with _reading(folder, name) as file:
        table = pd.read_parquet(file)
        missing = [column for column in _COLUMNS.get(file.stem, ()) if column not in table]
        require(not missing, f"it lacks the columns {', '.join(missing)}")
    return table


@contextmanager
def _reading(folder: Path, name: str) -> Iterator[Path]:
    """Yield a file's path, and name that file in any error from reading it."""
    try:
        yield folder / name
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise CotstatesError(f"The run in {folder} is damaged, in {name}: {cause}") from error

"""Write a run folder, whole or not at all, and describe it to MLflow."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from cotstates.analyses import registry
from cotstates.cache.disk import digest
from cotstates.errors import CotstatesError
from cotstates.result.method import Method
from cotstates.result.provenance import part_name
from cotstates.result.record import Result
from cotstates.store.metadata import ALWAYS_NUMERIC, METADATA, RunMetadata
from cotstates.store.names_file import NAMES_FILE, NAMES_RECORD, fingerprint, record_for_next_run
from cotstates.store.output import Content, FileConflict, Output, recover
from cotstates.store.run_format import MANIFEST, csv_files, manifest_file, read_manifest, read_run
from cotstates.support.credentials import redact
from cotstates.support.files import json_bytes, read_json
from cotstates.support.mappings import flatten
from cotstates.traces.loading.trace_format import load_traces, save_traces
from cotstates.traces.records import Trace

_SHARED = (
    *("report.html", "states.csv", "counts.csv", "transitions.csv"),
    *("metrics.json", "steps.parquet", "traces.jsonl", "fitted.npz"),
)
_HYDRA_CONFIGS = (".hydra/config.yaml", ".hydra/hydra.yaml", ".hydra/overrides.yaml")
_PARTS = ("model", "segmentation", "embedding", "clustering", "simulation", "judge")


def save_run(
    analysis: Result,
    folder: Path,
    *,
    figures: bool,
    pdf: bool,
    metadata: RunMetadata | None = None,
    configs: Mapping[str, bytes] | None = None,
) -> Result:
    """Write a run in place of any earlier one. Returns it with `seconds_saving` in its metrics."""
    start, metrics, output = time.perf_counter(), dict(analysis.metrics), run_output(folder)
    recover(output.folder)

    def write_metrics(file: Path) -> None:
        metrics["seconds_saving"] = time.perf_counter() - start
        file.write_bytes(json_bytes(metrics))

    files: dict[str, Content] = {
        **(configs or {}),
        **({METADATA: metadata.as_json()} if metadata else {}),
        "traces.jsonl": partial(save_traces, analysis.traces),
        "steps.parquet": partial(analysis.steps.to_parquet, index=False),
        "fitted.npz": lambda file: np.savez(file, allow_pickle=False, **analysis.fitted),
        **{f"tables/{n}.parquet": t.to_parquet(index=False) for n, t in analysis.tables.items()},
        **_shown(analysis, figure_formats(figures=figures, pdf=pdf)),
    }
    if analysis.embeddings is not None:
        files["embeddings.npy"] = partial(_save_array, analysis.embeddings)
    for name, content_of in _files_of_analyses().items():
        if (content := content_of(analysis)) is not None:
            files[name] = content

    keep = []
    if not metadata and _holds(output.folder, analysis):  # saved in place, it stays loggable
        about_it = (METADATA, ".hydra/", NAMES_FILE, NAMES_RECORD)
        keep = [name for name in output.written() if name.startswith(about_it)]
    else:
        files |= record_for_next_run(output)
        if metadata and not configs:  # Hydra wrote them itself
            keep = [name for name in output.written() if name.startswith(".hydra/")]
    files |= {"metrics.json": write_metrics, **manifest_file(analysis)}  # this marks it whole
    output.replace(files, keep=keep, absent=[name for name in _optional() if name not in keep])
    return replace(analysis, metrics=metrics)


def redraw(analysis: Result, folder: Path, *, pdf: bool, also: Mapping[str, bytes]) -> None:
    """Write again the files that show the states' names, together with `also`."""
    output = run_output(folder)
    has_pdf = pdf or any(name.endswith(".pdf") for name in output.written())
    tables = {"tables/states.parquet": analysis.states, "steps.parquet": analysis.steps}
    files = {name: table.to_parquet(index=False) for name, table in tables.items()}
    files |= _shown(analysis, figure_formats(figures=True, pdf=has_pdf))
    del files["counts.csv"], files["transitions.csv"]  # these show no names
    # A figure that is not drawn again would go on showing the old names.
    keep = [name for name in output.written() if not name.startswith("figures/")]
    output.replace(files | dict(also) | manifest_file(analysis), keep=keep)


def check_rewritable(folder: Path, tables: Iterable[str]) -> None:
    """Refuse now, before any costly work, a run that `rewrite` could not give these tables too."""
    output = run_output(folder)
    drawn = [name for name in output.written() if name.startswith("figures/")]
    names = [*read_manifest(folder)["tables"], *tables]
    shown = ["report.html", "states.csv", "metrics.json", MANIFEST]
    output.check([*shown, *drawn, *(f"tables/{name}.parquet" for name in names)])


def rewrite(analysis: Result, folder: Path) -> None:
    """Write again a stored run whose tables and metrics changed, and whose steps did not."""
    output = run_output(folder)
    written, drawn = output.written(), [n for n in output.written() if n.startswith("figures/")]
    formats = figure_formats(figures=bool(drawn), pdf=any(n.endswith(".pdf") for n in drawn))
    files = {f"tables/{n}.parquet": t.to_parquet(index=False) for n, t in analysis.tables.items()}
    files |= _shown(analysis, formats) | {"metrics.json": json_bytes(dict(analysis.metrics))}
    del files["counts.csv"], files["transitions.csv"]  # these follow from the steps
    files |= {n: made for n, make in _files_of_analyses().items() if (made := make(analysis))}
    if not (folder / METADATA).exists():  # or MLflow would take the new metrics for a new run
        files[METADATA] = metadata_of(folder).as_json()
    keep = [name for name in written if name not in drawn]
    output.replace(files | manifest_file(analysis), keep=keep)


def run_output(folder: Path) -> Output:
    """The files of the run in a folder."""
    return Output(folder, "run", _files_by_manifest)


def figure_formats(*, figures: bool, pdf: bool) -> tuple[str, ...]:
    """The file types in which figures are drawn."""
    return ("png", "pdf")[: 1 + pdf] if figures else ()


def check_writable(folder: Path, formats: Sequence[str], also: Iterable[str] = ()) -> None:
    """Refuse a folder in which a run could not be saved."""
    tables = ["tsne", *(table for each in registry.ANALYSERS for table in each.tables)]
    run_output(folder).check([*_file_names(tables, formats), *also])


def check_inputs(folder: Path, inputs: Iterable[Path], traces: Sequence[Trace]) -> None:
    """A run may read the traces.jsonl that it replaces, if it writes every trace back."""
    replaced = {(folder / name).resolve(): name for name in run_output(folder).written()}
    for file in replaced.keys() & {path.resolve() for path in inputs}:
        if replaced[file] != "traces.jsonl" or load_traces(file) != list(traces):
            raise FileConflict(
                f"The run would replace its own input, {file}, with other content. "
                "Choose another hydra.run.dir."
            )


def shared_files(folder: Path) -> list[str]:
    """What goes to MLflow: all of the run but its vectors, and nothing else in the folder."""
    figures = [name for name in run_output(folder).written() if name.startswith("figures/")]
    tables = [f"tables/{name}.parquet" for name in read_json(folder / MANIFEST)["tables"]]
    return [
        name
        for name in [*_SHARED, *_files_of_analyses(), *figures, *tables, MANIFEST]
        if (folder / name).is_file()
    ]


@contextmanager
def reporting_damage(folder: Path, faults: type[Exception]) -> Iterator[None]:
    """Report such an error as damage, unless the run's files are known to be as written."""
    try:
        yield
    except (CotstatesError, OSError):
        raise
    except faults as error:
        if run_output(folder).is_intact():
            raise
        raise CotstatesError(
            f"The run in {folder} seems damaged, or is from a later cotstates: {error!r}"
        ) from error


def params_of(run: Result) -> dict[str, str]:
    """Params for a run that has only its settings: one from `refit` or from Python."""
    settings = run.settings
    values = flatten({part: settings.get(part, {}) for part in _PARTS}) | {
        "dataset": settings.get("dataset", {}).get("label"),
        **{part: part_name(settings.get(part, {})) for part in ("embedding", "clustering")},
        "seed": settings.get("seed"),
        **{key: settings.get(key) or None for key in Method.unrequested()},
        "model.int8": settings.get("model", {}).get("int8") or None,
    }
    if made := dict(settings.get("intervention") or {}):
        values["intervention"] = made.pop("kind")
        values |= {
            f"intervention.{k}": v for k, v in made.items() if k not in ("model", "is_writer")
        }
    # An unused key is left out, so that it is no difference from a run that was stored before it.
    return {key: str(value) for key, value in values.items() if value not in (None, [])}


def metadata_of(folder: Path) -> RunMetadata:
    """The folder's own metadata, or else some whose key comes from the result but not its names."""
    if (folder / METADATA).exists():
        return RunMetadata.load(folder)
    run, written = read_run(folder), int((folder / MANIFEST).stat().st_mtime * 1000)
    settings = flatten(run.settings)
    return RunMetadata(
        name=redact(run.name),
        experiment="cotstates",
        params={key: redact(value) for key, value in params_of(run).items()},
        numeric_params={k: settings[k] for k in ALWAYS_NUMERIC if type(settings.get(k)) is int},
        key=digest(
            fingerprint(run.steps),
            {name: x for name, x in run.metrics.items() if name != "seconds_saving"},
            {key: value for key, value in settings.items() if key != "intervention.state"},
        ),
        start_time=written,
        end_time=written,
    )


def _files_of_analyses() -> dict[str, Callable[[Result], bytes | None]]:
    return {name: write for each in registry.ANALYSERS for name, write in each.files.items()}


def _optional() -> list[str]:
    """The files that only some runs have. A stray one would pass for the run's."""
    return ["embeddings.npy", METADATA, *_files_of_analyses()]


def _files_by_manifest(folder: Path) -> list[str]:
    """With no record, as in a download, a valid run.json makes the usual names the run's."""
    try:
        tables = read_manifest(folder)["tables"]
    except CotstatesError:
        return [NAMES_RECORD]
    return [*_file_names(tables, ("png", "pdf")), *_HYDRA_CONFIGS, NAMES_RECORD]


def _file_names(tables: Iterable[str], formats: Sequence[str]) -> list[str]:
    """All the files that a run with these tables may have."""
    figures = []
    if suffixes := [*formats, *["tex"] * ("pdf" in formats)]:
        figures = [
            f"figures/{name}.{each}" for name in registry.declared_figures() for each in suffixes
        ]
    return [*_SHARED, *_optional(), MANIFEST, *(f"tables/{n}.parquet" for n in tables), *figures]


def _shown(analysis: Result, formats: Sequence[str]) -> dict[str, bytes]:
    """The files that people look at: spreadsheets, figures and the report."""
    from cotstates.report.page import render_page

    figures = {}
    if formats:
        from cotstates.report.figures import render_figures

        figures = render_figures(analysis, formats)
    return {
        **csv_files(analysis.tables),
        **{f"figures/{name}": content for name, content in figures.items()},
        "report.html": render_page(analysis, figures).encode(),
    }


def _holds(folder: Path, analysis: Result) -> bool:
    """Whether the folder holds this very analysis, or the run that it was opened as."""
    with suppress(CotstatesError, TypeError, OSError, ValueError):
        untimed = {"seconds_saving": 0}
        if read_json(folder / "metrics.json") | untimed == {**analysis.metrics, **untimed}:
            return True
        return (
            analysis.folder == folder.resolve()
            and read_manifest(folder)["settings"] == analysis.settings
            and fingerprint(pd.read_parquet(folder / "steps.parquet"))
            == fingerprint(analysis.steps)
        )
    return False


def _save_array(array: Any, file: Path) -> None:
    """Given a real file, NumPy writes past Python and loses the cause of a failure."""
    with file.open("wb") as stream:
        np.save(SimpleNamespace(write=stream.write), array, allow_pickle=False)

"""What of a run folder is uploaded, and where it goes among the run's artifacts in MLflow.

A damaged folder is refused, and the user's extra fields leave the machine only on request.
"""

import hashlib
import io
import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from cotstates.analyses import registry
from cotstates.display.palette import INK
from cotstates.display.text import one_line, wrap
from cotstates.errors import CotstatesError, require
from cotstates.result.findings import RunWarning
from cotstates.result.record import Result
from cotstates.store.output import checksum
from cotstates.store.run_folder import run_output, shared_files
from cotstates.store.run_format import (
    manifest_file,
    read_run,
    rounded_csv_files,
    spreadsheet_tables,
)
from cotstates.support.mappings import flatten
from cotstates.traces import first_error
from cotstates.traces.extra_fields import normalise_name, step_fields, trace_fields, unique_name
from cotstates.traces.loading.trace_format import save_traces

log = logging.getLogger(__name__)
Uploads = Mapping[str, Path | bytes]
"""By their paths among the artifacts."""
PREVIEW_PIXELS = 480  # the chart view shows it at this size, and two must fit on a laptop
LABEL_GROUND = "#eaf2f8"
_STEP_FIELDS = "step_fields"
_STEP_FIELDS_FILE = f"tables/{_STEP_FIELDS}.parquet"
_DRAWN = (".csv", ".html", ".png", ".pdf", ".tex")
_ENDINGS = {".html": b"</html>", ".pdf": b"%%EOF"}
_WARNINGS_LEFT_OUT = "Notes on fields that were not read are only in the run's own folder."


def check_intact(folder: Path) -> None:
    """Refuse a damaged run. What is drawn from the data may be edited, but not cut off."""
    read_run(folder)
    output = run_output(folder)
    written = output.written()
    for name in shared_files(folder):
        fault = f"The run in {folder} is damaged, in {name}"
        if not name.endswith(_DRAWN):
            is_changed = name in written and output.has_record and not output.is_untouched(name)
            require(not is_changed, f"{fault}: it has changed since it was written")
        elif not _is_complete(folder / name):
            raise CotstatesError(f"{fault}: it is cut off. Delete it to log the rest.")


def uploads_of(folder: Path, *, extra_fields: bool) -> Uploads:
    """A run's files, placed so that the UI shows them well."""
    names = shared_files(folder)
    rounded = rounded_csv_files(spreadsheet_tables(folder))
    files: Uploads = {
        # The Compare page lists only what is at the top.
        **{PurePosixPath(name).name: folder / name for name in names if name.endswith(".png")},
        **rounded,
        **{f"tables/{name}" if name in rounded else name: folder / name for name in names},
    }
    return files if extra_fields else _uploads_without_extra_fields(folder, files)


def without_extra_fields(run: Result) -> Result:
    """The run without the fields of its traces that were not read; itself if it has none."""
    if all(_is_read(name) for trace in run.traces for name in trace.extra):
        return run
    analysed = set(run.steps["trace_id"])
    by_trace = trace_fields([trace for trace in run.traces if trace.trace_id in analysed])
    tables = {name: table for name, table in run.tables.items() if name != _STEP_FIELDS}
    unread = _extra_field_names(run)
    kept = [text for text in run.warnings if not _quotes(text, unread)]
    return replace(
        run,
        traces=[
            replace(trace, extra={k: v for k, v in trace.extra.items() if _is_read(k)})
            for trace in run.traces
        ],
        steps=_without_columns(run.steps, step_fields(run.traces)[0]),
        tables=tables | {"traces": _without_columns(tables["traces"], by_trace)},
        warnings=kept
        + [RunWarning(_WARNINGS_LEFT_OUT, "loading")] * (len(kept) < len(run.warnings)),
    )


def optional_files() -> set[str]:
    """Those of ours that one upload of a run may have and the next may lack."""
    places = ("{}.png", "figures/{}.png", "figures/{}.pdf", "figures/{}.tex")
    return {place.format(name) for name in registry.declared_figures() for place in places} | {
        _STEP_FIELDS_FILE,
        "report.html",
    }


def charted_figures(uploads: Uploads) -> dict[str, Path]:
    """The PNG files, by their keys in the chart view."""
    files = (source for source in uploads.values() if isinstance(source, Path))
    return {file.stem: file for file in files if file.suffix == ".png"}


def is_labelled(name: str) -> bool:
    """Whether an artifact is a figure's copy for the Compare page, which names no run beside it."""
    return name.endswith(".png") and "/" not in name


def labelled(figure: Path, run_name: str) -> bytes:
    """The figure under its run's name, in type that can be read when it is shrunk to a column."""
    from matplotlib.font_manager import findfont  # slow to import

    with Image.open(figure) as image:
        size = max(image.width // 24, 12)
        font = ImageFont.truetype(findfont("DejaVu Sans"), size)
        lines = wrap(run_name, image.width - size, font.getlength, most_lines=2)
        top = round(size * (1.25 * len(lines) + 0.5))
        whole = Image.new("RGB", (image.width, top + image.height), LABEL_GROUND)
        whole.paste(image, (0, top))
    ImageDraw.Draw(whole).text(
        (size // 2, size // 4), "\n".join(lines), INK, font, spacing=size / 4
    )
    whole.save(buffer := io.BytesIO(), "png", compress_level=1)
    return buffer.getvalue()


def preview(figure: Path, pixels: int = PREVIEW_PIXELS) -> Image.Image:
    """A figure, shrunk to fit a square."""
    with Image.open(figure) as image:
        small = image.convert("RGB")
    small.thumbnail((pixels, pixels), Image.Resampling.LANCZOS)
    return small


def webp(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), "webp", quality=90, method=0)
    return buffer.getvalue()


def content_hash(uploads: Uploads) -> str:
    """Changes whenever a file of the upload does."""
    parts = {
        name: checksum(source) if isinstance(source, Path) else hashlib.sha256(source).hexdigest()
        for name, source in uploads.items()
    }
    return short_hash(repr(sorted(parts.items())))


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def upload_sizes(uploads: Uploads) -> dict[str, int]:
    return {n: s.stat().st_size if isinstance(s, Path) else len(s) for n, s in uploads.items()}


def parent_folders(names: Iterable[str]) -> list[str]:
    """The folders that hold these artifacts; the top one is the empty text."""
    return sorted({name.rpartition("/")[0] for name in names})


def _uploads_without_extra_fields(folder: Path, files: Uploads) -> Uploads:
    from cotstates.report.page import render_page

    whole = read_run(folder)
    if (run := without_extra_fields(whole)) is whole:
        return files
    log.info(
        "The fields that were not read (%s) stay out of this MLflow store. "
        "tracking.extra_fields=true, or `cotstates log --extra-fields`, sends them.",
        one_line(", ".join(_extra_field_names(whole)), 120),
    )
    with TemporaryDirectory() as scratch:
        save_traces(run.traces, traces := Path(scratch, "traces.jsonl"))
        made = {traces.name: traces.read_bytes(), **manifest_file(run)}
    made["steps.parquet"] = run.steps.to_parquet(index=False)
    made["tables/traces.parquet"] = run.tables["traces"].to_parquet(index=False)
    drawn = {file.name: file.read_bytes() for file in charted_figures(files).values()}
    made["report.html"] = render_page(run, drawn).encode()
    return {
        name: made.get(name, source) for name, source in files.items() if name != _STEP_FIELDS_FILE
    }


def _is_complete(file: Path) -> bool:
    if file.suffix != ".png":
        content = file.read_bytes().rstrip()
        return bool(content) and _ENDINGS.get(file.suffix, b"") in content[-1024:]
    try:
        with Image.open(file) as image:
            image.verify()
    except (OSError, SyntaxError):
        return False
    return True


def _extra_field_names(run: Result) -> list[str]:
    """The fields that were not read, by their dotted names."""
    extras = (flatten({k: v for k, v in t.extra.items() if not _is_read(k)}) for t in run.traces)
    return list(dict.fromkeys(name for extra in extras for name in extra))


def _is_read(name: str) -> bool:
    return normalise_name(name) == normalise_name(first_error.FIELD)


def _without_columns(table: pd.DataFrame, fields: Collection[str]) -> pd.DataFrame:
    """A field that is named like one of our columns stands under a prefix."""
    prefixed = {name: unique_name(name, fields) for name in fields if not _is_read(name)}
    columns = [free if free in table else name for name, free in prefixed.items()]
    return table.drop(columns=columns, errors="ignore")


def _quotes(warning: RunWarning, fields: Collection[str]) -> bool:
    """A note on the loading quotes a field's path, and may go on to quote its value."""
    is_on_fields = warning.source in ("loading", "reading")
    return is_on_fields and any(
        repr(name) in warning or f"{repr(name)[:-1]}." in warning for name in fields
    )

"""What the command prints of a run, and of several: a line each, and then their decision."""

import logging
import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

from cotstates.analyses.base import Analyser
from cotstates.display.formats import counted
from cotstates.display.text import one_line
from cotstates.errors import CotstatesError
from cotstates.report.brief import (
    brief_of,
    print_lines,
    urgent_warnings,
    warning_lines,
    width_of,
    wrapped,
)
from cotstates.report.summary import print_summary, size_of
from cotstates.result.record import Result
from cotstates.store.metadata import SWEEP_TAG, RunMetadata, log_command, saved_uri
from cotstates.support.heartbeat import doing

log = logging.getLogger(__name__)
MOST_SHARED_WARNINGS = 2


class Terminal(Console):
    """Standard output. If its reader leaves, as `head` does, the job still ends and is logged."""

    def __init__(self) -> None:
        super().__init__(highlight=False)

    def on_broken_pipe(self) -> None:
        with suppress(SystemExit):
            super().on_broken_pipe()


def print_run(
    run: Result, how_to_see_all: str, *, verbose: bool, lead: Analyser | None = None
) -> None:
    """Its brief and a line on the rest; or, if `verbose`, everything."""
    console = Terminal()
    if verbose:
        print_summary(run, console)
        console.out()
        return
    brief = brief_of(run, lead)
    print_lines([*brief.lines(width_of(console)), Text()], console)
    rest = f"{brief.rest()} and " if brief.rest() else ""
    console.out(f"The report has {rest}every metric; {how_to_see_all} prints them.", style="dim")


def job_line(label: str, run: Result) -> str:
    warnings = [counted(n, "warning") for n in [len(urgent_warnings(run))] if n]
    return one_line(f"{label}: {', '.join([size_of(run), *warnings])}")


def print_decision(folders: Sequence[Path], top: Path, failed: Sequence[str] = ()) -> None:
    """What the runs in `folders` show together. `top` is the folder that holds them all."""
    from cotstates.report.compare import compare_runs  # it imports Matplotlib
    from cotstates.store.comparison import RunCollection

    console, collection = Terminal(), RunCollection()
    console.width = width = width_of(console)
    try:
        with doing("Comparing the runs"):
            for folder in folders:
                collection.add_folder(folder)
            collection.leave_out_unfinished(failed)
            comparison = compare_runs(collection.runs(), formats=(), left_out=collection.left_out)
    except CotstatesError as error:  # the runs themselves are whole
        log.warning("The runs could not be compared: %s", error)
        return
    console.out()
    comparison.print_decision(console)
    lines = [line for note in comparison.urgent_notes for line in wrapped(one_line(note), width)]
    counts = Counter(w for run in collection.runs() for w in urgent_warnings(run.result))
    for text, n in counts.most_common(MOST_SHARED_WARNINGS):
        lines += warning_lines(f"{text} ({n} of {counted(len(folders), 'run')})", width)
    if n_more := sum(n for _, n in counts.most_common()[MOST_SHARED_WARNINGS:]):
        lines.append(Text(f"The runs' own reports have {counted(n_more, 'more warning')}."))
    print_lines([Text(), *lines, Text()] if lines else [Text()], console)
    console.out(f"For all findings, tables and figures: cotstates compare {shlex.quote(str(top))}")


def sweep_links(folder: Path, top: Path) -> list[str]:
    """Where MLflow has the sweep under `top`, or how to log it. `folder` is one of its runs."""
    metadata = RunMetadata.load(folder)
    uri = saved_uri(folder, metadata)
    if metadata.params.get("tracking.mode") == "live":
        from cotstates.store.tracking import TrackingStore

        with suppress(CotstatesError):
            return TrackingStore(uri, must_exist=True).sweep_links(metadata.tags[SWEEP_TAG])
    return [f"To log it:  {log_command(top, uri)}"]

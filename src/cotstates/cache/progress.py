"""The progress of a costly stage, with the time left."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from rich import progress
from rich.console import Console
from rich.table import Column
from rich.text import Text

from cotstates.support.heartbeat import clock, doing, heartbeat, longest_silence

log = logging.getLogger(__name__)


class Advance(Protocol):
    def __call__(self, amount: int, total: int | None = None, note: str | None = None) -> None:
        """`amount` was done since the last call, and may be 0.

        `total` revises an estimated total. `note`, such as "3 of 16 traces", stays until the next.
        """


@dataclass
class Count:
    """How far a stage has come."""

    total: int
    unit: str
    done: int = 0
    note: str = ""
    started: float = field(default_factory=time.monotonic)

    def text(self, now: float) -> str:
        elapsed, left = now - self.started, self.total - self.done
        counts = f"{self.done:,} of {max(self.total, self.done):,} {self.unit}"
        parts = [counts if self.total else "starting", self.note]
        if self.done and left > 0:
            parts.append(f"about {clock(elapsed * left / self.done)} left")
        else:
            parts.append(f"{clock(elapsed)} so far")
        return ", ".join(filter(None, parts))


class _CountColumn(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        return Text(task.fields["count"].text(time.monotonic()))


@contextmanager
def progress_bar(title: str, total: int, unit: str = "tokens") -> Iterator[Advance]:
    """A bar on a terminal, which goes when it is done. A file and the log get lines."""
    count, console = Count(total, unit), Console(stderr=True)
    is_live, logged = console.is_interactive or console.is_jupyter, count.started
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        _CountColumn(Column(no_wrap=True)),
        console=console,
        refresh_per_second=2,
        transient=True,
        disable=not is_live,
    )
    task = bar.add_task(title, total=total, count=count)

    def line() -> str:
        return f"{title}: {count.text(time.monotonic())}"

    def advance(amount: int, total: int | None = None, note: str | None = None) -> None:
        nonlocal logged
        count.done += amount
        count.total = count.total if total is None else total
        count.note = count.note if note is None else note
        bar.update(task, completed=count.done, total=count.total)
        if (now := time.monotonic()) - logged >= longest_silence(now - count.started):
            log.debug(line())
            logged = now

    with doing(line), bar if is_live else heartbeat():
        yield advance

"""Say what the process is doing whenever it has printed nothing for a while.

A terminal gets one line, which is redrawn every second and gives way to any other output. A file
or a pipe gets whole lines, at the intervals of `longest_silence`.
"""

import logging
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from typing import Any, TextIO

FIRST_SILENCE = 8.0
LAST_SILENCE = 600.0
_TICK = 0.5
_ERASE = "\r\x1b[K"
_activities: list[Callable[[], str]] = []
_is_beating = threading.Lock()


def longest_silence(elapsed: float) -> float:
    """In a file: a tenth of the time so far, so that a day's job writes about 200 lines."""
    return min(max(FIRST_SILENCE, elapsed / 10), LAST_SILENCE)


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def doing(activity: str | Callable[[], str]) -> Iterator[None]:
    """What the heartbeat says during the block: a title, or a function that gives the line."""
    started = time.monotonic()

    def line() -> str:
        if callable(activity):
            return activity()
        return f"{activity}, {clock(time.monotonic() - started)} so far"

    _activities.append(line)
    try:
        yield
    finally:
        _activities.remove(line)


@contextmanager
def heartbeat() -> Iterator[None]:
    """Break every silence of the block. Within another such block it does nothing."""
    if not _is_beating.acquire(blocking=False):
        yield
        return
    pulse, stop = Pulse(sys.stderr), threading.Event()
    out, err = _Watched(sys.stdout, pulse), _Watched(sys.stderr, pulse)

    def beat() -> None:
        with suppress(OSError, ValueError):  # a full disk or a closed pipe must not end the work
            while not stop.wait(_TICK):
                pulse.beat(time.monotonic())

    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    try:
        thread.start()
        _move_log(pulse.stream, err)
        with redirect_stdout(out), redirect_stderr(err):
            yield
    finally:
        stop.set()
        _is_beating.release()
        thread.join()
        _move_log(err, pulse.stream)
        with suppress(OSError, ValueError):
            pulse.erase()


class Pulse:
    """Knows when anything was last written, and writes to `stream` if that is too long ago."""

    def __init__(self, stream: TextIO) -> None:
        self.stream, self.is_terminal = stream, stream.isatty()
        self.started = self.last_output = time.monotonic()
        self.is_mid_line = False
        self.lock = threading.RLock()

    def beat(self, now: float) -> None:
        with self.lock:
            silence, lines = now - self.last_output, [line() for line in _activities[-1:]]
            is_redrawn = self.is_terminal and not self.is_mid_line
            elapsed = 0 if self.is_terminal else now - self.started
            if not lines or silence < (1 if is_redrawn else longest_silence(elapsed)):
                return
            if is_redrawn:
                text = f"{_ERASE}{lines[0][: shutil.get_terminal_size().columns - 1]}\r"
            else:
                text = "\n" * self.is_mid_line + f"{lines[0]}\n" * (not self.is_terminal)
            self.stream.write(text)
            self.stream.flush()
            self.last_output, self.is_mid_line = now, False

    def erase(self) -> None:
        """Whoever drew the line: parallel jobs share a terminal."""
        if self.is_terminal and not self.is_mid_line:
            self.stream.write(_ERASE)
            self.stream.flush()


class _Watched:
    """A stream that tells the pulse of all that is written to it."""

    def __init__(self, stream: TextIO, pulse: Pulse) -> None:
        self._stream, self._pulse = stream, pulse

    def write(self, text: str) -> int:
        pulse = self._pulse
        with pulse.lock:
            if text:
                pulse.erase()
            written = self._stream.write(text)
            if text:
                # A bar ends with a code that shows the cursor again, or that erases its line.
                ends_line = text.removesuffix("\x1b[?25h").endswith(("\n", "\x1b[2K"))
                pulse.last_output, pulse.is_mid_line = time.monotonic(), not ends_line
            return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _move_log(old: Any, new: Any) -> None:
    for handler in logging.root.handlers:
        if isinstance(handler, logging.StreamHandler) and handler.stream is old:
            handler.stream = new

"""Which lines of a job's log also go to the terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

ONLY_IN_THE_FILE = {"only_in_the_file": True}
"""As a record's `extra`."""
_said: set[tuple[str, str]] = set()


@contextmanager
def console_log(*, verbose: bool, sweep_id: str | None) -> Iterator[None]:
    """With `verbose` all but those of progress. Else a sweep's jobs do not repeat each other."""

    def is_shown(record: logging.LogRecord) -> bool:
        if record.name == "cotstates.cache.progress" or hasattr(record, "only_in_the_file"):
            return False
        if verbose or sweep_id is None:
            return True
        is_new = (key := (sweep_id, record.getMessage())) not in _said
        _said.add(key)
        return is_new

    consoles = [handler for handler in logging.root.handlers if handler.name == "console"]
    for handler in consoles:
        handler.addFilter(is_shown)
        if verbose:
            handler.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        for handler in consoles:
            handler.removeFilter(is_shown)

"""What a run's costly stages share: the cache, timers and warnings."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from cotstates.arrays import Arrays
from cotstates.cache.disk import Cache, Namespace
from cotstates.embedding.base import Embedding
from cotstates.errors import CotstatesError, require
from cotstates.support.heartbeat import doing
from cotstates.traces.records import Question

log = logging.getLogger(__name__)

ReadAhead = Literal["auto", "all", "none"]
_ACTIVITIES = {
    "loading": "Loading the data",
    "generation": "Preparing to generate",
    "grading": "Grading the answers",
    "teaching": "Preparing the labeller",
    "segmentation": "Splitting the traces into steps",
    "reading": "Preparing to read the steps",
    "embedding": "Making the steps' vectors",
    "clustering": "Giving the steps their states",
    "behaviour": "Estimating shares and differences",
    "evidence": "Testing the states against their controls",
    "outcomes": "Learning where traces go wrong",
    "intervention": "Running the intervention",
}


class NotCached(CotstatesError):
    """`cache_only` is set, and the model would have to run."""


@dataclass(kw_only=True)
class Workspace:
    """How a run uses the cache, and what its stages report back. None of it changes a result."""

    cache: Cache
    cache_only: bool = False
    upcoming: Sequence[Embedding] = ()
    """Other embeddings of the sweep, whose features are extracted in the same pass of the model."""
    read_ahead: ReadAhead = "auto"
    """Also extract for the paper's method and `embedding=roles`; `auto` if that is free."""
    seconds: dict[str, float] = field(default_factory=dict)
    device: str | None = None
    """Where the model ran; None if it did not have to."""
    warnings: list[str] = field(default_factory=list)
    """What the costly stages have to say in the run's own warnings."""
    generation: dict[str, Any] = field(default_factory=dict)
    """The sampling that the model generated with, where `auto` has become a number."""
    unanswered: dict[int, Question] = field(default_factory=dict)
    """The requests for traces that a server failed, by their index among all."""
    judge_tokens: int = 0
    """The estimated tokens of the requests to a judge so far, which count against its budget."""

    def warn(self, text: str) -> None:
        """Log a warning and keep it for the run, once."""
        if text not in self.warnings:
            log.warning("Warning: %s", text)
            self.warnings.append(text)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        """Add the time spent in the block to the stage's total in `seconds`."""
        start = time.perf_counter()
        with doing(_ACTIVITIES.get(stage, "Analysing the states")):
            yield
        name = f"seconds_{stage}"
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start

    def fetch(
        self,
        namespace: Namespace,
        keys: Sequence[str],
        compute: Callable[[Mapping[str, int]], None],
        *,
        what: str,
        worker: str,
    ) -> list[Arrays]:
        """The rows of `stream`, in the keys' order."""
        found = dict(self.stream(namespace, keys, compute, what=what, worker=worker))
        return [found[index] for index in range(len(keys))]

    def stream(
        self,
        namespace: Namespace,
        keys: Sequence[str],
        compute: Callable[[Mapping[str, int]], None],
        *,
        what: str,
        worker: str,
    ) -> Iterator[tuple[int, Arrays]]:
        """Each key's index and row, in the order in which they are stored.

        `compute` gets the missing ones, key -> index, and stores them. Jobs with the same `worker`
        and first key take turns, so that the work is done once.
        """
        waiting: dict[str, list[int]] = {}
        for index, key in enumerate(keys):
            waiting.setdefault(key, []).append(index)

        def stored() -> Iterator[tuple[int, Arrays]]:
            for key, row in namespace.scan(waiting):
                yield from ((index, row) for index in waiting.pop(key))

        yield from stored()
        if not waiting:
            return
        if self.cache_only:
            raise NotCached(
                f"cache_only=true, but {len(waiting)} of {len(set(keys))} {what} are not in "
                f"the cache at {self.cache.folder}"
            )
        with self.cache.lock(worker, keys[0]):
            done = {key for key, _ in namespace.scan(waiting)}
            if missing := {key: at[-1] for key, at in waiting.items() if key not in done}:
                compute(missing)
        yield from stored()
        require(not waiting, f"{namespace.folder} was emptied during the run")

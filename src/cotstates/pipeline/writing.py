"""Requests -> replies, through the cache. A reply is a row of arrays."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cotstates.arrays import Arrays
from cotstates.errors import CotstatesError
from cotstates.llm.local import LocalWriter
from cotstates.llm.server import ServerWriter
from cotstates.llm.settings import Generation, LocalGeneration, Model, ServerGeneration
from cotstates.llm.writer import Completion, Failure, Kept, Push, Request, Writer
from cotstates.pipeline.cache import Shelf, digest
from cotstates.pipeline.editions import model_shelf, server_shelf
from cotstates.pipeline.pin import note_use
from cotstates.pipeline.progress import progress_bar
from cotstates.pipeline.reading_plan import Target, View, targets
from cotstates.pipeline.workspace import Workspace
from cotstates.traces.records import Trace

GIVE_UP_AFTER = 20
"""Failed requests, if not one has succeeded."""

Rebuild = Callable[[int, Arrays, Sequence[Target]], Sequence[Trace]]
"""A request's index and its reply -> the traces that these targets will want to have read."""


@dataclass(frozen=True)
class _Replies(Shelf):
    """A shelf that also answers for failed requests, which it does not store."""

    failed: dict[str, Arrays] = field(default_factory=dict)

    def get(self, keys: Collection[str]) -> dict[str, Arrays]:
        return {key: self.failed[key] for key in keys if key in self.failed} | super().get(keys)


@dataclass(frozen=True)
class Writing:
    """A pinned model or a server, with its settings."""

    model: Model
    generation: Generation
    workspace: Workspace
    what: str = "traces"
    push: Push | None = None
    view: View | None = None
    """A local writer's states are measured for it as it writes, which saves reading."""

    @cached_property
    def writer(self) -> Writer:
        if isinstance(self.generation, ServerGeneration):
            return ServerWriter(self.model, self.generation)
        if isinstance(self.generation, LocalGeneration):
            return LocalWriter(self.model, self.generation, self.push)
        raise CotstatesError(f"{self.generation!r} is not a local or a server generation")

    def replies(
        self,
        keys: Sequence[str],
        requests: Sequence[Request],
        *,
        rebuild: Rebuild = lambda *_: (),
        announce: Callable[[list[int]], None] = lambda missing: None,
    ) -> list[Arrays]:
        """A request that failed has only a `cause`. Each one's seed comes from its key."""
        workspace, definition = self.workspace, self._definition()
        if isinstance(self.generation, ServerGeneration):
            shelf = server_shelf(definition, workspace)
        else:
            shelf = model_shelf("writing", definition, self.model, workspace)
        # A failed request is made again by the next run, unless that may not ask anything.
        failures = workspace.cache.shelf("models", {"failures": definition})
        replies = _Replies(shelf.folder, failures.get(keys) if workspace.cache_only else {})

        def compute(missing: Mapping[str, int]) -> None:
            note_use(self.model, workspace.cache)
            wanted, has_any = list(missing), len(missing) < len(set(keys))
            announce(list(missing.values()))
            seeds = (int(digest(key, self.generation.seed), 16) % 2**31 for key in wanted)
            asked = [replace(requests[missing[key]], seed=next(seeds)) for key in wanted]
            with progress_bar(f"Generating ({self.what})", len(asked)) as advance:
                for batch in self.writer.write(asked, advance, self._layers):
                    done = {wanted[i]: r for i, r in batch.items() if isinstance(r, Completion)}
                    if rows := {key: _row(reply) for key, reply in done.items()}:
                        shelf.put(rows)
                        has_any = True
                    if kept := [
                        (trace, reply.kept)
                        for key, reply in done.items()
                        if reply.kept
                        for trace in rebuild(missing[key], rows[key], self._targets)
                    ]:
                        self._measure(kept)
                    if causes := {
                        wanted[i]: {"cause": np.array([r.cause])}
                        for i, r in batch.items()
                        if isinstance(r, Failure)
                    }:
                        failures.put(causes)
                        replies.failed.update(causes)
                    if not has_any and len(replies.failed) >= GIVE_UP_AFTER:
                        raise _too_many(list(replies.failed.values()), len(replies.failed))

        rows = workspace.fetch(replies, keys, compute, what=self.what, worker=digest(definition))
        if 2 * len(failed := [row for row in rows if "cause" in row]) > len(rows):
            raise _too_many(failed, len(rows))
        return rows

    def _definition(self) -> dict[str, Any]:
        settings = self.generation
        is_sampled = settings.temperature > 0
        return {
            **self.writer.key(),
            "max_new_tokens": settings.max_new_tokens,
            "sampling": is_sampled and (settings.temperature, settings.top_p, settings.seed),
            **({} if self.what == "traces" else {"what": self.what}),
        }

    @cached_property
    def _targets(self) -> list[Target]:
        return targets(self.view, self.model, self.workspace, is_writing=True) if self.view else []

    def _layers(self) -> set[int]:
        return {target.layer for target in self._targets}

    def _measure(self, written: list[tuple[Trace, Kept]]) -> None:
        from cotstates.llm.loading import devices_of, load_network
        from cotstates.pipeline.reading_pass import shelve_kept

        self.workspace.device = devices_of(load_network(self.model))
        shelve_kept(written, self.model, self._targets)


def text_of(row: Arrays) -> str:
    return row["text"].tobytes().decode()


def _row(completion: Completion) -> Arrays:
    return {
        "text": np.frombuffer(completion.text.encode(errors="replace"), np.uint8),
        "token_ids": np.array(completion.token_ids, np.int32),
        "truncated": np.array([completion.truncated]),
        "resumed_at": np.array([completion.resumed_at]),
    }


def _too_many(failed: list[Arrays], total: int) -> CotstatesError:
    return CotstatesError(
        f"The server gave no response to {len(failed)} of {total} requests. The first cause: "
        f"{failed[0]['cause'][0][:1000]}\nIf it refuses a field, such as seed, leave that out with "
        "+generation.extra_body.seed=null. Finished traces are cached."
    )

"""Generate through the cache: new responses, and continuations of the prefixes of traces.

A reply is a row of arrays, which `text_of`, `is_missing` and `partial_thinking_of` read.
"""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from cotstates.arrays import Arrays
from cotstates.cache.disk import Namespace, digest
from cotstates.cache.features import FeatureSpec, FeatureTarget, targets
from cotstates.cache.progress import progress_bar
from cotstates.cache.resolve import (
    as_recorded,
    backend_for,
    record_dtype,
    resolve_sampling,
    thinking_profile,
    traces_show_thinking,
)
from cotstates.cache.workspace import Workspace
from cotstates.errors import CotstatesError
from cotstates.llm.backend import (
    Advance,
    Backend,
    CapturedActivations,
    Completion,
    FailedRequest,
    Reply,
    Request,
    SteeringVector,
    TracePrefix,
    Unfinished,
)
from cotstates.llm.checkpoints import names_one_model
from cotstates.llm.continuing import ContinuingBackend
from cotstates.llm.local import LocalBackend
from cotstates.llm.settings import PAPER_SAMPLING, Auto, Generation, Model, ServerGeneration
from cotstates.traces.records import PartialThinking, Trace

log = logging.getLogger(__name__)

GIVE_UP_AFTER = 20
"""Failed requests, if not one has succeeded."""
Rebuild = Callable[[int, Arrays, Sequence[FeatureTarget]], Sequence[Trace]]
"""A request's index and its reply -> the traces whose features these targets want."""
CONTINUATION_TEMPERATURE = 0.7
"""For a model that does not think."""


@dataclass(frozen=True)
class CachedGenerator:
    """A pinned model or a server, with its settings, whose replies are cached."""

    model: Model
    generation: Generation
    workspace: Workspace
    what: str = "traces"
    """What messages call the replies. Each kind has a namespace of its own."""
    steering: SteeringVector | None = None
    spec: FeatureSpec | None = None
    """A local model extracts these features as it generates, which saves a second pass."""

    @cached_property
    def settings(self) -> Generation:
        """`generation`, with no `auto` left in its sampling."""
        return resolve_sampling(self.generation, self.model, self.workspace)

    @cached_property
    def backend(self) -> Backend:
        if isinstance(self.settings, ServerGeneration) and self.what != "traces":
            thinks = thinking_profile(self.settings, self.model, self.workspace).thinks
            return ContinuingBackend(self.model, self.settings, thinks=bool(thinks))
        return backend_for(self.model, self.settings, self.steering)

    def generate(
        self,
        keys: Sequence[str],
        requests: Sequence[Request],
        *,
        streams: Sequence[str] | None = None,
        rebuild: Rebuild = lambda *_: (),
        announce: Callable[[list[int]], None] = lambda missing: None,
        watch: Callable[[dict[int, Arrays]], None] = lambda rows: None,
    ) -> list[Arrays]:
        """A row for each request; one that failed `is_missing`. Each seed comes from its key.

        With `streams` it comes from those instead, so that other requests can have the same.
        `announce` is given the indices that the cache lacks, before they are generated. `watch`
        sees new replies by their index once they are cached, and may raise to end the work.
        """
        workspace, definition = self.workspace, self._definition()
        namespace = workspace.cache.namespace("traces", definition)
        # A failed request is made again by the next run, unless that may not ask anything.
        failures = workspace.cache.namespace("models", {"failures": definition})
        replies = _Replies(namespace.folder, failures.get(keys) if workspace.cache_only else {})

        def unfinished(key: str) -> Namespace:
            return workspace.cache.namespace("traces", definition | {"unfinished": key})

        def compute(missing: Mapping[str, int]) -> None:
            record_dtype(self.model, workspace.cache)
            wanted, has_any = list(missing), len(missing) < len(set(keys))
            # A server must pass a check before it is given prefixes, so it does work.
            has_any |= any(request.prefix for request in requests)
            announce(list(missing.values()))
            sources = ((streams or keys)[index] for index in missing.values())
            seeds = (int(digest(key, self.generation.seed), 16) % 2**31 for key in sources)
            asked = [replace(requests[missing[key]], seed=next(seeds)) for key in wanted]
            if isinstance(self.backend, LocalBackend):
                asked = [
                    replace(r, written=_written(unfinished(key), key))
                    for key, r in zip(wanted, asked, strict=True)
                ]
            with self._progress(len(asked)) as advance:
                for batch in self.backend.generate(asked, advance, self._layers):
                    done = {wanted[i]: r for i, r in batch.items() if isinstance(r, Completion)}
                    if rows := {key: _row(reply) for key, reply in done.items()}:
                        namespace.put(rows)
                        has_any = True
                    for index, reply in batch.items():
                        _keep_written(unfinished(wanted[index]), wanted[index], reply)
                    if captured := [
                        (trace, reply.captured)
                        for key, reply in done.items()
                        if reply.captured
                        for trace in rebuild(missing[key], rows[key], self._targets)
                    ]:
                        self._store_features(captured)
                    if causes := {
                        wanted[i]: {"cause": np.array([r.cause])}
                        for i, r in batch.items()
                        if isinstance(r, FailedRequest)
                    }:
                        failures.put(causes)
                        replies.failed.update(causes)
                    watch({missing[key]: row for key, row in rows.items()})
                    if not has_any and len(replies.failed) >= GIVE_UP_AFTER:
                        raise too_many_failed(
                            list(replies.failed.values()), len(replies.failed), self.generation
                        )

        return workspace.fetch(replies, keys, compute, what=self.what, worker=digest(definition))

    @contextmanager
    def _progress(self, n_requests: int) -> Iterator[Advance]:
        """A bar in tokens or, since a server tells of none until it has finished, in replies."""
        is_local, n_replies, n_tokens = isinstance(self.backend, LocalBackend), 0, 0
        total, unit = (0, "tokens") if is_local else (n_requests, self.what)
        with progress_bar("Generating", total, unit) as bar:

            def advance(n_finished: int, tokens: tuple[int, int] | None = None) -> None:
                nonlocal n_replies, n_tokens
                n_replies += n_finished
                done, expected = tokens or (n_tokens, None)
                if is_local:
                    bar(done - n_tokens, expected, f"{n_replies:,} of {n_requests:,} {self.what}")
                else:
                    bar(n_finished)
                n_tokens = done

            yield advance

    def _definition(self) -> dict[str, Any]:
        """All that a reply depends on, beside its request."""
        limit, temperature, top_p, top_k = self.settings.sampling()
        is_sampled = temperature > 0
        return {
            **self.backend.key(),
            "max_new_tokens": limit,
            "sampling": is_sampled and (temperature, top_p, self.settings.seed),
            **({"top_k": top_k} if is_sampled and top_k else {}),
            **({} if self.what == "traces" else {"what": self.what}),
        }

    @cached_property
    def _targets(self) -> list[FeatureTarget]:
        if self.spec is None:
            return []
        return targets(self.spec, self.model, self.workspace, is_generating=True)

    def _layers(self) -> set[int]:
        return {target.layer for target in self._targets}

    def _store_features(self, generated: list[tuple[Trace, CapturedActivations]]) -> None:
        from cotstates.cache.extraction import store_captured
        from cotstates.llm.loading import devices_of, load_network

        self.workspace.device = devices_of(load_network(self.model))
        store_captured(generated, self.model, self._targets)


def continue_prefixes(
    generator: CachedGenerator,
    prefixes: Sequence[TracePrefix],
    expected_tokens: Sequence[int],
    *,
    times: int = 1,
    rebuild: Rebuild = lambda *_: (),
    limits: Sequence[int] | None = None,
    report: bool = True,
    until: Callable[[str, str], bool] | None = None,
) -> list[Arrays]:
    """`times` continuations of each prefix in turn.

    `limits` replaces `max_new_tokens` for each prefix, and `expected_tokens` serves the estimate
    of the cost. With `report`, the run warns of the requests that failed. `until` is as for a
    `Request`, but is given the cue first. It is in no key, so it must always be the same.
    """
    requests, keys = [], []
    for index, prefix in enumerate(prefixes):
        (trace, end, cue), limit = prefix, int(limits[index]) if limits else None
        given = trace.user_message, trace.response, trace.token_ids, end, cue
        keys += [digest(*given, n, *([limit] if limit else [])) for n in range(times)]
        ends = partial(until, cue) if until else None
        request = Request(trace.user_message, 0, prefix=prefix, max_new_tokens=limit, until=ends)
        requests += [request] * times

    def announce(missing: list[int]) -> None:
        expected = sum(expected_tokens[index // times] for index in missing)
        most = sum(limits[index // times] for index in missing) if limits else None
        announce_cost(generator, len(missing), expected, most)

    rows = generator.generate(keys, requests, rebuild=rebuild, announce=announce)
    if report:
        report_missing(rows, generator)
    return rows


def continuation_settings(
    generation: Generation,
    temperature: float | Auto,
    traces: Sequence[Trace],
    model: Model,
    workspace: Workspace,
) -> Generation:
    """How to sample continuations of these traces. The model must be pinned."""
    thinks, recommended = thinking_profile(generation, model, workspace)
    if not thinks:  # its traces may show what its name and its template do not
        name = backend_for(model, generation).name
        own = [t for t in traces if thinks is None or names_one_model(t.model or "?", name)]
        thinks = traces_show_thinking(own, generation, model)
    if temperature == "auto":
        its_own = generation.sampling(recommended).temperature or recommended.temperature
        temperature = its_own if thinks else CONTINUATION_TEMPERATURE
    settings = replace(generation, temperature=temperature, samples=1)
    settings = settings.with_defaults(recommended if thinks else PAPER_SAMPLING)
    workspace.generation = workspace.generation or as_recorded(settings)
    return settings


def text_of(row: Arrays) -> str:
    """The text of a reply."""
    return row["text"].tobytes().decode()


def is_missing(row: Arrays) -> bool:
    """Whether the request got no response. Such a row has no text, and its `cause`."""
    return "cause" in row


def partial_thinking_of(row: Arrays) -> PartialThinking | None:
    """Whether the server hid the reply's thinking, or gave a summary of it."""
    kind = str(row["partial_thinking"][0])
    return cast(PartialThinking, kind) if kind else None


def too_many_failed(failed: list[Arrays], total: int, generation: Generation) -> CotstatesError:
    """The error that ends a run whose requests fail."""
    cause = failed[0]["cause"][0][:1000]
    if not isinstance(generation, ServerGeneration):
        return CotstatesError(cause)
    return CotstatesError(
        f"The server gave no response to {len(failed)} of {total} requests. The first cause: "
        f"{cause}\nIf it refuses a field, such as seed or top_k, leave that out "
        "with +generation.extra_body.seed=null. Finished replies are cached."
    )


def report_missing(rows: Sequence[Arrays], generator: CachedGenerator) -> None:
    """Warn of failed requests. They stop the run only if there is nothing else."""
    if not (failed := list(filter(is_missing, rows))):
        return
    if len(failed) == len(rows):
        raise too_many_failed(failed, len(rows), generator.generation)
    who = "server" if isinstance(generator.generation, ServerGeneration) else "model"
    generator.workspace.warn(
        f"The {who} gave no response to {len(failed)} of {len(rows)} {generator.what}, which are "
        "left out of every number. The same command asks for them again. The first cause: "
        f"{failed[0]['cause'][0][:300]}"
    )


def announce_cost(
    generator: CachedGenerator, n_replies: int, expected_tokens: float, most: int | None = None
) -> None:
    """Log how many tokens are about to be generated."""
    most = most or n_replies * generator.settings.sampling().max_new_tokens
    usual = f"about {expected_tokens:,.0f} tokens, and " if expected_tokens < most else ""
    log.info(
        f"Cost: {n_replies:,} {generator.what} to write, which is {usual}at most {most:,} tokens."
    )


@dataclass(frozen=True)
class _Replies(Namespace):
    """A namespace that also answers for failed requests, which it does not store."""

    failed: dict[str, Arrays] = field(default_factory=dict)

    def scan(self, keys: Collection[str]) -> Iterator[tuple[str, Arrays]]:
        blank = _row(Completion(text="", truncated=True))
        failed = {key: blank | self.failed[key] for key in keys if key in self.failed}
        for key, row in super().scan(keys):
            failed.pop(key, None)
            yield key, row
        yield from failed.items()


def _written(unfinished: Namespace, key: str) -> list[int]:
    """What a run that was stopped had written of a reply."""
    row = unfinished.get([key]).get(key)
    return row["token_ids"].tolist() if row else []


def _keep_written(unfinished: Namespace, key: str, reply: Reply) -> None:
    if isinstance(reply, Unfinished):
        unfinished.replace({key: {"token_ids": np.array(reply.written, np.int32)}})
    else:
        unfinished.replace({})


def _row(completion: Completion) -> Arrays:
    return {
        "text": np.frombuffer(completion.text.encode(errors="replace"), np.uint8),
        "token_ids": np.array(completion.token_ids, np.int32),
        "truncated": np.array([completion.truncated]),
        "resumed_at": np.array([completion.resumed_at]),
        "partial_thinking": np.array([completion.partial_thinking or ""]),
    }

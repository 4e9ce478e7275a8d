"""Questions -> traces."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

import numpy as np

from cotstates.arrays import Arrays
from cotstates.errors import CotstatesError, require
from cotstates.llm.local import LocalWriter
from cotstates.llm.server import ServerWriter
from cotstates.llm.settings import Generation, LocalGeneration, Model, ServerGeneration
from cotstates.llm.writer import Completion, Failure, Kept, Request, Writer
from cotstates.pipeline.cache import Shelf, digest
from cotstates.pipeline.editions import model_shelf, server_shelf
from cotstates.pipeline.pin import note_use, pin
from cotstates.pipeline.progress import progress_bar
from cotstates.pipeline.reading_plan import PAPER, Target, View, targets
from cotstates.pipeline.workspace import Workspace
from cotstates.traces.loading.datasets import Dataset
from cotstates.traces.records import Question, Trace

WRITERS: dict[type, Callable[[Model, Any], Writer]] = {
    LocalGeneration: LocalWriter,
    ServerGeneration: ServerWriter,
}
GIVE_UP_AFTER = 20
"""Failed requests, if not one has succeeded."""


@dataclass(frozen=True)
class _Replies(Shelf):
    """A shelf of traces that also answers for failed requests, which it does not store."""

    failed: dict[str, Arrays] = field(default_factory=dict)

    def get(self, keys: Collection[str]) -> dict[str, Arrays]:
        return {key: self.failed[key] for key in keys if key in self.failed} | super().get(keys)


def traces_of(
    dataset: Dataset, model: Model, generation: Generation, workspace: Workspace, view: View = PAPER
) -> list[Trace]:
    """The data set's own traces, or those that the model writes for its questions."""
    if not dataset.questions:
        return dataset.traces
    with workspace.timed("generation"):
        return write_responses(dataset.questions, model, generation, workspace, view)


def write_responses(
    questions: Sequence[Question],
    model: Model,
    generation: Generation,
    workspace: Workspace,
    view: View = PAPER,
) -> list[Trace]:
    """A local writer's states are measured for `view` as it writes, which saves reading."""
    require(type(generation) in WRITERS, f"{generation!r} is not a local or a server generation")
    model = pin(model, workspace)
    writer = WRITERS[type(generation)](model, generation)
    is_sampled = generation.temperature > 0
    definition = {
        **writer.key(),
        "max_new_tokens": generation.max_new_tokens,
        "sampling": is_sampled and (generation.temperature, generation.top_p, generation.seed),
    }
    if isinstance(generation, ServerGeneration):
        shelf = server_shelf(definition, workspace)
    else:
        shelf = model_shelf("writing", definition, model, workspace)
    asked = [(question, n) for question in questions for n in range(generation.samples)]
    keys = [digest(question.prompt, n) for question, n in asked]
    # A failed request is made again by the next run, unless that may not ask anything.
    failures = workspace.cache.shelf("models", {"failures": definition})
    replies = _Replies(shelf.folder, failures.get(keys) if workspace.cache_only else {})

    @cache
    def readings() -> list[Target]:
        return targets(view, model, workspace, is_writing=True)

    def measure(written: list[tuple[Trace, Kept]]) -> None:
        from cotstates.llm.loading import devices_of, load_network
        from cotstates.pipeline.reading_pass import shelve_kept

        workspace.device = devices_of(load_network(model))
        shelve_kept(written, model, readings())

    def compute(missing: Mapping[str, int]) -> None:
        note_use(model, workspace.cache)
        wanted = list(missing)
        requests = [
            Request(asked[i][0].prompt, seed=int(digest(key, generation.seed), 16) % 2**31)
            for key, i in missing.items()
        ]
        has_any = len(missing) < len(set(keys))
        with progress_bar("Generating (traces)", len(requests)) as advance:
            for batch in writer.write(requests, advance, lambda: {t.layer for t in readings()}):
                if rows := {
                    wanted[i]: _row(r) for i, r in batch.items() if isinstance(r, Completion)
                }:
                    shelf.put(rows)
                    has_any = True
                if kept := [
                    (_trace(asked[missing[wanted[i]]][0], rows[wanted[i]], writer.name), r.kept)
                    for i, r in batch.items()
                    if isinstance(r, Completion) and r.kept
                ]:
                    measure(kept)
                if causes := {
                    wanted[i]: {"cause": np.array([r.cause])}
                    for i, r in batch.items()
                    if isinstance(r, Failure)
                }:
                    failures.put(causes)
                    replies.failed.update(causes)
                if not has_any and len(replies.failed) >= GIVE_UP_AFTER:
                    raise _too_many(list(replies.failed.values()), len(replies.failed))

    rows = workspace.fetch(replies, keys, compute, what="traces", worker=digest(definition))
    answered = [(question, row) for (question, _), row in zip(asked, rows, strict=True)]
    _report_failures([(q, row) for q, row in answered if "cause" in row], len(rows), workspace)
    return [_trace(q, row, writer.name) for q, row in answered if "cause" not in row]


def _report_failures(
    failed: list[tuple[Question, Arrays]], total: int, workspace: Workspace
) -> None:
    if 2 * len(failed) > total:
        raise _too_many([row for _, row in failed], total)
    if failed:
        ids = list(dict.fromkeys(question.id for question, _ in failed))
        workspace.warn(
            f"The server gave no response to {len(failed)} of {total} requests, which are left out "
            f"of every number (ids {', '.join(ids[:5])}{', ...' * (len(ids) > 5)}). The same "
            f"command asks for them again. The first cause: {failed[0][1]['cause'][0][:300]}"
        )


def _too_many(failed: list[Arrays], total: int) -> CotstatesError:
    return CotstatesError(
        f"The server gave no response to {len(failed)} of {total} requests. The first cause: "
        f"{failed[0]['cause'][0][:1000]}\nIf it refuses a field, such as seed, leave that out with "
        "+generation.extra_body.seed=null. Finished traces are cached."
    )


def _row(completion: Completion) -> Arrays:
    return {
        "text": np.frombuffer(completion.text.encode(errors="replace"), np.uint8),
        "token_ids": np.array(completion.token_ids, np.int32),
        "truncated": np.array([completion.truncated]),
    }


def _trace(question: Question, row: Arrays, writer: str) -> Trace:
    token_ids = tuple(row["token_ids"].tolist()) or None
    return Trace(
        **asdict(question),
        response=row["text"].tobytes().decode(),
        truncated=bool(row["truncated"][0]),
        model=writer,
        token_ids=token_ids,
        tokenizer=writer if token_ids else None,
    )

"""Questions -> traces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cotstates.arrays import Arrays
from cotstates.cache import Shelf, digest
from cotstates.credentials import redact
from cotstates.llm.settings import (
    Completion,
    Generation,
    LocalGeneration,
    Model,
    Request,
    ServerGeneration,
)
from cotstates.stages.pin import identity, note_use, pin
from cotstates.stages.workspace import Workspace, progress_bar
from cotstates.traces.datasets import Dataset
from cotstates.traces.records import Question, Trace


def traces_of(
    dataset: Dataset, model: Model, generation: Generation, workspace: Workspace
) -> list[Trace]:
    """The data set's own traces, or those that the model writes for its questions."""
    if not dataset.questions:
        return dataset.traces
    with workspace.timed("generation"):
        return _write(dataset.questions, pin(model, workspace), generation, workspace)


def _write(
    questions: Sequence[Question], model: Model, generation: Generation, workspace: Workspace
) -> list[Trace]:
    writer: _LocalWriter | _ServerWriter
    if isinstance(generation, ServerGeneration):
        writer = _ServerWriter(generation.model or model.name, generation)
    else:
        assert isinstance(generation, LocalGeneration)
        writer = _LocalWriter(model, generation, workspace)
    is_sampled = generation.temperature > 0
    definition = {
        **writer.definition(),
        "max_new_tokens": generation.max_new_tokens,
        "sampling": is_sampled and (generation.temperature, generation.top_p, generation.seed),
    }
    shelf = workspace.cache.shelf("traces", definition)
    asked = [(question, n) for question in questions for n in range(generation.samples)]
    keys = [digest(question.prompt, n) for question, n in asked]

    def compute(missing: Mapping[str, int]) -> None:
        requests = [
            Request(asked[i][0].prompt, seed=int(digest(key, generation.seed), 16) % 2**31)
            for key, i in missing.items()
        ]
        writer.write(requests, list(missing), shelf)

    rows = workspace.fetch(shelf, keys, compute, what="traces", worker=digest(definition))
    return [_trace(q, row, writer.name) for (q, _), row in zip(asked, rows, strict=True)]


@dataclass(frozen=True)
class _LocalWriter:
    model: Model
    generation: LocalGeneration
    workspace: Workspace

    @property
    def name(self) -> str:
        name = self.model.name
        return Path(name).name if Path(name).is_absolute() else name

    def definition(self) -> dict[str, Any]:
        return {
            **identity(self.model),
            "prefill": self.generation.prefill_for(self.model),
            "repetition_penalty": self.generation.penalty_for(self.model),
        }

    def write(self, requests: Sequence[Request], keys: Sequence[str], shelf: Shelf) -> None:
        from cotstates.llm.generate import generate
        from cotstates.llm.loading import load_network, load_tokenizer

        tokenizer, network = load_tokenizer(self.model), load_network(self.model)
        note_use(self.model, self.workspace.cache)
        with progress_bar("Generating (traces)", len(requests)) as advance:
            for batch in generate(
                network,
                tokenizer,
                requests,
                self.generation,
                prefill=self.generation.prefill_for(self.model),
                repetition_penalty=self.generation.penalty_for(self.model),
                batch_tokens=self.model.batch_tokens,
                advance=advance,
            ):
                shelf.put({keys[i]: _row(completion) for i, completion in batch.items()})


@dataclass(frozen=True)
class _ServerWriter:
    name: str
    generation: ServerGeneration

    def definition(self) -> dict[str, Any]:
        return {"server": redact(str(self.generation.base_url)).rstrip("/"), "name": self.name}

    def write(self, requests: Sequence[Request], keys: Sequence[str], shelf: Shelf) -> None:
        from cotstates.llm.server import ask_server

        arrived: dict[str, Arrays] = {}

        def keep(index: int, completion: Completion) -> None:
            arrived[keys[index]] = _row(completion)
            advance(1)
            if len(arrived) >= self.generation.concurrency:
                shelf.put(arrived)
                arrived.clear()

        with progress_bar("Asking the server (traces)", len(requests)) as advance:
            try:
                ask_server(requests, self.generation, self.name, keep)
            finally:
                if arrived:
                    shelf.put(arrived)


def _row(completion: Completion) -> Arrays:
    return {
        "text": np.frombuffer(completion.text.encode(errors="replace"), np.uint8),
        "token_ids": np.array(completion.token_ids, np.int32),
        "truncated": np.array([completion.truncated]),
    }


def _trace(question: Question, row: Arrays, writer: str) -> Trace:
    token_ids = tuple(row["token_ids"].tolist()) or None
    return Trace(
        id=question.id,
        question=question.question,
        prompt=question.prompt,
        answer=question.answer,
        aliases=question.aliases,
        group=question.group,
        response=row["text"].tobytes().decode(),
        truncated=bool(row["truncated"][0]),
        model=writer,
        token_ids=token_ids,
        tokenizer=writer if token_ids else None,
    )

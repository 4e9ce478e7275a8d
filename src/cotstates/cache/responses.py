"""Questions -> traces, through the cache.

A model that is not known to think starts with the paper's settings. If its first replies show
thinking, that is recorded, and it starts again with the settings of a reasoning model.
"""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace

from cotstates.arrays import Arrays
from cotstates.cache.disk import digest
from cotstates.cache.features import PAPER, FeatureSpec
from cotstates.cache.generation import (
    CachedGenerator,
    announce_cost,
    is_missing,
    partial_thinking_of,
    text_of,
    too_many_failed,
)
from cotstates.cache.resolve import (
    as_recorded,
    has_auto,
    pin,
    record_thinking,
    thinking_profile,
    traces_show_thinking,
)
from cotstates.cache.workspace import Workspace
from cotstates.errors import CotstatesError
from cotstates.llm.backend import Request
from cotstates.llm.settings import Generation, Model, ServerGeneration
from cotstates.traces.loading.datasets import Dataset
from cotstates.traces.partial_thinking import describe_partial_thinking
from cotstates.traces.records import Question, Trace

log = logging.getLogger(__name__)

Asked = Sequence[tuple[Question, int]]
"""Questions, each with the number of its sample."""


class _ThinkingDetected(Exception):
    """The replies show that the model thinks, so the paper's settings do not suit it."""


def traces_of(
    dataset: Dataset,
    model: Model,
    generation: Generation,
    workspace: Workspace,
    spec: FeatureSpec = PAPER,
    *,
    is_shard: bool = False,
) -> list[Trace]:
    """The data set's own traces, or those that the model generates for its questions."""
    if not dataset.questions:
        return dataset.traces
    with workspace.timed("generation"):
        return generate_traces(
            dataset.questions, model, generation, workspace, spec, is_shard=is_shard
        )


def generate_traces(
    questions: Sequence[Question],
    model: Model,
    generation: Generation,
    workspace: Workspace,
    spec: FeatureSpec = PAPER,
    usual_tokens: float | None = None,
    *,
    is_shard: bool = False,
) -> list[Trace]:
    """`generation.samples` traces for each question, less those whose request failed.

    A local model extracts the features of `spec` as it generates, which saves a second pass. With
    a trace's `usual_tokens`, the cost is announced first. A shard's few requests may all fail.
    """
    generator = CachedGenerator(pin(model, workspace), generation, workspace, spec=spec)
    asked = [(question, n) for question in questions for n in range(generation.samples)]
    try:
        rows = _rows_detecting_thinking(generator, asked, usual_tokens)
    except _ThinkingDetected:
        record_thinking(generation, generator.model, workspace)
        rows = _rows_detecting_thinking(generator := replace(generator), asked, usual_tokens)

    workspace.generation = as_recorded(generator.settings)
    workspace.unanswered = {i: asked[i][0] for i, row in enumerate(rows) if is_missing(row)}
    if failed := list(filter(is_missing, rows)):
        if 2 * len(failed) > len(rows) and not is_shard:
            raise too_many_failed(failed, len(rows), generation)
        ids = list(dict.fromkeys(question.id for question in workspace.unanswered.values()))
        workspace.warn(
            f"The server gave no response to {len(failed)} of {len(rows)} requests, which are left "
            f"out of every number (ids {', '.join(ids[:5])}{', ...' * (len(ids) > 5)}). The same "
            f"command asks for them again. The first cause: {failed[0]['cause'][0][:300]}"
        )
    return _traces(generator, asked, dict(enumerate(rows)))


def _rows_detecting_thinking(
    generator: CachedGenerator, asked: Asked, usual_tokens: float | None
) -> list[Arrays]:
    """Generate with the resolved settings; raise `_ThinkingDetected` if they prove wrong."""
    generation, model, workspace = generator.generation, generator.model, generator.workspace
    if not has_auto(generation):
        return _rows(generator, asked, usual_tokens)
    thinks, recommended = thinking_profile(generation, model, workspace)
    if thinks:
        chosen = (f"{name}={value}" for name, value in as_recorded(generator.settings).items())
        log.info("%s thinks, so it writes with %s.", generator.backend.name, ", ".join(chosen))
    if thinks or generation.sampling(recommended) == generation.sampling():
        return _rows(generator, asked, usual_tokens)

    def try_thinking_settings(one: tuple[Question, int]) -> None:
        if thinks is None and isinstance(generation, ServerGeneration) and not workspace.cache_only:
            trial = replace(generator, generation=generation.with_defaults(recommended))
            _rows(trial, [one], None, detect_thinking=True)

    if generation.samples > 1 and generation.temperature == "auto" and asked:
        try_thinking_settings(asked[0])  # the paper's greedy decoding is about to be refused
    rows = _rows(generator, asked, usual_tokens, detect_thinking=True)
    cut_off = [i for i, row in enumerate(rows) if row["truncated"][0] and not is_missing(row)]
    if 2 * len(cut_off) > len(rows) and generation.max_new_tokens == "auto":
        # Where the template opens the thinking, only a reply that gets to close it has a tag.
        try_thinking_settings(asked[cut_off[0]])
    return rows


def _rows(
    generator: CachedGenerator,
    asked: Asked,
    usual_tokens: float | None,
    *,
    detect_thinking: bool = False,
) -> list[Arrays]:
    is_first = True

    def announce(missing: list[int]) -> None:
        if usual_tokens:
            announce_cost(generator, len(missing), len(missing) * usual_tokens)

    def watch(rows: dict[int, Arrays]) -> None:
        traces = _traces(generator, asked, rows)
        _require_whole_thinking(traces, generator)
        if detect_thinking and traces_show_thinking(traces, generator.generation, generator.model):
            raise _ThinkingDetected

    def watch_the_first(rows: dict[int, Arrays]) -> None:
        """Later batches may be small, and are judged with all the rest."""
        nonlocal is_first
        if rows and is_first:
            is_first = False
            watch(rows)

    rows = generator.generate(
        [digest(question.prompt, n) for question, n in asked],
        [Request(question.prompt, 0) for question, _ in asked],
        rebuild=lambda index, row, _: _traces(generator, asked, {index: row}),
        announce=announce,
        watch=watch_the_first,
    )
    watch(dict(enumerate(rows)))
    return rows


def _require_whole_thinking(traces: Sequence[Trace], generator: CachedGenerator) -> None:
    settings = generator.generation
    is_allowed = isinstance(settings, ServerGeneration) and settings.partial_thinking
    if not is_allowed and (
        kinds := describe_partial_thinking(trace.partial_thinking for trace in traces)
    ):
        raise CotstatesError(
            f"Of {len(traces)} replies from {generator.backend.name}, {kinds}, so they are not its "
            "chain of thought. To analyse the text that was returned all the same, set "
            "generation.partial_thinking=true."
        )


def _traces(generator: CachedGenerator, asked: Asked, rows: dict[int, Arrays]) -> list[Trace]:
    name = generator.backend.name
    return [trace_from(asked[i][0], row, name) for i, row in rows.items() if not is_missing(row)]


def trace_from(question: Question, row: Arrays, model_name: str) -> Trace:
    """The trace of a question and the reply to it."""
    token_ids = tuple(row["token_ids"].tolist()) or None
    return Trace(
        **asdict(question),
        response=text_of(row),
        truncated=bool(row["truncated"][0]),
        model=model_name,
        token_ids=token_ids,
        tokenizer=model_name if token_ids else None,
        partial_thinking=partial_thinking_of(row),
    )

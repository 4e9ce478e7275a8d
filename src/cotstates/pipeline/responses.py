"""Questions -> traces."""

from collections.abc import Sequence
from dataclasses import asdict

from cotstates.arrays import Arrays
from cotstates.llm.settings import Generation, Model
from cotstates.llm.writer import Push, Request
from cotstates.pipeline.cache import digest
from cotstates.pipeline.pin import pin
from cotstates.pipeline.reading_plan import PAPER, View
from cotstates.pipeline.resuming import announce_cost
from cotstates.pipeline.workspace import Workspace
from cotstates.pipeline.writing import Writing, text_of
from cotstates.traces.loading.datasets import Dataset
from cotstates.traces.records import Question, Trace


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
    push: Push | None = None,
    usual_tokens: float | None = None,
) -> list[Trace]:
    """A local writer's states are measured for `view` as it writes, which saves reading.

    With a trace's `usual_tokens`, the cost is announced first.
    """
    writing = Writing(pin(model, workspace), generation, workspace, push=push, view=view)
    asked = [(question, n) for question in questions for n in range(generation.samples)]
    name = writing.writer.name

    def announce(missing: list[int]) -> None:
        if usual_tokens:
            announce_cost(writing, len(missing), len(missing) * usual_tokens)

    rows = writing.replies(
        [digest(question.prompt, n) for question, n in asked],
        [Request(question.prompt, 0) for question, _ in asked],
        rebuild=lambda index, row, _: [_trace(asked[index][0], row, name)],
        announce=announce,
    )
    answered = [(question, row) for (question, _), row in zip(asked, rows, strict=True)]
    if failed := [(question, row) for question, row in answered if "cause" in row]:
        ids = list(dict.fromkeys(question.id for question, _ in failed))
        workspace.warn(
            f"The server gave no response to {len(failed)} of {len(rows)} requests, which are left "
            f"out of every number (ids {', '.join(ids[:5])}{', ...' * (len(ids) > 5)}). The same "
            f"command asks for them again. The first cause: {failed[0][1]['cause'][0][:300]}"
        )
    return [_trace(question, row, name) for question, row in answered if "cause" not in row]


def _trace(question: Question, row: Arrays, writer: str) -> Trace:
    token_ids = tuple(row["token_ids"].tolist()) or None
    return Trace(
        **asdict(question),
        response=text_of(row),
        truncated=bool(row["truncated"][0]),
        model=writer,
        token_ids=token_ids,
        tokenizer=writer if token_ids else None,
    )

"""Generate traces under steering vectors, through the cache."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from cotstates.analyses.inputs import Job
from cotstates.cache.disk import digest
from cotstates.cache.generation import CachedGenerator, announce_cost
from cotstates.cache.responses import trace_from
from cotstates.llm.backend import Request, SteeringVector
from cotstates.traces.records import Question, Trace

MOST_GROWTH = 3
"""A steered trace is cut off at so many times its twin's length: a broken one may never end."""
LEAST_LIMIT = 512


class Asked(NamedTuple):
    """One trace to write."""

    question: Question
    sample: int
    limit: int
    """The most tokens that it may have."""
    usual_tokens: int
    """For the estimate of the cost."""


def beside_twins(job: Job, twins: Sequence[Trace], limit: int) -> list[Asked]:
    """The job's questions again, each bounded by its unsteered trace as well as by `limit`."""
    samples = range(job.generation.samples)
    pairs = [(question, sample) for question in job.dataset.questions for sample in samples]
    lengths = [len(twin.token_ids or ()) for twin in twins]
    return [
        Asked(*pair, min(limit, max(LEAST_LIMIT, MOST_GROWTH * n)), n)
        for pair, n in zip(pairs, lengths, strict=True)
    ]


def generate_steered(
    generator: CachedGenerator, asked: Sequence[Asked], vectors: Sequence[SteeringVector | None]
) -> list[list[Trace]]:
    """For each vector, a trace for each of `asked`. All of them share the model's batches.

    A trace has the random stream of its unsteered twin, so only the vector sets them apart.
    """
    every = [(one, vector) for vector in vectors for one in asked]
    streams = [digest(one.question.prompt, one.sample) for one, _ in every]

    def announce(missing: list[int]) -> None:
        rows = [every[index][0] for index in missing]
        usual, most = sum(one.usual_tokens for one in rows), sum(one.limit for one in rows)
        announce_cost(generator, len(rows), usual, most)

    rows = generator.generate(
        [
            digest(stream, one.limit, _key(vector))
            for stream, (one, vector) in zip(streams, every, strict=True)
        ],
        [
            Request(one.question.prompt, 0, max_new_tokens=one.limit, steering=vector)
            for one, vector in every
        ],
        streams=streams,
        announce=announce,
    )
    name = generator.backend.name
    traces = [
        trace_from(one.question, row, name) for (one, _), row in zip(every, rows, strict=True)
    ]
    return [traces[at : at + len(asked)] for at in range(0, len(traces), len(asked))]


def _key(steering: SteeringVector | None) -> object:
    return steering and [steering.layer, sha256(steering.vector.tobytes()).hexdigest()]

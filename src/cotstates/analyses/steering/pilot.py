"""Find the strongest push that leaves the text fluent, from a few short traces at each strength.

The pilot looks at fluency alone, never at states, lengths or answers, so choosing by it does not
flatter an effect.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import pandas as pd

from cotstates.analyses.steering.fluency import opening_logprobs
from cotstates.analyses.steering.generation import Asked, generate_steered
from cotstates.cache.generation import CachedGenerator
from cotstates.errors import require
from cotstates.llm.backend import SteeringVector
from cotstates.traces.records import Question, Trace

log = logging.getLogger(__name__)

N_QUESTIONS, N_TOKENS = 4, 160
FIRST, WEAKER, STRONGER = (0.5, 1.0, 2.0), (0.125, 0.25), (4.0, 8.0)
"""The strengths that are tried together: the first ones, and then those beyond if need be."""
MOST_LOGPROB_DROP = 0.4
"""Nats a token, against the unsteered traces."""
MOST_REPEAT_RISE = 0.2
"""In the share of tokens that end a run of `NGRAM` which the trace already has. Repeated text is
likely text, so its log-probability would pass it."""
NGRAM = 4
LEAST_LENGTH = 1 / 3
"""As a share of the unsteered traces' tokens."""


def run_pilot(
    generator: CachedGenerator, earlier: Sequence[Trace], unit: SteeringVector, sign: int
) -> tuple[float, pd.DataFrame]:
    """The strength for this vector, and the table `steering_pilot`.

    It asks the earlier run's last questions, so every shard and every later run finds the same.
    """
    last = list({trace.user_message: trace for trace in earlier}.values())[-N_QUESTIONS:]
    limit = min(N_TOKENS, generator.settings.sampling().max_new_tokens)
    asked = [
        Asked(Question(id="", question=t.question, prompt=t.user_message), 0, limit, limit)
        for t in last
    ]
    generator, tried = replace(generator, what="pilot traces"), dict[float, dict[str, float]]()

    def are_fluent(sizes: Sequence[float]) -> list[bool]:
        new = [size for size in (0.0, *sizes) if size not in tried]
        vectors = [unit._replace(vector=sign * s * unit.vector) if s else None for s in new]
        for size, traces in zip(new, generate_steered(generator, asked, vectors), strict=True):
            tried[size] = _measure(traces, generator)
        return [is_fluent(tried[size], tried[0]) for size in sizes]

    strength = sign * strongest_fluent(are_fluent)
    log.info(f"The pilot chose strength {strength:g}.")
    rows = [
        {"strength": sign * size or 0.0, **row, "fluent": is_fluent(row, tried[0])}
        for size, row in sorted(tried.items())
    ]
    return strength, pd.DataFrame(rows)


def strongest_fluent(are_fluent: Callable[[Sequence[float]], Sequence[bool]]) -> float:
    """The strongest size under which all are fluent, with room to spare for long traces.

    Sizes double until one fails. The last to pass is taken if half as much again passes too, and
    otherwise three quarters of it.
    """
    found = dict(zip(FIRST, are_fluent(FIRST), strict=True))
    if more := STRONGER if all(found.values()) else () if found[FIRST[0]] else WEAKER:
        found |= zip(more, are_fluent(more), strict=True)
    fails = min((size for size, passes in found.items() if not passes), default=float("inf"))
    passed = max((size for size in found if size < fails), default=0.0)
    require(
        passed,
        f"In a pilot, even a strength of {WEAKER[0]} garbled the text, so this vector cannot steer "
        "the model. Try another state, or a first run with another embedding.layer.",
    )
    return passed if are_fluent([1.5 * passed])[0] else 0.75 * passed


def is_fluent(steered: dict[str, float], unsteered: dict[str, float]) -> bool:
    """Whether the text is about as likely, as varied and as long as without the vector."""
    return (
        steered["logprob"] >= unsteered["logprob"] - MOST_LOGPROB_DROP
        and steered["repeat_share"] <= unsteered["repeat_share"] + MOST_REPEAT_RISE
        and steered["n_tokens"] >= LEAST_LENGTH * unsteered["n_tokens"]
    )


def repeat_share(texts: Sequence[Sequence[int]]) -> float:
    """The share of these texts' n-grams of tokens that their own text already has."""
    grams = [[tuple(ids[at - NGRAM : at]) for at in range(NGRAM, len(ids) + 1)] for ids in texts]
    return sum(len(each) - len(set(each)) for each in grams) / max(sum(map(len, grams)), 1)


def _measure(traces: Sequence[Trace], generator: CachedGenerator) -> dict[str, float]:
    logprobs, sizes = opening_logprobs(traces, generator.model, generator.workspace)
    ids = [trace.token_ids or () for trace in traces]
    return {
        "n_tokens": sum(map(len, ids)),
        "logprob": float(logprobs.sum() / sizes.sum()) if sizes.any() else float("nan"),
        "repeat_share": repeat_share(ids),
    }

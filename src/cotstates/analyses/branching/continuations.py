"""Sample continuations from each point of a trace, and label the first step of each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cotstates.analyses.branching.next_state import NO_STEP
from cotstates.analyses.interventions.points import Points
from cotstates.arrays import Arrays, Bools, Floats, Ints
from cotstates.cache.features import FeatureSpec, FeatureTarget
from cotstates.cache.generation import (
    CachedGenerator,
    continuation_settings,
    continue_prefixes,
    is_missing,
    text_of,
)
from cotstates.cache.steps import build_corpus, extract_features
from cotstates.cache.workspace import Workspace
from cotstates.interventions.settings import Branch
from cotstates.llm.backend import TracePrefix
from cotstates.llm.settings import Generation
from cotstates.result.method import Method
from cotstates.states.labelling import assign_states
from cotstates.support.mappings import unprefixed
from cotstates.traces.corpus import Corpus
from cotstates.traces.records import Trace
from cotstates.traces.segmentation.split import Segmentation

_GIVEN_STEPS = Segmentation()
"""Leaves a trace's given steps as they are."""


class Continuations(NamedTuple):
    """What the model generated from some points, with a row for each continuation."""

    texts: list[str]
    """What is new in each continuation: all of the first point's, then the second's."""
    whole: list[Trace]
    """Each as a whole response, ungraded."""
    is_missing: Bools
    """Those that the server refused. As a whole response, each is cut off at once."""
    with_next: Ints
    """Those that have a next step."""
    next_steps: Corpus | None
    """For each of those: all before the point as one step, the next step, and a word more."""
    features: Floats
    """Those of the steps in `next_steps`."""


def around_steps(points: Points, branch: Branch) -> Points:
    """Of all the points of some traces, those before and after the steps that are to be tested."""
    is_kept = np.zeros(len(points.step), bool)
    for span in points.spans:
        n_steps = span.stop - span.start - 1
        n_tested = min(branch.steps or n_steps, n_steps)
        before = span.start + ((np.arange(n_tested) + 0.5) * n_steps / n_tested).astype(int)
        is_kept[before] = is_kept[before + 1] = True
    return points.only(is_kept)


def sample_continuations(
    points: Points, branch: Branch, method: Method, generation: Generation, workspace: Workspace
) -> Continuations:
    """Sample `branch.rollouts` from each point, and take the features of their first steps."""
    n, spec = branch.rollouts, FeatureSpec(_GIVEN_STEPS, method.embedding)
    prefixes = list(map(TracePrefix, points.traces, points.offsets))

    def cut(index: int, row: Arrays, segmentation: Segmentation) -> Trace | None:
        whole, at = _continued(prefixes[index // n].trace, row), int(row["resumed_at"][0])
        has_next = points.step[index // n] and not is_missing(row)
        return _to_next_step(whole, at, segmentation) if has_next else None

    def rebuild(index: int, row: Arrays, targets: Sequence[FeatureTarget]) -> list[Trace]:
        segmentations = {method.segmentation, *(target.segmentation for target in targets)}
        return list({trace for each in segmentations if (trace := cut(index, row, each))})

    every = points.corpus.traces
    sampling = continuation_settings(generation, branch.temperature, every, method.model, workspace)
    generator = CachedGenerator(method.model, sampling, workspace, "continuations", spec=spec)
    left = (points.trace_tokens - points.tokens).tolist()
    # The whole response has the same limit from every point, and enough to pass the trace's end.
    total_limit = np.maximum(sampling.sampling().max_new_tokens, 2 * points.trace_tokens)
    limits = (total_limit - points.tokens).tolist()
    rows = continue_prefixes(generator, prefixes, left, times=n, rebuild=rebuild, limits=limits)

    cuts = {i: trace for i, row in enumerate(rows) if (trace := cut(i, row, method.segmentation))}
    traces = list(cuts.values())
    splits = list(map(_GIVEN_STEPS.split, traces))
    extracted = extract_features(traces, splits, method.model, spec, workspace)
    return Continuations(
        texts=list(map(text_of, rows)),
        whole=[_continued(prefixes[i // n].trace, row) for i, row in enumerate(rows)],
        is_missing=np.array(list(map(is_missing, rows)), bool),
        with_next=np.array(list(cuts), int),
        next_steps=build_corpus(traces, splits, extracted.step_sizes) if cuts else None,
        features=extracted.features,
    )


def next_states(sampled: Continuations, method: Method, fitted: Arrays) -> Ints:
    """The state of each continuation's first step, by the run's own states."""
    states = np.full(len(sampled.texts), NO_STEP)
    if (corpus := sampled.next_steps) is not None:
        vectors = method.embedding.vectors(
            sampled.features, corpus, unprefixed("embedding", fitted)
        )
        assigned = assign_states(unprefixed("states", fitted), vectors, corpus).clusters
        is_whole = corpus.lengths == [len(trace.steps or ()) for trace in corpus.traces]
        states[sampled.with_next[is_whole]] = assigned[corpus.first_row[is_whole] + 1]
    return states


def _continued(trace: Trace, row: Arrays) -> Trace:
    """The trace up to the point, and then the continuation."""
    return Trace(
        question=trace.question,
        prompt=trace.prompt,
        answer=trace.answer,
        aliases=trace.aliases,
        response=trace.response[: int(row["resumed_at"][0])] + text_of(row),
        truncated=bool(row["truncated"][0]),
    )


def _to_next_step(whole: Trace, at: int, segmentation: Segmentation) -> Trace | None:
    """The trace up to the end of the first step that starts after the character `at`.

    None if the continuation ends at once, or is cut off before its first step ends.
    """
    text = whole.response
    start = len(text) - len(text[at:].lstrip())
    end = next((edge for edge in segmentation.split(whole).edges if edge > start), None)
    if end is None or (end == len(text) and whole.truncated) or not text[:start].strip():
        return None
    # The following word decides which token holds the space before it.
    word = text[end:].split(maxsplit=1)[:1]
    stop = text.index(word[0], end) + len(word[0]) if word else len(text)
    steps = (text[:start], text[start:end], *word)
    return Trace(question=whole.question, prompt=whole.prompt, response=text[:stop], steps=steps)

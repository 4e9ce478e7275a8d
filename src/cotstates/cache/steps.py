"""Traces -> steps, with the token count and the features of each, through the cache."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cotstates.arrays import Arrays, Floats, Ints
from cotstates.cache.disk import digest
from cotstates.cache.features import FeatureSpec, feature_key, feature_namespace
from cotstates.cache.reader import Passage, stream_reader_vectors
from cotstates.cache.workspace import Workspace
from cotstates.embedding.base import Embedding
from cotstates.errors import require
from cotstates.llm.settings import Model
from cotstates.support.notes import Note
from cotstates.traces.calls import with_turns
from cotstates.traces.corpus import Corpus
from cotstates.traces.extra_fields import step_fields
from cotstates.traces.records import Trace
from cotstates.traces.segmentation.split import Segmentation, Split, segmentation_summary

log = logging.getLogger(__name__)

STEPS_A_BATCH = 2000


@dataclass(frozen=True, kw_only=True)
class StepFeatures:
    """The features of every step of some traces."""

    step_sizes: Sequence[Ints]
    """For each trace, the tokens in each step as it was split; some may have none."""
    features: Floats
    """(n_steps, width) a row for each step that has tokens."""
    n_windowed: int
    """Traces that were too long to read at once."""


class StepBatch(NamedTuple):
    """The steps of some whole traces."""

    rows: Ints
    """Their places among the steps of all traces."""
    corpus: Corpus
    features: Floats


@dataclass(frozen=True, kw_only=True)
class Steps:
    """The steps of a run's traces, their features, and what there is to report of them."""

    corpus: Corpus
    features: Floats
    """(n_steps, width); empty if they are left to `batches`."""
    metrics: dict[str, float]
    warnings: list[str]
    batches: Callable[[], Iterator[StepBatch]]
    """Reads the features from the cache for a few traces at a time, in any order."""


def read_steps(
    traces: Sequence[Trace],
    model: Model,
    segmentation: Segmentation,
    embedding: Embedding,
    workspace: Workspace,
    *,
    in_batches: bool = False,
) -> Steps:
    """Split traces into steps and extract their features. The model must be pinned."""
    with workspace.timed("segmentation"):
        splits = [segmentation.split(trace) for trace in traces]
        by_rule, lines, warnings = segmentation_summary(traces, splits)
    for line in lines:
        log.debug(line)
    require(any(split.starts for split in splits), " ".join(["No trace has any text.", *warnings]))
    source = _Source(traces, splits, model, FeatureSpec(segmentation, embedding), workspace)
    with workspace.timed("reading"):
        extracted = source.read(with_features=not in_batches)
        corpus = build_corpus(traces, splits, extracted.step_sizes)

    warnings += step_fields(traces)[1]
    n_dropped = len(traces) - len(corpus.traces)
    if n_dropped:
        warnings.append(f"{n_dropped} of {len(traces)} traces have no tokens and are left out.")
    if extracted.n_windowed:
        warnings.append(
            Note(
                f"{extracted.n_windowed} of {len(traces)} traces were longer than model.window, "
                "and were read in overlapping windows."
            )
        )
    n_split = sum(len(sizes) for sizes in extracted.step_sizes if sizes.any())
    counts = {
        "n_traces": len(corpus.traces),
        "n_steps": corpus.n_steps,
        "n_tokens": int(corpus.n_tokens.sum()),
        "n_dropped": n_dropped,
        "n_merged_steps": n_split - corpus.n_steps,
        "n_windowed": extracted.n_windowed,
        "n_truncated": sum(bool(trace.truncated) for trace in traces),
    }
    return Steps(
        corpus=corpus,
        features=extracted.features,
        metrics={**counts, **by_rule},
        warnings=warnings,
        batches=partial(source.batches, extracted.step_sizes),
    )


def extract_features(
    traces: Sequence[Trace],
    splits: Sequence[Split],
    model: Model,
    spec: FeatureSpec,
    workspace: Workspace,
) -> StepFeatures:
    """The features of these traces. The model runs only on those that the cache lacks.

    The model must be pinned, and `splits` are those of the spec's segmentation.
    """
    return _Source(traces, splits, model, spec, workspace).read(with_features=True)


def cache_features(
    traces: Sequence[Trace],
    splits: Sequence[Split],
    model: Model,
    spec: FeatureSpec,
    workspace: Workspace,
) -> Sequence[Ints]:
    """As `extract_features`, but they only go into the cache. Returns the `step_sizes`."""
    source = _Source(traces, splits, model, spec, workspace)
    step_sizes = source.read(with_features=False).step_sizes
    if spec.embedding.reader:
        deque(source.features(step_sizes), maxlen=0)
    return step_sizes


class _Source(NamedTuple):
    """Where the features of some traces come from: the cache, and behind it the model."""

    traces: Sequence[Trace]
    splits: Sequence[Split]
    model: Model
    spec: FeatureSpec
    workspace: Workspace

    def read(self, *, with_features: bool) -> StepFeatures:
        sizes, features, n_windowed = dict[int, Ints](), dict[int, Floats](), 0
        for index, row in self._rows():
            sizes[index] = row["step_sizes"]
            n_windowed += int(row["n_windows"][0] > 1)
            if with_features and len(row["features"]):
                features[index] = row["features"]
        step_sizes = [sizes[index] for index in range(len(self.traces))]
        if with_features and self.spec.embedding.reader:
            features = dict(self.features(step_sizes))
        return StepFeatures(
            step_sizes=step_sizes,
            features=_joined([features[index] for index in sorted(features)]),
            n_windowed=n_windowed,
        )

    def features(self, step_sizes: Sequence[Ints]) -> Iterator[tuple[int, Floats]]:
        """The index and the features of each trace that has tokens, as they are stored."""
        if not self.spec.embedding.reader:
            yield from ((i, row["features"]) for i, row in self._rows() if step_sizes[i].any())
            return
        indices, passages = [], []
        for index, (trace, split) in enumerate(zip(self.traces, self.splits, strict=True)):
            if (sizes := step_sizes[index]).any():
                before = trace.response[: split.edges[0]]
                indices.append(index)
                passages.append(Passage(trace.question, before, _texts(trace, split, sizes)))
        found = stream_reader_vectors(passages, self.model, self.spec.embedding, self.workspace)
        yield from ((indices[at], vectors) for at, vectors in found)

    def batches(self, step_sizes: Sequence[Ints]) -> Iterator[StepBatch]:
        starts = np.cumsum([0, *map(np.count_nonzero, step_sizes)])
        stream = self.features(step_sizes)
        while True:
            found, n_steps = dict[int, Floats](), 0
            with self.workspace.timed("reading"):
                for index, features in stream:
                    found[index] = features
                    if (n_steps := n_steps + starts[index + 1] - starts[index]) >= STEPS_A_BATCH:
                        break
            if not (indices := sorted(found)):
                return
            yield StepBatch(
                np.concatenate([np.arange(starts[i], starts[i + 1]) for i in indices]),
                build_corpus(
                    [self.traces[i] for i in indices],
                    [self.splits[i] for i in indices],
                    [step_sizes[i] for i in indices],
                ),
                _joined([found[i] for i in indices]),
            )

    def _rows(self) -> Iterator[tuple[int, Arrays]]:
        traces, splits, model, spec, workspace = self
        keys = [feature_key(t, s.edges, model) for t, s in zip(traces, splits, strict=True)]

        def compute(missing: Mapping[str, int]) -> None:
            from cotstates.cache.extraction import extract_and_store

            edges = [splits[i].edges for i in missing.values()]
            extract_and_store([traces[i] for i in missing.values()], edges, model, spec, workspace)

        namespace = feature_namespace(model, spec.embedding, workspace)
        worker = digest(model.identity())
        return workspace.stream(namespace, keys, compute, what="readings", worker=worker)


def _joined(features: Sequence[Floats]) -> Floats:
    filled = [each for each in features if len(each)]
    return np.concatenate(filled) if filled else np.empty((0, 0), np.float32)


def build_corpus(
    traces: Sequence[Trace], splits: Sequence[Split], step_sizes: Sequence[Ints]
) -> Corpus:
    """Drop traces with no tokens, and merge a step with none into the one that holds its token."""
    kept, lengths = [], []
    texts: list[str] = []
    labels: list[str | None] = []
    given, _ = step_fields(traces)
    fields: dict[str, list[Any]] = {name: [] for name in given}
    for index, (trace, split, sizes) in enumerate(zip(traces, splits, step_sizes, strict=True)):
        with_tokens = np.flatnonzero(sizes).tolist()
        if not with_tokens:
            continue
        kept.append(trace)
        lengths.append(len(with_tokens))
        texts += _texts(trace, split, sizes)
        labels += [
            (trace.step_labels and trace.step_labels[split.first_step + step]) or None
            for step in with_tokens
        ]
        for name, lists in given.items():
            items = lists[index]
            fields[name] += [items and items[split.first_step + step] for step in with_tokens]
    require(kept, f"None of the {len(traces)} traces has any text to analyse")
    n_tokens = np.concatenate(step_sizes).astype(np.int64)
    corpus = Corpus(
        traces=kept,
        lengths=np.array(lengths),
        texts=texts,
        n_tokens=n_tokens[n_tokens > 0],
        labels=labels,
        step_fields=fields,
    )
    starts = [
        split.edges[0] for split, sizes in zip(splits, step_sizes, strict=True) if sizes.any()
    ]
    return with_turns(corpus, starts)


def _texts(trace: Trace, split: Split, sizes: Ints) -> list[str]:
    """The steps that have tokens, each with any before it that have none."""
    edges = split.edges
    merged = [edges[0], *(edges[step + 1] for step in np.flatnonzero(sizes)[:-1]), edges[-1]]
    return [trace.response[start:stop] for start, stop in pairwise(merged)]

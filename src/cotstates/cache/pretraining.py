"""Fit a labeller on its own training set, once for each reader and embedding."""

import io
import logging
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from cotstates.cache.disk import digest
from cotstates.cache.features import FeatureSpec
from cotstates.cache.reader import READING_VERSION
from cotstates.cache.steps import build_corpus, extract_features
from cotstates.cache.workspace import Workspace
from cotstates.embedding.auxiliary import PrefixActivations, TokenScores
from cotstates.result.method import Method
from cotstates.states.base import EmbeddedSteps, FittedStates, Labeller, TrainingSet
from cotstates.states.labelling import Pretrained
from cotstates.states.training_steps import was_trained_on
from cotstates.support.mappings import prefixed, unprefixed
from cotstates.support.notes import Note
from cotstates.traces.corpus import Corpus
from cotstates.traces.segmentation.split import Segmentation

log = logging.getLogger(__name__)

_PRECISION_KEYS = ("dtype", "int8")


def load_pretrained(method: Method, workspace: Workspace) -> Pretrained | None:
    """The method's labeller as shipped, cached or fitted now. The model must be pinned.

    None if it has no training set, and so is fitted on each run.
    """
    method = replace(method, clustering=method.clustering.for_embedding(method.embedding))
    if states := method.clustering.pretrained():
        return Pretrained({}, states)
    if method.clustering.training_set() is None:
        return None
    key = pretrained_key(method)
    precision = {k: v for k, v in method.model.identity().items() if k in _PRECISION_KEYS}
    namespace = workspace.cache.namespace("readings", {"pretrained": key, **precision})
    if cached := namespace.get([key]):
        data = cached[key]["npz"].tobytes()
    else:
        data = pretrain(method, workspace)
        namespace.put({key: {"npz": np.frombuffer(data, np.uint8)}})
    arrays = dict(np.load(io.BytesIO(data)))
    return Pretrained(
        unprefixed("embedding", arrays), FittedStates.restore(unprefixed("states", arrays))
    )


def without_training_labels(
    labeller: Labeller, fitted: FittedStates, corpus: Corpus, steps: pd.DataFrame
) -> tuple[Corpus, list[str]]:
    """The corpus without the labels of questions in the training set, and a warning if it had any.

    Those would leak into `role_ami`. `steps` is the corpus as a run's table.
    """
    if labeller.reads_step_labels or not any(corpus.labels):
        return corpus, []
    examples = (labeller.training_set() or TrainingSet([], None)).traces
    trained = {example.question.strip() for example in examples}
    if examples:  # shipped weights also learnt from real steps, of which they keep fingerprints
        known = corpus.trace_index[was_trained_on(fitted, steps, corpus.traces, lone=False)]
        trained |= {
            corpus.traces[at].question.strip() for at in known if corpus.traces[at].step_labels
        }
    leaks = np.array([bool(t.step_labels) and t.question.strip() in trained for t in corpus.traces])
    if not leaks.any():
        return corpus, []
    by_step = zip(corpus.labels, leaks[corpus.trace_index], strict=True)
    return replace(corpus, labels=[None if leak else label for label, leak in by_step]), [
        Note(
            f"The labels of {leaks.sum()} traces are left out of role_ami, since their questions "
            "are among the taxonomy's examples."
        )
    ]


def pretrained_key(method: Method) -> str:
    """All that defines the fit but the model's precision, which moves it only by rounding."""
    examples, identity = _training_set(method)
    texts = [(t.question, t.response, t.steps, t.step_labels) for t in examples]
    stored, extractor = method.stored(), method.embedding.extractor()
    reader = {k: v for k, v in stored["model"].items() if v and k not in _PRECISION_KEYS}
    reading = READING_VERSION if method.embedding.reader else extractor and extractor.key
    return digest(reader, stored["embedding"], reading, texts, identity)


def pretrain(method: Method, workspace: Workspace) -> bytes:
    """Fit the embedding and the labeller on the training set. Returns an .npz file of both."""
    examples = _training_set(method).traces
    log.info("Learning the roles from %d example traces; this is cached.", len(examples))
    spec = FeatureSpec(Segmentation(), method.embedding)
    splits = [spec.segmentation.split(trace) for trace in examples]
    # Token scores and prefix activations are only ever asked of the run's own traces.
    others = [
        each for each in workspace.upcoming if not isinstance(each, TokenScores | PrefixActivations)
    ]
    alone = replace(workspace, read_ahead="none", upcoming=others)
    extracted = extract_features(examples, splits, method.model, spec, alone)
    corpus = build_corpus(examples, splits, extracted.step_sizes)
    basis = method.embedding.fit(extracted.features, corpus)
    vectors = method.embedding.vectors(extracted.features, corpus, basis)
    with threadpool_limits(1):  # threads would add up in an order that varies
        states = method.clustering.fit(EmbeddedSteps.of(corpus, vectors), method.seed)
    arrays = prefixed("embedding", basis) | prefixed("states", states.arrays())
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def _training_set(method: Method) -> TrainingSet:
    return method.clustering.training_set() or TrainingSet([], None)

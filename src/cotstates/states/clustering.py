"""The clusterings, and the states that they give."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from cotstates.arrays import Floats, Ints
from cotstates.chain.sequences import Sequences
from cotstates.states.base import AUTO_RANGE, Clustering
from cotstates.states.fitted import FittedStates, StepVectors
from cotstates.states.supervised import Labels, Probe
from cotstates.states.taxonomy.named import Taxonomy
from cotstates.states.unsupervised import GaussianMixture, KMeans
from cotstates.traces.corpus import Corpus

__all__ = [
    "Borrowed",
    "Clustering",
    "GaussianMixture",
    "KMeans",
    "Labels",
    "Numbering",
    "Probe",
    "States",
    "Taxonomy",
    "fit_states",
]


@dataclass(frozen=True, kw_only=True, eq=False)
class States:
    """Every step's state, numbered by rising mean step index unless the numbers are fixed."""

    sequences: Sequences
    names: list[str]
    """Each state's label, or an empty string."""
    descriptions: list[str]
    clustering: Clustering
    """As it was fitted, with `k_clu=auto` settled."""
    fitted: FittedStates
    state_of_cluster: Ints
    """Renumbers what `fitted` gives."""
    confidence: Floats | None
    warnings: list[str]


class Numbering(NamedTuple):
    state_of_cluster: Ints
    names: list[str]
    descriptions: list[str]


@dataclass(frozen=True, kw_only=True)
class Borrowed(Clustering):
    """Stands for the clustering of an earlier run, whose fitted states are used as they are."""

    stored: dict[str, Any] = field(hash=False)
    learns_from = "another run"

    def with_fixed_k(self, steps: StepVectors, seed: int) -> Self:
        return self


def seen(corpus: Corpus, vectors: Floats) -> StepVectors:
    return StepVectors(vectors, corpus.trace_index, corpus.labels)


def fit_states(
    corpus: Corpus,
    vectors: Floats,
    clustering: Clustering,
    seed: int,
    taught: FittedStates | None = None,
    numbering: Numbering | None = None,
) -> States:
    """`taught` is the clustering as fitted on its own examples, or by the run of `numbering`."""
    steps, asked = seen(corpus, vectors), clustering
    clustering = asked.with_fixed_k(steps, seed)
    fitted = taught or clustering.fit(steps, seed)
    # What is stored assigns the run's own steps too, so labelling them again cannot differ.
    clusters, confidence = fitted.assign(steps)
    if numbering is None:
        fitted, clusters = fitted.without_empty(clusters)
        numbering = _number(fitted, clusters, corpus)
    state_of_cluster, names, descriptions = numbering
    k = len(names)
    return States(
        sequences=Sequences(states=state_of_cluster[clusters], lengths=corpus.lengths, k=k),
        names=names,
        descriptions=descriptions,
        clustering=clustering,
        fitted=fitted,
        state_of_cluster=state_of_cluster,
        confidence=confidence,
        warnings=_caveats(asked, clustering, k) + fitted.caveats(steps),
    )


def _number(fitted: FittedStates, clusters: Ints, corpus: Corpus) -> Numbering:
    names, descriptions = fitted.cluster_names(), fitted.descriptions()
    in_order = np.arange(len(names)) if fitted.has_fixed_numbers else _by_position(clusters, corpus)
    state_of_cluster = np.zeros(in_order.max() + 1, dtype=int)
    state_of_cluster[in_order] = np.arange(len(in_order))
    return Numbering(
        state_of_cluster,
        [names[cluster] if names else "" for cluster in in_order],
        [descriptions[cluster] if descriptions else "" for cluster in in_order],
    )


def _by_position(clusters: Ints, corpus: Corpus) -> Ints:
    used, first_row, sizes = np.unique(clusters, return_index=True, return_counts=True)
    positions = np.bincount(clusters, corpus.position)[used] / sizes
    return np.asarray(used[np.lexsort((first_row, positions))])


def _caveats(asked: Clustering, fitted: Clustering, n_states: int) -> list[str]:
    if fitted.k_clu not in ("auto", n_states):
        return [f"The clustering gave {n_states} states, though k_clu is {fitted.k_clu}."]
    if asked.k_clu == "auto" and fitted.k_clu in (AUTO_RANGE[0], AUTO_RANGE[-1]):
        return [
            f"k_clu=auto chose {n_states}, an end of the range that it tries, so the steps may "
            "have no natural number of states."
        ]
    return []

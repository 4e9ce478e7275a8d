"""The clusterings, and the states that they give."""

from dataclasses import dataclass

import numpy as np

from cotstates.arrays import Arrays, Floats
from cotstates.chain.sequences import Sequences
from cotstates.corpus import Corpus
from cotstates.states.base import AUTO_RANGE, Clustering, with_fixed_k
from cotstates.states.rules import apply_rule, names_of, without_empty
from cotstates.states.supervised import Labels, Probe
from cotstates.states.unsupervised import GaussianMixture, KMeans

__all__ = ["Clustering", "GaussianMixture", "KMeans", "Labels", "Probe", "States", "fit_states"]


@dataclass(frozen=True, kw_only=True, eq=False)
class States:
    """Every step's state, numbered by rising mean step index. No state is empty."""

    sequences: Sequences
    names: list[str]
    """Each state's label, or an empty string."""
    clustering: Clustering
    """As it was fitted, with `k_clu=auto` settled."""
    rule: Arrays
    """A rule from `cotstates.states.rules`, and `state_of_cluster` to renumber what it gives."""
    warnings: list[str]


def fit_states(corpus: Corpus, vectors: Floats, clustering: Clustering, seed: int) -> States:
    asked = clustering
    if isinstance(clustering, Labels):
        rule = clustering.fit_labels(vectors, corpus.labels, seed)
    else:
        clustering = with_fixed_k(clustering, vectors, seed)
        rule = clustering.fit(vectors, seed)
    # The stored rule assigns the run's own steps too, so labelling them again cannot differ.
    clusters = apply_rule(rule, vectors, corpus.labels)
    if "centres" in rule:
        rule, clusters = without_empty(rule, clusters)

    used, first_row, sizes = np.unique(clusters, return_index=True, return_counts=True)
    positions = np.bincount(clusters, corpus.position)[used] / sizes
    in_order = used[np.lexsort((first_row, positions))]
    state_of_cluster = np.zeros(used[-1] + 1, dtype=int)
    state_of_cluster[in_order] = np.arange(len(used))

    names = names_of(rule)
    return States(
        sequences=Sequences(states=state_of_cluster[clusters], lengths=corpus.lengths, k=len(used)),
        names=[names[cluster] if names else "" for cluster in in_order],
        clustering=clustering,
        rule=rule | {"state_of_cluster": state_of_cluster},
        warnings=_caveats(asked, clustering, len(used)),
    )


def _caveats(asked: Clustering, fitted: Clustering, n_states: int) -> list[str]:
    if fitted.k_clu not in ("auto", n_states):
        return [f"The clustering gave {n_states} states, though k_clu is {fitted.k_clu}."]
    if asked.k_clu == "auto" and fitted.k_clu in (AUTO_RANGE[0], AUTO_RANGE[-1]):
        return [
            f"k_clu=auto chose {n_states}, an end of the range that it tries, so the steps may "
            "have no natural number of states."
        ]
    return []

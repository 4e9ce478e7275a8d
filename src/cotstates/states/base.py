"""What every clustering has."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np

from cotstates.arrays import Floats, Ints
from cotstates.errors import require
from cotstates.states.fitted import Centres, FittedStates, Neighbours, StepVectors
from cotstates.stats.resampling import PAIRWISE_SAMPLE, sample_rows
from cotstates.traces.records import Trace

MAX_STATES = 100
AUTO_RANGE = range(2, 13)


@dataclass(frozen=True, kw_only=True)
class Clustering:
    """Groups step vectors into states. To add one, subclass this and override `cluster`."""

    k_clu: int | Literal["auto"] = 5
    """The number of states. `auto` takes the one from 2 to 12 with the highest silhouette."""

    learns_from: ClassVar[Literal["vectors", "labels", "examples", "another run"]] = "vectors"
    """Only what learns from the vectors can be refitted, or run on the control's token counts."""

    def __post_init__(self) -> None:
        require(
            self.k_clu == "auto" or (type(self.k_clu) is int and 1 <= self.k_clu <= MAX_STATES),
            f"clustering.k_clu must be 'auto' or a whole number from 1 to {MAX_STATES}, "
            f"not {self.k_clu!r}",
        )

    def cluster(self, vectors: Floats, seed: int) -> Ints:
        """(n_steps,) any integer for each of the (n_steps, width) vectors.

        `self.k_clu` is a number by now. This is also called on resampled steps, and on the
        (n_steps, 1) token counts of the control. Equal vectors all take the first one's state.

        A new step takes the state of the nearest step that was clustered, so the run stores
        every vector, unless the clusters' means alone give the same states.
        """
        raise NotImplementedError(f"{type(self).__name__} must override cluster(vectors, seed)")

    def fit(self, steps: StepVectors, seed: int) -> FittedStates:
        """What gives back the clusters of these steps, and places new ones."""
        vectors = steps.vectors
        given, name = np.asarray(self.cluster(vectors, seed)), type(self).__name__
        require(
            given.shape == (len(vectors),) and given.dtype.kind in "iub",
            f"{name}.cluster must return one integer for each of {len(vectors)} steps, "
            f"not {given.dtype} of shape {given.shape}",
        )
        found, clusters = np.unique(given, return_inverse=True)
        require(len(found) <= MAX_STATES, f"{name} made {len(found)} states, over {MAX_STATES}")
        means = [vectors[clusters == c].mean(0, dtype=float) for c in range(len(found))]
        centres = Centres(centres=np.array(means))
        if np.array_equal(centres.assign(steps).clusters, clusters):
            return centres
        stored = Neighbours(vectors=vectors, clusters=clusters)
        return replace(stored, clusters=stored.assign(steps).clusters)  # equal vectors agree

    def with_fixed_k(self, steps: StepVectors, seed: int) -> Self:
        """The clustering with a number for `k_clu`, checked against the vectors."""
        if self.k_clu == "auto":
            return replace(self, k_clu=_best_k(self, steps, seed))
        distinct = _count_distinct(steps.vectors, self.k_clu)
        require(
            distinct == self.k_clu,
            f"clustering.k_clu={self.k_clu} asks for more states than there are distinct "
            f"step vectors ({distinct}); lower it, or analyse more traces",
        )
        return self

    def teaching(self) -> tuple[list[Trace], object] | None:
        """Example traces to `fit` on in place of the run's, and all else that defines that fit."""
        return None

    def predict_held_out(self, steps: StepVectors, questions: Ints, seed: int) -> Ints | None:
        """For each labelled step, the cluster that a fit without its question gives it."""
        return None


def _best_k(clustering: Clustering, steps: StepVectors, seed: int) -> int:
    from sklearn.metrics import pairwise_distances, silhouette_score

    steps = steps.take(sample_rows(len(steps.vectors), PAIRWISE_SAMPLE, seed))
    steps = steps._replace(vectors=(sample := steps.vectors.astype(float)))
    distances = pairwise_distances(sample - sample.mean(0))
    scores = {}
    for k in range(AUTO_RANGE[0], _count_distinct(sample, AUTO_RANGE[-1]) + 1):
        clusters = replace(clustering, k_clu=k).fit(steps, seed).assign(steps).clusters
        if 1 < len(np.unique(clusters)) < len(sample):
            scores[k] = silhouette_score(distances, clusters, metric="precomputed")
    return max(scores, key=scores.__getitem__, default=1)


def _count_distinct(vectors: Floats, at_most: int) -> int:
    seen = set()
    for vector in vectors:
        seen.add((vector + 0.0).tobytes())  # adding zero turns -0.0 into 0.0
        if len(seen) == at_most:
            break
    return len(seen)

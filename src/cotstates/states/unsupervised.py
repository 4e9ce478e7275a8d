"""Clusterings that see the vectors alone."""

from dataclasses import dataclass

import numpy as np

from cotstates.errors import require_whole
from cotstates.states.base import Clustering
from cotstates.states.fitted import Centres, FittedStates, Mixture, StepVectors
from cotstates.stats.resampling import REFIT_SAMPLE, sample_rows

VARIANCE_FLOOR = 1e-4
"""Of the mean variance. A Gaussian would collapse on the zero eigenvalues of short steps."""


@dataclass(frozen=True, kw_only=True)
class Restarted(Clustering):
    """A clustering that keeps the best of several random starts."""

    starts: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("clustering.starts", self.starts, 1)


@dataclass(frozen=True, kw_only=True)
class KMeans(Restarted):
    """The paper's clustering. Past 20,000 steps the starts race on a sample; the best fits all."""

    def fit(self, steps: StepVectors, seed: int) -> FittedStates:
        from sklearn import cluster

        vectors = steps.vectors
        sample = vectors[sample_rows(len(vectors), REFIT_SAMPLE, seed)].astype(float)
        model = cluster.KMeans(self.k_clu, n_init=self.starts, random_state=seed).fit(sample)
        if len(sample) < len(vectors):
            model = cluster.KMeans(
                self.k_clu, init=model.cluster_centers_, n_init=1, copy_x=False, random_state=seed
            ).fit(vectors.astype(float))
        return Centres(centres=model.cluster_centers_)


@dataclass(frozen=True, kw_only=True)
class GaussianMixture(Restarted):
    """Gaussians with diagonal covariances, fitted on at most 20,000 steps."""

    starts: int = 3

    def fit(self, steps: StepVectors, seed: int) -> FittedStates:
        from sklearn import mixture

        vectors = steps.vectors
        sample = vectors[sample_rows(len(vectors), REFIT_SAMPLE, seed)].astype(float)
        if len(sample) == 1:  # scikit-learn needs two rows
            sample = np.repeat(sample, 2, axis=0)
        mean = sample.mean(0)
        model = mixture.GaussianMixture(
            self.k_clu,
            covariance_type="diag",
            reg_covar=VARIANCE_FLOOR * (sample.var(0).mean() or 1.0),
            n_init=self.starts,
            random_state=seed,
        ).fit(sample - mean)
        centres = model.means_ + mean
        return Mixture(centres=centres, variances=model.covariances_, weights=model.weights_)

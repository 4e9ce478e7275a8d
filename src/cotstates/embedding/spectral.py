"""The paper's embedding: the top eigenvalues of a Gram matrix of token states."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from cotstates.arrays import Arrays, Floats
from cotstates.corpus import Corpus
from cotstates.embedding.base import Embedding
from cotstates.embedding.tokens import Meter
from cotstates.errors import require

Transform = Literal["raw", "log1p", "normalised"]


@dataclass(frozen=True, kw_only=True)
class Spectra:
    """Whole spectra, so that every `k_eig` and transform shares one reading."""

    cumulative: bool
    projection_dim: int | None
    projection_seed: int

    def key(self) -> Mapping[str, Any]:
        return {"measure": "spectra", **asdict(self)}

    def meter(self, n_steps: int) -> Meter:
        from cotstates.embedding.gram import SpectrumMeter  # a cached run never imports torch

        return SpectrumMeter(n_steps, **asdict(self))


@dataclass(frozen=True, kw_only=True)
class Spectral(Embedding):
    """E_t = the top `k_eig` eigenvalues of G_t = G_(t-1) + X_t^T X_t."""

    k_eig: int = 64
    projection_dim: int | None = 128
    """The width of a seeded Gaussian projection of the token states; None for no projection."""
    projection_seed: int = 0
    transform: Transform = "raw"
    """`normalised` divides each vector by its sum."""

    _cumulative: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.k_eig >= 1, f"embedding.k_eig must be 1 or more, not {self.k_eig}")
        require(
            self.projection_dim is None or self.k_eig <= self.projection_dim,
            f"embedding.k_eig={self.k_eig} is more than the {self.projection_dim} eigenvalues "
            "there are; lower it or raise embedding.projection_dim",
        )
        require(
            self.projection_seed >= 0,
            f"embedding.projection_seed must be 0 or more, not {self.projection_seed}",
        )
        require(
            self.transform in get_args(Transform),
            f"embedding.transform must be one of {get_args(Transform)}, not {self.transform!r}",
        )

    def measure(self) -> Spectra:
        return Spectra(
            cumulative=self._cumulative,
            projection_dim=self.projection_dim,
            projection_seed=self.projection_seed,
        )

    def vectors(self, measured: Floats, corpus: Corpus, fitted: Arrays) -> Floats:
        return top_eigenvalues(measured, self.k_eig, self.transform)


@dataclass(frozen=True, kw_only=True)
class SpectralStep(Spectral):
    """The top eigenvalues of the step's own X_t^T X_t, with nothing carried over."""

    _cumulative: ClassVar[bool] = False


def top_eigenvalues(spectra: Floats, k_eig: int, transform: Transform) -> Floats:
    """(n_steps, width) descending spectra -> (n_steps, k_eig) vectors."""
    require(
        k_eig <= spectra.shape[1],
        f"embedding.k_eig={k_eig} is more than the token states' width, {spectra.shape[1]}",
    )
    top: Floats = spectra[:, :k_eig].copy()
    if transform == "log1p":
        np.log1p(top, out=top)
    elif transform == "normalised":
        top /= top.sum(axis=1, keepdims=True).clip(min=np.finfo(top.dtype).tiny)
    return top

"""Gram matrices of token states and their spectra, in batches on the states' device."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from cotstates.arrays import Floats, Ints
from cotstates.embedding.eigenvalues import eigenvalues
from cotstates.embedding.tokens import Block

CPU_CHUNK_BYTES = 16 * 2**20
GPU_CHUNK_BYTES = 512 * 2**20


class SpectrumMeter:
    """Records each step's whole spectrum, descending and clamped at 0."""

    def __init__(
        self, n_steps: int, *, cumulative: bool, projection_dim: int | None, projection_seed: int
    ) -> None:
        self._n_steps = n_steps
        self._cumulative = cumulative
        self._projection = projection_dim, projection_seed
        self._spectra: Floats = np.empty((0, 0), np.float32)
        self._last_gram = torch.empty(0)  # carries G across chunks and windows

    def add(self, block: Block) -> None:
        x = self._project(block.states)  # (n_tokens, width)
        width = x.shape[1]
        if not self._spectra.size:
            self._spectra = np.empty((self._n_steps, width), np.float32)
        tokens_before = block.trace_offsets if self._cumulative else block.step_offsets
        starts = np.cumsum(block.sizes) - block.sizes

        chunk_bytes = GPU_CHUNK_BYTES if x.is_cuda else CPU_CHUNK_BYTES
        piece_bytes = max(width, int(block.sizes.max())) * width * x.element_size()
        per_chunk = max(1, chunk_bytes // piece_bytes)
        for first in range(0, len(starts), per_chunk):
            chunk = slice(first, first + per_chunk)
            grams = local_grams(x, starts[chunk], block.sizes[chunk])
            self._accumulate(grams, restarts=tokens_before[chunk] == 0)
            spectra = eigenvalues(grams).clamp_min(0).cpu().numpy()
            # n tokens give at most n non-zero eigenvalues; the rest is rounding noise.
            ranks = tokens_before[chunk] + block.sizes[chunk]
            spectra[np.arange(width) >= ranks[:, None]] = 0
            # The later piece of a step that a window cut overwrites the earlier one.
            self._spectra[block.rows[chunk]] = spectra

    def result(self) -> Floats:
        return self._spectra

    def _project(self, states: Tensor) -> Tensor:
        x = states.to(_exact_dtype(states.device))
        dim, seed = self._projection
        return x if dim is None else x @ _projection(x.shape[1], dim, seed, x.device, x.dtype)

    def _accumulate(self, grams: Tensor, restarts: np.ndarray) -> None:
        """G_t = G_(t-1) + local G_t, in place, starting afresh where `restarts` says."""
        if not restarts[0]:
            grams[0] += self._last_gram
        for first, stop in pairwise([0, *np.flatnonzero(restarts).tolist(), len(grams)]):
            if stop - first > 1:
                grams[first:stop].cumsum_(dim=0)
        self._last_gram = grams[-1].clone()


def local_grams(x: Tensor, starts: Ints, sizes: Ints) -> Tensor:
    """X_t^T X_t for each run of rows of x: (n_tokens, width) -> (n_runs, width, width)."""
    offsets = np.arange(sizes.max())
    is_padding = offsets >= sizes[:, None]
    rows = np.where(is_padding, 0, starts[:, None] + offsets)
    padded = x[torch.as_tensor(rows, device=x.device)]  # (n_runs, longest, width)
    padded *= torch.as_tensor(~is_padding, device=x.device)[..., None]
    return padded.mT @ padded


@lru_cache(maxsize=8)
def _projection(d: int, dim: int, seed: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    matrix = np.random.default_rng(seed).standard_normal((d, dim)) / np.sqrt(dim)
    return torch.from_numpy(matrix).to(dtype).to(device)


def _exact_dtype(device: torch.device) -> torch.dtype:
    """float32, unless a global switch such as TF32 could round its products to fewer bits."""
    if device.type == "mps":
        return torch.float32
    is_exact = torch.backends.mkldnn.matmul.fp32_precision in ("none", "ieee")  # type: ignore[attr-defined]
    return torch.float32 if device.type == "cpu" and is_exact else torch.float64

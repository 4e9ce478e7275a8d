"""Token states averaged over each step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cotstates.arrays import Floats
from cotstates.embedding.base import Embedding, Layer
from cotstates.embedding.tokens import Block

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Pooled(Embedding):
    """The mean of a step's token states, at the layer's full width."""

    layer: Layer = 0.6

    def measure(self) -> "StepMeans":
        return StepMeans()


@dataclass(frozen=True)
class StepMeans:
    def key(self) -> Mapping[str, Any]:
        return {"measure": "pooled", "version": 0}

    def meter(self, n_steps: int) -> "MeanMeter":
        return MeanMeter(n_steps)


class MeanMeter:
    def __init__(self, n_steps: int) -> None:
        self.counts = np.zeros(n_steps)
        self.sums: Tensor | None = None

    def add(self, block: Block) -> None:
        import torch

        states = block.states.float()
        if self.sums is None:
            self.sums = states.new_zeros(len(self.counts), states.shape[1])
        pieces = torch.stack([piece.sum(0) for piece in states.split(block.sizes.tolist())])
        self.sums[torch.tensor(block.rows, device=states.device)] += pieces
        self.counts[block.rows] += block.sizes

    def result(self) -> Floats:
        assert self.sums is not None
        means: Floats = (self.sums.cpu().numpy() / self.counts[:, None]).astype(np.float32)
        return means

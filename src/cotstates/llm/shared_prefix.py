"""Read rows that begin alike, as prompts do, in one pass that runs their common prefix once."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from cotstates.arrays import Ints
from cotstates.llm.activations import from_hooks
from cotstates.llm.architectures import CPU_KERNELS
from cotstates.llm.paged_attention import Scoring, attend_causally, with_paged_attention

WORTH_SHARING = 0.03
"""The share of a batch's tokens that the prefix must save."""


def shared_length(network: PreTrainedModel, rows: Sequence[Ints]) -> int:
    """The tokens that all rows begin with, or 0 where a padded batch is as fast."""
    # Each row attends by itself, which would leave a GPU idle, and is slow in bfloat16.
    is_suited = network.device.type == "cpu" and network.dtype == torch.float32
    if not is_suited or network.config.model_type not in CPU_KERNELS:
        return 0
    starts = np.stack([row[: min(map(len, rows)) - 1] for row in rows])
    n_shared = int((starts == starts[0]).all(axis=0).cumprod().sum())
    return n_shared if (len(rows) - 1) * n_shared >= WORTH_SHARING * sum(map(len, rows)) else 0


def read_with_shared_prefix(
    network: PreTrainedModel, rows: Sequence[Ints], n_shared: int, layers: Collection[int]
) -> list[dict[int, Tensor]]:
    """For each row, layer -> (n_tokens, d)."""
    parts = [rows[0][:n_shared], *(row[n_shared:] for row in rows)]
    positions = [np.arange(n_shared), *(np.arange(n_shared, len(row)) for row in rows)]
    ids, places = (
        torch.as_tensor(np.concatenate(each)[None], device=network.device).long()
        for each in (parts, positions)
    )
    sizes = list(map(len, parts))
    with with_paged_attention(network):
        found = from_hooks(network, ids, layers, position_ids=places, paged=_Pass(sizes))
    split = {layer: activations[0].split(sizes) for layer, activations in found.items()}
    return [
        {layer: torch.cat([each[0], each[row]]) for layer, each in split.items()}
        for row in range(1, len(parts))
    ]


class _Pass:
    """Its tokens are the prefix, and then the rest of each row."""

    def __init__(self, sizes: list[int]) -> None:
        self._sizes = sizes

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        keys, values = (each.transpose(0, 1).split(self._sizes, dim=1) for each in (key, value))
        parts = []
        for row, own in enumerate(query.split(self._sizes)):
            seen = [torch.cat([x[0], x[row]], dim=1) if row else x[0] for x in (keys, values)]
            parts += attend_causally(own, seen[0], seen[1], scoring)
        return torch.cat(parts)

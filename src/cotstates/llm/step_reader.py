"""The fixed reader's pass: windows of steps in, a vector for each step out."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from cotstates.arrays import Floats, Ints
from cotstates.errors import require
from cotstates.llm.activations import hidden_states
from cotstates.llm.devices import forward_budget, in_batches
from cotstates.llm.extraction import padded
from cotstates.llm.step_windows import StepWindow

MEAN_LAYER, END_LAYER = 18, 15
"""A vector joins the mean of a step's tokens at one layer and its line break at the other. More
layers and poolings gained nothing on held-out subjects."""


def read_windows(
    network: PreTrainedModel,
    windows: Sequence[StepWindow],
    batch_tokens: int | None = None,
    advance: Callable[[int], None] = lambda n_tokens: None,
) -> list[Floats]:
    """For each window, (n_steps, width)."""

    @torch.inference_mode()
    def work(batch: list[int]) -> Iterator[Floats]:
        ids = padded([windows[i].ids for i in batch], network.device)
        found = hidden_states(network, ids, {MEAN_LAYER, END_LAYER})
        return iter(
            [
                pool({n: x[row, : len(windows[i].ids)] for n, x in found.items()}, windows[i].sizes)
                for row, i in enumerate(batch)
            ]
        )

    vectors: dict[int, Floats] = {}
    lengths = [len(window.ids) for window in windows]
    for batch, results in in_batches(lengths, forward_budget(network.device, batch_tokens), work):
        vectors.update(zip(batch, results, strict=True))
        advance(sum(int(windows[i].sizes.sum()) for i in batch))
    return [vectors[i] for i in range(len(windows))]


def pool(activations: dict[int, Tensor], sizes: Ints) -> Floats:
    """(n_steps, width) from each layer's (n_tokens, d), whose last tokens are the steps'."""
    ends = np.cumsum(sizes)

    def scaled(layer: int) -> Floats:
        """Each token at one scale, or the few with massive activations would be the whole mean."""
        tokens = activations[layer][-ends[-1] :].float().cpu().numpy()
        require(np.isfinite(tokens).all(), "The reader overflowed; set model.dtype=float32")
        return np.asarray(tokens / np.sqrt((tokens**2).mean(1, keepdims=True) + 1e-12))

    means = np.add.reduceat(scaled(MEAN_LAYER), ends - sizes) / sizes[:, None]
    return np.hstack([means, scaled(END_LAYER)[ends - 1]], dtype=np.float32)

"""Features whose rows are not steps: the scores of each token, and the means of prefixes.

They are not clustered, but are embeddings so that they share a pass of the model and its cache.
"""

from dataclasses import dataclass
from math import e, log2
from typing import TYPE_CHECKING

import numpy as np

from cotstates.arrays import Floats
from cotstates.embedding.base import ActivationBatch, Embedding, Extractor

if TYPE_CHECKING:
    from torch import Tensor

SCORES = LOGPROB, ENTROPY, BEST_LOGPROB, IS_DIGIT = range(4)
"""The columns of a token's row. The first three are in nats."""
CHUNK_TOKENS, GPU_CHUNK_TOKENS = 120, 1024
CACHED_ROWS = 8
"""The logits of so many tokens stay in a CPU's cache."""
SHORTEST_PREFIX = 32


@dataclass(frozen=True, kw_only=True)
class TokenScores(Embedding):
    """A row for each response token: its log-probability and the other `SCORES`."""

    def extractor(self) -> Extractor:
        return Extractor({"measure": "token scores"}, lambda _: _ScoreReducer(), lambda n: n)


@dataclass(frozen=True, kw_only=True)
class PrefixActivations(Embedding):
    """A row for the prompt and for each of `prefix_lengths`: the mean activation, and the last."""

    def extractor(self) -> Extractor:
        key = {"measure": "openings", "first_mark": SHORTEST_PREFIX}
        return Extractor(key, lambda _: _PrefixReducer(), lambda n: 1 + len(prefix_lengths(n)))


def prefix_lengths(n_tokens: int) -> list[int]:
    """32, 64, 128 and so on, as far as a trace of this length reaches."""
    return [SHORTEST_PREFIX << power for power in range((n_tokens // SHORTEST_PREFIX).bit_length())]


class _ScoreReducer:
    """Unembeds the activations a chunk at a time, since all the logits may not fit in memory."""

    def __init__(self) -> None:
        self._parts: list[Floats] = []

    def add(self, batch: ActivationBatch) -> None:
        import torch

        assert batch.logits_of, "`extract` gives the model's head"
        # A token is predicted from the activation before it.
        before = torch.cat([w.activations[-len(w.new_ids) - 1 : -1] for w in batch.trace_windows])
        ids = torch.as_tensor(np.concatenate([w.new_ids for w in batch.trace_windows])).long()
        scores: list[Tensor] = []
        chunk = GPU_CHUNK_TOKENS if before.is_cuda else CHUNK_TOKENS
        for activations, tokens in zip(before.split(chunk), ids.split(chunk), strict=True):
            logits = batch.logits_of(activations)
            n_rows = CACHED_ROWS if logits.is_cpu else chunk
            scores += map(_scores, logits.split(n_rows), tokens.to(logits.device).split(n_rows))
        is_digit = np.concatenate([w.is_digit for w in batch.trace_windows])
        self._parts.append(np.column_stack([torch.cat(scores).numpy(), is_digit]))

    def result(self) -> Floats:
        return np.concatenate(self._parts)


def _scores(logits: "Tensor", tokens: "Tensor") -> "Tensor":
    """(n, 3) the first of the `SCORES`, with one exponential of each logit."""
    import torch

    below_best = (logits.float() - logits.amax(dim=-1, keepdim=True)).clamp_min_(-1e4)
    weights = (below_best * log2(e)).exp2_()  # on a CPU, twice as fast as `exp`
    totals = weights.sum(dim=-1)
    best = -totals.log()
    own = below_best.gather(1, tokens[:, None])[:, 0] + best
    entropy = -best - weights.mul_(below_best).sum(dim=-1) / totals
    return torch.stack([own, entropy, best], dim=1).cpu()


class _PrefixReducer:
    """Keeps a running sum of each trace's activations."""

    def __init__(self) -> None:
        self._rows: list[Tensor] = []
        self._so_far: dict[int, tuple[int, Tensor | float]] = {}  # tokens counted, and their sum

    def add(self, batch: ActivationBatch) -> None:
        import torch

        for trace, window in enumerate(batch.trace_windows):
            activations = window.activations.float()
            if trace not in self._so_far:
                prompt = activations[: window.n_prompt]
                self._rows.append(torch.cat([prompt.mean(0), prompt[-1]]))
            done, total = self._so_far.get(trace, (0, 0.0))
            new = activations[-len(window.new_ids) :]
            for length in prefix_lengths(done + len(new)):
                if length > done:
                    mean = (total + new[: length - done].sum(0)) / length
                    self._rows.append(torch.cat([mean, new[length - done - 1]]))
            self._so_far[trace] = done + len(new), total + new.sum(0)

    def result(self) -> Floats:
        return np.stack([row.cpu().numpy() for row in self._rows])

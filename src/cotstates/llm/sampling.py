"""Choose each row's next token, and draft the ones after it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cotstates.arrays import Ints
from cotstates.errors import require
from cotstates.llm.settings import Sampling

FIRST_CANDIDATES = 32
SHORTEST_MATCH, LONGEST_MATCH = 3, 8


class Choice(NamedTuple):
    """A token that is to be chosen."""

    history: Ints
    """All the tokens before it."""
    n_written: int
    seed: int


class Sampler(NamedTuple):
    """Greedy decoding or sampling, after the repetition penalty of Keskar et al. (2019)."""

    sampling: Sampling
    vocabulary: int
    """Some models have more logits than their tokenizer has tokens."""
    repetition_penalty: float = 1.0

    def choose(self, logits: Tensor, choices: Sequence[Choice]) -> list[int]:
        """A token for each of (n, vocabulary) logits, whatever the other rows are."""
        require(not logits[:, 0].isnan().any(), "The model gave NaN; try model.dtype=float32")
        if self.repetition_penalty != 1:
            logits = _penalised(logits, choices, self.repetition_penalty)
        logits, (_, temperature, top_p, top_k) = logits[:, : self.vocabulary], self.sampling
        if temperature == 0:
            return logits.max(dim=-1).indices.tolist()
        draws = torch.tensor(list(map(_draw, choices)), device=logits.device)
        return sample(logits, draws, temperature, top_p, top_k).tolist()


def sample(
    logits: Tensor, draws: Tensor, temperature: float, top_p: float, top_k: int = 0
) -> Tensor:
    """Inverse transform sampling: (n, vocabulary) logits, (n,) uniform draws -> (n,) tokens.

    As in transformers, nucleus (top-p) sampling (Holtzman et al., 2020) applies to what top-k
    sampling (Fan et al., 2018) leaves.
    """
    if 0 < top_k < logits.shape[-1]:
        # In the vocabulary's order, so that rounding which swaps two ranks changes no draw.
        tokens = logits.topk(top_k, dim=-1).indices.sort(dim=-1).values
        places = sample(logits.gather(-1, tokens), draws, temperature, top_p)
        return tokens.gather(-1, places[:, None])[:, 0]
    probabilities = (logits.float() / temperature).softmax(dim=-1)
    if top_p < 1:
        probabilities *= probabilities >= _least_in_nucleus(probabilities, top_p, FIRST_CANDIDATES)
    cumulative = probabilities.cumsum(dim=-1)
    targets = draws[:, None].clamp_min(1e-12) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, targets)[:, 0]


def draft(ids: Ints, most: int) -> Ints:
    """Guess the next tokens by prompt lookup (Saxena, 2023): what followed the last ones before.

    The longer the match, the more is guessed. A guess is kept only if the model chooses it too.
    """
    ends, n_matched = np.arange(1, len(ids)), 0
    while n_matched < min(LONGEST_MATCH, len(ids)):
        longer = ends[(ends > n_matched) & (ids[ends - n_matched - 1] == ids[-n_matched - 1])]
        if not len(longer):
            break
        ends, n_matched = longer, n_matched + 1
    n_guessed = min(most, n_matched - SHORTEST_MATCH + 1)
    return ids[ends[-1] :][:n_guessed] if n_guessed > 0 else ids[:0]


def _least_in_nucleus(probabilities: Tensor, top_p: float, n_candidates: int) -> Tensor:
    """(n, 1). To sort a whole vocabulary takes longer than a small model takes to run."""
    n_candidates = min(n_candidates, vocabulary := probabilities.shape[-1])
    ranked = probabilities.topk(n_candidates, dim=-1).values
    n_more = (ranked.cumsum(dim=-1) < top_p).sum(dim=-1, keepdim=True)
    least = ranked.gather(-1, n_more.clamp_max(n_candidates - 1))
    if n_candidates < vocabulary and (is_wider := n_more[:, 0] == n_candidates).any():
        least[is_wider] = _least_in_nucleus(probabilities[is_wider], top_p, 16 * n_candidates)
    return least


def _draw(choice: Choice) -> float:
    """A row's nth token takes the nth number of its own stream."""
    return np.random.Generator(np.random.PCG64(choice.seed).advance(choice.n_written)).random()


def _penalised(logits: Tensor, choices: Sequence[Choice], penalty: float) -> Tensor:
    rows = np.repeat(np.arange(len(choices)), [len(choice.history) for choice in choices])
    tokens = np.concatenate([choice.history for choice in choices])
    seen = tuple(torch.as_tensor(np.stack([rows, tokens]), device=logits.device))
    logits = logits.to(torch.float32, copy=True)
    scores = logits[seen]
    logits[seen] = torch.where(scores < 0, scores * penalty, scores / penalty)
    return logits

"""Plan the reading of prompts, so that a prefix which several share is read once."""

from collections.abc import Sequence

import numpy as np

from cotstates.arrays import Ints

SPARE = 1 / 16
"""The share of a pass's budget that may go on padding and on shared tokens."""


def shared_prefixes(prompts: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    """For each prompt, the first earlier one with which it shares the most, and how many tokens.

    A prompt's last token is never shared, since its logits are needed.
    """
    donors, counts = np.arange(len(prompts)), np.zeros(len(prompts), np.int64)
    trie: dict[tuple[int, int], tuple[int, int]] = {}  # node, token -> next node, first prompt
    for row, prompt in enumerate(prompts):
        node = 0
        for depth, token in enumerate(prompt, start=1):
            node, first = trie.setdefault((node, token), (len(trie) + 1, row))
            if first != row and depth < len(prompt):
                donors[row], counts[row] = first, depth
    return donors, counts


def end_of_pass(joins: Ints, start: int, width: int, budget: int) -> int:
    """The column at which to stop. A pass takes the rows that join before then.

    `joins` holds the column of each row's first unshared token, in ascending order.
    """
    stops = np.arange(start + 1, width + 1)
    n_rows = np.searchsorted(joins, stops)
    wasted = np.append(0, np.cumsum((joins - start).clip(min=0)))[n_rows]
    fits = (n_rows * (stops - start) <= budget) & (wasted <= SPARE * budget)
    return start + max(1, int(fits.sum()))

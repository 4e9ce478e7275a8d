"""Batches under a token budget."""

import gc
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import accumulate
from math import inf
from typing import TypeVar

import torch

from cotstates.errors import CotstatesError

Result = TypeVar("Result")


def in_batches(
    lengths: Sequence[int],
    budget: int,
    work: Callable[[list[int]], Result],
    alone_above: float = inf,
    families: Sequence[Hashable] = (),
) -> Iterator[tuple[list[int], Result]]:
    """Call `work` on batches of indices, longest first so that little is padding.

    The rows of a family stay together, since they share a prefix. A batch that runs out of
    memory is halved, and the later ones stay that small.
    """
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    if families:
        ranks: dict[Hashable, int] = {}
        order.sort(key=lambda index: ranks.setdefault(families[index], len(ranks)))
    longest_left = list(accumulate((lengths[index] for index in reversed(order)), max))[::-1]
    done = 0
    while done < len(order):
        longest = longest_left[done]
        size = 1 if longest > alone_above else max(1, budget // longest)
        batch = sorted(order[done : done + size], key=lambda index: -lengths[index])
        try:
            result = work(batch)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise CotstatesError(
                    f"Out of memory on a single trace of {longest} tokens. Lower model.window "
                    "or generation.max_new_tokens, or set model.dtype=bfloat16 or float16."
                ) from error
        else:
            done += len(batch)
            yield batch, result
            continue
        # Only out here has the traceback let go of the failed batch's tensors.
        budget = len(batch) // 2 * longest
        gc.collect()
        torch.cuda.empty_cache()


def is_out_of_memory(error: Exception) -> bool:
    # The CPU and MPS allocators raise a plain RuntimeError.
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, torch.OutOfMemoryError) or any(p in str(error) for p in phrases)


def forward_budget(device: torch.device) -> int:
    """Tokens in one forward pass: enough to fill the device, and on a CPU to stay in its cache."""
    return 2048 if device.type == "cpu" else 16384

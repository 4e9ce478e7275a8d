"""Small matrices gain little from threads, so each thread takes a share of them alone."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import current_thread
from typing import TypeVar

import torch

WORKER = "cotstates-spectra"

Share = TypeVar("Share")
Result = TypeVar("Result")


def each_on_one_thread(work: Callable[[Share], Result], shares: Sequence[Share]) -> list[Result]:
    if len(shares) == 1 or current_thread().name.startswith(WORKER):
        return [work(share) for share in shares]

    @torch.inference_mode()
    def alone(share: Share) -> Result:
        torch.get_num_threads()  # a thread's first call applies the process's setting: make it now
        torch.set_num_threads(1)
        return work(share)

    threads = torch.get_num_threads()
    try:
        return list(_workers(threads).map(alone, shares))
    finally:
        torch.set_num_threads(threads)


@cache
def _workers(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix=WORKER)

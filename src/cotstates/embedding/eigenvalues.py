"""Eigenvalues of many small symmetric matrices, the fastest way each device has."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

CUSOLVER_BATCH = 1024  # much larger batches fail


def eigenvalues(matrices: Tensor) -> Tensor:
    """(n, width, width) -> (n, width), descending, in float32."""
    ascending = _on_cuda(matrices) if matrices.is_cuda else _on_cpu(matrices.cpu())
    return ascending.flip(-1).float()


def _on_cpu(matrices: Tensor) -> Tensor:
    """LAPACK gains little from threads on a small matrix, so each thread takes its own share."""
    threads = torch.get_num_threads()
    if threads == 1 or len(matrices) < threads:
        return torch.linalg.eigvalsh(matrices)  # type: ignore[no-any-return]
    try:
        shares = _workers(threads).map(_on_one_thread, matrices.chunk(threads))
        return torch.cat(list(shares))
    finally:
        torch.set_num_threads(threads)


@cache
def _workers(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="eigenvalues")


def _on_one_thread(matrices: Tensor) -> Tensor:
    torch.get_num_threads()  # a thread's first call applies the process's setting, so make it now
    torch.set_num_threads(1)
    return torch.linalg.eigvalsh(matrices)  # type: ignore[no-any-return]


def _on_cuda(matrices: Tensor) -> Tensor:
    # Before 2.12, torch solves a batch one matrix at a time.
    if torch.__version__ < "2.12" and matrices.shape[-1] <= 128 and find_spec("triton"):
        from cotstates.embedding.eigenvalues_triton import eigvalsh

        return eigvalsh(matrices)
    return torch.cat([torch.linalg.eigvalsh(part) for part in matrices.split(CUSOLVER_BATCH)])

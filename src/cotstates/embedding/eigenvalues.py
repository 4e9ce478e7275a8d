"""Eigenvalues of many small symmetric matrices, the fastest way each device has."""

from importlib.util import find_spec

import torch
from torch import Tensor

from cotstates.embedding.threads import each_on_one_thread

CUSOLVER_BATCH = 1024  # much larger batches fail


def eigenvalues(matrices: Tensor) -> Tensor:
    """(n, width, width) -> (n, width), descending, in float32."""
    ascending = _on_cuda(matrices) if matrices.is_cuda else _on_cpu(matrices.cpu())
    return ascending.flip(-1).float()


def _on_cpu(matrices: Tensor) -> Tensor:
    shares = matrices.chunk(torch.get_num_threads())
    return torch.cat(each_on_one_thread(torch.linalg.eigvalsh, shares))


def _on_cuda(matrices: Tensor) -> Tensor:
    # Before 2.12, torch solves a batch one matrix at a time.
    if torch.__version__ < "2.12" and matrices.shape[-1] <= 128 and find_spec("triton"):
        from cotstates.embedding.eigenvalues_triton import eigvalsh

        return eigvalsh(matrices)
    return torch.cat([torch.linalg.eigvalsh(part) for part in matrices.split(CUSOLVER_BATCH)])

"""The device and dtype that `auto` means on this machine, and batches that fit its memory."""

import gc
import logging
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from math import inf
from pathlib import Path
from typing import TypeVar

import torch

from cotstates.errors import CotstatesError, require
from cotstates.llm.settings import Model

log = logging.getLogger(__name__)

_SLURM_GPUS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")
Result = TypeVar("Result")


def resolve_device(model: Model) -> torch.device:
    """The device for `model.device`, which must exist."""
    has_mps = torch.backends.mps.is_available()
    if model.device == "auto":
        if torch.cuda.is_available() or has_mps:
            return torch.device("mps" if has_mps else "cuda")
        _check_for_unused_gpu()
        return torch.device("cpu")
    device = torch.device(model.device)
    n_cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    count = {"cpu": 1, "mps": int(has_mps), "cuda": n_cards}[device.type]
    require(
        (device.index or 0) < count,
        f"model.device={model.device}: torch finds no such device"
        + (f". {_why_no_gpu()}" if device.type == "cuda" and not count else ""),
    )
    return device


def resolve_dtype(model: Model) -> str:
    """The name of the dtype for `model.dtype`."""
    if model.dtype != "auto":
        return model.dtype
    return "bfloat16" if _has_native_bfloat16(resolve_device(model)) else "float32"


def device_name(device: torch.device) -> str:
    """The device, with the name of its card if it has one."""
    is_card = device.type == "cuda"
    return f"{device} ({torch.cuda.get_device_name(device)})" if is_card else str(device)


def in_batches(
    lengths: Sequence[int],
    budget: int,
    work: Callable[[list[int]], Result],
    alone_above: float = inf,
    groups: Sequence[Hashable] = (),
) -> Iterator[tuple[list[int], Result]]:
    """Call `work` on batches of indices, longest first so that little is padding.

    A batch has at most `budget` tokens, and a row longer than `alone_above` is one by itself. The
    rows of a group stay together, since they share a prefix. A batch that runs out of memory is
    halved, and the later ones stay that small.
    """
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    if groups:
        ranks: dict[Hashable, int] = {}
        order.sort(key=lambda index: ranks.setdefault(groups[index], len(ranks)))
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
    """Whether an allocation failed, on any device."""
    # The CPU and MPS allocators raise a plain RuntimeError.
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, torch.OutOfMemoryError) or any(p in str(error) for p in phrases)


def forward_budget(device: torch.device, batch_tokens: int | None = None) -> int:
    """Tokens in one forward pass: enough to fill the device, and on a CPU to stay in its cache.

    More is no faster, so a `batch_tokens` that was raised for writing does not raise it.
    """
    best = 2048 if device.type == "cpu" else 16384
    return min(best, batch_tokens or best)


def most_rows(device: torch.device) -> int:
    """Rows to write at once. More would be no faster, and their logits would fill the memory."""
    return 64 if device.type == "cpu" else 1024


def spare_tokens(device: torch.device, n_rows: int) -> int:
    """How many more tokens a pass of so few rows can run in much the same time.

    Such a pass waits for the weights to arrive. A CPU's kernels take six tokens at a time.
    """
    if device.type == "cpu":
        return -n_rows % 6 if n_rows < 12 else 0
    return max(0, 32 - n_rows)


def _check_for_unused_gpu() -> None:
    """A job that was given a GPU stops, since nobody watches it crawl on the CPU."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    is_named = visible not in (None, "", "-1", "NoDevFiles")
    is_given = any(map(os.environ.get, _SLURM_GPUS)) or (is_named and "SLURM_JOB_ID" in os.environ)
    require(
        not is_given,
        f"Slurm gave this job a GPU, which torch cannot use. {_why_no_gpu()} "
        "Or set model.device=cpu.",
    )
    if is_named or (visible is None and _has_gpu_driver()):
        _warn_of_the_cpu()


def _has_gpu_driver() -> bool:
    windows = Path(os.environ.get("SYSTEMROOT", "/"), "System32", "nvcuda.dll")
    wsl = Path("/usr/lib/wsl/lib/libcuda.so")
    return any(Path("/dev").glob("nvidia[0-9]*")) or windows.exists() or wsl.exists()


@cache  # once a process
def _warn_of_the_cpu() -> None:
    log.warning(
        "Warning: this machine has a GPU that torch cannot use, so the model runs on the CPU. %s "
        "model.device=cpu silences this.",
        _why_no_gpu(),
    )


def _why_no_gpu() -> str:
    if built_for := torch.version.cuda or torch.version.hip:
        return f"torch {torch.__version__} needs a driver for version {built_for}; see nvidia-smi."
    return f"torch {torch.__version__} is built without CUDA; install a build with it."


def _has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    if device.type == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))

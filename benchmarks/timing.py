"""Clocks, and the line that names the hardware."""

import platform
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import TypeVar

import torch

Result = TypeVar("Result")


def timed(work: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """The median seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        _wait_for_gpu()
        start = time.perf_counter()
        result = work()
        _wait_for_gpu()
        seconds.append(time.perf_counter() - start)
    return sorted(seconds)[repeats // 2], result


def _wait_for_gpu() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def hardware() -> str:
    cpu = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    device = f"{cpu.get('cpu_name') or platform.machine()}, {torch.get_num_threads()} threads"
    if torch.cuda.is_available():
        device = torch.cuda.get_device_name()
    return f"{device}; torch {torch.__version__}, transformers {version('transformers')}"

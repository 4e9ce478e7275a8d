"""What `auto` means on this machine."""

import torch

from cotstates.errors import require
from cotstates.llm.settings import Model


def resolve_device(model: Model) -> torch.device:
    has_mps = torch.backends.mps.is_available()
    if model.device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu")
    device = torch.device(model.device)
    count = {"cpu": 1, "mps": int(has_mps), "cuda": torch.cuda.device_count()}[device.type]
    require((device.index or 0) < count, f"model.device={model.device}: torch finds no such device")
    return device


def resolve_dtype(model: Model) -> str:
    if model.dtype != "auto":
        return model.dtype
    return "bfloat16" if _has_native_bfloat16(resolve_device(model)) else "float32"


def _has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    if device.type == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))

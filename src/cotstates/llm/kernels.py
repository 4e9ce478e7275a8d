"""Attention and linear layers for the cases where torch's defaults are slow for this work.

On a CPU, attention runs in blocks, and weights are laid out once, in 8 bits if asked.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from math import gcd, inf, sqrt
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import (
    AttentionInterface,
    AttentionMaskInterface,
    PreTrainedConfig,
    PreTrainedModel,
)

from cotstates.errors import require
from cotstates.llm.architectures import CPU_KERNELS

BLOCKED = "cotstates_blocked"
QUERY_BLOCK = 64
USUAL_ROWS = 64
WORTH_PACKING = 2000
"""To pack the weights takes as long as it saves in reading so many tokens."""
ROTATED_TOGETHER = 128
LARGEST, ZERO = 127, 128  # the largest signed byte, and the zero point of an unsigned one


def attention_implementation(
    config: PreTrainedConfig, device: torch.device, dtype: torch.dtype
) -> str | None:
    """The `attn_implementation` to load a model with; None leaves the choice to transformers."""
    if getattr(config.get_text_config(), "attn_logit_softcapping", None):
        return "eager"  # SDPA cannot cap the scores, as Gemma 2 does
    is_blocked_faster = device.type == "cpu" and dtype == torch.bfloat16
    return BLOCKED if is_blocked_faster and config.model_type in CPU_KERNELS else None


def without_cudnn() -> AbstractContextManager[None]:
    """A context for attention without cuDNN, which plans afresh for every new shape."""
    return sdpa_kernel(
        [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    )


def blocked_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    scaling: float,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    """Eager attention, a block of queries at a time, so that it skips the masked future.

    (batch, heads, length, head_dim) in; (batch, length, heads, head_dim) out.
    """
    batch, heads, length, head_dim = query.shape
    query, key, value = query * scaling, key.contiguous(), value.contiguous()
    n_past, lowest = key.shape[2] - length, torch.finfo(query.dtype).min
    future = query.new_full((QUERY_BLOCK, QUERY_BLOCK), lowest).triu(1)
    output = query.new_empty(batch, length, heads, head_dim)
    for start in range(0, length, QUERY_BLOCK):
        stop = min(start + QUERY_BLOCK, length)
        n, n_keys = stop - start, n_past + stop
        # The heads that share a key stack up as more rows, so that no key is repeated.
        grouped = query[:, :, start:stop].reshape(batch, key.shape[1], -1, head_dim)
        scores = grouped @ key[:, :, :n_keys].mT
        by_head = scores.view(batch, heads, n, n_keys)
        if attention_mask is None:
            by_head[..., n_keys - n :] += future[:n, :n]
        else:
            by_head += _as_scores(attention_mask[:, :, start:stop, :n_keys], query.dtype)
        mixed = scores.softmax(dim=-1) @ value[:, :, :n_keys]
        output[:, start:stop] = mixed.view(batch, heads, n, head_dim).transpose(1, 2)
    return output, None


def pack_weights(network: PreTrainedModel, n_tokens: float = inf, *, writing: bool = False) -> None:
    """Swap in `HalfLinear` or `PackedLinear`, where that is safe and pays over so many tokens."""
    if n_tokens < WORTH_PACKING or not _has_plain_layers(network):
        return
    has = _capabilities(network)
    can_halve = has.get("avx2") and torch.backends.quantized.engine in ("x86", "fbgemm")
    # With AVX2 alone, oneDNN speeds up the few rows of a decoding step but slows reading.
    for_float32 = "avx2" if writing else "avx512_f"
    can_pack = has.get(
        {torch.float32: for_float32, torch.bfloat16: "avx512_bf16"}.get(network.dtype, "")
    )

    def packed(linear: nn.Linear) -> nn.Module:
        if can_halve and HalfLinear.can_hold(linear.weight):
            return HalfLinear(linear)
        return PackedLinear(linear) if can_pack else linear

    _replace_linear_layers(network, packed)


def quantise(network: PreTrainedModel) -> None:
    """Swap in `Int8Linear`."""
    require(
        _has_plain_layers(network),
        f"model.int8=true needs one of the architectures {', '.join(CPU_KERNELS)}, with no "
        "adapter and not already quantised",
    )
    has = _capabilities(network)
    native = {torch.float32: "avx512_f", torch.bfloat16: "avx512_bf16"}.get(network.dtype, "")
    # Without VNNI, the sums of 8-bit products can overflow.
    require(
        has.get("avx512_vnni") and has.get(native),
        "model.int8=true needs the model on a CPU with AVX-512 VNNI, and model.dtype=auto or "
        "float32. On other CPUs, llama.cpp behind generation=server writes quickly.",
    )
    _replace_linear_layers(network, Int8Linear)


class HalfLinear(nn.Module):
    """A float32 product with weights that are kept in 16 bits, as most checkpoints' are.

    A decoding step waits for the weights to come from memory, so it takes half as long.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.quantized.linear_prepack_fp16(linear.weight.data, linear.bias)

    @staticmethod
    def can_hold(weights: Tensor) -> bool:
        """float16 rounds the very smallest of bfloat16, by less than a float32 product does."""
        return weights.dtype == torch.float32 and all(
            (part.half() - part).norm() <= 2**-22 * part.norm() for part in weights.data.split(256)
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = torch.ops.quantized.linear_dynamic_fp16(x, self.packed)
        return y


class PackedLinear(nn.Module):
    """The same product as `nn.Linear`, which rearranges its weights at every call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.data, USUAL_ROWS)
        self.bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")
        return y


class Int8Linear(nn.Module):
    """Symmetric absmax quantisation: 8-bit weights scaled by row, and inputs scaled by token.

    A few channels are far larger than the rest, and would leave those no bits. So both sides are
    first rotated by blocks of a Hadamard matrix, which leaves their product as it is (as in QuaRot,
    Ashkboos et al., 2024).
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.rotation = _hadamard(gcd(linear.in_features, ROTATED_TOGETHER))
        weights = self._rotated(linear.weight.data)
        scales = _row_scales(weights)
        whole = (weights / scales).round_().to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(whole, [USUAL_ROWS, linear.in_features])
        self.scales, self.zeros = scales[:, 0], torch.zeros(len(scales), dtype=torch.long)
        self.bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        scales = _row_scales(rotated := self._rotated(x))
        # oneDNN has no fast kernel for signed inputs. Adding a half makes the cast round.
        whole = rotated.div_(scales).add_(ZERO + 0.5).to(torch.uint8)
        weights = self.packed, self.scales, self.zeros
        y: Tensor = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, ZERO, *weights, None, 1.0, 0, x.dtype, "none", [], ""
        )
        y *= scales
        return y if self.bias is None else y.add_(self.bias)

    def _rotated(self, x: Tensor) -> Tensor:
        return (x.float().reshape(-1, len(self.rotation)) @ self.rotation).view(x.shape)


def _row_scales(x: Tensor) -> Tensor:
    """(..., d) -> (..., 1) the divisors that fit each row into 8 bits."""
    return x.abs().amax(dim=-1, keepdim=True).clamp_min_(1e-20) / LARGEST


@cache
def _hadamard(size: int) -> Tensor:
    """Sylvester's orthonormal matrix, for a power of 2."""
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1, 1], [1, -1]]) / sqrt(2), _hadamard(size // 2))


def _has_plain_layers(network: PreTrainedModel) -> bool:
    """Other architectures, adapters and quantised checkpoints may read the weights directly."""
    return (
        network.config.model_type in CPU_KERNELS
        and not getattr(network, "peft_config", None)
        and not getattr(network, "is_quantized", False)
    )


def _capabilities(network: PreTrainedModel) -> Mapping[str, Any]:
    """Those of the CPU, if the model is all on it."""
    is_on_cpu = all(weights.is_cpu for weights in network.parameters())
    can_pack = torch.backends.mkldnn.is_available() and hasattr(torch.cpu, "get_capabilities")
    return torch.cpu.get_capabilities() if is_on_cpu and can_pack else {}


def _replace_linear_layers(network: nn.Module, by: Callable[[nn.Linear], nn.Module]) -> None:
    def replace(name: str) -> None:
        network.set_submodule(name, by(cast(nn.Linear, network.get_submodule(name))))

    names = [name for name, part in network.named_modules() if type(part) is nn.Linear]
    with ThreadPoolExecutor(min(4, torch.get_num_threads())) as pool:  # each packs on one core
        list(pool.map(replace, names))


def _as_scores(is_visible: Tensor, dtype: torch.dtype) -> Tensor:
    """Not minus infinity, which would give NaN for a padding token that sees nothing."""
    return torch.where(is_visible, 0, torch.tensor(torch.finfo(dtype).min / 2, dtype=dtype))


AttentionInterface.register(BLOCKED, blocked_attention)
AttentionMaskInterface.register(BLOCKED, AttentionMaskInterface()["sdpa"])

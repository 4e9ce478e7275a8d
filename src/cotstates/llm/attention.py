"""The choice of attention kernel, where torch's default is slow for this work."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedConfig

from cotstates.llm.architectures import PLAIN

BLOCKED = "cotstates_blocked"
QUERY_BLOCK = 64


def implementation(
    config: PreTrainedConfig, device: torch.device, dtype: torch.dtype
) -> str | None:
    """None leaves the choice to transformers."""
    if getattr(config.get_text_config(), "attn_logit_softcapping", None):
        return "eager"  # SDPA cannot cap the scores, as Gemma 2 does
    is_blocked_faster = device.type == "cpu" and dtype == torch.bfloat16
    return BLOCKED if is_blocked_faster and config.model_type in PLAIN else None


def without_cudnn() -> Any:
    """cuDNN plans afresh for every shape, and here nearly every pass has a new one."""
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
    if length == 1:
        return _attend_once(query * scaling, key, value, attention_mask).transpose(1, 2), None
    query, key, value = query * scaling, key.contiguous(), value.contiguous()
    n_past, lowest = key.shape[2] - length, torch.finfo(query.dtype).min
    future = query.new_full((QUERY_BLOCK, QUERY_BLOCK), lowest).triu(1)
    output = query.new_empty(batch, length, heads, head_dim)
    for start in range(0, length, QUERY_BLOCK):
        stop = min(start + QUERY_BLOCK, length)
        n, seen = stop - start, n_past + stop
        # The heads that share a key stack up as more rows, so that no key is repeated.
        grouped = query[:, :, start:stop].reshape(batch, key.shape[1], -1, head_dim)
        scores = grouped @ key[:, :, :seen].mT
        by_head = scores.view(batch, heads, n, seen)
        if attention_mask is None:
            by_head[..., seen - n :] += future[:n, :n]
        else:
            by_head += _as_scores(attention_mask[:, :, start:stop, :seen], query.dtype)
        mixed = scores.softmax(dim=-1) @ value[:, :, :seen]
        output[:, start:stop] = mixed.view(batch, heads, n, head_dim).transpose(1, 2)
    return output, None


def _attend_once(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """One query a row. It runs over the cache's spare zeros too, since a slice would be copied."""
    batch, key_heads, seen, head_dim = key.shape
    scores = query.reshape(batch, key_heads, -1, head_dim) @ _with_spare_columns(key).mT
    scores[..., seen:] = -torch.inf
    if mask is not None:
        scores[..., :seen] += _as_scores(mask, query.dtype)
    return (scores.softmax(dim=-1) @ _with_spare_columns(value)).view(query.shape)


def _with_spare_columns(held: Tensor) -> Tensor:
    """The whole rows of the buffer of `kv_cache.Columns` that this is the start of."""
    batch, heads, _, head_dim = held.shape
    capacity = held.stride(1) // head_dim
    if held.stride() != (heads * capacity * head_dim, capacity * head_dim, head_dim, 1):
        return held
    return held.as_strided((batch, heads, capacity, head_dim), held.stride())


def _as_scores(is_seen: Tensor, dtype: torch.dtype) -> Tensor:
    """Not minus infinity, which would give NaN for a padding token that sees nothing."""
    return torch.where(is_seen, 0, torch.tensor(torch.finfo(dtype).min / 2, dtype=dtype))


AttentionInterface.register(BLOCKED, blocked_attention)
AttentionMaskInterface.register(BLOCKED, AttentionMaskInterface()["sdpa"])

"""Faster matrix products on a CPU: weights are laid out once for oneDNN, and may be in 8 bits."""

from typing import cast

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from cotstates.errors import require
from cotstates.llm.architectures import PLAIN

USUAL_ROWS = 64
LARGEST, ZERO = 127, 128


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
    """Weights in 8 bits with a scale for each row, and inputs with a scale for each token."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weights = linear.weight.data.float()
        scales = row_scales(weights)
        whole = (weights / scales).round_().to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(whole, [USUAL_ROWS, linear.in_features])
        self.scales, self.zeros = scales[:, 0], torch.zeros(len(scales), dtype=torch.long)
        self.bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        scales = row_scales(x)
        # oneDNN has no fast kernel for signed inputs. Adding a half makes the cast round.
        whole = (x / scales.float()).add_(ZERO + 0.5).to(torch.uint8)
        weights = self.packed, self.scales, self.zeros
        y: Tensor = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, ZERO, *weights, None, 1.0, 0, x.dtype, "none", [], ""
        )
        y *= scales
        return y if self.bias is None else y.add_(self.bias)


def row_scales(x: Tensor) -> Tensor:
    """(..., d) -> (..., 1) the divisors that fit each row into 8 bits."""
    return x.abs().amax(dim=-1, keepdim=True).clamp_min_(1e-20) / LARGEST


def speed_up(network: PreTrainedModel, *, int8: bool = False, to_write: bool = False) -> None:
    """Replace the linear layers, where that is safe and pays."""
    # Other architectures, adapters and quantised checkpoints may read the weights directly.
    is_plain = (
        network.config.model_type in PLAIN
        and not getattr(network, "peft_config", None)
        and not getattr(network, "is_quantized", False)
    )
    is_on_cpu = all(weights.is_cpu for weights in network.parameters())
    can_pack = torch.backends.mkldnn.is_available() and hasattr(torch.cpu, "get_capabilities")
    has = torch.cpu.get_capabilities() if is_on_cpu and can_pack else {}
    # With AVX2 alone, packing speeds up the few rows of a decoding step but slows reading.
    for_float32 = "avx2" if to_write else "avx512_f"
    native = {torch.float32: for_float32, torch.bfloat16: "avx512_bf16"}.get(network.dtype, "")
    if int8:
        require(
            is_plain,
            f"model.int8=true needs one of the architectures {', '.join(PLAIN)}, with no adapter "
            "and not already quantised",
        )
        # Without VNNI, the sums of 8-bit products can overflow.
        require(
            has.get("avx512_vnni") and has.get(native),
            "model.int8=true needs the model on a CPU with AVX-512 VNNI, and model.dtype=auto or "
            "float32. On other CPUs, llama.cpp behind generation=server writes quickly.",
        )
    elif not (is_plain and has.get(native)):
        return
    for name in [name for name, part in network.named_modules() if type(part) is nn.Linear]:
        linear = cast(nn.Linear, network.get_submodule(name))
        network.set_submodule(name, Int8Linear(linear) if int8 else PackedLinear(linear))

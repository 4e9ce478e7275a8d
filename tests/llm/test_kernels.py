import pytest
import torch

from cotstates import CotstatesError, Model
from cotstates.llm.architectures import CPU_KERNELS
from cotstates.llm.kernels import (
    BLOCKED,
    HalfLinear,
    Int8Linear,
    PackedLinear,
    attention_implementation,
    pack_weights,
    quantise,
)
from tests import tiny


@pytest.mark.parametrize("architecture", CPU_KERNELS)
@pytest.mark.parametrize("length", [1, 2, 64, 150])
def test_blocked_attention_is_causal_attention(architecture, length):
    network = tiny.make_network(architecture)
    ids = torch.randint(2, 300, (3, length), generator=torch.Generator().manual_seed(0))
    expected = network(ids).logits
    network.set_attn_implementation(BLOCKED)
    torch.testing.assert_close(network(ids).logits, expected, atol=1e-4, rtol=0)


def test_it_is_chosen_only_for_plain_attention_in_bfloat16_on_a_cpu():
    def chosen(architecture, device, dtype):
        return attention_implementation(
            tiny.make_network(architecture).config, torch.device(device), dtype
        )

    assert chosen("llama", "cpu", torch.bfloat16) == BLOCKED
    assert chosen("llama", "cpu", torch.float32) is None
    assert chosen("llama", "cuda", torch.bfloat16) is None
    assert chosen("gemma2", "cpu", torch.bfloat16) == "eager"


HAS = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
IDS = torch.arange(2, 42).view(2, -1)


@pytest.mark.skipif(not HAS.get("avx2"), reason="needs a CPU with AVX2")
@pytest.mark.parametrize("architecture", CPU_KERNELS)
@pytest.mark.parametrize(
    ("saved_as", "kind"), [(torch.float32, PackedLinear), (torch.bfloat16, HalfLinear)]
)
@torch.inference_mode()
def test_packed_products_are_the_plain_ones(architecture, saved_as, kind):
    network = tiny.make_network(architecture).to(saved_as).float()
    expected = network(IDS).logits
    pack_weights(network, writing=True)
    assert isinstance(network.lm_head, kind)
    torch.testing.assert_close(network(IDS).logits, expected, atol=1e-4, rtol=0)


@pytest.mark.skipif(not HAS.get("avx512_vnni"), reason="needs a CPU with AVX-512 VNNI")
@torch.inference_mode()
def test_8_bit_products_are_near_and_owe_nothing_to_the_other_tokens():
    torch.manual_seed(0)
    plain = torch.nn.Linear(256, 96)
    x = torch.randn(2, 4, 256) * torch.tensor([0, 1, 30, 1e4])[:, None]
    found, expected = Int8Linear(plain)(x), plain(x)
    assert ((found - expected).norm(dim=-1) / expected.norm(dim=-1)).max() < 0.015
    torch.testing.assert_close(Int8Linear(plain)(x[:1, 1:2]), found[:1, 1:2])
    # A channel that is huge but hardly used, as in trained models, leaves the others their bits.
    plain.weight.data[:, 7], x = 0, torch.randn(8, 256).index_fill(1, torch.tensor(7), 100)
    assert (Int8Linear(plain)(x) - plain(x)).norm() < 0.08 * plain(x).norm()


@pytest.mark.parametrize(("scale", "fits"), [(0.02, True), (1e-5, False), (1e5, False)])
def test_weights_that_float16_would_change_are_not_halved(scale, fits):
    weights = scale * torch.randn(512, 256, generator=torch.Generator().manual_seed(0))
    assert HalfLinear.can_hold(weights.bfloat16().float()) == fits


def test_with_avx2_alone_a_reader_keeps_the_plain_products(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True}, raising=False)
    pack_weights(network := tiny.make_network())
    assert type(network.lm_head) is torch.nn.Linear


def test_8_bits_are_refused_where_they_cannot_be_had(monkeypatch):
    with pytest.raises(CotstatesError, match="one of the architectures"):
        quantise(tiny.make_network("gemma2"))
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True}, raising=False)
    with pytest.raises(CotstatesError, match="VNNI"):
        quantise(tiny.make_network())


def test_8_bits_are_part_of_the_caches_key_only_when_set():
    assert Model(int8=True).identity() == Model().identity() | {"int8": "rotated"}
    assert Model().identity().keys() == {"name", "revision", "dtype"}

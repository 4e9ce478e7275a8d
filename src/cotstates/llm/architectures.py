"""Which architectures the batched extraction and the decoding loop support.

Any other, also one that is newer than these lists, is run by transformers' own code, a trace at
a time. benchmarks/architectures.py checks the lists, and says what could join them. Leave
out one that selects or scales its attention by length: a tiny model's short texts may hide that.
"""

from collections.abc import Iterator, Mapping
from math import inf
from typing import Any, Literal

Config = Mapping[str, Any]
"""A model's config.json."""
Task = Literal["extraction", "generation"]

_BOTH = """
afmoe apertus apertus1p5_text arcee aria_text axk1 bamba beam biogpt bitnet bloom codegen cohere
cohere2 cohere2_moe ctrl cwm dbrx deepseek_v2 deepseek_v3 diffllama dots1 ergo ernie4_5
ernie4_5_moe exaone exaone4 exaone_moe falcon falcon_h1 flex_olmo flint gemma gemma2 gemma3
gemma3_text gemma4 gemma4_text gemma4_unified gemma4_unified_text glm glm4 glm4_moe glm4_moe_lite
gpt-sw3 gpt2 gpt_bigcode gpt_neo gpt_neox gpt_neox_japanese gpt_oss gptj granite granite_swa
granitemoe granitemoe_swa granitemoehybrid granitemoeshared helium hunyuan_v1_dense hunyuan_v1_moe
hy_v3 hyperclovax internlm3 iquestcoder jais2 jamba jetmoe kimi_linear kolibri1 laguna lara_mini
lfm2 lfm2_moe lfm3 llama llava mellum mimo_v2_flash minicpm3 minicpm5_moe minimax_m2 ministral
ministral3 mistral mistral3 mistral4 mixtral mpt nanochat nemotron nemotron_h olmo olmo2 olmo3
olmo_hybrid olmoe opt param2moe persimmon phi phi3 phi4_multimodal phimoe qwen2 qwen2_5_vl
qwen2_5_vl_text qwen2_moe qwen2_vl qwen2_vl_text qwen3 qwen3_5 qwen3_5_moe qwen3_5_moe_text
qwen3_5_text qwen3_moe qwen3_next qwen3_vl qwen3_vl_moe qwen3_vl_moe_text qwen3_vl_text sarvam_mla
sarvam_moe seed_oss smollm3 solar_open stablelm starcoder2 vaultgemma xglm youtu zamba2 zaya
"""
_EXTRACTION_ONLY = "llama4 llama4_text mamba2 minimax recurrent_gemma"
_GENERATION_ONLY = "gemma3n_text"
BATCHED: dict[Task, frozenset[str]] = {
    "extraction": frozenset((_BOTH + _EXTRACTION_ONLY).split()),
    "generation": frozenset((_BOTH + _GENERATION_ONLY).split()),
}
NOT_PAGED = ("nemotron", "opt")
"""These seem to take any attention function, yet `paged_attention` does not work in them."""
CPU_KERNELS = ("llama", "qwen2", "qwen3", "gemma", "smollm3")
"""Those that get the attention and the linear layers of `kernels` on a CPU."""
_BIDIRECTIONAL: dict[str, list[object]] = {
    "use_bidirectional_attention": [True, "all"],  # Gemma
    "is_causal": [False],
    "causal": [False],  # XLM
    "attn_type": ["bi"],  # XLNet
}


def max_batched_length(config: Config, task: Task) -> float:
    """The most tokens that a sequence may have and still share a batch."""
    text = config.get("text_config") or {}
    kind = config.get("model_type")
    if not {kind, text.get("model_type", kind)} <= BATCHED[task]:
        return 0
    if any("long_factor" in part for part in _parts(config)):
        # LongRoPE scales a whole batch differently once its longest row passes this length.
        lengths = (part.get("original_max_position_embeddings") for part in _parts(config))
        return min(filter(None, lengths), default=0)
    return inf


def why_not_causal(config: Config) -> str | None:
    """Why the config shows that the model is not causal; None if it shows nothing of the kind."""
    text = config.get("text_config") or config
    if config.get("is_encoder_decoder"):
        return "is an encoder-decoder"
    if any(key in text and text[key] in values for key, values in _BIDIRECTIONAL.items()):
        return "is set to attend in both directions"
    return None


def _parts(config: Config) -> Iterator[Config]:
    """The config and every mapping nested in it."""
    yield config
    for value in config.values():
        if isinstance(value, Mapping):
            yield from _parts(value)

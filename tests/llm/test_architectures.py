"""A few of each kind. benchmarks/architectures.py checks all of them."""

import pytest

from benchmarks.architectures import MATCHES, check
from cotstates.llm.architectures import BATCHED, max_batched_length

BATCHED_KINDS = ["qwen3", "gpt_oss", "gemma4_text/shared_keys", "mistral3", "qwen3_vl", "lfm2"]
READ_IN_BATCHES = ["llama4_text/long", "minimax", "phi3/longrope"]
ONE_AT_A_TIME = ["mamba", "gemma3n_text", "deepseek_v32"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*BATCHED_KINDS, *READ_IN_BATCHES, *ONE_AT_A_TIME])
def test_extraction_and_generation_match_plain_transformers(name):
    assert check(name) == dict.fromkeys(["last layer", "middle layer", "generation"], MATCHES)


@pytest.mark.parametrize("name", ["bert", "cpmant", "gemma3_text/bidirectional"])
def test_a_model_that_sees_ahead_is_refused_by_name(name):
    found = check(name)["model"]
    assert found.startswith("refused")
    assert f"({name.partition('/')[0]})" in found


def test_a_layer_with_several_streams_is_refused_and_the_last_is_read():
    found = check("deepseek_v4")
    assert found["last layer"] == MATCHES
    assert "Use embedding.layer=last" in found["middle layer"]


def test_the_comparison_sees_an_architecture_that_is_listed_wrongly(monkeypatch):
    monkeypatch.setitem(BATCHED, "generation", frozenset(["llama4_text"]))
    assert check("llama4_text/long")["generation"] == "WRONG"


def test_an_unknown_model_within_a_known_one_is_not_batched():
    assert max_batched_length(
        {"model_type": "llava", "text_config": {"model_type": "llama"}}, "extraction"
    )
    assert not max_batched_length(
        {"model_type": "llava", "text_config": {"model_type": "new"}}, "extraction"
    )

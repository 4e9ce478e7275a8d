from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import TopKLogitsWarper, TopPLogitsWarper

from cotstates import CotstatesError
from cotstates.llm import decode
from cotstates.llm.architectures import BATCHED
from cotstates.llm.backend import FailedRequest, Request, TracePrefix
from cotstates.llm.generate import generate, stop_tokens
from cotstates.llm.sampling import sample
from cotstates.llm.settings import Generation
from cotstates.llm.tokens import encode, render_prompt
from cotstates.traces.records import Trace
from tests import tiny

REQUESTS = [Request(" ".join(tiny.WORDS[i : i + 1 + 5 * i % 17]), seed=i) for i in range(9)]
STOPS = list(range(1, 14))  # many, so that rows end at different times


def generate_all(network, settings, requests=REQUESTS, tokenizer=None, **options):
    found = {}
    for batch in generate(network, tokenizer or tiny.tokenizer(), requests, settings, **options):
        found |= batch
    return [found[index] for index in range(len(requests))]


@pytest.mark.parametrize(
    ("architecture", "penalty"), [*((name, 1.0) for name in tiny.ARCHITECTURES), ("llama", 1.3)]
)
def test_greedy_output_is_token_for_token_that_of_transformers(
    device, architecture, penalty, monkeypatch
):
    monkeypatch.setattr(decode, "forward_budget", lambda device: 28)  # read prompts in parts
    network, tokenizer = tiny.make_network(architecture).to(device), tiny.tokenizer()
    network.generation_config.eos_token_id = STOPS
    requests = [replace(r, start=["Step 1:", "", "First add"][r.seed % 3]) for r in REQUESTS]
    settings = Generation(max_new_tokens=30)
    found = generate_all(network, settings, requests, repetition_penalty=penalty)
    for request, completion in zip(requests, found, strict=True):
        opening = encode(tokenizer, request.start)
        prompt = encode(tokenizer, render_prompt(tokenizer, request.prompt)[0]) + opening
        ids = torch.tensor([prompt], device=device)
        output = network.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=30,
            do_sample=False,
            repetition_penalty=penalty,
        )
        written = output[0, len(prompt) :].tolist()
        assert completion.truncated == (written[-1] not in STOPS)
        assert list(completion.token_ids) == opening + [t for t in written if t not in STOPS]
        assert completion.text.startswith(request.start)
    assert len({len(completion.token_ids) for completion in found}) > 2


def test_the_checkpoints_sampling_settings_do_not_apply():
    network = tiny.make_network()
    before = generate_all(network, Generation(max_new_tokens=20))
    network.generation_config.update(repetition_penalty=5.0, do_sample=True, top_k=2)
    assert generate_all(network, Generation(max_new_tokens=20)) == before


def test_a_sample_depends_on_its_seed_and_not_its_batch(device):
    network = tiny.make_network().to(device)
    settings = Generation(max_new_tokens=12, temperature=1.0, top_p=0.9)
    assert generate_all(network, settings) == generate_all(network, settings, batch_tokens=1)
    one, other = generate_all(network, settings, [Request("add", 0), Request("add", 1)])
    assert one != other


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [(1, 1, [0.1, 0.6, 0.3]), (1, 0.8, [0, 2 / 3, 1 / 3]), (0.5, 1, np.array([1, 36, 9]) / 46)],
)
def test_sampling_follows_the_distribution(temperature, top_p, expected):
    logits = torch.tensor([0.1, 0.6, 0.3]).log().expand(1000, 3)
    tokens = sample(logits, torch.linspace(0, 1, 1000), temperature, top_p)
    np.testing.assert_allclose(np.bincount(tokens, minlength=3) / 1000, expected, atol=0.002)


def test_a_think_tag_from_the_template_opens_the_response():
    thinking = tiny.make_tokenizer(tiny.TEMPLATE + "<think>\n\n")
    found = generate_all(tiny.make_network(), Generation(max_new_tokens=3), tokenizer=thinking)
    assert all(completion.text.startswith("<think>\n") for completion in found)


def test_the_context_bounds_a_response_and_a_prompt():
    network, tokenizer = tiny.make_network(max_position_embeddings=24), tiny.tokenizer()
    (found,) = generate_all(network, Generation(), [Request("add", 0)])
    prompt = encode(tokenizer, render_prompt(tokenizer, "add")[0])
    assert (found.truncated, len(prompt) + len(found.token_ids)) == (True, 24)
    with pytest.raises(CotstatesError, match="context of 24"):
        generate_all(network, Generation(), [Request("add " * 30, 0)])


@pytest.mark.parametrize(("other", "stops"), [("<|assistant|>", True), ("<|channel|>", False)])
def test_end_stops_phi_but_not_gpt_oss(other, stops):
    tokenizer = tiny.make_tokenizer()
    tokenizer.add_tokens(["<|end|>", other], special_tokens=True)
    end = tokenizer.convert_tokens_to_ids("<|end|>")
    assert (end in stop_tokens(tiny.make_network(), tokenizer)) == stops


@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_an_unknown_architecture_writes_the_same_by_its_own_generate(temperature, monkeypatch):
    network, settings = tiny.make_network(), Generation(max_new_tokens=12, temperature=temperature)
    network.generation_config.update(eos_token_id=STOPS, repetition_penalty=5.0, min_new_tokens=9)
    expected = generate_all(network, settings, repetition_penalty=1.2)
    monkeypatch.setitem(BATCHED, "generation", frozenset())
    monkeypatch.setattr(decode.Decoder, "step", None)
    assert generate_all(network, settings, repetition_penalty=1.2) == expected


def test_no_hook_outlives_writing():
    network = tiny.make_network()
    assert all(
        c.captured for c in generate_all(network, Generation(max_new_tokens=3), layers=[1, 3])
    )
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in network.modules())


@pytest.mark.parametrize(
    ("top_k", "top_p", "n"), [(3, 1.0, 12), (5, 0.7, 12), (50, 0.9, 12), (999, 0.95, 300)]
)
def test_top_k_and_top_p_leave_the_distribution_that_transformers_does(top_k, top_p, n):
    logits = torch.randn(1, n, generator=torch.Generator().manual_seed(0))
    left = TopPLogitsWarper(top_p)(None, TopKLogitsWarper(top_k)(None, logits / 0.6))
    tokens = sample(logits.expand(2000, n), torch.linspace(0, 1, 2000), 0.6, top_p, top_k)
    np.testing.assert_allclose(
        np.bincount(tokens, minlength=n) / 2000, left.softmax(1)[0], atol=0.001
    )


def test_a_place_beyond_the_context_fails_alone():
    network, trace = (
        tiny.make_network(max_position_embeddings=24),
        Trace(question="add", response="add " * 30),
    )
    requests = [Request("add", 0, prefix=TracePrefix(trace, end)) for end in (4, 120)]
    found = generate_all(network, Generation(max_new_tokens=2), requests)
    assert [isinstance(each, FailedRequest) for each in found] == [False, True]

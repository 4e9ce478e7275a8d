import numpy as np
import pytest
import torch

from benchmarks.tiny_architectures import tiny_network
from cotstates import CotstatesError
from cotstates.embedding import auxiliary
from cotstates.embedding.auxiliary import PrefixActivations, TokenScores, prefix_lengths
from cotstates.llm.extraction import extract, windows
from tests import tiny

TRACES = tiny.token_traces(5, longest_step=45)


def features(network, embedding, layer, window, traces=TRACES):
    batches = extract(network, traces, [(layer, embedding.extractor())], window=window)
    found = {index: rows for batch in batches for index, (rows,) in batch.items()}
    return [found[index] for index in range(len(traces))]


@torch.inference_mode()
def plain_windows(network, trace, window):
    for span in windows(trace, window):
        ids = [*trace.prompt, *trace.response[span.start : span.stop]]
        ids = torch.tensor([ids], device=network.device)
        yield ids[0], network(ids, output_hidden_states=True), span.stop - span.new


def assert_scores_match(network, window, traces=TRACES):
    depth = network.config.get_text_config().num_hidden_layers
    scores = features(network, TokenScores(), depth, window, traces)
    for trace, found in zip(traces, scores, strict=True):
        expected = []
        for ids, output, n_new in plain_windows(network, trace, window):
            law = torch.distributions.Categorical(logits=output.logits[0, -n_new - 1 : -1])
            columns = law.log_prob(ids[-n_new:]), law.entropy(), law.logits.amax(-1)
            expected.append(torch.stack(columns, 1).cpu())
        np.testing.assert_allclose(found[:, :3], torch.cat(expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize("window", [1024, 48])
@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_token_scores_are_those_of_plain_transformers(device, architecture, window):
    assert_scores_match(tiny.make_network(architecture).to(device), window)


@pytest.mark.parametrize("architecture", ["cohere", "granite", "minicpm3", "opt", "gemma3", "gpt2"])
def test_a_heads_own_scaling_is_kept(architecture):
    assert_scores_match(tiny_network(architecture), 128)


def test_a_plain_head_costs_no_pass_of_the_model_for_each_chunk(monkeypatch):
    monkeypatch.setattr(auxiliary, "CHUNK_TOKENS", 10)
    network, passes = tiny.make_network(), []
    features(network, TokenScores(), 3, 1024)  # checks the head
    network.model.embed_tokens.register_forward_hook(lambda *_: passes.append(1))
    features(network, TokenScores(), 3, 1024, TRACES[:1])
    assert len(passes) == 1


def test_a_head_that_cannot_be_reached_is_refused(monkeypatch):
    network = tiny.make_network()
    monkeypatch.setattr(network, "get_decoder", lambda: torch.nn.Identity())
    with pytest.raises(CotstatesError, match="log-probabilities of a llama model"):
        features(network, TokenScores(), 3, 1024)


def test_no_more_than_a_chunk_of_logits_is_held(monkeypatch):
    monkeypatch.setattr(auxiliary, "CHUNK_TOKENS", 10)
    network, sizes = tiny.make_network(), []
    network.lm_head.register_forward_hook(lambda _, __, logits: sizes.append(logits.shape[1]))
    features(network, TokenScores(), 3, 1024)
    assert max(sizes) == 10


@pytest.mark.parametrize("window", [1024, 48])
def test_prefix_activations_are_the_prompt_and_the_first_tokens(device, window):
    network = tiny.make_network().to(device)
    assert [prefix_lengths(n) for n in (31, 32, 127, 128)] == [[], [32], [32, 64], [32, 64, 128]]
    for trace, found in zip(TRACES, features(network, PrefixActivations(), 2, window), strict=True):
        passes = [(o.hidden_states[2][0], n) for _, o, n in plain_windows(network, trace, window)]
        response = torch.cat([states[-n:] for states, n in passes])
        parts = [
            passes[0][0][: len(trace.prompt)],
            *(response[:n] for n in prefix_lengths(len(response))),
        ]
        expected = torch.stack([torch.cat([part.mean(0), part[-1]]) for part in parts])
        np.testing.assert_allclose(found, expected.cpu(), atol=1e-3, rtol=0)

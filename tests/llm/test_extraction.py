from dataclasses import dataclass

import numpy as np
import pytest
import torch

from cotstates import CotstatesError, CustomEmbedding, Pooled, Spectral, SpectralStep
from cotstates.llm.activations import layer_index
from cotstates.llm.architectures import CPU_KERNELS
from cotstates.llm.extraction import extract, read_rows, windows
from cotstates.llm.tokens import TokenisedTrace
from tests import tiny

SPECTRA = Spectral(k_eig=8, projection_dim=16).extractor()


def read_all(network, traces, extractors, window=1024, **options):
    found = {}
    for batch in extract(network, traces, extractors, window=window, **options):
        found |= batch
    return [found[index] for index in range(len(traces))]


@torch.no_grad()
def plain_states(network, prompt, response, layer):
    ids = torch.tensor([[*prompt, *response]], device=network.device)
    return network(ids, output_hidden_states=True).hidden_states[layer][0, len(prompt) :]


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
@pytest.mark.parametrize("layers", [(3,), (0, 2), (1, 3)])
def test_batches_match_the_full_model_on_one_trace(device, architecture, layers):
    network, traces = tiny.make_network(architecture).to(device), tiny.token_traces()
    found = read_all(network, traces, [(layer, SPECTRA) for layer in layers])
    for trace, results in zip(traces, found, strict=True):
        for layer, result in zip(layers, results, strict=True):
            states = plain_states(network, trace.prompt, trace.response, layer)
            expected = tiny.plain_spectra(states.split(trace.step_sizes.tolist()), 16)
            tiny.assert_spectra_match(result, expected)


@pytest.mark.parametrize("batch_tokens", [1, 150])
def test_float32_spectra_do_not_depend_on_the_batch(device, batch_tokens):
    network, traces = tiny.make_network().to(device), tiny.token_traces(12)
    together = read_all(network, traces, [(3, SPECTRA)], batch_tokens=10_000)
    apart = read_all(network, traces, [(3, SPECTRA)], batch_tokens=batch_tokens)
    for (one,), (other,) in zip(together, apart, strict=True):
        tiny.assert_spectra_match(one, other)


def test_windows_repeat_a_quarter_and_count_each_token_once():
    trace = TokenisedTrace(prompt=np.ones(10), response=np.ones(100), step_sizes=np.array([100]))
    spans = [(w.start, w.new, w.stop) for w in windows(trace, 50)]
    assert spans == [(0, 0, 40), (30, 40, 70), (60, 70, 100)]
    assert len(windows(trace, 110)) == 1
    with pytest.raises(CotstatesError, match="prompt of 10 tokens"):
        windows(trace, 10)


@dataclass(frozen=True, kw_only=True)
class LastToken(CustomEmbedding):
    def embed(self, steps):
        return torch.stack([torch.cat([step[-1], step.new_tensor([len(step)])]) for step in steps])


def test_every_extractor_carries_across_windows(device):
    network = tiny.make_network().to(device)
    traces = tiny.token_traces(5, longest_step=70) + tiny.token_traces(3, longest_step=4)
    per_step = SpectralStep(k_eig=8, projection_dim=16).extractor()
    extractors = [
        (3, m) for m in (SPECTRA, per_step, Pooled().extractor(), LastToken().extractor())
    ]
    assert max(len(windows(trace, 48)) for trace in traces) > 3
    for trace, found in zip(traces, read_all(network, traces, extractors, window=48), strict=True):
        parts = [
            plain_states(network, trace.prompt, trace.response[w.start : w.stop], 3)[
                w.new - w.start :
            ]
            for w in windows(trace, 48)
        ]
        steps = torch.cat(parts).cpu().split(trace.step_sizes.tolist())
        tiny.assert_spectra_match(found[0], tiny.plain_spectra(steps, 16))
        tiny.assert_spectra_match(found[1], tiny.plain_spectra(steps, 16, cumulative=False))
        means = torch.stack([step.mean(0) for step in steps])
        np.testing.assert_allclose(found[2][:, :32], means, atol=1e-4)
        np.testing.assert_allclose(found[3], LastToken().embed(steps), atol=1e-4)


def test_the_pass_stops_at_the_deepest_layer_wanted():
    network, called = tiny.make_network(), []
    for index, block in enumerate(network.model.layers):
        block.register_forward_hook(lambda *_, index=index: called.append(index))
    read_all(network, tiny.token_traces(1), [(2, SPECTRA)])
    assert set(called) == {0, 1}


def test_overflow_is_explained():
    network = tiny.make_network()
    network.model.norm.weight.data[0] = torch.inf
    with pytest.raises(CotstatesError, match="NaN or infinity"):
        read_all(network, tiny.token_traces(1), [(3, SPECTRA)])


def test_layer_index():
    config = tiny.make_network(num_hidden_layers=10).config
    layers = ["last", 0.6, 1.0, 1, 0, -1, -2]
    assert [layer_index(layer, config) for layer in layers] == [10, 6, 10, 1, 0, 10, 9]
    with pytest.raises(CotstatesError, match="0 to 10"):
        layer_index(11, config)


@pytest.mark.parametrize("architecture", CPU_KERNELS)
@torch.inference_mode()
def test_a_prefix_that_rows_share_is_read_once_and_changes_no_activation(architecture):
    network, prefix = tiny.make_network(architecture), np.arange(20, 50)
    rows = [np.append(prefix, rest).astype(int) for rest in ([], [5, 6, 7], range(60, 300), [5])]
    expected = [network(torch.tensor(row[None]), output_hidden_states=True) for row in rows]
    counts = []
    network.get_input_embeddings().register_forward_hook(lambda _, a, __: counts.append(a[0]))
    for found, output in zip(read_rows(network, rows, [1, 3]), expected, strict=True):
        for layer in (1, 3):
            torch.testing.assert_close(
                found[layer], output.hidden_states[layer][0], atol=1e-4, rtol=0
            )
    assert [ids.numel() for ids in counts] == [sum(map(len, rows)) - 3 * 29]


@torch.inference_mode()
def test_a_long_row_needs_no_score_for_every_pair_of_its_tokens(monkeypatch):
    network, row = tiny.make_network("gemma2"), np.arange(20, 320)
    network.set_attn_implementation("eager")
    expected, weights = plain_states(network, [], row, 3), []
    attention = network.base_model.layers[0].self_attn
    attention.register_forward_hook(lambda _, __, output: weights.append(output[1]))
    read_rows(network, [row], [3])
    monkeypatch.setattr("cotstates.llm.extraction.DEFAULT_WINDOW", 299)
    torch.testing.assert_close(read_rows(network, [row], [3])[0][3], expected, atol=1e-4, rtol=0)
    assert weights[0].shape[-2:] == (300, 300) and weights[1] is None

"""One pass of the model serves several embeddings, and gives each what its own pass would."""

from dataclasses import replace

import numpy as np
import pytest

import cotstates as cs
from benchmarks.tiny_architectures import tiny_network
from cotstates.cache.disk import Cache
from cotstates.cache.features import OWN_ROLES, PAPER, FeatureSpec
from cotstates.cache.resolve import pin
from cotstates.cache.responses import generate_traces
from cotstates.cache.steps import read_steps
from cotstates.cache.workspace import Workspace
from cotstates.embedding.auxiliary import PrefixActivations, TokenScores
from cotstates.llm import decode, extraction, generate
from cotstates.traces.records import Question
from tests import tiny
from tests.traces.helpers import as_traces

EXPLAIN = OWN_ROLES

QUESTIONS = [Question(id=word, question=word, prompt=f"{word} " * 3) for word in tiny.WORDS[:5]]
GENERATION = cs.LocalGeneration(max_new_tokens=70, temperature=1.0, samples=3, prefill="Step 1:")
BY_LETTERS = FeatureSpec(cs.Segmentation(rule="pattern", pattern="[a-m]{2}"), cs.Pooled(layer=1))
TRACES = [
    replace(trace, response=trace.response.replace(" the ", ". Then the "))
    for trace in as_traces(tiny.text_traces(8))
]


@pytest.fixture
def model(tiny_settings, tmp_path):
    return pin(tiny_settings["model"], Workspace(cache=Cache(tmp_path)))


def assert_as_if_alone(traces, model, specs, workspace, folder):
    for number, spec in enumerate(specs):
        found = read_steps(traces, model, *spec, replace(workspace, cache_only=True))
        alone = Workspace(cache=Cache(folder / f"alone{number}"), read_ahead="none")
        expected = read_steps(traces, model, *spec, alone)
        assert found.corpus.texts == expected.corpus.texts
        scale = np.abs(expected.features).max()
        np.testing.assert_allclose(found.features, expected.features, atol=2e-5 * scale, rtol=0)


def test_activations_captured_in_generation_give_the_features_of_a_pass(model, tmp_path, passes):
    signals = [TokenScores(), PrefixActivations(layer=2)]
    workspace = Workspace(cache=Cache(tmp_path), upcoming=signals)
    traces = generate_traces(QUESTIONS, model, GENERATION, workspace, BY_LETTERS)
    assert passes == {"written": 15, "read": 0}
    assert {trace.truncated for trace in traces} == {True, False}
    specs = [
        BY_LETTERS,
        PAPER,
        EXPLAIN,
        *(FeatureSpec(BY_LETTERS.segmentation, s) for s in signals),
    ]
    assert_as_if_alone(traces, model, specs, workspace, tmp_path)


def test_a_trace_longer_than_the_window_is_read_in_windows_all_the_same(model, tmp_path, passes):
    model, workspace = replace(model, window=64), Workspace(cache=Cache(tmp_path))
    traces = generate_traces(QUESTIONS, model, GENERATION, workspace)
    steps = read_steps(traces, model, *PAPER, workspace)
    assert passes["read"] == steps.metrics["n_windowed"] > 0


@pytest.mark.parametrize(
    ("first", "second", "read_ahead", "n_passes"),
    [
        (PAPER, EXPLAIN, "auto", 1),
        (PAPER, EXPLAIN, "none", 2),
        (EXPLAIN, PAPER, "auto", 2),  # its pass stops halfway
        (EXPLAIN, PAPER, "all", 1),
    ],
)
def test_one_read_serves_the_paper_and_explain(
    model, tmp_path, passes, first, second, read_ahead, n_passes
):
    workspace = Workspace(cache=Cache(tmp_path), read_ahead=read_ahead)
    found = [read_steps(TRACES, model, *spec, workspace) for spec in (first, second)]
    assert passes["read"] == n_passes * len(TRACES)
    assert found[0].corpus.n_steps != found[1].corpus.n_steps
    assert_as_if_alone(TRACES, model, [first, second], workspace, tmp_path)


def test_a_model_with_only_a_last_layer_is_not_asked_for_another(tmp_path):
    tiny_network("deepseek_v4").save_pretrained(tmp_path / "model")
    tiny.tokenizer().save_pretrained(tmp_path / "model")
    workspace = Workspace(cache=Cache(tmp_path))
    model = pin(cs.Model(name=str(tmp_path / "model"), device="cpu", dtype="float32"), workspace)
    assert read_steps(TRACES[:2], model, *PAPER, workspace).features.any()


def test_a_model_reads_its_own_trace_in_its_full_context(model, tmp_path, passes, monkeypatch):
    monkeypatch.setattr(extraction, "DEFAULT_WINDOW", 64)
    workspace = Workspace(cache=Cache(tmp_path))
    own = generate_traces(QUESTIONS, model, GENERATION, workspace)
    captured = read_steps(own, model, *PAPER, workspace)
    assert passes["read"] == captured.metrics["n_windowed"] == 0
    assert_as_if_alone(own, model, [PAPER], workspace, tmp_path)
    others = [replace(trace, model="another") for trace in own]
    assert read_steps(others, model, *PAPER, workspace).metrics["n_windowed"] > 0


def test_a_run_that_is_killed_in_mid_trace_goes_on_from_there(model, tmp_path, monkeypatch):
    monkeypatch.setattr(generate, "SECONDS_AT_RISK", 0)
    monkeypatch.setattr(generate, "WORTH_KEEPING", 10)
    step, n_passes, killed_at = decode.Decoder.step, 0, None

    def counted(decoder):
        nonlocal n_passes
        if (n_passes := n_passes + 1) == killed_at:
            raise KeyboardInterrupt
        return step(decoder)

    def write(folder):
        return generate_traces(QUESTIONS, model, GENERATION, Workspace(cache=Cache(folder)))

    monkeypatch.setattr(decode.Decoder, "step", counted)
    expected, n_passes, killed_at = write(tmp_path / "whole"), 0, 55
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "killed")
    assert write(tmp_path / "killed") == expected
    assert n_passes - killed_at <= 30  # and not 70 again
    assert len(list((tmp_path / "killed/v1/traces").iterdir())) == 1  # no part is left behind
    resumed = Workspace(cache=Cache(tmp_path / "killed"))
    assert_as_if_alone(expected, model, [PAPER], resumed, tmp_path)

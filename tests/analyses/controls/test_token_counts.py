import numpy as np
import pytest

from cotstates.analyses.controls.token_counts import concentrated_states, token_count_kappas
from cotstates.analyses.controls.verdict import verdict
from cotstates.chain.sequences import Sequences
from tests.analyses import trials
from tests.analyses.synthetic import corpus_of, draw

CORPUS = corpus_of([400] + [10] * 60)


def judged(states):
    sequences = Sequences(states=states, lengths=CORPUS.lengths, k=states.max() + 1)
    concentrated = concentrated_states(CORPUS, sequences)
    evidence = token_count_kappas(CORPUS, sequences, 0)
    metrics = evidence.metrics | {"n_states": sequences.k}
    return evidence, verdict(
        metrics, from_labels=False, from_token_counts=False, concentrated=concentrated
    ).sentence()


def test_a_control_that_one_trace_spoils_is_left_out_and_the_trace_is_named():
    evidence, said = judged(CORPUS.tokens_so_far // 3000)
    cause = "state 2, state 3 and state 4 come almost wholly from the trace t0"
    assert "clock_kappa" not in evidence.metrics
    assert evidence.metrics["clock_kappa_in_sample"] == 1
    assert all(cause in text for text in (*evidence.warnings, said))
    assert "one or two questions" in evidence.omitted["clock_kappa"]
    assert "mostly track position" in said


def test_the_other_states_are_still_scored():
    evidence, said = judged(np.digitize(CORPUS.tokens_so_far, [100, 200, 2000]))
    assert evidence.metrics["clock_kappa"] > 0.98
    assert evidence.warnings[0].startswith("State 3 comes almost wholly from the trace t0")
    assert "leaves out the states that one or two questions hold" in said


def test_an_owned_state_that_is_no_count_is_not_called_one():
    states = np.zeros(CORPUS.n_steps, int)
    states[:400:5] = 1
    assert "may or may not merely count tokens" in judged(states)[1]


def test_a_stray_step_is_no_owned_state():
    states = draw(np.random.default_rng(0), CORPUS.lengths).states
    states[-1] = 3
    assert not judged(states)[0].warnings


@pytest.mark.parametrize(("n_questions", "n_long"), [(4, 0), (6, 0), (40, 1), (40, 3)])
def test_a_count_is_always_called_a_clock(n_questions, n_long):
    assert all(trials.called_a_clock(seed, n_questions, n_long) for seed in range(8))

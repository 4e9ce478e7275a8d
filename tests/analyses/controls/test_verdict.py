import pytest

from cotstates.analyses.controls.verdict import verdict
from cotstates.result.findings import State


def say(clock, length, from_labels=False, from_token_counts=False, **others):
    metrics = {"n_states": 5, "clock_kappa": clock, "length_kappa": length, **others}
    return verdict(metrics, from_labels=from_labels, from_token_counts=from_token_counts).sentence()


@pytest.mark.parametrize(
    ("clock", "length", "phrase"),
    [
        (0.83, 0.25, "mostly track position in the trace (kappa 0.83, where"),
        (0.01, 0.71, "mostly track step length"),
        (
            0.25,
            0.35,
            "(kappa 0.25, where 0 is not at all and 1 wholly) and step length (kappa 0.35)",
        ),
        (-0.001, 0.18, "0.00 and 0.18, where 0 is not at all and 1 wholly), which alone does not"),
    ],
)
def test_the_kappas_decide(clock, length, phrase):
    assert phrase in say(clock, length)


def test_token_counts_track_position_whatever_a_small_sample_scores():
    assert "track position" in say(0.1, 0.1, from_token_counts=True)
    assert "step labels" in say(0.1, 0.1, from_token_counts=True, from_labels=True)


def test_labels_and_instability_are_mentioned():
    sentence = say(0.7, 0, role_ami=0.02, stability_ari=0.4)
    assert "hardly agree" in sentence
    assert "they change when refitted" in sentence
    assert "may change" in say(0.7, 0, stability_ari=0.55, stability_ari_high=0.7)


def test_a_probes_weakest_state_is_written_by_its_present_name():
    metrics = {"n_states": 2, "clock_kappa": 0.0, "length_kappa": 0.0}
    metrics |= {"role_accuracy": 0.8, "role_majority_share": 0.6, "role_lowest_recall": 0.4}
    found = verdict(metrics, from_labels=True, from_token_counts=False, weakest=State(1))
    assert found.states == [1]
    assert found.sentence(["a", "b"]).endswith("its weakest label is b, of which it finds 40%.")

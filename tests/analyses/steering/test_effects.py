"""The effects of steering, on traces whose truth is known."""

import numpy as np
import pytest

from cotstates.analyses.steering.effects import THINKING, claim_of, effect_of, steering_effects
from cotstates.stats.estimate import Estimate
from tests.analyses.interventions import known


def ends(found, name):
    estimate = Estimate.read(found, name)
    return estimate.low, estimate.high


@pytest.mark.parametrize(
    ("truth", "claim"),
    [("none", "none"), ("loops", "none"), ("any direction", "as random"), ("rise", "more")],
)
def test_neither_broken_text_nor_any_direction_passes_for_an_effect(truth, claim):
    assert [known.steered(seed, 30, truth) for seed in range(3)] == [claim] * 3


def test_steering_that_only_makes_traces_reach_the_limit_changes_nothing_else():
    """The traces that finish under it are the short ones, which hold less of the state."""
    rows = known.steering_table(0, 300, "limit").set_index("measure")
    assert rows.loc["cut_off_share", "change_low"] > 0.2
    assert rows.loc["intact_share", "change"] < -0.03
    for measure in ("intact_share", "accuracy"):
        assert rows.loc[measure, "change_low"] < 0 < rows.loc[measure, "change_high"]


def test_a_cut_off_trace_is_not_a_wrong_one_under_steering():
    rng, usual = np.random.default_rng(0), np.full(16, 0.3)
    is_cut = np.arange(16) < 6
    steered = known.side(rng, usual).assign(cut_off=is_cut, correct=~is_cut)
    found = steering_effects(steered, known.side(rng, usual), 0).metrics
    assert (found["steered_accuracy"], found["steered_accuracy_change"]) == (1, 0)
    assert ends(found, "steered_loop_share_change") == pytest.approx((-0.2, 0.2), abs=0.04)


def test_nothing_is_claimed_without_a_control_or_with_a_broken_one():
    rng, usual = np.random.default_rng(0), np.full(10, 0.3)
    sides = known.side(rng, usual, 0.4), known.side(rng, usual)
    assert claim_of(steering_effects(*sides, 0).tables["steering"]) == "no control"
    found = steering_effects(*sides, 0, known.side(rng, usual, loops=np.arange(10) < 6))
    assert claim_of(found.tables["steering"]) == "too few controls"
    assert found.omitted["steered_intact_share_over_random"].endswith("intact traces, not 4")


@pytest.mark.parametrize(
    "fault",
    [
        {"cut_off": True},
        {"unclosed": True},
        {"total_logprob": -1000.0},
        {"loop_tokens": 70},
        {"n_tokens": 0},
    ],
)
def test_each_way_to_break_is_seen(fault):
    rng, usual = np.random.default_rng(0), np.full(10, 0.3)
    found = steering_effects(known.side(rng, usual, 0.4).assign(**fault), known.side(rng, usual), 0)
    assert (found.metrics["steered_broken_share"], found.metrics["unsteered_broken_share"]) == (
        1,
        0,
    )
    assert effect_of(found.tables["steering"]) == "broken"


@pytest.mark.parametrize(
    ("truth", "claim"), [("none", "none"), ("loops", "none"), ("shorter", "less")]
)
def test_neither_the_limit_nor_loops_pass_for_shorter_thinking(truth, claim):
    """The limit and the loops both take the long traces, so the intact ones are shorter."""
    table = known.lengths_table(0, 300, truth)
    row = table.set_index("measure").loc[THINKING]
    assert claim_of(table, THINKING) == claim and row["value"] < 1
    assert row["random"] == pytest.approx(1, abs=0.2)


def test_a_long_reply_with_no_thinking_is_no_longer_thinking():
    twins = known.bounded(np.random.default_rng(0), np.full(20, 300))
    steered = twins.assign(thinks=False, thinking_tokens=2 * twins["thinking_tokens"])
    table = steering_effects(steered, twins, 0).tables["steering"].set_index("measure")
    assert table.loc[THINKING, "value"] == pytest.approx(1 / 3)


def test_the_random_directions_levels_are_of_the_questions_that_the_steered_ones_are_of():
    """Steering breaks the traces of the hard questions, and changes nothing else."""
    twins = known.side(np.random.default_rng(0), np.linspace(0.6, 0.1, 20))
    twins["correct"] = is_easy = twins.index >= 6
    steered = twins.assign(cut_off=~is_easy)
    table = steering_effects(steered, twins, 0, twins).tables["steering"].set_index("measure")
    for measure in ("intact_share", "accuracy"):
        assert table.loc[measure, "random"] == pytest.approx(table.loc[measure, "value"])
    assert table.loc["broken_share", ["value", "random"]].tolist() == pytest.approx([0.3, 0])


def test_accuracy_counts_the_answers_that_it_leaves_out():
    from cotstates.analyses.steering.findings import _unanswered

    twins = known.side(np.random.default_rng(0), np.full(10, 0.3)).astype({"correct": "boolean"})
    steered = twins.assign(correct=twins["correct"].mask(twins.index < 4))
    said = _unanswered(steering_effects(steered, twins, 0).tables["steered"])
    assert "4 steered and 0 unsteered" in said
    assert not _unanswered(steering_effects(twins, twins, 0).tables["steered"])

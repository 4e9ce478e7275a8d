from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from cotstates import Trace
from cotstates.interventions.early_exit import early_exit
from cotstates.interventions.importance import by_chance
from cotstates.interventions.points import chosen
from cotstates.interventions.settling import settle
from cotstates.interventions.steering import effect_of, steering_effects
from tests.interventions import known

SEEDS = range(30)


def test_every_question_has_a_turn_before_any_has_two():
    traces = [Trace(question=q, answer=None if q == "c" else "1") for q in "aaabbc"]
    assert np.flatnonzero(chosen(traces, 4, needs_answer=False)).tolist() == [0, 1, 3, 5]
    assert np.flatnonzero(chosen(traces, 4, needs_answer=True)).tolist() == [0, 1, 3, 4]


def test_an_answer_settles_where_it_last_becomes_the_final_one():
    points = known.points_of([4, 4, 4])
    answers = [*("1", "7", "2", "7.0", "7"), *["7"] * 5, *("7", "7", "7", "7", None)]
    found = settle(known.forced_of(points, answers), np.tile([0, 0, 1, 1], 3), 2, seed=0)
    assert found.tables["forced"]["settled"].tolist() == [0, 0, 0, 1, 1, *[1] * 5, *[0] * 5]
    assert found.metrics["settled_token_share"] == pytest.approx((1 + 3 + 0) / 12)
    assert found.metrics["settled_step"] == 2
    assert found.metrics["no_reasoning_accuracy"] == pytest.approx(2 / 3)
    # Every question has the same answer here, so settling shows nothing.
    assert found.metrics["control_settled_token_share"] == found.metrics["settled_token_share"]
    by_state = found.tables["settling"]
    assert by_state["after_share"].tolist() == pytest.approx([1 / 6, 3 / 6])
    assert by_state["excess"].tolist() == pytest.approx([0, 0])


@pytest.mark.parametrize(("n_cut", "is_warned"), [(0, False), (5, True)])
def test_many_forced_answers_that_are_cut_off_get_a_warning(n_cut, is_warned):
    forced = known.forced_of(known.points_of([4, 4]), ["7"] * 10)
    found = settle(replace(forced, is_cut=np.arange(10) < n_cut), np.zeros(8, int), 1, seed=0)
    assert any("50% were cut off" in text for text in found.warnings) == is_warned


def test_early_exit_pays_for_its_forced_answers():
    answers = ["1", "2", "3", "3", "7", "7", "7", "7", "7", "7", "7"]
    table = early_exit(known.forced_of(known.points_of([10]), answers, cost=3), 0)
    rules = table.tables["early_exit"].query("rule == 'repeats'")
    assert rules["accuracy"].tolist() == [0, 1, 1, 1]
    assert rules["tokens_saved"].tolist() == pytest.approx([1 - 0.13 * s for s in (3, 6, 7, 8)])
    # Cuts after steps 3 and 4 save 67% and 57%, and only the second is right.
    assert rules["fixed_accuracy"].tolist() == pytest.approx([0.6, 1, 1, 1])


def test_a_rule_beats_a_fixed_length_only_where_repeats_tell():
    def wins(truth):
        return np.mean([known.exited(seed, 40, truth)["gain_low"][0] > 0 for seed in range(8)])

    assert wins("none") <= 1 / 8 and wins("repeats") == 1


@pytest.mark.parametrize("n_right", range(13))
def test_the_floor_is_that_of_all_splits_into_halves(n_right):
    outcomes = np.arange(12) < n_right
    halves = np.array([outcomes[list(half)].sum() for half in combinations(range(12), 6)])
    gaps = np.abs(2 * halves - n_right) / 6
    floor, noise, chance = by_chance(n_right, 6)
    assert (noise, chance) == pytest.approx((gaps.mean(), (gaps > floor).mean()))
    assert chance < 0.2 and (gaps >= floor).mean() > 0.05


def test_where_no_step_matters_about_one_in_twenty_clears_the_floor():
    found = [known.weighed(seed, 12, "none").metrics for seed in SEEDS]
    seen, expected = (
        np.mean([each[name] for each in found])
        for name in ("important_step_share", "control_important_step_share")
    )
    assert 0.03 < seen < 0.065 and abs(seen - expected) < 0.01


def test_a_state_that_only_comes_early_is_not_called_important():
    def called(truth):
        tables = [known.weighed(seed, 20, truth).tables["importance"] for seed in SEEDS]
        return np.mean(
            [table["p_holm"][0] <= 0.05 and table["adjusted"][0] > 0 for table in tables]
        )

    assert called("place") <= 0.1 and called("state") > 0.8


@pytest.mark.parametrize(
    ("truth", "beats_index", "has_gap"), [("chain", 1, 0), ("index", 0, None), ("text", 1, 1)]
)
def test_the_chain_passes_only_where_it_is_true(truth, beats_index, has_gap):
    found = [known.checked(seed, 20, truth).metrics for seed in range(8)]
    assert np.mean([m["branch_gain_over_index_low"] > 0 for m in found]) == beats_index
    if has_gap is not None:
        assert abs(np.mean([m["markov_gap_low"] > 0 for m in found]) - has_gap) <= 1 / 8


@pytest.mark.parametrize(
    ("truth", "effect"), [("none", "none"), ("loops", "none"), ("rise", "more")]
)
def test_broken_text_does_not_pass_for_an_effect(truth, effect):
    assert np.mean([known.steered(seed, 30, truth) == effect for seed in range(8)]) >= 7 / 8


@pytest.mark.parametrize(
    "fault", [{"cut_off": True}, {"total_logprob": -1000.0}, {"loop_tokens": 70}, {"n_tokens": 0}]
)
def test_each_way_to_break_is_seen(fault):
    rng, usual = np.random.default_rng(0), np.full(10, 0.3)
    found = steering_effects(known.side(rng, usual, 0.4).assign(**fault), known.side(rng, usual), 0)
    assert (found.metrics["steered_broken_share"], found.metrics["unsteered_broken_share"]) == (
        1,
        0,
    )
    assert effect_of(found.tables["steering"]) == "broken"

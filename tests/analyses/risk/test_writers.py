"""Risk earns nothing by telling writers apart, or cut-off traces from finished ones."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from cotstates.analyses.risk.failure import early_warning, predict_failure
from cotstates.analyses.risk.first_error import locate_errors
from cotstates.analyses.risk.fitted import apply_risk, fit_risk
from cotstates.analyses.risk.selection import select_samples
from tests.analyses.risk.test_risk import changed
from tests.analyses.risk.worlds import LAYOUTS, cut_off, sentences, world


def groups_of(tasks):
    return np.array([trace.group for trace in tasks.corpus.traces])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_writers_with_no_effect_in_either_leave_risk_at_chance(layout):
    tasks = world(0, "nothing", 120, writers=layout)
    risk, evidence = predict_failure(tasks)
    assert evidence.metrics["failure_auroc"] == pytest.approx(0.5, abs=0.08)
    assert roc_auc_score(tasks.wrong, risk) == pytest.approx(0.5, abs=0.08)
    early = early_warning(tasks).tables["early_warning"]
    for table in (evidence.tables["failure"], early):
        assert table["auroc"].mean() == pytest.approx(0.5, abs=0.08)
        assert table["gain"].mean() == pytest.approx(0, abs=0.05)
    said = " ".join(sentences(evidence | select_samples(tasks, risk)))
    assert "is not shown to tell wrong" in said
    assert "beats chance" not in said


def test_an_effect_within_the_writers_is_found_and_scored_within_them():
    tasks = world(0, "planted", 100, writers="two writers")
    (risk, evidence), groups = predict_failure(tasks), groups_of(tasks)
    each = [roc_auc_score(tasks.wrong[groups == g], risk[groups == g]) for g in "01"]
    weights = [tasks.wrong[groups == g].var() for g in "01"]
    assert evidence.metrics["failure_auroc"] == pytest.approx(np.average(each, weights=weights))
    assert evidence.metrics["failure_gain_low"] > 0.1
    assert evidence.metrics["within_question_auroc_low"] > 0.5


def test_vectors_get_no_credit_for_knowing_whose_long_traces_fail():
    tasks = world(0, "nothing", 150, writers="two writers")
    tokens, groups = tasks.inputs.n_tokens, groups_of(tasks)
    is_long = tokens > np.where(groups == "0", *(np.median(tokens[groups == g]) for g in "01"))
    right = (is_long == (groups == "0")) ^ (np.random.default_rng(0).random(len(tokens)) < 0.15)
    # Each writer has a clock of its own, as a reader's activations would.
    clock = (
        np.log(tasks.corpus.tokens_so_far)
        * np.where(groups == "0", 1, -1)[tasks.corpus.trace_index]
    )
    vectors = np.column_stack([tasks.inputs.vectors, clock])
    tasks = changed(
        tasks, lambda t: replace(t, correct=bool(right[int(t.trace_id[1:])])), vectors=vectors
    )
    found = predict_failure(tasks)[1].metrics
    assert found["failure_baseline_auroc"] > 0.75
    assert found["failure_gain_low"] <= 0


def test_writers_with_one_outcome_each_give_no_risk():
    tasks = changed(world(0, "nothing", 40), lambda t: replace(t, model=str(t.correct)))
    risk, evidence = predict_failure(tasks)
    assert (risk, evidence.metrics) == (None, {})
    assert "that has both outcomes, not 0" in evidence.omitted["failure_auroc"]


def test_the_answers_of_several_writers_are_not_samples_of_one():
    tasks = world(0, "nothing", 80, 2, writers="two writers")
    risk, evidence = predict_failure(tasks)
    assert "of one group and model, not 0" in evidence.omitted["within_question_auroc"]
    assert "of one group and model, not 0" in select_samples(tasks, risk).warnings[0]


def test_new_traces_are_put_on_their_own_writers_level():
    tasks = world(0, "planted", 80, labelled=True, writers="two writers")
    fitted, groups = fit_risk(tasks), groups_of(tasks)
    risk, _, warnings = apply_risk(fitted, tasks.inputs)
    assert np.median(risk[groups == "0"]) == pytest.approx(tasks.wrong.mean(), abs=0.2)
    assert not any("group and model" in text for text in warnings)

    unknown, _, warnings = apply_risk(
        fitted, changed(tasks, lambda t: replace(t, group=None)).inputs
    )
    assert "320 of 320 traces have a group and model that the run does not" in warnings[-1]
    assert roc_auc_score(tasks.wrong[groups == "1"], unknown[groups == "1"]) > 0.8


def test_the_flag_of_a_cut_off_trace_changes_nothing():
    flagged = cut_off(world(0, "nothing", 50))
    bare = changed(flagged, lambda t: replace(t, correct=None) if t.truncated else t)
    (risk, evidence), (same, _) = predict_failure(flagged), predict_failure(bare)
    np.testing.assert_array_equal(risk, same)
    assert evidence.metrics["failure_auroc_low"] < 0.5
    assert evidence.tables["risk_calibration"]["n_traces"].sum() == (~flagged.corpus.cut_off).sum()


def test_perfect_scores_keep_an_interval():
    tasks = world(0, "planted", 30, labelled=True, strength=400)
    found = locate_errors(tasks)[1].metrics
    n = tasks.n_questions(tasks.first_errors > 0)
    assert found["first_error_accuracy"] == 1
    assert found["first_error_accuracy_low"] == pytest.approx(0.025 ** (1 / n))  # Clopper-Pearson


def test_errors_of_a_few_questions_give_their_state_no_excess():
    tasks = world(0, "nothing", 20, 8, labelled=True)
    corpus = tasks.corpus
    is_error = corpus.position == tasks.first_errors[corpus.trace_index]
    states = (is_error & (corpus.question_index[corpus.trace_index] < 3)) * 1
    rare = locate_errors(changed(tasks, states=states))[1].tables["error_states"].iloc[1]
    assert rare["n_errors"] >= 5
    assert rare[["excess", "excess_low", "p_holm"]].isna().all()

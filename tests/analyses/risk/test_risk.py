from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from cotstates.analyses.contrasts.correctness import predict_correctness
from cotstates.analyses.risk import failure
from cotstates.analyses.risk.failure import early_warning, predict_failure
from cotstates.analyses.risk.findings import risk_findings, rivals_table
from cotstates.analyses.risk.first_error import _f1, locate_errors
from cotstates.analyses.risk.fitted import apply_risk, fit_risk
from cotstates.chain.sequences import Sequences
from tests.analyses.risk.worlds import claims, further_claims, world
from tests.report.analyses import made_up, with_table


def changed(tasks, change=lambda trace: trace, **inputs):
    corpus = replace(tasks.corpus, traces=list(map(change, tasks.corpus.traces)))
    return replace(tasks, inputs=replace(tasks.inputs, corpus=corpus, **inputs))


@pytest.fixture
def two_models(monkeypatch):
    """Risk and every claim rest on these alone; the other four only fill a table."""
    monkeypatch.setattr(failure, "COMPARED", {"baseline": None, "all": "baseline"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cause", "claim"),
    [
        ("nothing", "failure_gain"),
        ("length", "failure_gain"),
        ("extreme length", "failure_gain"),
        ("doubt", "failure_gain"),
        ("difficulty", "within_question_auroc"),
    ],
)
def test_nothing_is_found_where_there_is_nothing(cause, claim, two_models):
    assert sum(claims(seed, cause, 60, 4)[claim] for seed in range(12)) <= 1


@pytest.mark.slow
def test_the_other_claims_are_made_only_of_a_planted_signal(two_models):
    assert all(further_claims(0, "planted", 100).values())
    assert sum(sum(further_claims(seed, "nothing", 40).values()) for seed in range(4)) <= 1


def test_difficulty_lifts_the_auroc_but_not_within_a_question():
    found = predict_failure(world(0, "difficulty"))[1].metrics
    assert found["failure_auroc_low"] > 0.7
    assert found["within_question_auroc_low"] < 0.5 < found["within_question_auroc_high"]


def test_a_cue_in_the_text_is_credited_to_the_baseline():
    table = predict_failure(world(0, "doubt"))[1].tables["failure"].query("scope == 'overall'")
    assert table.query("gain_low > 0")["model"].tolist() == ["baseline"]


def test_a_planted_signal_is_found_and_the_risk_is_calibrated():
    tasks = world(0, "planted", 300)
    risk, evidence = predict_failure(tasks)
    assert min(evidence.metrics[f"{n}_gain_low"] for n in ("failure", "within_question")) > 0.1
    assert evidence.metrics["failure_auroc"] == pytest.approx(roc_auc_score(tasks.wrong, risk))
    pairs = zip(tasks.wrong.reshape(-1, 4), risk.reshape(-1, 4), strict=True)
    each = [roc_auc_score(wrong, risks) for wrong, risks in pairs if 0 < wrong.sum() < 4]
    assert evidence.metrics["within_question_auroc"] == pytest.approx(np.mean(each))
    bins = evidence.tables["risk_calibration"]
    assert np.average(abs(bins["risk"] - bins["wrong"]), weights=bins["n_traces"]) < 0.05


@pytest.mark.parametrize("labelled", [False, True])
def test_a_risk_learnt_from_noise_is_not_sure_of_itself(labelled, two_models):
    for seed in range(3):
        tasks, new = (world(s, "nothing", 100, 1, labelled=labelled) for s in (seed, seed + 10))
        risk, evidence = predict_failure(tasks)
        for each in (risk, apply_risk(fit_risk(tasks), new.inputs)[0]):
            assert np.mean(abs(each - 0.5) > 0.3) < 0.05
        is_useless = brier_score_loss(tasks.wrong, risk) >= tasks.wrong.var()
        assert ("as chances" in " ".join(evidence.warnings)) == is_useless


def test_vectors_that_count_steps_get_no_credit_for_errors_at_one_step():
    rng, tasks = np.random.default_rng(0), world(0, "nothing", 300, 1)

    def marked(trace):
        odds = np.where(np.arange(len(trace.steps)) == 2, 4, 1)
        first = int(rng.choice(len(odds), p=odds / odds.sum())) + 1
        return replace(trace, extra={"first_error": None if trace.correct else first})

    inputs, states = changed(tasks, marked).inputs, tasks.corpus.position.clip(max=4) - 1
    vectors = np.hstack([inputs.vectors, np.eye(4)[states]])
    found = locate_errors(replace(tasks, inputs=replace(inputs, states=states, vectors=vectors)))[1]
    assert found.metrics["first_error_gain_low"] <= 0
    assert found.tables["error_states"]["p_holm"].min() > 0.05


def test_a_risk_owes_nothing_to_the_outcomes_of_its_own_fold(two_models):
    tasks = world(1, "planted", labelled=True)
    held = {
        t.trace_id for t, fold in zip(tasks.corpus.traces, tasks.folds, strict=True) if not fold
    }
    other = changed(
        tasks,
        lambda t: (
            replace(t, correct=not t.correct, extra={"first_error": 1}) if t.trace_id in held else t
        ),
    )
    vars(other)["folds"] = tasks.folds
    for predict, folds in ((predict_failure, tasks.folds), (locate_errors, tasks.of_steps.folds)):
        before, after = predict(tasks)[0], predict(other)[0]
        np.testing.assert_allclose(before[folds == 0], after[folds == 0], atol=1e-9)
        assert not np.allclose(before[folds > 0], after[folds > 0], atol=0.01)


def test_no_feature_comes_from_the_answer():
    tasks = world(2, "nothing", 40)
    names = ("answer", "extracted_answer", "id")
    told = changed(tasks, lambda t: replace(t, **dict.fromkeys(names, str(t.correct))))
    np.testing.assert_array_equal(predict_failure(tasks)[0], predict_failure(told)[0])


def test_with_too_few_wrong_answers_there_is_no_number():
    tasks = changed(world(0, "nothing", 40), lambda t: replace(t, correct=t.question > "00005"))
    risk, evidence = predict_failure(tasks)
    assert (risk, evidence.metrics, locate_errors(tasks)[0], fit_risk(tasks)) == (
        None,
        {},
        None,
        {},
    )
    assert "15 questions with a wrong answer, not 6" in evidence.omitted["failure_auroc"]


def test_the_first_error_is_found_with_its_labels_and_from_grades_alone():
    tasks = world(0, "planted", 150, labelled=True, strength=4)
    risk, evidence = locate_errors(tasks)
    by_trace = np.split(risk, tasks.corpus.first_row[1:])

    def accuracy(by_trace):
        picks = np.array([each.argmax() + 1 for each in by_trace])
        return (picks == tasks.first_errors)[tasks.wrong].mean()

    assert evidence.metrics["first_error_accuracy"] == pytest.approx(accuracy(by_trace))
    assert evidence.metrics["first_error_baseline"] < 0.3 < 0.9 < accuracy(by_trace)
    assert max(map(sum, by_trace)) <= 1 + 1e-9
    shares = evidence.tables["error_states"][["share", "step_share", "expected_share"]]
    np.testing.assert_allclose(shares.sum(), 1)

    risk, evidence = locate_errors(changed(tasks, lambda t: replace(t, extra={})))
    assert accuracy(np.split(risk, tasks.corpus.first_row[1:])) > 0.8
    assert "first_error_accuracy" in evidence.omitted


def test_f1_is_the_harmonic_mean_of_the_two_accuracies():
    tasks = world(0, "nothing", labelled=True)
    corpus, first = tasks.corpus, tasks.first_errors
    is_found = (np.arange(len(first)) % 3 == 0) & (first > 0)
    is_alarm = (np.arange(len(first)) % 4 == 0) & (first == 0)
    step = np.where(is_found, first, is_alarm)
    risk = (corpus.position == step[corpus.trace_index]) * 1.0
    one, other = is_found.sum() / (first > 0).sum(), 1 - is_alarm.sum() / (first == 0).sum()
    assert _f1(np.tile(risk, (5, 1)), tasks) == pytest.approx(2 * one * other / (one + other))


def test_an_early_warning_sees_nothing_of_what_comes_later():
    tasks = world(0, "difficulty", 60)
    table = early_warning(tasks).tables["early_warning"]
    first = table[table["n_tokens"] == 32].set_index("scope")
    assert first["n_traces"]["overall"] == (tasks.inputs.n_tokens > 32).sum()
    assert first["question_auroc_low"]["overall"] > 0.5 == first["question_auroc"]["within"]

    inputs, wrong = tasks.inputs, tasks.wrong
    place = np.concatenate([np.arange(n) for n in inputs.n_tokens])
    is_telling = (place >= 32) & np.repeat(wrong, inputs.n_tokens)
    later = (tasks.corpus.tokens_so_far >= 32) & wrong[tasks.corpus.trace_index]
    texts = ["But " * int(flag) + t for flag, t in zip(later, tasks.corpus.texts, strict=True)]
    told = changed(
        replace(tasks, inputs=replace(inputs, corpus=replace(tasks.corpus, texts=texts))),
        token_scores=inputs.token_scores - is_telling[:, None] * np.array([3, 0, 0, 0]),
        states=np.where(later, 3, inputs.states),
    )
    after = early_warning(told).tables["early_warning"]
    pd.testing.assert_frame_equal(after[after["n_tokens"] == 32].set_index("scope"), first)
    assert after.query("n_tokens == 64")["baseline_auroc"].min() > 0.95


def test_new_traces_get_a_risk_and_strange_ones_a_warning():
    fitted = fit_risk(world(0, "planted", labelled=True))
    new = world(1, "planted")
    by_trace, by_step, warnings = apply_risk(fitted, new.inputs)
    assert roc_auc_score(new.wrong, by_trace) > 0.75
    assert (len(by_step), warnings) == (new.corpus.n_steps, [])
    space = fitted["space"]
    away = np.linalg.svd(space[2:])[2][-1] * space[1]  # a direction that the run hardly had
    (warning,) = apply_risk(fitted, replace(new.inputs, vectors=new.inputs.vectors + 9 * away))[2]
    assert "By their vectors, 400 of 400 traces are unlike" in warning


def test_right_traces_need_no_first_error():
    tasks = world(0, "planted", labelled=True)
    bare = changed(tasks, lambda t: replace(t, extra={}) if t.correct else t)
    np.testing.assert_allclose(locate_errors(bare)[0], locate_errors(tasks)[0])
    unknown = changed(bare, lambda t: replace(t, correct=None))
    assert "takes it for granted" in locate_errors(unknown)[1].warnings[0]


def test_many_wrong_traces_with_a_blank_first_error_are_not_learnt_as_faultless():
    def unmarked(value):
        return lambda t: (
            replace(t, extra={"first_error": value})
            if t.question > "00029" and not t.correct
            else t
        )

    tasks = world(0, "planted", 60, labelled=True)
    (blank, found), (unknown, _) = (
        locate_errors(changed(tasks, unmarked(v))) for v in (None, "unknown")
    )
    np.testing.assert_array_equal(blank, unknown)
    assert "taken as unknown" in found.warnings[0]


def test_rounding_does_not_let_the_question_rank_its_own_samples():
    tasks = world(0, "difficulty", 60)
    noise = np.random.default_rng(0).normal(0, 1e-3, tasks.inputs.prefixes.shape)
    table = early_warning(changed(tasks, prefixes=tasks.inputs.prefixes + noise)).tables
    assert set(table["early_warning"].query("scope == 'within'")["question_auroc"]) == {0.5}


def findings_of(evidence):
    run = with_table(made_up(), **evidence.tables)
    return [each.sentence() for each in risk_findings(replace(run, metrics=evidence.metrics))]


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ("extreme length", "is not shown to beat its baseline, or length alone,"),
        ("doubt", "not shown to beat its baseline at telling wrong answers from right, though it"),
    ],
)
def test_the_finding_says_whether_risk_beats_the_one_figure_for_length(cause, words):
    tasks = world(0, cause)
    evidence = predict_failure(tasks)[1]
    sequences = Sequences(
        states=tasks.inputs.states, lengths=tasks.corpus.lengths, k=tasks.inputs.k
    )
    alone = predict_correctness(tasks.corpus, sequences, tasks.seed).metrics["length_auroc"]
    assert evidence.tables["failure"]["auroc"][0] == pytest.approx(alone)
    cells = rivals_table(with_table(made_up(), **evidence.tables)).rows
    assert cells[2][0] == "Length alone" and cells[2][1].startswith(f"{alone:.2f} (")
    assert words in (first := findings_of(evidence)[0]) and f"{alone:.2f} for length" in first


def test_the_finding_says_when_the_longest_step_finds_first_errors_as_often():
    tasks = world(0, "nothing", 40, 2)
    sizes = np.split(tasks.corpus.n_tokens, tasks.corpus.first_row[1:])
    longest = {
        t.trace_id: int(n.argmax()) + 1 for t, n in zip(tasks.corpus.traces, sizes, strict=True)
    }
    marked = changed(
        tasks,
        lambda t: replace(t, extra={"first_error": None if t.correct else longest[t.trace_id]}),
    )
    first = findings_of(locate_errors(marked)[1])[0]
    assert "is not shown to beat its baseline, or simply taking the longest step" in first
    assert "that step in 88%" in first and "the longest step in 96%" in first

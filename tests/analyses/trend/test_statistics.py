"""Trends on known truth. benchmarks/calibration.py repeats these trials many times."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from cotstates.analyses.trend.findings import shown_changes
from cotstates.analyses.trend.fitting import fit_trends
from cotstates.analyses.trend.history import history_of
from cotstates.analyses.trend.spike import accuracy_spike
from cotstates.stats.trend import Curve
from tests.analyses import trend_trials
from tests.analyses.trend_trials import AT, MOVED, Training

NUMBERS = np.arange(10.0)


def curve_of(means, seed=0, n=20):
    point, question = (each.ravel() for each in np.indices((10, n)))
    rng = np.random.default_rng(seed)
    values = np.asarray(means)[point] + rng.normal(size=n)[question] + rng.normal(size=len(point))
    return Curve(NUMBERS, point, question, values)


@pytest.mark.parametrize("recurs", [True, False])
def test_a_jump_is_found_at_its_step(recurs):
    row = trend_trials.planted(Training(jump=0.15, recurs=recurs), 0, 40)
    assert row["p_holm"] < 0.01
    assert row["change_at_low"] <= row["change_at"] == AT <= row["change_at_high"]
    assert row["change_low"] < 0.15 < row["change_high"] < 0.2
    assert row["after"] - row["before"] == pytest.approx(row["change"])
    assert row["matched_p_holm"] < 0.01 and abs(row["length_change"]) < 0.02


def test_a_steady_rise_has_no_break():
    row = trend_trials.planted(Training(rise=0.15), 0, 60)
    assert row["p_holm"] < 0.01 and np.isnan(row["change_at"])
    assert row["change_low"] < 0.15 < row["change_high"]


def test_what_only_length_changes_is_put_down_to_length():
    trend = trend_trials.ONLY_LENGTH["the same questions"].tables(0, 100)["trend"]
    length, frame = (trend.set_index("measure").loc[m] for m in ("n_tokens", "token_share/4"))
    assert length["p_holm"] < 0.01 and frame["p_holm"] < 0.01 and frame["matched_p_holm"] > 0.05
    assert frame["change_low"] < frame["length_change"] < frame["change_high"] < 0


def test_one_runaway_makes_no_trend_and_hardly_moves_a_curve():
    plain, with_one = (Training(runaway=each).tables(1, 20) for each in (False, True))
    assert shown_changes(with_one) == []
    a, b = (t["trend_points"].groupby("measure")["value"].last() for t in (plain, with_one))
    assert b["token_share/6"] - a["token_share/6"] < 0.06
    assert b["n_tokens"] < 1.5 * a["n_tokens"]


def test_a_spike_is_no_trend_however_many_questions_show_it():
    curve = curve_of([0, 3, *[0] * 8], n=500)
    regressor, change = curve.transient()
    assert curve.fit().p > 0.05 and curve.p_all_alike() < 1e-9
    assert regressor.tolist() == [0, 1, *[0] * 8] and change.low < 3 < change.high


@pytest.mark.parametrize("is_layout", [True, False])
def test_a_transient_is_put_down_to_headings_only_where_they_make_it(is_layout):
    values, numbers = Training(n_points=4).values(np.random.default_rng(0), 30)
    shares = values.measures.copy()
    shares.loc[values.traces["group"] == "500", MOVED] += 0.3
    plain = (values.measures if is_layout else shares)[[MOVED]]
    tables = fit_trends(replace(values, measures=shares, no_headings=plain), numbers)
    (row,) = shown_changes(tables)
    assert (row["first"], row["last"], row["no_headings_p"] > 0.05) == (500, 500, is_layout)
    assert tables["trend"].set_index("measure").loc[MOVED, "change_low"] >= -1


def spike_in(accuracies, n=20):
    return accuracy_spike(pd.DataFrame({"value": accuracies, "n_questions": n}))


def test_one_checkpoints_accuracy_is_flagged_by_the_weaker_of_its_two_tests():
    accuracies = np.array([0.5, 1, 0.55, 0.55, 0.55, 0.45, 0.45, 0.45, 0.65, 0.4])
    p = 2 * 8 * fisher_exact([[20, 0], [11, 9]], "greater").pvalue
    assert spike_in(accuracies) == spike_in(1 - accuracies) == (1, pytest.approx(p))
    assert spike_in([0, 0, 0.5, 1, 1], n=500) is None


@pytest.mark.parametrize("n", [20, 500])
def test_accuracy_is_seldom_flagged_by_chance(n):
    draws = np.random.default_rng(n).binomial(n, 0.5, (100, 10)) / n
    assert np.mean([spike_in(each, n) is not None for each in draws]) <= 0.05


def test_a_break_at_the_end_is_no_transient():
    assert np.isnan(curve_of([*[0] * 9, 3]).transient()[1].p)


def test_false_trends_are_rare_and_a_small_one_is_found():
    p = np.array([[(c := curve_of([0] * 10, s)).fit().p, c.p_all_alike()] for s in range(150)])
    assert ((p <= 0.05).mean(0) <= 0.07).all()
    assert np.mean([curve_of(NUMBERS / 9, seed).fit().p <= 0.05 for seed in range(30)]) > 0.7


def test_an_audit_takes_away_the_labellers_trend_and_leaves_a_true_one():
    assert trend_trials.audited(0, 20, 300) == [True, False]
    assert trend_trials.audited(0, 20, 600, true_rise=0.3) == [True, True]


def test_steps_with_few_questions_are_joined():
    tables = Training(n_points=40, recurs=False, samples=4, jump=0.3).tables(0, 2)
    points = tables["trend_points"].query("measure == @MOVED")
    assert points["number"].tolist() == list(range(25, 1000, 75))
    assert points["n_groups"].sum() == 40
    assert tables["trend"].set_index("measure").loc[MOVED, "change_at"] in (550, 625)
    assert Training().tables(0, 4) == {}


def test_cut_off_traces_have_a_length_and_no_shares():
    values, numbers = Training().values(np.random.default_rng(0), 20)
    is_cut = (values.traces["group"] == "1000") & (values.traces["question"] < 11)
    traces = values.traces.assign(cut_off=is_cut)
    measures = values.measures.assign(cut_off_share=1.0 * is_cut)
    points = fit_trends(replace(values, traces=traces, measures=measures), numbers)["trend_points"]
    last = points.groupby("measure").last()
    assert last.loc[[MOVED, "n_tokens"], "number"].tolist() == [900, 1000]
    assert last.loc["cut_off_share", "value"] == pytest.approx(0.55)


@pytest.mark.parametrize(
    ("numbers", "steps"),
    [([100.0, 2e5], [100, 200_000]), ([0.29, 1.5, 7.0], [29, 150, 700]), ([1.0, 1e30], [0, 1])],
)
def test_mlflows_steps_are_whole(numbers, steps):
    points = pd.DataFrame({"measure": "accuracy", "number": numbers, "value": 0.5})
    assert history_of(points) == {"trend/accuracy": [(step, 0.5) for step in steps]}

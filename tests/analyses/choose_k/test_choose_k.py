"""The rule for k on known truth, and what a comparison says of a sweep."""

import io
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from cotstates.analyses.choose_k.rule import KVerdict, Support, recommend
from cotstates.report.compare import compare_runs
from tests.analyses import planted
from tests.analyses.made_up_sweeps import K_CLU, K_EIG, run, verdicts
from tests.report.analyses import made_up

SEEDS = range(500, 510)
DEPTHS = {"deep": (0.9, 0.8, 1), "unclear": (0.4, 0.1, 0.6), "flat": (0, -0.2, 0.2)}


def test_a_planted_k_is_found_in_nine_of_ten_seeds():
    found = 0
    for seed in SEEDS:
        k, rng = 2 + seed % 4, np.random.default_rng(seed)
        corpus, vectors = planted.planted(rng, 100, k, width=(4, 16, 32)[seed % 3])
        found += recommend(verdicts(corpus, vectors, range(2, k + 3), seed)) == k
    assert found >= 9


@pytest.mark.parametrize("shape", planted.NO_STATES)
def test_one_cloud_has_no_k_whatever_its_shape(shape):
    for seed in SEEDS if shape is planted.blob else SEEDS[:2]:
        found = verdicts(*shape(np.random.default_rng(seed), 120, 8), range(2, 6), seed)
        assert recommend(found) is None
    reasons = {
        planted.ticking_clock: KVerdict.COUNTS_TOKENS,
        planted.blob_with_outliers: KVerdict.RARE_STATE,
    }
    assert found[2] is reasons.get(
        shape, KVerdict.UNCLEAR if shape is planted.arc else KVerdict.NO_VALLEY
    )


def test_a_few_questions_on_an_arc_are_seldom_taken_for_two_states():
    arcs = {seed: planted.arc(np.random.default_rng(seed), 40, 8) for seed in range(500, 520)}
    assert sum(bool(recommend(verdicts(*arc, [2], seed))) for seed, arc in arcs.items()) <= 2


def test_no_k_is_recommended_where_the_token_counts_could_not_be_ruled_out():
    assert (
        compare_runs([at_k(2, "deep"), at_k(3, "deep", clock_kappa=None)]).recommended.get(K_CLU)
        == 2
    )


def test_a_state_that_two_questions_own_is_rare_however_many_stray_into_it():
    questions = np.concatenate([np.arange(100), np.arange(30), np.repeat([0, 1], 50)])
    support = Support.of(1 * (np.arange(len(questions)) >= 100), questions)
    assert (support.n_in_rarest, support.n_questions, support.is_enough) == (30, 100, False)


def at_k(k, depth, params=None, analysis=None, **metrics):
    names = ("valley_depth", "valley_depth_low", "valley_depth_high")
    metrics |= dict(zip(names, DEPTHS.get(depth, [None] * 3), strict=True))
    return run({K_CLU: k, **(params or {})}, analysis, **metrics)


def with_states(states):
    return replace(made_up(), steps=made_up().steps.assign(state=states))


@pytest.mark.parametrize(
    ("depths", "k", "told", "for_paper"),
    [
        ({2: "deep", 3: "deep", 4: "flat"}, 3, "form 3 natural clusters", "largest of 2, 3 and 4"),
        ({3: "deep", 4: "unclear", 5: "flat"}, 3, "at k_clu = 4 the evidence", "inconclusive"),
        ({2: "flat", 3: "deep"}, 3, "sweep clustering.k_clu=3,4,5.", "did not try k = 4"),
        ({3: "deep", 8: "flat"}, 3, "sweep clustering.k_clu=3,4,5.", "did not try k = 4"),
        ({3: "flat", 5: "flat"}, 5, "no natural clusters", "none of k = 3 and 5 gave"),
        ({4: "flat", 6: "flat"}, 4, "4 is the nearest to Yu et al.'s 5.", "by choice"),
        ({2: "flat", 3: "unclear"}, 3, "is too weak", "gave clear evidence"),
        ({2: None, 3: None}, 3, "an earlier version", "could not test"),
        ({4: "deep"}, 4, "sweep clustering.k_clu=2,3,4,5,6,8", "did not test"),
        ({1: None, 9: "deep"}, 9, "sweep clustering.k_clu=2,3,4,5,6,8,9", "did not test"),
    ],
)
def test_every_sweep_over_k_ends_in_one_k_to_report(depths, k, told, for_paper):
    comparison = compare_runs([at_k(*item) for item in depths.items()])
    assert comparison.findings[1].startswith(f"Use k_clu = {k}, the number of states.")
    assert told in " ".join(comparison.findings[:2])
    assert ("test cannot be passed" in comparison.for_paper) == (k < 5)
    assert comparison.for_paper.startswith(f"We used k = {k} states")
    assert for_paper in comparison.for_paper
    assert comparison.recommended.get(K_CLU) == (None if "by choice" in comparison.for_paper else k)
    assert "ilhouette" not in " ".join(comparison.findings)


def test_most_seeds_and_all_other_settings_must_agree():
    def seeded(*depths):
        runs = [at_k(3, depth, {"seed": seed}) for seed, depth in enumerate(depths)]
        return compare_runs([at_k(2, "deep"), *runs]).recommended.get(K_CLU)

    def with_sizes(*depths):
        grid = zip([(8, 2), (8, 3), (16, 2), (16, 3)], depths, strict=True)
        return compare_runs([at_k(k, depth, {K_EIG: n}) for (n, k), depth in grid])

    assert (seeded("deep", "deep", "flat"), seeded("deep", "flat", "flat")) == (3, 2)
    finer = with_sizes("deep", "flat", "deep", "deep")
    assert finer.findings[1].startswith("Use k_clu = 2, the number of states, and k_eig = 16,")
    assert "split further only with k_eig=16" in finer.findings[0]
    split = with_sizes("deep", "flat", "flat", "flat")
    assert split.recommended.get(K_CLU) is None
    assert "with k_eig=8, but none that all settings share" in split.findings[0]


def test_a_k_with_a_rare_state_is_passed_over_or_else_that_state_is_named():
    ids = made_up().steps["trace_id"]
    outliers = with_states(1 * ids.isin(ids.unique()[:7]))
    rare = at_k(5, "deep", analysis=outliers)
    passed_over = compare_runs([at_k(3, "flat"), rare])
    assert passed_over.findings[0].startswith("No natural number of states was found")
    assert "5 with no rare state (one that under 10 questions reach" in passed_over.findings[1]
    assert passed_over.findings[2].endswith("a perfect rho has p = 0.33.")
    flat = compare_runs([at_k(3, "flat"), at_k(5, "flat", analysis=outliers)]).brief_table
    assert flat.shown["Verdict"].tolist() == ["no valley", "no valley, rare state"]
    assert passed_over.tables["choice"].values["rarest_state_questions"][1] == 7
    assert "few questions" not in passed_over.for_paper
    named = compare_runs([at_k(3, "deep", analysis=outliers), rare])
    assert named.findings[1].startswith("Use k_clu = 5,")
    assert named.findings[2].startswith("State 1 rests on few questions (7 of 80 reach")
    assert "State 1 rests on few questions, so we do not interpret it." in named.for_paper


def test_the_peak_of_silhouette_is_given_for_every_setting_beside_its_column():
    peaks = {8: 2, 16: 3, 32: 3}
    runs = [at_k(k, "flat", {K_EIG: n}, silhouette=k == peaks[n]) for n in peaks for k in (2, 3)]
    caption = compare_runs(runs).tables["choice"].caption
    assert "peaks at k = 2 in 1 of 3 settings and k = 3 in 2 of 3 settings" in caption


def test_a_sweep_over_k_eig_alone_decides_and_says_what_it_changed():
    states = made_up().steps["state"]
    for other, words in ((states, "the same states"), (states // 2, "states that differ")):
        runs = [at_k(4, "flat", {K_EIG: 16}, with_states(other)), at_k(4, "flat", {K_EIG: 64})]
        comparison = compare_runs(runs)
        assert comparison.findings[1].startswith(
            "Use k_clu = 4, the number of states, and k_eig = 64"
        )
        assert f"We kept 64 eigenvalues; 16 gave {words}" in comparison.for_paper


def test_only_what_every_run_tested_and_shows_goes_in_the_paper():
    def runs(*kappas):
        return [
            at_k(k, "flat", clock_kappa=kappa, clock_kappa_in_sample=None)
            for k, kappa in enumerate(kappas, start=3)
        ]

    assert "track position" in compare_runs(runs(0.9, 0.9, 0.9)).for_paper
    assert "track position" not in compare_runs(runs(0.9, 0.9, None)).for_paper
    mixed = compare_runs(runs(0.9, 0.9, 0.1))
    assert "track position" not in mixed.for_paper
    assert mixed.leading[-1].startswith("Do not claim")
    assert "track position in the trace (2 of 3 runs)" in mixed.leading[-1]


def test_the_terminal_gives_a_short_decision_and_names_the_jobs_that_failed():
    runs = [at_k(k, "flat", {K_EIG: n}) for n in (16, 32, 64) for k in (3, 4, 5, 8)]
    comparison = compare_runs(runs[:-1], left_out=["Left out, as failed: k_clu=8."])

    def printed(method, **options):
        method(console := Console(file=io.StringIO(), width=100), **options)
        return console.file.getvalue()

    assert len(printed(comparison.print_decision).splitlines()) <= 12
    brief, whole = printed(comparison.print), printed(comparison.print, verbose=True)
    assert len(brief.splitlines()) <= 30 < len(whole.splitlines())
    assert "as failed: k_clu=8" in brief and "5 (use this)" in brief
    assert "Silhouette" in whole and "Silhouette" not in brief


def test_each_parameter_is_judged_with_all_else_equal():
    states = made_up().steps["state"].to_numpy()
    nudged = np.where(np.arange(len(states)) < 3, 0, states)
    runs = [
        at_k(k, "flat", {K_EIG: k_eig}, with_states(own // (4 // k)), clock_kappa=0.2 * k)
        for k_eig, own in ((8, states), (16, nudged))
        for k in (2, 4)
    ]
    comparison = compare_runs(runs)
    effects = comparison.tables["effects"].values.set_index("parameter")
    assert effects["effect"].to_dict() == {
        K_EIG: "changes next to nothing",
        K_CLU: "changes the states",
    }
    assert effects["n_pairs"].tolist() == [2, 2]
    assert "The states mostly track position in the trace, only at k_clu = 4 (2 of 4 runs)." in (
        comparison.findings
    )
    ((_, frame),) = comparison.figures()[0].draw()
    assert len(frame.child_axes) == 1


def test_parameters_that_vary_together_or_change_the_steps_get_no_credit():
    together = compare_runs([at_k(2, "deep", {K_EIG: 8}), at_k(3, "deep", {K_EIG: 16})])
    assert together.recommended.get(K_CLU) is None
    assert {each.outcome for each in together.sweep.sensitivities} == {"never varies alone"}
    cut = [run({"segmentation": "lines"}), run({"segmentation": "acts"}, made_up(k=2))]
    assert [each.outcome for each in compare_runs(cut).sweep.sensitivities] == ["changes the steps"]


def test_the_ribbons_of_a_split_carry_the_steps_that_two_states_share():
    states = made_up().steps["state"]
    halves = replace(made_up(k=2), steps=made_up().steps.assign(state=states // 2))
    comparison = compare_runs([at_k(2, "deep", analysis=halves), at_k(4, "deep")])
    ((_, frame),) = comparison.figures()[0].draw()
    ribbons = [path.vertices for path in frame.child_axes[0].collections[0].get_paths()]
    widths = np.array([np.ptp(ribbon[ribbon[:, 1] == ribbon[0, 1], 0]) for ribbon in ribbons])
    assert sorted(widths / widths.sum()) == pytest.approx(sorted(made_up().states["share"]))

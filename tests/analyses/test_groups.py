"""Any number of groups: none is dropped, each meets the rest, and lengths stand beside shares."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from cotstates.analyses import registry
from cotstates.analyses.chain.evaluation import count_strata
from cotstates.analyses.contrasts.residuals import PooledFit, residual_moves
from cotstates.analyses.groups.distances import distance_matrix, group_distances
from cotstates.analyses.groups.lengths import group_lengths
from cotstates.analyses.profile.differences import contrast_shares
from cotstates.analyses.profile.dominance import dominant_traces
from cotstates.analyses.profile.shares import profile_states
from cotstates.chain.sequences import Sequences
from cotstates.report.figures import draw
from cotstates.report.page import render_page
from cotstates.states.clustering import Labels
from cotstates.stats.amounts import log_ratio
from cotstates.stats.many_groups import (
    Deviation,
    all_at_once,
    clustered,
    simes,
)
from cotstates.stats.shares import Gap
from cotstates.traces.rest import comparable_groups
from tests.analyses import many_groups
from tests.analyses.synthetic import analysed, blobs, corpus_of
from tests.report.printing import print_faults

ROLES = ["plan", "compute", "verify"]
LONGEST, RUNAWAY = "z {long} <b>", "t3"


def of_paths(paths, **fields):
    """Every step has 10 tokens."""
    lengths, states = np.array([*map(len, paths)]), np.concatenate(paths)
    corpus = corpus_of(lengths, n_tokens=np.full(len(states), 10), **fields)
    return corpus, Sequences(states=states, lengths=lengths, k=3)


def lengths_of(corpus):
    return (
        group_lengths(corpus, comparable_groups(corpus)).tables["group_lengths"].set_index("group")
    )


@pytest.fixture(scope="module")
def run():
    """Eight groups. The last by the alphabet verifies at length, and one trace of m0 runs away."""
    rng, names = np.random.default_rng(0), [*(f"m{i}" for i in range(7)), LONGEST]
    paths = [rng.choice(3, rng.integers(12, 20), p=[0.3, 0.6, 0.1]) for _ in range(7 * 20)]
    paths += [rng.choice(3, rng.integers(40, 60), p=[0.1, 0.2, 0.7]) for _ in range(20)]
    paths[3] = np.full(400, 2)
    paths += [[0, 1]] * 8
    corpus, sequences = of_paths(
        paths,
        group=[*np.repeat(names, 20).tolist(), "few", "few", *["cut"] * 6],
        question=[*range(20)] * 8 + [*range(8)],
        truncated=[False] * 163 + [True] * 5,
    )
    corpus = replace(corpus, labels=[ROLES[state] for state in sequences.states])
    return analysed(corpus, blobs(rng, sequences.states), Labels())


def test_every_group_is_in_every_table_and_no_pair_is_tested(run):
    tables = run.tables
    assert tables["profile"]["group"].nunique() - 1 == len(tables["group_lengths"]) == 10
    for name in ("profile_contrasts", "contrasts"):
        assert (tables[name]["a"].nunique(), set(tables[name]["b"])) == (8, {""})
    assert set(tables["profile_tests"]["n_groups"]) == {8}
    assert len(tables["group_distances"]) == 8 * 9 / 2


def test_the_summary_says_who_is_longest_on_what_and_who_is_missing(run):
    summary = " ".join(registry.summarise(run))
    assert f"on the same questions. Longer than the rest: `{LONGEST}` (3." in summary
    assert "The ratios are of geometric means." in summary
    assert f"`{LONGEST}` gives 3" in summary
    assert " to `verify` (" in summary.partition(" gives ")[2][:22]
    assert "may be longer: `cut` (83% cut off)" in summary
    assert "under 5 questions: `few`." in summary
    assert "the 8 groups differ in their shares of" in summary
    assert f"`verify` steps take a larger share of the tokens in group `{LONGEST}`" in summary


def test_a_share_that_one_trace_makes_is_told_with_the_trace(run):
    (found,) = (f for f in registry.findings_of(run) if "One trace" in f.template)
    steps = run.steps[run.steps["group"] == "m0"]
    is_verify = steps["label"] == "verify"
    shares = is_verify.mean(), is_verify[steps["trace_id"] != RUNAWAY].mean()
    assert found.trace_ids == [RUNAWAY]
    assert (found.values["value"], found.values["without"]) == pytest.approx(shares)
    assert set(run.tables["dominant_traces"]["group"]) == {"m0"}
    assert dominant_traces(*of_paths([[0, 1, 2]] * 5 + [[0, 1, 2, 2]])).empty


def test_the_figures_and_the_page_name_every_group(run):
    ax = draw(run, "groups")
    labels = [label.get_text() for label in ax.child_axes[0].get_yticklabels()]
    assert (labels[0], len(labels)) == (f"{LONGEST} (20)", 10)
    assert "m0 † (20)" in labels
    assert print_faults(ax) == []
    assert len(draw(run, "profile").collections[-1].get_segments()) == 8 * 3
    page = render_page(run, {})
    assert page.replace("</a>", "").count("z {long} &lt;b&gt;</th>") == 4
    assert "All 8 groups at once" in page


def test_tokens_per_trace_are_the_means_of_finished_traces():
    paths = [[0, 1, 1], [0, 1, 1, 1, 2]] * 5 + [[0] * 50]
    rows = profile_states(*of_paths(paths, truncated=[False] * 10 + [True]), 0).tables["profile"]
    assert rows["tokens_per_trace"].tolist() == [10, 25, 5]
    assert rows.eval("tokens_per_trace_low < tokens_per_trace < tokens_per_trace_high").all()


def test_tokens_per_trace_follow_an_audit_and_cover_a_labellers_error():
    rng = np.random.default_rng(0)
    corpus, truth = many_groups.world(rng, 200, 1)
    marks, audit = many_groups.audited(rng, corpus, truth, 600)
    true, marked, wide, audited = (
        profile_states(corpus, states, 0, error, audit=sample).tables["profile"].iloc[0]
        for states, error, sample in [
            (truth, None, None),
            (marks, None, None),
            (marks, lambda shares: np.full(len(shares), 0.15), None),
            (marks, None, audit),
        ]
    )
    holds = [
        row["tokens_per_trace_low"] < true["tokens_per_trace"] < row["tokens_per_trace_high"]
        for row in (marked, wide, audited)
    ]
    assert holds == [False, True, True]


def test_the_questions_that_a_group_answered_make_no_difference():
    """Hard questions are long and verify. Groups b and c have more samples of the easy ones."""
    asked = [*range(12), *[*range(6)] * 3, *range(12), *[*range(6)] * 4]
    paths = [[0, 1] if question < 6 else [0, 1, 2, 2, 2, 2] for question in asked]
    corpus, sequences = of_paths(paths, question=asked, group=[*"a" * 12, *"b" * 18, *"c" * 36])
    gaps = contrast_shares(corpus, sequences, 0)["profile_contrasts"]
    np.testing.assert_allclose(gaps["difference"].dropna(), 0, atol=1e-12)
    assert lengths_of(corpus)["length_ratio"].tolist() == [1, 1, 1]
    assert lengths_of(corpus)["tokens_per_trace"].tolist() == pytest.approx([40, 20, 80 / 3])
    distances = group_distances(corpus, sequences, comparable_groups(corpus), 0).query("a != b")
    np.testing.assert_allclose(distances[["share_distance", "chain_distance"]], 0, atol=1e-12)


def test_two_groups_lengths_get_a_paired_t_test_of_their_logs():
    sizes = np.random.default_rng(0).integers(2, 30, (2, 9))
    paths = [[0] * n for n in sizes.ravel()]
    table = lengths_of(of_paths(paths, question=[*range(9)] * 2, group=[*"a" * 9, *"b" * 9])[0])
    test = stats.ttest_rel(*np.log(sizes))
    assert table["p_holm"].tolist() == pytest.approx([test.pvalue] * 2)
    ends = table.loc["a", ["length_ratio_low", "length_ratio_high"]].tolist()
    assert ends == pytest.approx(np.exp(test.confidence_interval()))


def test_lengths_borrow_degrees_of_freedom_only_from_groups_that_vary_alike():
    rng = np.random.default_rng(0)
    group, questions = np.indices((12, 15)).reshape(2, -1)

    def gain(noise):
        errors = stats.zscore(rng.normal(size=(12, 15)), axis=1, ddof=1).ravel()
        tokens = np.exp(5 + noise[group] * errors + noise[-1] * (group == 11))
        found = [
            log_ratio(tokens, group == g, group != g, questions, paired=True) for g in range(12)
        ]
        return all_at_once(found)[0] / all_at_once(found, are_normal=True)[0]

    assert gain(np.full(12, 0.5)) > 4
    assert 1 <= gain(np.geomspace(0.1, 2, 12)) < 2


def test_distances_match_a_count_by_hand():
    paths = [[0, 1, 1, 1]] * 6 + [[0, 1, 2, 2]] * 6 + [[0, 0], [1, 1]] * 6
    asked = [*range(6)] * 2 + np.repeat(range(6), 2).tolist()
    corpus, sequences = of_paths(paths, question=asked, group=[*"a" * 6, *"b" * 6, *"c" * 12])
    table = group_distances(corpus, sequences, comparable_groups(corpus), 0)
    matrix = distance_matrix(table)
    assert matrix.loc["a"].tolist() == [0, 0.5, 0.25]
    assert 0 < matrix.loc["c", "c"] < 0.6
    assert table["chain_distance"][1] == pytest.approx(3 / 5)  # row 1, with 3 of the 5 moves


def test_the_test_of_all_groups_is_greenhouse_and_geissers_where_gaps_are_plain_means():
    values = np.random.default_rng(0).normal(size=(4, 12)) + np.array([[0], [0], [1], [1]])
    gaps = values - values.mean(0)
    covariance = np.cov(gaps)
    degrees = covariance.trace() ** 2 / (covariance**2).sum()
    expected = stats.f.sf(
        12 * (gaps.mean(1) ** 2).sum() / covariance.trace(), degrees, 11 * degrees
    )
    deviations = [
        Deviation(
            Gap(*np.array([[each.mean()], [-9], [9], [1]])),
            12,
            clustered(np.arange(12), (each - each.mean())[:, None] / np.sqrt(12 * 11)),
        )
        for each in gaps
    ]
    assert all_at_once(deviations) == pytest.approx([2 * expected])
    assert simes(np.array([0.04, np.nan, 0.03, 0.9])) == pytest.approx(0.06)


def test_one_fit_for_all_groups_leaves_what_a_fit_for_each_would():
    corpus, sequences = many_groups.world(np.random.default_rng(0), 10, 3)
    strata, in_a = count_strata(corpus, sequences), np.arange(30) < 10
    fit = PooledFit(corpus, sequences, strata, np.ones(30, bool))
    own = residual_moves(corpus, sequences, strata, (in_a, ~in_a), np.zeros(30, int))
    for pooled, expected in zip((fit.moves, fit.of_group(in_a)), own, strict=True):
        np.testing.assert_allclose(pooled.toarray(), expected.toarray(), atol=1e-6)


@pytest.mark.parametrize("is_bare", [True, False])
def test_a_group_does_not_stand_out_by_its_headings(is_bare):
    rng = np.random.default_rng(0)
    paths = [[*[0] * 6 * (i < 20), *rng.choice(3, 12)] for i in range(80)]
    extra = "### Find the cost\n" if is_bare else "I will find the cost.\n"
    texts = [text for path in paths for text in [extra] * (len(path) - 12) + ["Some work.\n"] * 12]
    fields = {"group": np.repeat([*"abcd"], 20).tolist(), "question": [*range(20)] * 4}
    for table in contrast_shares(*of_paths(paths, texts=texts, **fields), 0).values():
        assert table["p_holm"].min() < 0.05
        assert (table["no_headings_p_holm"].min() < 0.05) != is_bare


def test_an_audit_undoes_a_labellers_bias_in_one_of_many_groups():
    rng = np.random.default_rng(0)
    corpus, truth = many_groups.world(rng, 40, 4)
    marks, audit = many_groups.audited(rng, corpus, truth, 400)
    assert many_groups.share_claims(corpus, marks, 0)["first"]
    assert not any(many_groups.share_claims(corpus, marks, 0, audit).values())


def test_a_planted_group_is_found_by_each_test():
    found = many_groups.claims(0, 60, 5, "paired", moved=0.3, longer=1.6)
    assert all(found.values()), found


@pytest.mark.slow
def test_false_alarms_stay_under_seven_percent():
    made = [many_groups.claims(seed, 15, 4, many_groups.DESIGNS[seed % 5]) for seed in range(40)]
    overall = [each for found in made for name, each in found.items() if name.endswith(", all")]
    assert np.mean(overall) <= 0.07

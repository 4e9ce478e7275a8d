"""Whether a finding holds across a sweep, on states whose truth is known."""

from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pytest

from cotstates.analyses.upgrades import UNKNOWN_SOURCE
from cotstates.chain import Simulation
from cotstates.pipeline.refit import refit
from cotstates.report.compare import compare_runs
from cotstates.result.findings import raised_by
from cotstates.states.clustering import KMeans
from cotstates.store.migrations import migrate
from tests.analyses.made_up_sweeps import K_CLU, K_EIG, run
from tests.analyses.synthetic import corpus_of
from tests.report.analyses import analyse, made_up, with_settings

POSITION = "the states mostly track position in the trace"
MEMORY = "a state predicts the next better than token and step counts do"
RIGHT_AND_WRONG = "right and wrong traces move differently at equal length"


def opened(stored):
    """As if it had been stored with these metrics."""
    return replace(stored, result=migrate(replace(stored.result, metrics=stored.metrics)))


def holds(*runs):
    table = compare_runs(runs).tables["claims"].values
    return dict(zip(table["finding"], table["holds"], strict=True))


def clocks(corpus, ks):
    vectors = np.outer(corpus.tokens_so_far, [1.0, 0.5])
    return [run({K_CLU: k}, analyse(corpus, vectors, k)) for k in ks]


def test_a_clock_whose_wrong_traces_are_longer_shows_nothing_but_position():
    rng, right = np.random.default_rng(0), np.arange(120) % 2 == 0
    lengths = rng.integers(3, 10, 120) + 3 * ~right
    corpus = corpus_of(lengths, n_tokens=rng.integers(5, 60, lengths.sum()))
    traces = [replace(t, correct=bool(r)) for t, r in zip(corpus.traces, right, strict=True)]
    found = holds(*clocks(replace(corpus, traces=traces), (3, 4)))
    assert {text for text, extent in found.items() if extent != "never"} == {
        POSITION,
        "the states are stable when refitted on half of the questions",
    }
    assert RIGHT_AND_WRONG in found


def test_wrong_traces_that_start_again_differ_unless_the_stored_test_ignored_length():
    found = holds(run({"seed": 0}), run({"seed": 1}))
    assert found[RIGHT_AND_WRONG] == "always"
    old = [opened(run({"seed": seed}, correct_matched_distance=None)) for seed in (0, 1)]
    assert RIGHT_AND_WRONG not in holds(*old)
    notes = compare_runs(old, metrics=["correct_p"]).notes
    assert any("earlier version stored correct_p in 2 runs" in note for note in notes)


def test_no_finding_rests_on_grades_that_an_earlier_version_pooled():
    assert any(trace.truncated for trace in made_up().traces)
    old, new = (
        migrate(with_settings(made_up(), version=each)) for each in ("0.1.0", version("cotstates"))
    )
    assert RIGHT_AND_WRONG not in holds(run({"seed": 0}, old), run({"seed": 1}, old))
    mixed = compare_runs([run({"seed": 0}, old), run({"seed": 1}, new)], metrics=["correct_p"])
    for words in ("made by different versions", "stored correct_p in 1 run across writers"):
        assert words in " ".join(mixed.notes)


def test_an_accuracy_with_many_open_answers_is_compared_as_a_range():
    def compared(n_cut_off):
        counts = {"n_answers_right": 30, "n_answers_wrong": 30, "n_answers_cut_off": n_cut_off}
        runs = [run({K_CLU: k}, **counts) for k in (3, 4)]
        return compare_runs(runs, metrics=["accuracy"]).metrics

    assert (compared(0), compared(40)) == (["accuracy"], ["accuracy", "accuracy_at_most"])


@pytest.mark.parametrize(
    ("kappas", "where"),
    [
        ({(16, 3): 0.9, (16, 4): 0.9, (16, 5): 0.1}, "except at k_clu = 5"),
        ({(16, 3): 0.9, (64, 5): 0.1}, "only at (k_eig=16, k_clu=3)"),
        ({(16, 3): 0.9, (32, 5): 0.1, (64, 5): 0.1}, "only at (k_eig=16, k_clu=3)"),
        ({(16, 3): 0.9, (16, 5): 0.1, (64, 5): 0.1}, "only at k_clu = 3"),
        ({(16, 3): 0.9, (16, 5): 0.9, (64, 3): 0.1, (64, 5): 0.1}, "only at k_eig = 16"),
    ],
)
def test_a_parameter_is_credited_only_if_it_varied_alone(kappas, where):
    runs = [run({K_EIG: e, K_CLU: c}, clock_kappa=kappa) for (e, c), kappa in kappas.items()]
    assert holds(*runs)[POSITION] == where


def variants(kind, **gains):
    def read(variant):
        embedding = {"kind": kind, "random_weights": variant == "random_weights"}
        return with_settings(made_up(), embedding=embedding)

    return compare_runs(
        [
            run({"variant": variant}, read(variant), chain_gain_beyond_counts_low=low)
            for variant, low in gains.items()
        ]
    )


def test_a_sweep_of_untrained_readers_alone_finds_nothing_of_the_model():
    untrained = with_settings(made_up(), embedding={"kind": "pooled", "random_weights": True})
    runs = [run({K_CLU: k}, untrained, chain_gain_beyond_counts_low=0.1) for k in (3, 5)]
    (sentence,) = (finding for finding in compare_runs(runs).findings if MEMORY in finding)
    assert sentence.startswith("Found even with an untrained model")


def test_a_running_sum_is_never_credited_with_memory():
    assert MEMORY not in " ".join(variants("spectral", paper=0.1, log1p=0.1).findings)


@pytest.mark.parametrize(
    ("control", "opening"),
    [(0.1, "Found even with an untrained model"), (-0.1, "True in every run")],
)
def test_a_finding_is_the_models_only_if_an_untrained_reader_lacks_it(control, opening):
    comparison = variants("pooled", paper=0.1, middle_layer=0.1, random_weights=control)
    (sentence,) = (finding for finding in comparison.findings if MEMORY in finding)
    assert sentence.startswith(opening)
    assert comparison.tables["claims"].values.set_index("finding")["n_tested"][MEMORY] == 2


def test_a_risk_is_compared_with_its_gain():
    risk = {"failure_auroc": 0.8, "failure_baseline_auroc": 0.7, "failure_gain": 0.1}
    runs = [run({K_CLU: k}, **risk, failure_gain_low=low) for k, low in ((3, -0.01), (4, 0.01))]
    assert holds(*runs)["states and vectors add to the baseline of risk"].endswith("= 4")
    assert set(risk) < set(compare_runs(runs).tables["metrics"].values)


def test_a_clock_that_one_long_trace_owns_is_never_cleared():
    lengths = np.array([*[4] * 40, 300])
    corpus = corpus_of(lengths, n_tokens=np.full(lengths.sum(), 20))
    runs = clocks(corpus, (2, 3))
    assert holds(*runs)[POSITION] == "always"
    owner = f"from the trace {corpus.traces[-1].trace_id}"
    assert any(owner in note for note in compare_runs(runs).notes)
    stored = {"clock_kappa": 0.0, "clock_kappa_in_sample": None}
    assert POSITION not in holds(*(run(each.params, each.result, **stored) for each in runs))


@pytest.fixture(scope="module")
def formatted():
    """One group's traces often move to a state of LaTeX."""
    rng = np.random.default_rng(0)
    corpus = corpus_of(np.full(60, 8), n_tokens=rng.integers(5, 60, 480))
    traces = [replace(t, group="ab"[at % 2]) for at, t in enumerate(corpus.traces)]
    is_latex = rng.random(480) < np.where(corpus.trace_index % 2, 0.6, 0.03)
    texts = [r"\[ \frac{1}{2} \]" if latex else "A half." for latex in is_latex]
    vectors = 6.0 * is_latex[:, None] + rng.standard_normal((480, 2))
    return analyse(replace(corpus, traces=traces, texts=texts), vectors, 2), vectors


def test_a_difference_between_groups_comes_with_the_formatting_that_may_explain_it(formatted):
    comparison = compare_runs([run({"seed": seed}, formatted[0]) for seed in (0, 1)])
    for text in (" ".join(comparison.findings), comparison.tables["claims"].full_caption):
        assert "formatting may explain their difference in 2 of the 2 runs" in text
        assert "hold LaTeX" in text


def test_a_refit_keeps_no_warning_about_the_old_states(formatted):
    analysis, vectors = formatted
    assert any("formatting" in warning for warning in analysis.warnings)
    many = refit(replace(analysis, embeddings=vectors), KMeans(k_clu=25), Simulation(), 0)
    as_once_worded = [
        "Under 30 transitions leave states 7, 8, 9, so P is uncertain there.",
        "By `group`, the questions and random draws allow a pair no p below 0.004, so after Holm's "
        "correction over 64 cells none of its cells can reach 0.05; that is no evidence that the "
        "groups are alike.",
    ]
    of_the_data = "3 of 63 traces have no tokens and are left out."
    old = [*(text for text in analysis.warnings if "formatting" in text), *as_once_worded]
    warned = migrate(replace(many, warnings=raised_by(UNKNOWN_SOURCE, [of_the_data, *old])))
    fresh = refit(replace(many, warnings=[]), KMeans(k_clu=1), Simulation(), 0).warnings
    assert refit(warned, KMeans(k_clu=1), Simulation(), 0).warnings == [of_the_data, *fresh]

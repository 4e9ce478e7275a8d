"""An ablation's result, where it is known whether the model's vectors hold more than a clock."""

import numpy as np
import pytest

from cotstates.report.compare import compare_runs
from tests.analyses.made_up_sweeps import run
from tests.analyses.synthetic import blobs, corpus_of
from tests.report.analyses import analyse, made_up, with_settings

AS_WELL = (
    "The states are no evidence of what the model has learnt: those from an untrained model and a "
    "count of tokens do as well on Yu et al.'s test (rho)"
)
READERS = {
    "token_count": {"kind": "token_count"},
    "random_weights": {"kind": "spectral", "random_weights": True},
}


def variant(name, analysis=None, params=None, **metrics):
    embedding = READERS.get(name, {"kind": "spectral"})
    analysis = with_settings(analysis or made_up(), embedding=embedding)
    return run({"variant": name, **(params or {})}, analysis, **metrics)


def ablation(seed, *, reads_roles):
    """Steps have roles and traces have grades. Every reader sees a noisy clock, or the roles."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(4, 12, 50)
    roles = rng.integers(0, 5, lengths.sum())
    corpus = corpus_of(
        lengths, labels=list(map(str, roles)), correct=(rng.random(50) < 0.5).tolist()
    )

    def read(name):
        if reads_roles and name not in READERS:
            return blobs(rng, roles)
        noise = {"token_count": 0, "random_weights": 30}.get(name, 15)
        return corpus.tokens_so_far[:, None] + noise * rng.standard_normal((corpus.n_steps, 2))

    names = ("paper", "projection_seed", *READERS)
    return compare_runs([variant(name, analyse(corpus, read(name), 5)) for name in names])


@pytest.mark.slow
def test_the_result_follows_the_truth():
    clock, roles = ablation(0, reads_roles=False), ablation(0, reads_roles=True)
    assert clock.findings[0].startswith(AS_WELL) and clock.for_paper.startswith(AS_WELL)
    assert roles.findings[0] == (
        "The states hold something that the model has learnt: they beat those from an untrained "
        "model and a count of tokens at matching the labels."
    )


@pytest.mark.parametrize(
    ("reseeded", "p", "untrained", "words"),
    [
        (1.0, 0.01, 0.9, AS_WELL),
        (0.6, 0.01, 0.3, AS_WELL),
        (1.0, 0.01, 0.3, "untrained model on Yu et al.'s test (rho), but those from a count of"),
        (1.0, 0.2, 0.3, "their lead over those from an untrained model may be chance"),
    ],
)
def test_a_lead_must_be_more_than_noise_and_chance(reseeded, p, untrained, words):
    rhos = {
        "paper": 1.0,
        "projection_seed": reseeded,
        "random_weights": untrained,
        "token_count": 1,
    }
    runs = [variant(name, spearman_rho=rho, spearman_p=p) for name, rho in rhos.items()]
    assert words in compare_runs(runs).findings[0]


def test_the_exceptions_are_named_and_not_the_majority():
    usual = ["paper", "projection_seed", "log1p", "middle_layer", "projection_64", *READERS]
    runs = [variant(name, spearman_rho=1, clock_kappa=0.9) for name in usual]
    runs.append(variant("per_step", spearman_rho=-0.7, clock_kappa=0.1))
    comparison = compare_runs(runs)
    text = " ".join(comparison.findings)
    assert comparison.findings[1:4] == [
        "Without the running sum over earlier steps, the states do worse on Yu et al.'s test "
        "(rho -0.70) and no longer mostly track position in the trace.",
        "In every other variant, the states mostly track position.",
        "No change of method gives clearly different states.",
    ]
    assert comparison.heading == "An ablation of Yu et al.'s method: 8 runs"
    assert "log1p" not in text and "variant changes" not in text
    assert [row[0] for row in comparison.tables["ablation"].rows()[1:5]] == [
        *("paper", "projection_seed", "random_weights", "token_count")
    ]


def test_each_model_gets_its_own_result_where_they_differ():
    runs = [
        variant(name, params={"model": model}, spearman_rho=rho, spearman_p=0.01)
        for model, untrained in (("a", 1.0), ("b", 1.0), ("c", 0.0))
        for name, rho in (("paper", 1.0), ("random_weights", untrained))
    ]
    first, second, *rest = compare_runs(runs).leading
    assert first.startswith("With a and b: The states are no evidence")
    assert second.startswith("With c: The states hold something")
    assert any("Add projection_seed" in finding for finding in rest)


def test_without_a_control_nothing_is_said_of_what_the_model_adds():
    comparison = compare_runs([variant("paper"), variant("log1p")])
    assert "cannot show what the model adds" in comparison.findings[0]
    assert comparison.for_paper == ""

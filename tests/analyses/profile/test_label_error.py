"""Shares say whose they are, intervals cover a known error, and headings make no difference."""

from dataclasses import dataclass

import numpy as np
import pytest

from cotstates.analyses import registry
from cotstates.analyses.contrasts.pairs import contrasts_of
from cotstates.report.page import render_page
from cotstates.states.base import Assignment, FittedStates, Labeller
from cotstates.states.clustering import Labels
from tests.analyses.synthetic import analysed, blobs, corpus_of

ROLES = ["plan", "compute", "verify", "backtrack"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Corners(FittedStates):
    kind = "corners of a test"
    has_fixed_numbers = True
    error: np.ndarray

    def assign(self, steps):
        return Assignment(steps.vectors[:, : len(ROLES)].argmax(1))

    def cluster_names(self):
        return ROLES

    def share_error(self, shares):
        return self.error if self.error.size else None


@dataclass(frozen=True, kw_only=True)
class ByCorner(Labeller):
    error: tuple = ()

    def fit(self, steps, seed):
        return Corners(error=np.array(self.error))


def marked(*error):
    rng = np.random.default_rng(0)
    states = rng.choice(3, 600, p=[0.2, 0.5, 0.3])
    fields = {"group": ["a", "b"] * 30, "correct": [True, True, False] * 20}
    return analysed(corpus_of([10] * 60, **fields), blobs(rng, states), ByCorner(error=error))


def test_every_interval_of_a_share_covers_the_labellers_error():
    plain, wide = (marked(*error).tables["profile"] for error in [(), (0.0, 0.05, 0.02, 0.01)])
    assert set(wide["outcome"]) == {"", "right", "wrong"}
    assert (set(plain["basis"]), set(wide["basis"])) == ({"marks"}, {"usual_error"})
    error, seen = np.array([0.0, 0.05, 0.02, 0.01])[wide["state"]], wide["state"] < 3
    for name in ("token_share", "step_share"):
        np.testing.assert_allclose(wide[name], plain[name])
        for end in ("_low", "_high"):
            expected = np.hypot(plain[name + end] - plain[name], 1.96 * error)
            np.testing.assert_allclose(
                abs(wide[name + end] - wide[name])[seen], expected[seen], rtol=1e-3
            )
        assert (wide[name + "_high"][~seen] > 0.02).all()  # never marked is not never done
    np.testing.assert_allclose(wide["place_low"], plain["place_low"])


def test_with_no_known_error_the_share_is_called_the_labellers():
    run = marked()
    said = [each.sentence(ROLES) for each in registry.findings_of(run) if each.states]
    assert all("labeller" in sentence for sentence in said)
    assert any("the labeller marks 49% as `compute`" in sentence for sentence in said)
    assert render_page(run, {}).count("the share that the labeller marks") == 2


def test_trace_share_counts_traces_and_bounds_a_state_that_none_has():
    states = np.array([0, 1, 1] * 8 + [1, 1, 1] * 24)
    run = analysed(corpus_of([3] * 32), blobs(np.random.default_rng(0), states), ByCorner())
    rows = run.tables["profile"]
    assert rows["trace_share"].tolist() == [0.25, 1, 0, 0]
    # Clopper and Pearson's, for 8 of 32 and 0 of 32
    assert rows["trace_share_low"][0] == pytest.approx(0.1146, abs=1e-3)
    assert rows["trace_share_high"][[0, 2]].tolist() == pytest.approx([0.434, 0.1089], abs=1e-3)


@pytest.mark.parametrize("by", ["group", "correct"])
@pytest.mark.parametrize("is_bare", [True, False])
def test_a_difference_that_headings_make_is_not_claimed(by, is_bare):
    """Both sides reason alike, and one puts a further plan before every other step."""
    rng, traces = np.random.default_rng(0), []
    extra = ("plan", "### Find the cost\n" if is_bare else "I will find the cost.\n")
    for number in range(60):
        steps = [(role, "Some work.\n") for role in rng.choice(ROLES[:3], rng.integers(8, 30))]
        if number % 2:
            steps = [each for i, step in enumerate(steps) for each in [extra] * (i % 2) + [step]]
        traces.append(steps)
    labels, texts = zip(*(step for steps in traces for step in steps), strict=True)
    sides = {by: ["plain", "headed"] * 30 if by == "group" else [True, False] * 30}
    corpus = corpus_of([*map(len, traces)], texts=texts, labels=labels, **sides)
    run = analysed(corpus, blobs(rng, [ROLES.index(label) for label in labels]), Labels())
    summary, (chains,) = " ".join(registry.summarise(run)), contrasts_of(run)
    assert ("`plan` steps take" in summary) != is_bare
    assert ("No role's share" in summary and "gap in `plan`" in summary) == is_bare
    assert ("headings" in chains.conclusion) == is_bare
    assert (run.metrics[f"{by}_p"] > 0.05) == is_bare
    assert ("(fails)" in render_page(run, {})) == is_bare

"""What a run with labelled states says when some or all of its traces are cut off."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from cotstates.analyses.registry import summarise
from cotstates.chain import Simulation
from cotstates.chain.sequences import Sequences
from cotstates.report.figures import available_figures, draw
from cotstates.report.page import render_page
from cotstates.states.clustering import Labels
from cotstates.store.migrations import migrate
from tests.analyses.cut_offs import cut
from tests.analyses.synthetic import analysed, blobs, corpus_of
from tests.report.analyses import made_up, with_table
from tests.report.test_summary import printed

ROLES = ["plan", "compute", "verify"]


@cache
def run(n_cut_off, n_traces=16):
    """A fifth of each whole trace is checking, at its end."""
    states = np.concatenate(
        [[0] * (1 + i % 3) + [1] * (7 - i % 3) + [2] * 2 for i in range(n_traces)]
    )
    corpus = corpus_of(
        [10] * n_traces, n_tokens=np.full(len(states), 10), labels=[ROLES[s] for s in states]
    )
    limits = np.where(np.arange(n_traces) < n_cut_off, 9, 10)
    corpus, seen = cut(corpus, Sequences(states=states, lengths=corpus.lengths, k=3), limits)
    vectors = blobs(np.random.default_rng(0), seen.states)
    found = analysed(corpus, vectors, Labels(), simulation=Simulation(rollouts=100))
    analysis = replace(found, settings={**made_up().settings, "clustering": {"kind": "labels"}})
    return replace(analysis, summary=summarise(analysis))


def words(text):
    return " ".join(re.sub("<[^>]*>", " ", text).split())


def test_shares_are_those_of_the_finished_traces_and_say_so():
    analysis = run(6)
    assert analysis.states["token_share"][2] == pytest.approx(0.2)
    assert "the 10 traces that finished" in analysis.summary[0]
    assert "20% to `verify`" in analysis.summary[0]
    for text in (printed(analysis), render_page(analysis, {})):
        assert "The shares are those of the 10 traces that finished." in words(text)


@pytest.mark.parametrize(
    ("n_cut_off", "reason"), [(16, "every trace was cut off"), (10, "only 6 of 16 traces finished")]
)
def test_mostly_cut_off_traces_get_a_reason_in_place_of_shares(n_cut_off, reason):
    analysis = run(n_cut_off)
    assert analysis.states[["token_share", "end_probability"]].isna().all(axis=None)
    assert any(s.startswith(f"No shares or places are given: {reason}") for s in analysis.summary)
    assert f"They are left out: {reason}" in words(render_page(analysis, {}))
    assert "nan" not in printed(analysis).split()
    assert not {"profile", "places"} & set(available_figures(analysis))


def test_the_summary_denies_no_share_that_the_table_below_it_gives():
    analysis = run(0)
    profile = analysis.tables["profile"].assign(token_share=float("nan"), n_finished_questions=3)
    few = replace(analysis, tables=analysis.tables | {"profile": profile})
    assert summarise(few)[0].startswith("No shares or places are estimated: there are too few")


def test_the_timeline_marks_a_cut_off_trace_that_has_no_grade():
    labels = [label.get_text() for label in draw(run(6), "timeline").get_yticklabels()]
    assert sum(label.endswith("…") for label in labels) == 6


def test_a_few_traces_are_described_and_nothing_is_estimated():
    analysis = run(0, n_traces=3)
    assert analysis.states["token_share"][2] == pytest.approx(0.2)
    assert analysis.tables["profile"]["token_share"].isna().all()
    assert "too few questions: 3, where an estimate needs 5" in analysis.summary[0]


def test_a_stored_profile_that_counts_cut_off_traces_is_not_told_again():
    analysis = run(6)
    older = with_table(
        analysis, profile=analysis.tables["profile"].filter(regex="^(?!n_cut|n_fin)")
    )
    older = migrate(older)
    assert "analyse its traces again" in summarise(older)[0]
    assert "counted as whole" in words(render_page(older, {}))


def test_running_sums_are_credited_with_no_memory():
    page = words(render_page(made_up(), {}))
    assert "these vectors are running sums" in page
    assert "The present state, beyond the counts" not in page.split("One group against")[0]

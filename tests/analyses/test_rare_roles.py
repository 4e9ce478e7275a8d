from dataclasses import dataclass, replace

import numpy as np
import pytest

from cotstates.analyses.registry import summarise
from cotstates.report.page import render_page
from cotstates.states.base import EmbeddedSteps, Labeller
from cotstates.states.clustering import KMeans, Labels, Probe
from cotstates.states.role_probe import RoleProbe
from tests import manual
from tests.analyses.synthetic import analysed, blobs, corpus_of

IS_TRICK = np.isin(np.arange(320), [3, 4, 15, 27, 41, 58, 66, 79, 95])  # in 8 of 32 traces
LABELS = np.where(IS_TRICK, "trick", "other").tolist()
VECTORS = blobs(np.random.default_rng(0), IS_TRICK.astype(int))
TEXTS = [f"<i>{label}</i> {n}" for n, label in enumerate(LABELS)]


def corpus(**fields):
    return corpus_of([10] * 32, texts=TEXTS, **fields)


@dataclass(frozen=True, kw_only=True)
class Taught(Labeller):
    def fit(self, steps, seed):
        examples = EmbeddedSteps.of(corpus(labels=LABELS), VECTORS)
        return RoleProbe.train(examples, {"other": "", "trick": ""})


def test_a_run_leads_with_the_rare_role_and_links_to_examples():
    run = analysed(corpus(), VECTORS, Taught())
    assert summarise(run)[0].startswith(
        "By the labeller's marks, 8 of 32 traces have trick, in 9 steps. On its 9 held-out "
        "examples, the probe has a recall of 100% ("
    )
    assert "marks 2.4% as `trick` (" in summarise(run)[1] and "other" not in summarise(run)[1]
    assert run.metrics["example_recall/trick_low"] < 0.7  # nine examples prove little
    assert run.tables["profile"]["trace_share"].iloc[1] == 8 / 32
    assert manual.undocumented(run.tables) == []
    page, examples = render_page(run, {}), run.tables["rare_examples"]
    assert len(examples) == 5 and "<i>trick" not in page
    for trace_id, step in zip(examples["trace_id"], examples["step"], strict=True):
        assert IS_TRICK[10 * int(trace_id[1:]) + step - 1]
        assert f'data-trace="{trace_id[1:]}" data-step="{step - 1}"' in page


def test_no_mark_is_not_called_absence():
    run = analysed(corpus(), blobs(np.random.default_rng(1), np.zeros(320, int)), Taught())
    assert "0 of 32 traces have trick. That does not show that it is absent" in summarise(run)[0]
    assert not [sentence for sentence in summarise(run) if "other" in sentence]
    assert "Rare roles" in render_page(run, {})


@pytest.mark.parametrize(
    ("n_cut_off", "sentence"),
    [
        (0, "8 of 32 traces have trick, in 9 steps."),
        (1, "7 of 31 traces have trick, in 7 steps; that leaves out 1 cut off."),
        (30, "8 of 32 traces have trick, in 9 steps; 30 were cut off, perhaps before it came."),
    ],
)
def test_given_labels_are_counted_in_the_traces_that_finished(n_cut_off, sentence):
    given = corpus(labels=LABELS, truncated=(np.arange(32) < n_cut_off).tolist())
    assert summarise(analysed(given, VECTORS, Labels()))[0] == sentence


def test_a_probe_on_labels_with_gaps_quotes_its_own_held_out_scores():
    labels = [None if n % 2 and n < 20 else label for n, label in enumerate(LABELS)]
    run = analysed(corpus(labels=labels), VECTORS, Probe())
    assert "8 of 32 traces have trick, in 9 steps. On its 7 held-out steps" in summarise(run)[0]
    assert run.tables["roles"]["count"].sum() == 310
    only = replace(corpus(), labels=["trick" if is_trick else None for is_trick in IS_TRICK])
    assert any("The only label" in text for text in analysed(only, VECTORS, Probe()).warnings)


def test_a_small_cluster_is_no_rare_role():
    assert "rare_roles" not in analysed(corpus(), VECTORS, KMeans(k_clu=2)).tables

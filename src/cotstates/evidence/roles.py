"""Agreement between the states and `step_labels`."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_mutual_info_score

from cotstates.arrays import Bools, Floats, Ints
from cotstates.chain.resampling import MIN_QUESTIONS, bootstrap_totals, interval
from cotstates.corpus import Corpus
from cotstates.evidence.record import Evidence, left_out, measured, too_few, warning, with_interval
from cotstates.states.base import MAX_STATES
from cotstates.states.clustering import Labels, Probe, States
from cotstates.states.rules import label_numbers
from cotstates.states.supervised import distinct_labels

NAMES = ("role_ami", "role_accuracy")


def role_agreement(corpus: Corpus, vectors: Floats, states: States, seed: int) -> Evidence:
    """`role_ami` and the `roles` table, on the labelled steps; out of fold for a probe."""
    names = distinct_labels(corpus.labels)
    if not names:
        return left_out(NAMES, "no trace has step_labels")
    if not 1 < len(names) <= MAX_STATES:
        return left_out(NAMES, f"it needs 2 to {MAX_STATES} distinct labels, not {len(names)}")
    targets = label_numbers(corpus.labels, names)
    if isinstance(states.clustering, Probe):
        return _judge_probe(states.clustering, corpus, vectors, states, names, seed)
    if isinstance(states.clustering, Labels):
        return left_out(NAMES, "the states are the labels")
    labelled = targets >= 0
    agreement = _agreement(states.sequences.states[labelled], targets[labelled], states, names)
    return agreement | left_out(["role_accuracy"], "only clustering=probe predicts labels")


def _judge_probe(
    probe: Probe, corpus: Corpus, vectors: Floats, states: States, names: list[str], seed: int
) -> Evidence:
    targets, questions = label_numbers(corpus.labels, names), corpus.question_index
    labelled = targets >= 0
    evidence = Evidence()
    if not labelled.all():
        evidence = warning(
            f"{labelled.sum():,} steps keep their labels and the probe labelled the other "
            f"{(~labelled).sum():,}, so the chain mixes given and predicted states."
        )
    questions, truth = questions[corpus.trace_index], targets[labelled]
    if (n_questions := len(np.unique(questions[labelled]))) < MIN_QUESTIONS:
        return evidence | left_out(NAMES, too_few(n_questions, "questions with step_labels"))
    predicted = probe.predict_held_out(vectors, targets, questions, seed)
    return (
        evidence
        | _agreement(states.rule["state_of_cluster"][predicted], truth, states, names)
        | _accuracy(predicted == truth, questions[labelled], seed)
        | measured(role_majority_share=np.bincount(truth).max() / len(truth))
    )


def _agreement(found: Ints, truth: Ints, states: States, names: list[str]) -> Evidence:
    k = states.sequences.k
    table = {
        "state": np.repeat(np.arange(k), len(names)),
        "label": names * k,
        "count": np.bincount(found * len(names) + truth, minlength=k * len(names)),
    }
    ami = measured(role_ami=adjusted_mutual_info_score(truth, found))
    return ami | Evidence(tables={"roles": pd.DataFrame(table)})


def _accuracy(right: Bools, questions: Ints, seed: int) -> Evidence:
    _, question, sizes = np.unique(questions, return_inverse=True, return_counts=True)
    sums = csr_array(np.column_stack([np.bincount(question, right), sizes]))
    (totals,) = bootstrap_totals(np.arange(len(sizes)), [sums], seed)
    ends = interval(totals[:, 0] / totals[:, 1], len(sizes))
    return with_interval("role_accuracy", right.mean(), ends)

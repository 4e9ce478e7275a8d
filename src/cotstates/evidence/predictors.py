"""Is the chain a good model? Held-out bits beside its rivals, and each trace's surprise."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from cotstates.arrays import Floats
from cotstates.chain.prediction import PREDICTORS, held_out_bits
from cotstates.chain.resampling import MIN_QUESTIONS, bootstrap_totals, interval
from cotstates.chain.sequences import Sequences, ratio
from cotstates.corpus import Corpus
from cotstates.evidence.record import Evidence, left_out, too_few, with_interval

GAINS = {
    "chain_gain": ("frequencies", "chain"),
    "chain_gain_over_index": ("step_index", "chain"),
    "second_order_gain": ("chain", "second_order"),
}
"""The bits that the second predictor saves over the first."""


def compare_predictors(corpus: Corpus, sequences: Sequences, seed: int) -> tuple[Floats, Evidence]:
    """(n_steps,) each step's held-out surprise, and the `predictors` and `traces` tables."""
    surprise = np.full(corpus.n_steps, np.nan)
    n_questions = len(np.unique(corpus.question_index[corpus.lengths > 1]))
    if n_questions < MIN_QUESTIONS:
        names = [*(f"bits_{name}" for name in PREDICTORS), *GAINS]
        evidence = left_out(names, too_few(n_questions, "questions with a transition"))
    else:
        bits = held_out_bits(sequences, corpus.question_index, seed)
        surprise[sequences.arrivals] = bits["chain"]
        evidence = _summarise(corpus, sequences, bits, seed)

    summed = np.add.reduceat(np.where(corpus.position > 1, surprise, 0.0), corpus.first_row)
    traces = {
        "trace_id": [trace.trace_id for trace in corpus.traces],
        "n_steps": corpus.lengths,
        "n_tokens": np.add.reduceat(corpus.n_tokens, corpus.first_row, dtype=int),
        "surprise": ratio(summed, corpus.lengths - 1),
    }
    return surprise, evidence | Evidence(tables={"traces": pd.DataFrame(traces)})


def _summarise(
    corpus: Corpus, sequences: Sequences, bits: dict[str, Floats], seed: int
) -> Evidence:
    scores = {f"bits_{name}": bits[name] for name in PREDICTORS}
    scores |= {name: bits[worse] - bits[better] for name, (worse, better) in GAINS.items()}
    asked = corpus.question_index[sequences.trace[sequences.arrivals]]
    _, question, sizes = np.unique(asked, return_inverse=True, return_counts=True)
    sums = np.column_stack([sizes, *(np.bincount(question, score) for score in scores.values())])
    (totals,) = bootstrap_totals(np.arange(len(sizes)), [csr_array(sums)], seed)
    ends = interval(totals[:, 1:] / totals[:, :1], len(sizes))

    evidence = Evidence()
    for (name, score), its_ends in zip(scores.items(), ends.T, strict=True):
        evidence |= with_interval(name, score.mean(), its_ends)
    table = {
        "predictor": PREDICTORS,
        "bits": [bits[name].mean() for name in PREDICTORS],
        "low": ends[0, : len(PREDICTORS)],
        "high": ends[1, : len(PREDICTORS)],
    }
    return evidence | Evidence(tables={"predictors": pd.DataFrame(table)})

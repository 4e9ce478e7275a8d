"""Do the states add anything to length in predicting a right answer?"""

import numpy as np

from cotstates.analyses.evidence import Evidence, left_out, measured
from cotstates.arrays import Bools, Floats, Ints
from cotstates.chain.sequences import Sequences
from cotstates.stats.auroc import WIDENING, auroc
from cotstates.stats.blocks import centred, comparable, fitted_apart
from cotstates.stats.doubly_robust import length_splines
from cotstates.stats.estimate import Estimate
from cotstates.stats.logistic import logistic_regression
from cotstates.stats.resampling import (
    MIN_QUESTIONS,
    REFIT_SAMPLE,
    bootstrap_weights,
    count_questions,
    interval,
    question_folds,
    sample_rows,
)
from cotstates.stats.shares import gain_ends, score_ends
from cotstates.traces.complete import too_few_graded
from cotstates.traces.corpus import Corpus

NAMES = ("correct_auroc", "length_auroc", "combined_auroc", "auroc_gain")
MAX_TRANSITIONS = 200
PRIOR_VARIANCE = 1.0


def predict_correctness(corpus: Corpus, sequences: Sequences, seed: int) -> Evidence:
    """Held-out AUROCs of the states, of length and of both, on the same folds and resamples.

    Each is that of a ridge logistic regression, cross-validated and bootstrapped by question.
    Models are learnt and scored within each writer, so telling writers apart earns nothing.
    """
    graded = np.flatnonzero(comparable(corpus.right, corpus.wrong, corpus.writer_index))
    is_sampled = np.zeros(len(corpus.traces), bool)
    is_sampled[graded[sample_rows(len(graded), REFIT_SAMPLE, seed)]] = True
    for among in (True, is_sampled):
        if reason := too_few_graded(corpus, MIN_QUESTIONS, among):
            return left_out(NAMES, reason)
    right, wrong = corpus.right & is_sampled, corpus.wrong & is_sampled
    graded = np.flatnonzero(comparable(right, wrong, corpus.writer_index))
    right = right[graded]
    questions, writers, folds = _design(corpus, graded, seed)
    lengths, length = _lengths(corpus, graded, writers)
    states = _scaled(centred(_state_features(sequences, graded), writers))
    both = np.hstack([length, _residualised(states, lengths, writers, questions)])
    scores = [_held_out_scores(x, right, folds, writers) for x in (states, length, both)]

    def evaluate(weights: Floats) -> Floats:
        by_states, by_length, by_both = (auroc(s, right, weights, writers) for s in scores)
        return np.column_stack([by_states, by_length, by_both, by_both - by_length])

    n_questions = int(questions.max()) + 1
    batches = bootstrap_weights(n_questions, seed, width=len(graded))
    draws = np.vstack([evaluate(draws[:, questions]) for draws in batches])
    (values,) = evaluate(np.ones((1, len(right))))
    low, high = values + WIDENING * (interval(draws, n_questions) - values)
    n_rarer = min(count_questions(questions, side) for side in (right, ~right))
    ends = [score_ends(values[i], low[i], high[i], n_rarer) for i in range(3)]
    ends.append(gain_ends(values[3], low[3], high[3], n_questions))
    found = zip(NAMES, values, ends, strict=True)
    return measured(
        **{name: Estimate(value, *each, n_questions=n_questions) for name, value, each in found}
    )


def scores_by_length(corpus: Corpus, graded: Ints, seed: int) -> Floats:
    """The held-out scores behind `length_auroc`, which are higher for a right answer."""
    _, writers, folds = _design(corpus, graded, seed)
    _, length = _lengths(corpus, graded, writers)
    return _held_out_scores(length, corpus.right[graded], folds, writers)


def _design(corpus: Corpus, graded: Ints, seed: int) -> tuple[Ints, Ints, Ints]:
    """Each of these traces' question, writer and fold."""
    questions, writers = (
        np.unique(index[graded], return_inverse=True)[1]
        for index in (corpus.question_index, corpus.writer_index)
    )
    balance = centred(corpus.right[graded, None] * 1.0, writers)[:, 0]
    return questions, writers, question_folds(questions, seed, balance=balance)


def _lengths(corpus: Corpus, graded: Ints, writers: Ints) -> tuple[Ints, Floats]:
    """(2, n_graded) the tokens and the steps, and (n_graded, 2) the features made of them."""
    lengths = np.array([corpus.sum_by_trace(corpus.n_tokens)[graded], corpus.lengths[graded]])
    return lengths, _scaled(centred(np.log(lengths.T), writers))


def _state_features(sequences: Sequences, traces: Ints) -> Floats:
    """log(1 + count) of each state and of the commonest transitions."""
    counts = sequences.counts.ravel()
    commonest = np.argsort(-counts, kind="stable")[: min(MAX_TRANSITIONS, np.count_nonzero(counts))]
    visits = sequences.visits_by_trace()[traces].toarray()
    moves = sequences.counts_by_trace()[traces][:, commonest].toarray()
    features: Floats = np.log1p(np.hstack([visits, moves]))
    return features


def _scaled(features: Floats) -> Floats:
    """Standardised so that a score from them has the same prior spread at any width."""
    from sklearn.preprocessing import StandardScaler

    features = np.round(features, 9)  # or what centring leaves of a constant would be blown up
    return np.asarray(StandardScaler().fit_transform(features) / np.sqrt(features.shape[1]))


def _residualised(features: Floats, lengths: Ints, writers: Ints, questions: Ints) -> Floats:
    """Less all that length predicts, or a clock would add the curve that a straight line lacks.

    It would also give each writer a slope of its own, so a large one is fitted apart.
    """
    left = features.copy()
    for rows in fitted_apart(writers, questions):
        curves = length_splines(lengths[0, rows], lengths[1, rows], n_rarer=int(rows.sum()) // 2)
        known = np.round(centred(curves, writers[rows]), 12)
        left[rows] -= known @ np.linalg.lstsq(known, features[rows], rcond=1e-9)[0]
    return left


def _held_out_scores(features: Floats, right: Bools, folds: Ints, writers: Ints) -> Floats:
    """A writer's classes are weighted alike, or each fold's base rate would shift its scores."""
    scores = np.zeros(len(right))
    for fold in np.unique(folds):
        test = folds == fold
        targets = right[~test]
        weights = np.abs(centred(targets[:, None] * 1.0, writers[~test])[:, 0])
        if weights.any():
            model = logistic_regression(
                features[~test],
                targets,
                prior_variance=PRIOR_VARIANCE,
                weights=weights / weights.mean(),
            )
            scores[test] = model.decision_function(features[test])
    return np.round(scores, 9)  # equal traces must tie, whatever the rounding

"""Each step's risk of being the first wrong one, and how often the highest is."""

import numpy as np
import pandas as pd

from cotstates.analyses.evidence import Evidence, left_out, measured, warning
from cotstates.analyses.risk.ranking import estimate, p_of_gain, resampled_means
from cotstates.analyses.risk.stacking import MODELS
from cotstates.analyses.risk.tasks import MIN_TO_FIT, Tasks
from cotstates.arrays import Bools, Floats, Ints
from cotstates.embedding.auxiliary import LOGPROB
from cotstates.stats.permutation import holm
from cotstates.stats.resampling import enough_questions
from cotstates.traces.corpus import Corpus
from cotstates.traces.first_error import NO_ERROR, UNKNOWN

NAMES = ("first_error_accuracy", "first_error_baseline", "first_error_gain")
F1_NAMES = ("first_error_f1", "first_error_baseline_f1")
THRESHOLDS = np.linspace(0, 1, 51)


def locate_errors(tasks: Tasks) -> tuple[Floats | None, Evidence]:
    """(n_steps,) the risk, and the tables `first_error` and `error_states`."""
    corpus, first, has_error = tasks.corpus, tasks.first_errors, tasks.first_errors > 0
    n = tasks.n_questions(has_error)
    if not tasks.learns_from_steps:
        reason = f"it needs at least {MIN_TO_FIT} questions with a `first_error`, not {n}"
        risk = None if tasks.why_too_few() else tasks.of_steps.held_out("all")
        return risk, left_out([*NAMES, *F1_NAMES], reason)

    by_fold = {model: tasks.of_steps.by_fold(model) for model in MODELS}
    own_fold = tasks.of_steps.folds, np.arange(corpus.n_steps)
    risks = {model: each[own_fold] for model, each in by_fold.items()}
    rules = {"longest": corpus.n_tokens * 1.0, "least_likely": -tasks.inputs.step_means(LOGPROB)}
    hits = {name: _hits(score, first, corpus)[has_error] for name, score in (rules | risks).items()}
    draws = resampled_means(hits, corpus.question_index[has_error], tasks.seed)
    evidence = _doubts(tasks) | measured(
        first_error_accuracy=estimate(draws["all"], n),
        first_error_baseline=estimate(draws["baseline"], n),
        first_error_gain=estimate(draws["all"] - draws["baseline"], n, is_gain=True),
    )

    f1 = dict.fromkeys(MODELS, np.nan)
    if (n_clean := tasks.n_questions(first == NO_ERROR)) >= MIN_TO_FIT:
        f1 = {model: _f1(each, tasks) for model, each in by_fold.items()}
        evidence |= measured(**dict(zip(F1_NAMES, (f1["all"], f1["baseline"]), strict=True)))
    else:
        reason = (
            f"it needs at least {MIN_TO_FIT} questions with a null `first_error`, not {n_clean}"
        )
        evidence |= left_out(F1_NAMES, reason)
    rows = [
        {"model": name, "n_traces": int(has_error.sum())}
        | estimate(each, n, is_learnt=name in MODELS).columns("accuracy")
        | {"f1": f1.get(name, np.nan)}
        | (
            estimate(draws["all"] - each, n, is_gain=True).columns("risk_lead")
            if name != "all"
            else {}
        )
        for name, each in draws.items()
    ]
    tables = {
        "first_error": pd.DataFrame(rows),
        "error_states": _by_state(risks["baseline"], tasks),
    }
    return risks["all"], evidence | Evidence(tables=tables)


def _hits(scores: Floats, first: Ints, corpus: Corpus) -> Floats:
    """(n_traces,) whether the highest score is at the first error. Ties share the credit."""
    is_top = scores == np.maximum.reduceat(scores, corpus.first_row)[corpus.trace_index]
    is_error = corpus.position == first[corpus.trace_index]
    return np.asarray(corpus.sum_by_trace(is_top & is_error) / corpus.sum_by_trace(is_top))


def _f1(by_fold: Floats, tasks: Tasks) -> float:
    """ProcessBench's: the harmonic mean of the accuracy on traces with an error and without.

    A trace is called clean under a threshold, which each fold takes from the others.
    """
    corpus, first = tasks.corpus, tasks.first_errors

    def harmonic(is_right: Floats, among: Bools) -> Floats:
        one, other = (
            is_right[..., among & kind].mean(-1) for kind in (first > 0, first == NO_ERROR)
        )
        return np.asarray(2 * one * other / np.maximum(one + other, 1e-12))

    held_out = np.zeros(len(first))
    for fold, risk in enumerate(by_fold):
        is_flagged = corpus.sum_by_trace(risk) > THRESHOLDS[:, None]
        is_right = np.where(first > 0, is_flagged * _hits(risk, first, corpus), ~is_flagged)
        test = tasks.folds == fold
        held_out[test] = is_right[harmonic(is_right, ~test).argmax(), test]
    return float(harmonic(held_out, np.ones(len(first), bool)))


def _by_state(baseline: Floats, tasks: Tasks) -> pd.DataFrame:
    """Where first errors fall, against those traces' steps and what the baseline expects."""
    corpus, has_error, rows = tasks.corpus, tasks.first_errors > 0, []
    weights = {
        "share": corpus.position == tasks.first_errors[corpus.trace_index],
        "step_share": 1 / corpus.lengths[corpus.trace_index],
        "expected_share": baseline / corpus.sum_by_trace(baseline)[corpus.trace_index],
    }
    n, questions = tasks.n_questions(has_error), corpus.question_index[has_error]
    for state in range(tasks.inputs.k):
        is_in = tasks.inputs.states == state
        sums = {
            name: corpus.sum_by_trace(is_in * each)[has_error] for name, each in weights.items()
        }
        draws = resampled_means(sums, questions, tasks.seed)
        row: dict[str, float] = {"state": state, "n_errors": int(sums["share"].sum())}
        row |= {name: each[0] for name, each in draws.items()}
        excess = draws["share"] - draws["expected_share"]
        if not enough_questions(questions, sums["share"] > 0):
            excess[:] = np.nan
        row |= estimate(excess, n, is_gain=True, is_learnt=False).columns("excess")
        rows.append(row | {"p_holm": p_of_gain(excess, n, is_learnt=False)})
    table = pd.DataFrame(rows)
    return table.assign(p_holm=holm(table["p_holm"].to_numpy()))


def _doubts(tasks: Tasks) -> Evidence:
    found, first = Evidence(), tasks.first_errors
    if tasks.n_questions(tasks.right & (first == UNKNOWN) | (first == NO_ERROR)) < MIN_TO_FIT:
        found |= warning(
            "Few traces are known to have no wrong step, so a step's risk takes it for granted "
            "that its trace has one."
        )
    if n := int(tasks.left_blank.sum()):
        found |= warning(
            f"{n} of {tasks.wrong.sum()} wrong traces have a null or blank `first_error`. So many "
            "are taken as unknown, and not as having no wrong step."
        )
    return found

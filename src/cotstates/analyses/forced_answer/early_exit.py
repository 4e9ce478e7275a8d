"""Early exit: stop once m forced answers in a row agree.

Unlike settling, such a rule could be used while the model generates. It pays for the tokens of its
forced answers, and its baseline is the fixed length that saves as many tokens.
"""

import numpy as np
import pandas as pd

from cotstates.analyses.evidence import Evidence
from cotstates.analyses.forced_answer.forcing import ForcedAnswers
from cotstates.arrays import Bools, Floats, Ints
from cotstates.stats.blocks import ratio
from cotstates.stats.estimate import Estimate
from cotstates.stats.estimators import (
    DIFFERENCE_BOUNDS,
    bootstrap_estimates,
    bounded_mean,
    few_questions_differ,
    manski_share,
    widened,
)
from cotstates.stats.resampling import enough_questions
from cotstates.traces.complete import mostly_finished
from cotstates.traces.grading.grade import equivalence_classes

REPEATS = (2, 3, 4, 5)
N_LENGTHS = 60
_N_RULES = len(REPEATS)
"""In every array the rules of repeats come first, and then the fixed lengths."""


def score_early_exit(forced: ForcedAnswers, seed: int) -> Evidence:
    """The table `early_exit`: its rows `repeats` are the rules, and `length` their baseline.

    A cut-off trace has no end to save tokens from, and no answer to set a rule's against.
    """
    points = forced.points
    if not forced.is_graded.any():
        return Evidence()
    counted = forced.is_graded & forced.is_usable
    counted &= mostly_finished(*forced.n_finished_and_cut_off)
    spans = [span for span in points.spans if counted[span.start]]
    tokens = points.tokens[counted] if spans else points.tokens
    shares = np.linspace(0, 1, N_LENGTHS)
    lengths = np.unique(np.quantile(tokens, shares, method="nearest")).astype(int)
    rules = [*(("repeats", m) for m in REPEATS), *(("length", int(n)) for n in lengths)]
    firsts = [span.start for span in spans]
    _, questions = np.unique(points.question[firsts], return_inverse=True)
    names = ("tokens_saved", "accuracy", "fixed_accuracy", "gain", "accuracy_change")
    found: list[list[Estimate]] = [[]] * len(names)
    if enough_questions(questions):
        outcomes = np.array([_outcomes(forced, span, lengths) for span in spans])
        found = _scores(outcomes, points.last_tokens[firsts], questions, seed)
    table = pd.DataFrame(rules, columns=["rule", "setting"])
    for name, column in zip(names, found, strict=True):
        table = table.join(pd.DataFrame([each.columns(name) for each in column or [Estimate()]]))
    return Evidence(tables={"early_exit": table.assign(n_traces=len(spans))})


def _outcomes(forced: ForcedAnswers, span: slice, lengths: Ints) -> Floats:
    """(3, n_rules) the tokens that each rule spends, its outcome, and whether it stops early."""
    trace, tokens = forced.points.traces[span.start], forced.points.tokens[span]
    # At its last point the reasoning has ended: the trace gives its own answer, unforced.
    costs = np.append(forced.n_tokens[span][:-1], 0)
    outcomes = np.append(forced.outcomes[span][:-1], np.array(trace.is_right, float))
    answers, last = (
        np.array(equivalence_classes(forced.whole_answers[span], trace)),
        len(tokens) - 1,
    )
    answered = 1 + np.flatnonzero(~forced.is_lost[span][1:last])

    def stop(m: int) -> int:
        runs = (answered[at : at + m] for at in range(len(answered) - m + 1))
        steady = (run[-1] for run in runs if (answers[run] == answers[run[0]]).all())
        return next((int(s) for s in steady if answers[s] >= 0), last)

    # Neither kind of rule stops without an answer: it goes on, and asks again.
    read = np.append(np.flatnonzero(answers[:last] >= 0), last)
    cuts = np.searchsorted(tokens, lengths).clip(max=last)
    stops = np.append(list(map(stop, REPEATS)), read[np.searchsorted(read, cuts)])
    paid = np.append(0, np.cumsum(costs))
    spent = tokens[stops] + paid[stops + 1] - paid[np.append([1] * _N_RULES, cuts)]
    return np.array([spent, outcomes[stops], stops < last], float)


def _scores(outcomes: Floats, n_tokens: Ints, questions: Ints, seed: int) -> list[list[Estimate]]:
    """Each rule's saving and accuracy; for those of repeats also the baseline's, and two gaps."""
    spent, is_right, stops_early = outcomes.transpose(1, 0, 2)
    n_questions, is_known = questions.max() + 1, ~np.isnan(is_right)

    def resampled(is_right: Floats) -> list[Estimate]:
        sums = np.zeros((3, n_questions, spent.shape[1]))
        for total, values in zip(sums, (spent, is_right, ~np.isnan(is_right)), strict=True):
            np.add.at(total, questions, np.nan_to_num(values))
        total_tokens = np.bincount(questions, n_tokens)

        def statistic(weights: Floats) -> Floats:
            saved = 1 - weights @ sums[0] / (weights @ total_tokens)[:, None]
            accuracy = ratio(weights @ sums[1], weights @ sums[2])
            fixed = np.array(list(map(_at_the_same_saving, saved, accuracy)))
            return np.hstack([accuracy[:, :_N_RULES] - fixed, fixed, saved])

        return bootstrap_estimates(statistic, n_questions, seed)

    found = resampled(is_right)
    gains, fixed, saved = found[:_N_RULES], found[_N_RULES : 2 * _N_RULES], found[2 * _N_RULES :]
    for fill in () if is_known.all() else (0, 1):  # answers that are neither, as each in turn
        filled = resampled(np.nan_to_num(is_right, nan=fill))
        gains = [widened(a, b.low, b.high) for a, b in zip(gains, filled, strict=False)]
    accuracy = [manski_share(questions, column) for column in is_right.T]
    saved_by_length = np.array([each.value for each in saved[_N_RULES:]])
    for rule in range(_N_RULES):
        nearest = _N_RULES + int(np.abs(saved_by_length - saved[rule].value).argmin())
        is_given = saved[rule].value > 0 and enough_questions(questions, stops_early[:, rule] > 0)
        if not is_given or np.isnan(accuracy[rule].value + accuracy[nearest].value):
            gains[rule] = fixed[rule] = Estimate()
            continue
        fixed[rule] = widened(fixed[rule], accuracy[nearest].low, accuracy[nearest].high)
        if few_questions_differ(
            questions, differences := np.nan_to_num(is_right[:, rule] - is_right[:, nearest])
        ):
            exact = bounded_mean(questions, differences, bounds=DIFFERENCE_BOUNDS)
            gains[rule] = widened(gains[rule], exact.low, exact.high)
    changes = [
        _change(is_right[:, rule], is_right[:, -1], stops_early[:, rule] > 0, questions)
        for rule in range(_N_RULES)
    ]
    return [saved, accuracy, fixed, gains, changes]


def _change(by_rule: Floats, whole: Floats, stops_early: Bools, questions: Ints) -> Estimate:
    """A rule's accuracy less that of whole traces, within Manski's bounds for unknown outcomes."""
    is_known = ~np.isnan(change := by_rule - whole)
    observed = bounded_mean(questions[is_known], change[is_known], bounds=DIFFERENCE_BOUNDS)
    least, most = (
        bounded_mean(
            questions,
            stops_early * (np.nan_to_num(by_rule, nan=x) - np.nan_to_num(whole, nan=1 - x)),
            bounds=DIFFERENCE_BOUNDS,
        )
        for x in (0, 1)
    )
    return widened(observed, least.low, most.high)


def _at_the_same_saving(saved: Floats, accuracy: Floats) -> Floats:
    """For each rule of repeats, the accuracy of the fixed length that saves as much."""
    # A cut that costs more than it saves is no baseline: the whole trace is.
    curve = _N_RULES + np.append(np.flatnonzero(saved[_N_RULES:-1] > 0), len(saved) - _N_RULES - 1)
    curve = curve[np.argsort(saved[curve])]
    return np.asarray(np.interp(saved[:_N_RULES], saved[curve], accuracy[curve]))

"""Stop once the forced answer has repeated, beside stopping at a fixed length."""

import numpy as np
import pandas as pd

from cotstates.arrays import Floats, Ints
from cotstates.evidence.pieces import Evidence
from cotstates.interventions.estimates import bootstrapped
from cotstates.interventions.settling import Forced
from cotstates.traces.grading.same import numbered

REPEATS = (2, 3, 4, 5)
N_LENGTHS = 60


def early_exit(forced: Forced, seed: int) -> Evidence:
    """The rows `repeats` have the rules, and the rows `length` the curve that they must beat."""
    points = forced.points
    spans = [span for span in points.spans if forced.is_graded[span.start]]
    if not spans:
        return Evidence()
    shares = np.linspace(0, 1, N_LENGTHS)
    lengths = np.unique(np.quantile(points.tokens, shares, method="nearest")).astype(int)
    _, question = np.unique(points.question[[span.start for span in spans]], return_inverse=True)
    sums = np.zeros((question.max() + 1, 2, len(REPEATS) + len(lengths)))
    np.add.at(sums, question, [_outcomes(forced, span, lengths) for span in spans])
    n_traces = np.bincount(question)
    n_tokens = np.bincount(question, points.tokens_in_all[[span.start for span in spans]])

    def statistic(weights: Floats) -> Floats:
        saved = 1 - weights @ sums[:, 0] / (weights @ n_tokens)[:, None]
        accuracy = weights @ sums[:, 1] / (weights @ n_traces)[:, None]
        fixed = np.array(list(map(_at_the_same_saving, saved, accuracy)))
        return np.hstack([saved, accuracy, fixed, accuracy[:, : len(REPEATS)] - fixed])

    found, n_rules = iter(bootstrapped(statistic, len(sums), seed)), len(REPEATS)
    rows: list[dict[str, object]] = [{"rule": "repeats", "setting": m} for m in REPEATS]
    rows += [{"rule": "length", "setting": length} for length in lengths]
    widths = {"tokens_saved": None, "accuracy": None, "fixed_accuracy": n_rules, "gain": n_rules}
    for name, width in widths.items():
        for row in rows[:width]:
            row |= next(found).named(name)
    return Evidence(tables={"early_exit": pd.DataFrame(rows).assign(n_traces=len(spans))})


def _outcomes(forced: Forced, span: slice, lengths: Ints) -> Floats:
    """(2, n_rules) the tokens that each rule spends on a trace, and whether it is then right."""
    trace, tokens = forced.points.traces[span.start], forced.points.tokens[span]
    # At its last place a trace has ended: it gives its own answer, and nothing is forced.
    costs = np.append(forced.n_tokens[span][:-1], 0)
    is_right = np.append(forced.is_right[span][:-1], bool(trace.correct))
    answers, last = numbered(forced.answers[span], trace), len(tokens) - 1

    def stop(m: int) -> int:
        steady = (s for s in range(m, last) if answers[s - m + 1 : s + 1] == [answers[s]] * m)
        return next((s for s in steady if answers[s] >= 0), last)

    stops = np.array(list(map(stop, REPEATS)))
    cuts = np.searchsorted(tokens, lengths).clip(max=last)
    asked = np.cumsum(costs) - costs[0]
    spent = np.append(tokens[stops] + asked[stops], tokens[cuts] + costs[cuts])
    return np.array([spent, is_right[np.append(stops, cuts)]], float)


def _at_the_same_saving(saved: Floats, accuracy: Floats) -> Floats:
    """For each rule of repeats, the accuracy of the fixed length that saves as much."""
    n = len(REPEATS)
    # A cut that costs more than it saves is no rival: the whole trace is.
    curve = n + np.append(np.flatnonzero(saved[n:-1] > 0), len(saved) - n - 1)
    curve = curve[np.argsort(saved[curve])]
    return np.asarray(np.interp(saved[:n], saved[curve], accuracy[curve]))

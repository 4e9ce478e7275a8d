"""Each trace's risk, and what states and vectors add to the baseline in predicting it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cotstates.arrays import Bools, Floats
from cotstates.evidence.pieces import Evidence, left_out, measured, warning
from cotstates.outcomes import ranking
from cotstates.outcomes.blend import held_out_risk
from cotstates.outcomes.ranking import Draws, estimate
from cotstates.outcomes.tasks import LEAST, Tasks

COMPARED = {"length": None, "logprobs": "length", "baseline": "logprobs"} | dict.fromkeys(
    ("states", "vectors", "all"), "baseline"
)
"""Each model, and the one that its gain is over."""
NAMES = {
    "overall": ("failure_auroc", "failure_baseline_auroc", "failure_gain"),
    "within": ("within_question_auroc", "within_question_baseline_auroc", "within_question_gain"),
}
BINS = (0, 0.2, 0.4, 0.6, 0.8, 1)


def predict_failure(tasks: Tasks) -> tuple[Floats | None, Evidence]:
    """(n_traces,) the risk, and the tables `failure` and `risk_calibration`."""
    if reason := tasks.why_not():
        return None, left_out([*NAMES["overall"], *NAMES["within"]], reason)
    every = {model: held_out_risk(tasks, model) for model in COMPARED}
    every |= _by_writer(tasks)
    graded = tasks.right | tasks.wrong
    risks = {model: risk[graded] for model, risk in every.items()}
    wrong, questions = tasks.wrong[graded], tasks.corpus.question_index[graded]
    overall = ranking.overall(risks, wrong, questions, tasks.seed)
    rows, evidence = _compared("overall", overall, tasks.n_questions(graded))
    if len(mixed := ranking.mixed_questions(wrong, questions)) >= LEAST:
        more, within = _compared(
            "within", ranking.within(risks, wrong, mixed, tasks.seed), len(mixed)
        )
        rows, evidence = rows + more, evidence | within
    else:
        reason = f"it needs at least {LEAST} questions with a right and a wrong answer"
        evidence |= left_out(NAMES["within"], f"{reason}, not {len(mixed)}")
    tables = {"failure": pd.DataFrame(rows), "risk_calibration": _calibration(risks["all"], wrong)}
    if np.mean((risks["all"] - wrong) ** 2) >= wrong.var():
        evidence |= warning(
            f"Risk is no closer to the grades than giving every trace {wrong.mean():.0%} is, so do "
            "not read its values as chances."
        )
    return every["all"], evidence | Evidence(tables=tables)


def _by_writer(tasks: Tasks) -> dict[str, Floats]:
    """A control where several wrote the traces, since vectors can tell them by their style."""
    _, writer = np.unique(
        [f"{t.model}/{t.group}" for t in tasks.corpus.traces], return_inverse=True
    )
    if not writer.any():
        return {}
    rates, graded = np.empty(len(writer)), tasks.right | tasks.wrong
    for fold in np.unique(tasks.folds):
        seen = tasks.folds != fold
        wrong, total = (np.bincount(writer, kind & seen) for kind in (tasks.wrong, graded))
        rates[~seen] = ((wrong + 1) / (total + 2))[writer[~seen]]
    return {"writer": rates}


def _compared(scope: str, draws: Draws, n: int) -> tuple[list[dict[str, Any]], Evidence]:
    rows = [
        {"scope": scope, "model": model, "n_questions": n, "over": other}
        | estimate("auroc", draws[model], n)
        | (estimate("gain", draws[model] - draws[other], n, is_gain=True) if other else {})
        for model, other in ({"writer": None} | COMPARED).items()
        if model in draws
    ]
    return rows, headline(NAMES[scope], draws, n)


def headline(names: tuple[str, str, str], draws: Mapping[str, Floats], n: int) -> Evidence:
    """The whole model's score, the baseline's, and the gain."""
    whole, baseline, gain = names
    return measured(
        **estimate(whole, draws["all"], n),
        **estimate(baseline, draws["baseline"], n),
        **estimate(gain, draws["all"] - draws["baseline"], n, is_gain=True),
    )


def _calibration(risk: Floats, wrong: Bools) -> pd.DataFrame:
    bins = np.searchsorted(BINS[1:-1], risk, side="right")
    traces = pd.DataFrame({"low": np.take(BINS, bins), "high": np.take(BINS, bins + 1)})
    by_bin = traces.assign(risk=risk, wrong=wrong).groupby(["low", "high"], as_index=False)
    return by_bin.agg(n_traces=("risk", "size"), risk=("risk", "mean"), wrong=("wrong", "mean"))

"""Each trace's risk, and what states and vectors add to the baseline in predicting it.

That is asked of whole traces, and of their first tokens as an early warning.
"""

from typing import Any

import numpy as np
import pandas as pd

from cotstates.analyses.contrasts.correctness import scores_by_length
from cotstates.analyses.evidence import Evidence, left_out, measured, warning
from cotstates.analyses.risk import ranking
from cotstates.analyses.risk.fitted import held_out_risk
from cotstates.analyses.risk.ranking import Aurocs, p_of_gain
from cotstates.analyses.risk.tasks import MIN_TO_FIT, Tasks
from cotstates.arrays import Bools, Floats, Ints
from cotstates.embedding.auxiliary import SHORTEST_PREFIX, prefix_lengths
from cotstates.stats.permutation import holm
from cotstates.stats.resampling import enough_questions

COMPARED = {"length": None, "logprobs": "length", "baseline": "logprobs"} | dict.fromkeys(
    ("states", "vectors", "all"), "baseline"
)
"""Each model, and the one that its gain is over."""
LENGTH_ALONE = "length_alone"
"""The model of `length_auroc`, so that a run has one figure for length alone."""
NAMES = {
    "overall": ("failure_auroc", "failure_baseline_auroc", "failure_gain"),
    "within": ("within_question_auroc", "within_question_baseline_auroc", "within_question_gain"),
}
BINS = (0, 0.2, 0.4, 0.6, 0.8, 1)
GAINS = {"gain": "baseline", "gain_over_question": "question"}


def predict_failure(tasks: Tasks) -> tuple[Floats | None, Evidence]:
    """(n_traces,) the risk, and the tables `failure` and `risk_calibration`."""
    if reason := tasks.why_too_few():
        return None, left_out([*NAMES["overall"], *NAMES["within"]], reason)
    every = {model: held_out_risk(tasks, model) for model in COMPARED}
    traces = tasks.compared()
    risks = {model: risk[traces] for model, risk in every.items()}
    risks[LENGTH_ALONE] = -scores_by_length(tasks.corpus, traces, tasks.seed)
    rows, evidence = _compared("overall", ranking.overall(risks, traces, tasks))
    n_writers = len(np.unique(tasks.corpus.writer_index[traces]))
    if (n_mixed := ranking.n_mixed(traces, tasks)) >= MIN_TO_FIT:
        more, within = _compared("within", ranking.within(risks, traces, tasks))
        rows, evidence = rows + more, evidence | within
    else:
        reason = f"it needs at least {MIN_TO_FIT} questions with a right and a wrong answer"
        reason += " of one group and model" * (len(tasks.corpus.writers) > 1)
        evidence |= left_out(NAMES["within"], f"{reason}, not {n_mixed}")
    table = pd.DataFrame(rows)
    table.insert(3, "n_writers", n_writers)
    graded = tasks.right | tasks.wrong
    risk, wrong = every["all"][graded], tasks.wrong[graded]
    calibration = _calibration(risk, wrong, tasks.corpus.question_index[graded])
    tables = {"failure": table, "risk_calibration": calibration}
    if np.mean((risk - wrong) ** 2) >= wrong.var():
        evidence |= warning(
            f"Risk is no closer to the grades than giving every trace {wrong.mean():.0%} is, so do "
            "not read its values as chances."
        )
    return every["all"], evidence | Evidence(tables=tables)


def _compared(scope: str, aurocs: Aurocs) -> tuple[list[dict[str, Any]], Evidence]:
    rows = [
        {"scope": scope, "model": model, "n_questions": aurocs.n_questions, "over": other}
        | aurocs.auroc(model).columns("auroc")
        | (aurocs.gain(model, other).columns("gain") if other else {})
        | (aurocs.gain("all", model).columns("risk_lead") if model != "all" else {})
        for model, other in ({LENGTH_ALONE: None} | COMPARED).items()
    ]
    found = aurocs.auroc("all"), aurocs.auroc("baseline"), aurocs.gain("all", "baseline")
    return rows, measured(**dict(zip(NAMES[scope], found, strict=True)))


def _calibration(risk: Floats, wrong: Bools, questions: Ints) -> pd.DataFrame:
    bins = np.searchsorted(BINS[1:-1], risk, side="right")
    traces = pd.DataFrame({"low": np.take(BINS, bins), "high": np.take(BINS, bins + 1)})
    by_bin = traces.assign(risk=risk, wrong=wrong).groupby(["low", "high"], as_index=False)
    table = by_bin.agg(n_traces=("risk", "size"), risk=("risk", "mean"), wrong=("wrong", "mean"))
    is_informed = [enough_questions(questions, bins == each) for each in np.unique(bins)]
    return table.assign(wrong=table["wrong"].where(np.array(is_informed)))


def early_warning(tasks: Tasks) -> Evidence:
    """Each length has models of its own, learnt and scored on the traces that are still running."""
    rows, lengths = [], tasks.inputs.n_tokens
    for nth, n_tokens in enumerate(prefix_lengths(int(lengths.max())), start=1):
        if tasks.why_too_few(lengths > n_tokens):
            break
        traces = tasks.compared(lengths > n_tokens)
        prefix = tasks.of_prefixes(traces, nth, n_tokens)
        _, first, same = np.unique(tasks.samples[traces], return_index=True, return_inverse=True)
        risks = {
            # One risk for all of a question's samples, or rounding would rank them.
            "question": tasks.of_prefixes(traces, 0, 0).held_out("all")[first[same]],
            **{model: prefix.held_out(model) for model in ("baseline", "all")},
        }
        scopes = {"overall": ranking.overall(risks, traces, tasks)}
        if ranking.n_mixed(traces, tasks) >= MIN_TO_FIT:
            scopes["within"] = ranking.within(risks, traces, tasks)
        for scope, aurocs in scopes.items():
            draws, n_traces, n, _ = aurocs
            row = {"scope": scope, "n_tokens": n_tokens, "n_traces": n_traces, "n_questions": n}
            row |= aurocs.auroc("all").columns("auroc")
            for control in GAINS.values():
                row |= aurocs.auroc(control).columns(f"{control}_auroc")
            for name, control in GAINS.items():
                row |= aurocs.gain("all", control).columns(name)
            p = max(p_of_gain(draws["all"] - draws[control], n) for control in GAINS.values())
            rows.append(row | {"p_holm": p})
    if not rows:
        too_short = (
            f"Too few graded traces are over {SHORTEST_PREFIX} tokens long for an early warning."
        )
        return Evidence() if tasks.why_too_few() else warning(too_short)
    table = pd.DataFrame(rows)
    table["p_holm"] = table.groupby("scope")["p_holm"].transform(lambda p: holm(p.to_numpy()))
    return Evidence(tables={"early_warning": table})

"""Could a wrong answer be foreseen after a fixed number of tokens?"""

import numpy as np
import pandas as pd

from cotstates.embedding.signals import FIRST_MARK, marks
from cotstates.evidence.pieces import Evidence, warning
from cotstates.outcomes import ranking
from cotstates.outcomes.ranking import estimate, p_of_gain
from cotstates.outcomes.tasks import LEAST, Tasks
from cotstates.stats.permutation import holm


def early_warning(tasks: Tasks) -> Evidence:
    """Each mark has models of its own, learnt and scored on the traces that are still running."""
    rows, lengths = [], tasks.inputs.n_tokens
    for mark, n_tokens in enumerate(marks(int(lengths.max())), start=1):
        running = (lengths > n_tokens) & (tasks.right | tasks.wrong)
        if tasks.why_not(running):
            break
        traces = np.flatnonzero(running)
        opening = tasks.of_openings(traces, mark, n_tokens)
        wrong, questions = tasks.wrong[traces], tasks.corpus.question_index[traces]
        _, first, same = np.unique(questions, return_index=True, return_inverse=True)
        risks = {
            # One risk for all of a question's samples, or rounding would rank them.
            "question": tasks.of_openings(traces, 0, 0).held_out("all")[first[same]],
            **{model: opening.held_out(model) for model in ("baseline", "all")},
        }
        scopes = {
            "overall": (
                ranking.overall(risks, wrong, questions, tasks.seed),
                tasks.n_questions(traces),
            )
        }
        if len(mixed := ranking.mixed_questions(wrong, questions)) >= LEAST:
            scopes["within"] = ranking.within(risks, wrong, mixed, tasks.seed), len(mixed)
        for scope, (draws, n) in scopes.items():
            n_traces = sum(map(len, mixed)) if scope == "within" else len(traces)
            row = {"scope": scope, "n_tokens": n_tokens, "n_traces": n_traces, "n_questions": n}
            gains = {
                "gain": draws["all"] - draws["baseline"],
                "gain_over_question": draws["all"] - draws["question"],
            }
            row |= estimate("auroc", draws["all"], n)
            for control in ("baseline", "question"):
                row |= estimate(f"{control}_auroc", draws[control], n)
            for name, gain in gains.items():
                row |= estimate(name, gain, n, is_gain=True)
            rows.append(row | {"p_holm": max(p_of_gain(gain, n) for gain in gains.values())})
    if not rows:
        too_short = f"Too few graded traces are over {FIRST_MARK} tokens long for an early warning."
        return Evidence() if tasks.why_not() else warning(too_short)
    table = pd.DataFrame(rows)
    table["p_holm"] = table.groupby("scope")["p_holm"].transform(lambda p: holm(p.to_numpy()))
    return Evidence(tables={"early_warning": table})

"""Best-of-n selection: which of several samples of a question to keep."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd

from cotstates.analyses.evidence import Evidence, warning
from cotstates.analyses.risk.ranking import estimate, resampled_means, rows_of_each
from cotstates.analyses.risk.tasks import MIN_TO_FIT, Tasks
from cotstates.arrays import Bools, Floats, Ints
from cotstates.embedding.auxiliary import LOGPROB
from cotstates.support.notes import Note
from cotstates.traces.grading.grade import equivalence_classes, outcome

MOST_SUBSETS = 100
EVERY_N_UP_TO = 8
MANY_UNREAD = 0.05
BY_RISK = ("lowest_risk", "weighted_vote")


def select_samples(tasks: Tasks, risk: Floats | None) -> Evidence:
    """The `selection` table, among one writer's right and wrong answers to a question.

    Across writers a rule would win by preferring the strong one, and among cut-off traces by
    preferring any that ended.
    """
    corpus, inputs, is_graded = tasks.corpus, tasks.inputs, tasks.right | tasks.wrong
    if not _samples(corpus.question_index, is_graded):
        return Evidence()
    groups = _samples(tasks.samples, is_graded)
    counts, firsts = np.array([len(g) for g in groups]), np.array([g[0] for g in groups], int)
    if (n_questions := tasks.n_questions(firsts)) < MIN_TO_FIT:
        by_one = " of one group and model" * (len(corpus.writers) > 1)
        said = (
            f"Choosing among samples needs at least {MIN_TO_FIT} questions with two or more graded "
            f"traces{by_one}, not {n_questions}."
        )
        # With none, the writers only share their questions, and no samples were meant.
        return warning(said if n_questions else Note(said))
    # Every n is scored on the same questions.
    most = int(np.quantile(counts, 0.25, method="lower"))
    while (n_questions := tasks.n_questions(firsts[counts >= most])) < MIN_TO_FIT:
        most -= 1
    groups, firsts = [rows for rows in groups if len(rows) >= most], firsts[counts >= most]
    is_sample = np.array([outcome(trace) != "ungraded" for trace in corpus.traces]) | corpus.cut_off
    n_left_out = int((is_sample & ~is_graded).sum())
    likelihood = corpus.sum_by_trace(inputs.step_means(LOGPROB) * corpus.n_tokens) / inputs.n_tokens
    merits = {"shortest": -inputs.n_tokens * 1.0, "likeliest": likelihood}
    votes: dict[str, Floats] = {"majority": np.ones(len(likelihood))}
    if risk is not None:
        merits["lowest_risk"], votes["weighted_vote"] = -risk, 1 - risk
    answers, doubts = _answers(tasks, groups)
    if answers is None:
        answers, votes = np.full(len(likelihood), -1), {}

    rng, right, rows = np.random.default_rng(tasks.seed), tasks.right * 1.0, []
    sizes = [n for n in range(1, most + 1) if n <= EVERY_N_UP_TO or n == most or n.bit_count() == 1]
    for n in sizes:
        scores: dict[str, list[float]] = {}
        for subsets in (_subsets(group, n, rng) for group in groups):
            same = answers[subsets][:, :, None] == answers[subsets][:, None, :]
            picks: dict[str, Floats] = {"random": np.zeros(subsets.shape)}
            picks |= {name: merit[subsets] for name, merit in merits.items()}
            for name, weights in votes.items():
                picks[name] = (same * weights[subsets][:, None, :]).sum(2)
            picks["oracle"] = right[subsets]
            for name, merit in picks.items():
                is_top = np.isclose(merit, merit.max(1, keepdims=True), rtol=1e-12, atol=0)
                chosen = (right[subsets] * is_top).sum(1) / is_top.sum(1)
                scores.setdefault(name, []).append(chosen.mean())
        each = {name: np.array(values) for name, values in scores.items()}
        draws = resampled_means(each, corpus.question_index[firsts], tasks.seed)
        for name, accuracy in draws.items():
            row = {"n": n, "rule": name, "n_questions": n_questions}
            row |= estimate(accuracy, n_questions, is_learnt=False).columns("accuracy")
            rivals = draws.keys() & {"random", "shortest", "majority"} - {name} if n > 1 else set()
            for other in rivals:
                gain, is_learnt = accuracy - draws[other], name in BY_RISK
                over = estimate(gain, n_questions, is_gain=True, is_learnt=is_learnt)
                row |= over.columns(f"over_{other}")
            rows.append(row)
    table = pd.DataFrame(rows)
    columns = [*table.columns[:6], *sorted(table.columns[6:])]
    table = table[columns]
    table.insert(3, "n_left_out", n_left_out)
    return doubts | Evidence(tables={"selection": table})


def _answers(tasks: Tasks, groups: list[Ints]) -> tuple[Ints | None, Evidence]:
    """(n_traces,) equal answers share a number. None if too many are unread for a vote."""
    traces, used = tasks.corpus.traces, np.concatenate(groups)
    answers = np.full(len(traces), -1)
    for group in groups:
        answers[group] = equivalence_classes(
            [traces[row].extracted_answer for row in group], traces[group[0]]
        )
    unread = used[answers[used] < 0]
    if len(unread) > MANY_UNREAD * len(used):
        return None, warning(
            f"There is no vote among samples, since {len(unread)} of {len(used)} have a grade but "
            "no answer that can be read."
        )
    # With a grade, it has an answer. Wrong ones are harder to read, so silence would flatter votes.
    answers[unread] = len(traces) + unread
    return answers, Evidence()


def _samples(numbers: Ints, is_graded: Bools) -> list[Ints]:
    """The graded rows of each number that has several."""
    return [kept for rows in rows_of_each(numbers) if len(kept := rows[is_graded[rows]]) > 1]


def _subsets(rows: Ints, n: int, rng: np.random.Generator) -> Ints:
    """(n_subsets, n) all the ways to draw n of them, or a sample of those."""
    if comb(len(rows), n) <= MOST_SUBSETS:
        return np.array(list(combinations(rows, n)))
    return rng.permuted(np.tile(rows, (MOST_SUBSETS, 1)), axis=1)[:, :n]

"""Made-up traces and continuations whose truth is known. The calibration benchmark uses them."""

import numpy as np
import pandas as pd

from cotstates.interventions.early_exit import early_exit
from cotstates.interventions.futures import check_chain
from cotstates.interventions.importance import weigh_steps
from cotstates.interventions.points import Points
from cotstates.interventions.settling import Forced
from cotstates.interventions.steering import effect_of, steering_effects
from cotstates.traces.corpus import Corpus
from cotstates.traces.records import Trace

K, ROLLOUTS = 3, 8
STICKY = np.full((K, K), 0.1) + 0.7 * np.eye(K)


def points_of(lengths, n_branched=None, n_tokens=10, final="7"):
    traces = [
        Trace(
            question=f"q{i}",
            response="step. " * n,
            trace_id=str(i),
            answer="7",
            extracted_answer=final,
            correct=final == "7",
        )
        for i, n in enumerate(lengths)
    ]
    n = sum(lengths)
    corpus = Corpus(
        traces=traces,
        lengths=np.array(lengths),
        texts=["step. "] * n,
        n_tokens=np.full(n, n_tokens),
        labels=[None] * n,
    )
    return Points.of(corpus, {trace.trace_id for trace in traces[:n_branched]})


def forced_of(points, answers, cost=1):
    return Forced(
        points=points,
        texts=list(map(str, answers)),
        answers=answers,
        is_right=np.array([answer == "7" for answer in answers]),
        n_tokens=np.full(len(answers), cost),
        is_cut=np.zeros(len(answers), bool),
    )


def weighed(seed, n_questions, truth):
    """No step matters; or early ones do, where state 0 is common; or those of state 0 do."""
    rng = np.random.default_rng(seed)
    points = points_of(rng.integers(6, 13, n_questions).tolist())
    place = points.corpus.place
    states = np.where(rng.random(len(place)) > place, 0, rng.integers(K, size=len(place)))
    moves = {"none": place < 0, "place": rng.random(len(place)) > place, "state": states == 0}
    is_new = np.ones(len(points.step), bool)
    is_new[points.follows_step] = moves[truth]
    chances = rng.uniform(*(0.3, 0.7) if truth == "none" else (0, 1), is_new.sum())
    is_right = rng.random((len(is_new), ROLLOUTS)) < chances[np.cumsum(is_new) - 1, None]
    return weigh_steps(points, is_right, states, seed)


def checked(seed, n_questions, truth):
    """The next state follows from the state, the step index, or what only the step's text holds."""
    rng = np.random.default_rng(seed)
    points = points_of([8] * max(100, n_questions), n_questions)
    corpus = points.corpus
    states, rows = np.zeros(corpus.n_steps, int), np.zeros((corpus.n_steps, K))
    for row, position in enumerate(corpus.position):
        states[row] = rng.choice(K, p=rows[row - 1] if position > 1 else None)
        hidden = rng.dirichlet(2 * STICKY[states[row]])
        rows[row] = {"chain": STICKY[states[row]], "index": STICKY[position // 3]}.get(
            truth, hidden
        )
    following = np.zeros((len(points.step), ROLLOUTS), int)
    following[points.follows_step] = [rng.choice(K, ROLLOUTS, p=rows[r]) for r in points.rows]
    return check_chain(points, following, states, K, seed)


def exited(seed, n_questions, truth):
    """Repeats tell nothing of being right; or an answer repeats just when it has become right."""
    rng = np.random.default_rng(seed)
    points = points_of([12] * n_questions)
    if truth == "repeats":
        knows = rng.integers(1, 10, n_questions)[points.trace] <= points.step
        answers = np.where(knows, 7, 100 + points.step)
    else:
        answers = rng.integers(7, 9, len(points.step))
    return early_exit(forced_of(points, list(map(str, answers))), seed).tables["early_exit"]


def side(rng, usual, rise=0.0, loops=False):
    n_tokens = rng.integers(80, 300, len(usual))
    share = np.where(loops, 0.9, (usual + rise + rng.normal(0, 0.08, len(usual))).clip(0, 1))
    return pd.DataFrame({"question": np.arange(len(usual)), "n_tokens": n_tokens}).assign(
        **{"sample": 0, "seen": False, "graded": True, "correct": True, "cut_off": False},
        state_tokens=(n_tokens * share).round(),
        loop_tokens=n_tokens * loops // 2,
        total_logprob=-0.2 * n_tokens,
    )


def steered(seed, n_questions, truth):
    """Nothing changes; or the share rises only in traces that loop; or it rises in all."""
    rng = np.random.default_rng(seed)
    usual = rng.uniform(0.2, 0.5, n_questions)
    loops = (rng.random(n_questions) < 0.3) & (truth == "loops")
    sides = side(rng, usual, 0.2 * (truth == "rise"), loops), side(rng, usual)
    return effect_of(steering_effects(*sides, seed).tables["steering"])

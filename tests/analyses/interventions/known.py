"""Made-up traces and continuations whose truth is known. The calibration benchmark uses them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cotstates.analyses.branching.importance import step_importance
from cotstates.analyses.branching.next_state import evaluate_chain
from cotstates.analyses.forced_answer.early_exit import score_early_exit
from cotstates.analyses.forced_answer.forcing import ForcedAnswers
from cotstates.analyses.forced_answer.places import choose_places
from cotstates.analyses.interventions.points import Points
from cotstates.analyses.steering.effects import THINKING, claim_of, effect_of, steering_effects
from cotstates.analyses.steering.generation import MOST_GROWTH
from cotstates.traces.corpus import Corpus
from cotstates.traces.records import Trace

K, ROLLOUTS = 3, 8
STICKY = np.full((K, K), 0.1) + 0.7 * np.eye(K)


def points_of(lengths, n_branched=None, n_tokens=10, final="7", cut_off=()):
    """`final` is every trace's answer, or a list of them. The gold answer is 7."""
    finals = [final] * len(lengths) if isinstance(final, str) else final
    traces = [
        Trace(question=f"q{i}", response="step. " * n, trace_id=str(i), answer="7")
        for i, n in enumerate(lengths)
    ]
    traces = [
        replace(trace, truncated=True)
        if i in cut_off
        else replace(trace, extracted_answer=finals[i], correct=finals[i] == "7")
        for i, trace in enumerate(traces)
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


def thinking(n_steps, paragraph=4, reply=3):
    """The steps of a trace that thinks, with a blank line after every `paragraph` of them."""
    texts = ["step.\n\n" if (n + 1) % paragraph == 0 else "step. " for n in range(n_steps)]
    texts[0] = "<think>\n" + texts[0]
    texts[-1] += "</think>\n\n"
    return texts + ["reply. "] * reply


def points_in(steps, finals=None):
    """As `points_of`, for traces with these steps."""
    points = points_of(list(map(len, steps)), final=finals or "7")
    traces = [
        replace(t, response="".join(s)) for t, s in zip(points.corpus.traces, steps, strict=True)
    ]
    texts = [text for each in steps for text in each]
    return replace(points, corpus=replace(points.corpus, traces=traces, texts=texts))


def forced_of(points, answers, cost=1, is_cut=None):
    return ForcedAnswers(
        points=points,
        texts=list(map(str, answers)),
        answers=answers,
        is_right=np.array([answer == "7" for answer in answers]),
        n_tokens=np.full(len(answers), cost),
        is_cut=np.zeros(len(answers), bool) if is_cut is None else is_cut,
    )


def importance(seed, n_questions, truth, cut="never"):
    """No step matters; or early ones do, where state 0 is common; or those of state 0 do.

    With the truth `right`, every continuation would end right. Those that are cut off are taken
    at `random`; or `early`, before a step that each trace has somewhere; or are wrong ones, the
    more the earlier (`wrong early`) or as the last step of state 0 decided (`wrong by state`).
    """
    rng = np.random.default_rng(seed)
    points = points_of(rng.integers(6, 13, n_questions).tolist())
    place, shape = points.corpus.relative_position, (len(points.step), ROLLOUTS)
    states = np.where(rng.random(len(place)) > place, 0, rng.integers(K, size=len(place)))

    def redrawn(moves, draw):
        """For each place, a value that is drawn anew for each trace, and after these steps."""
        is_new = np.ones(len(points.step), bool)
        is_new[points.follows_step] = moves
        return draw(is_new.sum())[np.cumsum(is_new) - 1, None]

    moves = {"place": rng.random(len(place)) > place, "state": states == 0}.get(truth, False)
    ends = {"none": (0.3, 0.7), "right": (1, 1)}.get(truth, (0, 1))
    is_right = rng.random(shape) < redrawn(moves, lambda n: rng.uniform(*ends, n))
    left = (1 - points.tokens / points.trace_tokens)[:, None]
    chances = {
        "never": 0,
        "random": 0.2,
        "early": 0.5 * (left > redrawn(False, rng.random)),
        "wrong early": left * ~is_right,
        "wrong by state": redrawn(states == 0, lambda n: rng.choice([0, 0.9], n)) * ~is_right,
    }
    is_cut = rng.random(shape) < chances[cut]
    return step_importance(points, np.where(is_cut, np.nan, is_right), states)


def chain_evidence(seed, n_questions, truth):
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
    return evaluate_chain(points, following, states, K, seed)


def exited(seed, n_questions, truth):
    """An answer repeats just when it has become right; or wherever a trace stops, and at its end,
    it is right half of the time. With `lost`, traces and answers are also cut off or unreadable,
    and with `long` the traces are thinking of uneven length, forced at sparse places.
    """
    rng = np.random.default_rng(seed)
    if truth == "repeats":
        points = points_of([12] * n_questions)
        knows = rng.integers(1, 10, n_questions)[points.trace] <= points.step
        answers = list(map(str, np.where(knows, 7, 100 + points.step)))
        return score_early_exit(forced_of(points, answers), seed).tables["early_exit"]
    rate = 0.15 * (truth == "lost")
    finals = list(map(str, rng.integers(7, 9, n_questions)))
    cut_off = set(np.flatnonzero(rng.random(n_questions) < rate))
    points = points_of([12] * n_questions, final=finals, cut_off=cut_off)
    if truth == "long":
        steps = [thinking(n) for n in rng.integers(20, 400, n_questions)]
        points = choose_places(points_in(steps, finals), "auto")
    is_cut, is_unread = rng.random((2, len(points.step))) < rate
    answers = [None if lost else str(rng.integers(7, 9)) for lost in is_unread]
    return score_early_exit(forced_of(points, answers, is_cut=is_cut), seed).tables["early_exit"]


def side(rng, usual, rise=0.0, loops=False):
    n_tokens = rng.integers(80, 300, len(usual))
    share = np.where(loops, 0.9, (usual + rise + rng.normal(0, 0.08, len(usual))).clip(0, 1))
    return pd.DataFrame({"question": np.arange(len(usual)), "n_tokens": n_tokens}).assign(
        **{"sample": 0, "seen": False, "graded": True, "correct": True, "cut_off": False},
        state_tokens=(n_tokens * share).round(),
        loop_tokens=n_tokens * loops // 2,
        total_logprob=-0.2 * n_tokens,
        unclosed=False,
        thinks=False,
        thinking_tokens=n_tokens,
        scored_tokens=n_tokens,
    )


def bounded(rng, usual_length, stretch=1.0, loops=0.0, twins=None):
    """Thinking whose length varies much between samples. A steered trace is cut off as in a run.

    The share `loops` of the traces, the longest, never end.
    """
    wanted = (stretch * usual_length * rng.lognormal(0, 0.6, len(usual_length))).round()
    wanted[wanted > np.quantile(wanted, 1 - loops)] = np.inf
    written = wanted if twins is None else np.minimum(wanted, MOST_GROWTH * twins["n_tokens"])
    return side(rng, np.full(len(wanted), 0.3)).assign(
        n_tokens=written,
        thinks=True,
        thinking_tokens=written,
        state_tokens=written * rng.uniform(0.2, 0.4, len(wanted)),
        cut_off=wanted > written,
    )


def lengths_table(seed, n_questions, truth):
    """Steering leaves the length alone, makes the longest traces loop, or takes 40% off it."""
    rng = np.random.default_rng(seed)
    usual = rng.lognormal(7, 0.7, n_questions)
    twins, own = bounded(rng, usual), {"loops": (1, 0.25), "shorter": (0.6,)}.get(truth, ())
    steered, control = (bounded(rng, usual, *each, twins=twins) for each in (own, ()))
    return steering_effects(steered, twins, seed, control).tables["steering"]


def limited(rng, n_questions, stretch):
    """Longer traces hold more of the state, and fail more. Steering stretches every part alike."""
    length = rng.uniform(0, 1, n_questions)
    n_tokens = (stretch * (100 + 200 * length)).round()
    traces = side(rng, 0.2 + 0.3 * length).assign(correct=rng.random(n_questions) > length)
    written = np.minimum(n_tokens, 320)
    return traces.assign(
        state_tokens=(traces["state_tokens"] / traces["n_tokens"] * written).round(),
        n_tokens=written,
        thinking_tokens=written,
        cut_off=n_tokens > written,
        correct=traces["correct"] & (n_tokens == written),
    )


def steering_table(seed, n_questions, truth):
    """The table of steering that does nothing; that raises the share only in traces that loop; that
    only makes traces reach the limit; that raises it as any direction does; or that alone does.
    """
    rng = np.random.default_rng(seed)
    usual = rng.uniform(0.2, 0.5, n_questions)
    loops = (rng.random(n_questions) < 0.3) & (truth == "loops")
    rises = {"rise": (0.2, 0), "any direction": (0.2, 0.2)}.get(truth, (0, 0))
    sides = side(rng, usual, rises[0], loops), side(rng, usual), side(rng, usual, rises[1])
    if truth == "limit":
        sides = [limited(rng, n_questions, stretch) for stretch in (1.4, 1, 1)]
    return steering_effects(*sides[:2], seed, sides[2]).tables["steering"]


def steered(seed, n_questions, truth):
    return claim_of(steering_table(seed, n_questions, truth))


def branching(seed, n_questions):
    """For the calibration: (name, whether it is claimed), as are the generators below."""
    nulls = {
        "No step matters": ("none", "never"),
        "Always right, cut off early": ("right", "early"),
        "No step matters, wrong ones cut off early": ("none", "wrong early"),
        "No step matters, one state's steps change how many wrong ones are cut off": (
            "none",
            "wrong by state",
        ),
        "Early steps matter": ("place", "never"),
        "One state's steps matter": ("state", "never"),
        "One state's steps matter, a fifth cut off": ("state", "random"),
    }
    for name, kind in nulls.items():
        found = importance(seed, n_questions, *kind)
        yield f"{name}/clear the floor", found.metrics.get("important_step_share")
        yield f"{name}/more than chance", found.metrics.get("important_step_excess_low", 0) > 0
        yield f"{name}/a state stands out", (found.tables["importance"]["p_holm"] <= 0.05).any()


def foreseeing(seed, n_questions):
    for truth in ("index", "chain", "text"):
        found = chain_evidence(seed, n_questions, truth).metrics
        yield f"The {truth} decides/beats the index", found["branch_gain_over_index_low"] > 0
        yield f"The {truth} decides/has a gap", found["markov_gap_low"] > 0


def exiting(seed, n_questions):
    for truth in ("none", "lost", "long", "repeats"):
        row = exited(seed, n_questions, truth).iloc[1]
        yield f"Early exit, {truth}/beats a fixed length", row["gain_low"] > 0
        yield f"Early exit, {truth}/costs accuracy", row["accuracy_change_high"] < 0


def steering(seed, n_questions):
    for truth in ("none", "loops", "limit", "any direction", "rise"):
        table = steering_table(seed, n_questions, truth)
        yield f"Steering, {truth}/claimed", claim_of(table) in ("more", "less")
        if truth == "limit":
            row = table.set_index("measure").loc["accuracy"]
            yield f"Steering, {truth}/accuracy", row["change_low"] * row["change_high"] > 0
    yield from steered_lengths(seed, n_questions)


def steered_lengths(seed, n_questions):
    for truth in ("none", "loops", "shorter"):
        table = lengths_table(seed, n_questions, truth)
        yield f"Steered length, {truth}/shorter", claim_of(table, THINKING) == "less"
        yield f"Steered length, {truth}/longer", claim_of(table, THINKING) == "more"
        yield (
            f"Steered length, {truth}/unlike twins",
            effect_of(table, THINKING) in ("more", "less"),
        )
        yield f"Steered length, {truth}/share", claim_of(table) in ("more", "less")

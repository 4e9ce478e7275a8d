"""Traces whose outcomes have a known cause."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from cotstates.embedding.signals import marks
from cotstates.outcomes.early import early_warning
from cotstates.outcomes.failure import predict_failure
from cotstates.outcomes.features import Inputs
from cotstates.outcomes.first_error import locate_errors
from cotstates.outcomes.selection import select_samples
from cotstates.outcomes.tasks import Tasks
from tests.evidence.synthetic import corpus_of, step_sizes

WIDTH = 24
CAUSES = ("nothing", "length", "extreme length", "difficulty", "doubt", "planted")


def world(seed, cause, n_questions=100, samples=4, strength=2.5, labelled=False):
    """The vectors always hold a clock and the question's difficulty, as real ones do.

    With `doubt`, a trace that says "however" is more often wrong, and the vectors show that word.
    With `planted`, a wrong trace also has one step that stands out, which is its first error.
    """
    rng, n = np.random.default_rng(seed), n_questions * samples
    question = np.repeat(np.arange(n_questions), samples)
    difficulty = rng.normal(size=n_questions)[question]
    lengths = 2 + rng.poisson(4 * np.exp(0.3 * difficulty))
    n_tokens = step_sizes(rng, lengths)
    corpus = corpus_of(lengths, n_tokens=n_tokens, question=[f"{q:05}" for q in question])
    size = np.log(totals := corpus.sum_by_trace(n_tokens))
    size = (size - size.mean()) / size.std()
    doubts = np.random.default_rng([seed, 1]).random(n) < (0.4 if cause == "doubt" else 0)
    is_doubt = doubts[corpus.trace_index] & (corpus.position == 1)
    texts = ["However, " * int(flag) + t for flag, t in zip(is_doubt, corpus.texts, strict=True)]
    corpus = replace(corpus, texts=texts)
    logits = {
        "length": 1.5 * size,
        "extreme length": 1.5 * (size**2 - 1),
        "difficulty": 2 * difficulty,
        "doubt": 3 * doubts - 1.2,
    }
    wrong = rng.random(n) < expit(logits.get(cause, 0))
    first = np.where(wrong, rng.integers(1, lengths + 1), 0)

    vectors = rng.normal(size=(corpus.n_steps, WIDTH))
    vectors[:, :4] = 0.1 * vectors[:, :4] + np.log(corpus.tokens_so_far)[:, None]
    vectors[:, 4:8] += difficulty[corpus.trace_index, None]
    vectors[is_doubt, 12:16] += 2
    if cause == "planted":
        vectors[corpus.position == first[corpus.trace_index], 8:12] += strength / 2
    entropy = rng.gamma(2, 0.5, totals.sum())
    scores = [-rng.exponential(entropy) - 0.1, entropy, np.full(len(entropy), -0.1), entropy > 2]
    owner = np.repeat(np.arange(n), [1 + len(marks(total)) for total in totals.tolist()])
    openings = rng.normal(size=(n_questions, WIDTH))[question[owner]]
    openings[:, :4] += difficulty[owner, None]
    traces = [
        replace(
            trace,
            correct=not wrong[i],
            steps=tuple(texts := corpus.texts[corpus.first_row[i] :][: lengths[i]]),
            response="".join(texts),
            extra={"first_error": int(first[i]) or None} if labelled else {},
        )
        for i, trace in enumerate(corpus.traces)
    ]
    inputs = Inputs(
        corpus=replace(corpus, traces=traces),
        vectors=vectors,
        states=np.searchsorted([40, 80, 160], corpus.tokens_so_far),
        k=4,
        token_scores=np.column_stack(scores),
        openings=openings,
    )
    return Tasks(inputs=inputs, seed=seed)


def claims(seed, cause, n_questions, samples):
    """Whether each claim of the summary would be made."""
    found = predict_failure(world(seed, cause, n_questions, samples))[1].metrics
    chances = {"failure_gain": 0, "within_question_auroc": 0.5, "within_question_gain": 0}
    return {n: found[f"{n}_low"] > chance for n, chance in chances.items() if n in found}


def further_claims(seed, cause, n_questions):
    """The same for its other sentences. `planted` also shows in a state and in the opening."""
    tasks = world(seed, cause, n_questions, labelled=True)
    corpus, inputs = tasks.corpus, tasks.inputs
    rng = np.random.default_rng([seed, 2])
    states, openings = rng.integers(4, size=corpus.n_steps), inputs.openings.copy()
    openings[:, 4:8] = rng.normal(size=(len(openings), 4))
    if cause == "planted":
        is_error = corpus.position == tasks.first_errors[corpus.trace_index]
        states[is_error & (rng.random(len(states)) < 0.5)] = 0
        openings[inputs.first_opening[tasks.wrong & (inputs.n_tokens >= 32)] + 1, 4:8] += 1
    answers = np.where(tasks.right, 0, rng.integers(1, 3, len(tasks.right)))
    traces = [
        replace(trace, answer="0", extracted_answer=str(answer))
        for trace, answer in zip(corpus.traces, answers, strict=True)
    ]
    corpus = replace(corpus, traces=traces)
    tasks = Tasks(
        inputs=replace(inputs, corpus=corpus, states=states, openings=openings), seed=seed
    )
    located, early = locate_errors(tasks)[1], early_warning(tasks).tables.get("early_warning")
    rules = select_samples(tasks, predict_failure(tasks)[0]).tables["selection"]
    rules = rules.query("n == 4").set_index("rule")
    by_state = located.tables["error_states"]
    return {
        "early warning": early.query("scope == 'overall'")["p_holm"].min() <= 0.05,
        "first error": located.metrics["first_error_gain_low"] > 0,
        "state": by_state["p_holm"][by_state["share"].idxmax()] <= 0.05,
        "lowest risk": rules["over_random_low"]["lowest_risk"] > 0,
        "over the shortest": rules["over_shortest_low"]["lowest_risk"] > 0,
        "weighted vote": rules["over_majority_low"]["weighted_vote"] > 0,
    }

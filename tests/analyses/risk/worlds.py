"""Traces whose outcomes have a known cause."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from cotstates.analyses.risk.failure import early_warning, predict_failure
from cotstates.analyses.risk.features import Inputs
from cotstates.analyses.risk.findings import risk_findings
from cotstates.analyses.risk.first_error import locate_errors
from cotstates.analyses.risk.selection import select_samples
from cotstates.analyses.risk.tasks import Tasks
from cotstates.embedding.auxiliary import prefix_lengths
from tests import shortcuts
from tests.analyses.synthetic import corpus_of, step_sizes

WIDTH = 24
CAUSES = ("nothing", "length", "extreme length", "difficulty", "doubt", "planted")
LAYOUTS = ("two writers", "many small groups")


def world(seed, cause, n_questions=100, samples=4, strength=2.5, labelled=False, writers=None):
    """The vectors always hold a clock and the question's difficulty, as real ones do.

    With `doubt`, a trace that says "however" is more often wrong, and the vectors show that word.
    With `planted`, a wrong trace also has one step that stands out, which is its first error.
    `writers` is one of `LAYOUTS`: they differ in accuracy, in length and in their vectors.
    """
    shortcuts.read_each_steps_maths_once()
    rng, n = np.random.default_rng(seed), n_questions * samples
    question = np.repeat(np.arange(n_questions), samples)
    difficulty = rng.normal(size=n_questions)[question]
    writer, weakness, styles = _writers(seed, writers, n)
    lengths = 2 + rng.poisson(4 * np.exp(0.3 * difficulty + 0.2 * weakness))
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
    wrong = rng.random(n) < expit(logits.get(cause, 0) + weakness)
    first = np.where(wrong, rng.integers(1, lengths + 1), 0)

    vectors = rng.normal(size=(corpus.n_steps, WIDTH))
    vectors[:, :4] = 0.1 * vectors[:, :4] + np.log(corpus.tokens_so_far)[:, None]
    vectors[:, 4:8] += difficulty[corpus.trace_index, None]
    vectors[is_doubt, 12:16] += 2
    vectors += styles[corpus.trace_index]
    if cause == "planted":
        vectors[corpus.position == first[corpus.trace_index], 8:12] += strength / 2
    entropy = rng.gamma(2, 0.5, totals.sum())
    scores = [-rng.exponential(entropy) - 0.1, entropy, np.full(len(entropy), -0.1), entropy > 2]
    owner = np.repeat(np.arange(n), [1 + len(prefix_lengths(total)) for total in totals.tolist()])
    prefixes = rng.normal(size=(n_questions, WIDTH))[question[owner]]
    prefixes[:, :4] += difficulty[owner, None]
    prefixes += styles[owner] * (np.diff(owner, prepend=-1) == 0)[:, None]  # not in the prompt
    traces = [
        replace(
            trace,
            correct=not wrong[i],
            group=writers and str(writer[i]),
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
        prefixes=prefixes,
    )
    return Tasks(inputs=inputs, seed=seed)


def _writers(seed, layout, n):
    """For each trace its writer, what that adds to its log-odds of being wrong, and its style."""
    rng = np.random.default_rng([seed, 3])
    if layout is None:
        return np.zeros(n, int), np.zeros(n), np.zeros((n, WIDTH))
    writer, weakness = np.arange(n) % 2, logit([0.15, 0.65])
    if layout == "many small groups":  # of four traces of any questions
        writer, weakness = rng.permutation(n) // 4, rng.normal(0, 1.5, n)
    styles = rng.normal(size=(len(weakness), WIDTH)) + np.outer(weakness, np.arange(WIDTH) > 15)
    return writer, weakness[writer], styles[writer]


def cut_off(tasks):
    """The longest quarter of the traces ran into a limit, and the file flags them as wrong."""
    is_cut = tasks.inputs.n_tokens > np.quantile(tasks.inputs.n_tokens, 0.75)
    traces = [
        replace(trace, truncated=True, correct=False, extra={}) if cut else trace
        for trace, cut in zip(tasks.corpus.traces, is_cut, strict=True)
    ]
    vectors = tasks.inputs.vectors.copy()
    vectors[is_cut[tasks.corpus.trace_index], 16:] += 1  # as a loop would show
    corpus = replace(tasks.corpus, traces=traces)
    return replace(tasks, inputs=replace(tasks.inputs, corpus=corpus, vectors=vectors))


def claims(seed, cause, n_questions, samples):
    """Whether each claim of the summary would be made."""
    found = predict_failure(world(seed, cause, n_questions, samples))[1].metrics
    chances = {"failure_gain": 0, "within_question_auroc": 0.5, "within_question_gain": 0}
    return {n: found[f"{n}_low"] > chance for n, chance in chances.items() if n in found}


def further_claims(seed, cause, n_questions, writers=None, *, is_cut=False):
    """The same for all its sentences. `planted` also shows in a state and in the opening."""
    tasks = world(seed, cause, n_questions, labelled=True, writers=writers)
    tasks = cut_off(tasks) if is_cut else tasks
    corpus, inputs = tasks.corpus, tasks.inputs
    rng = np.random.default_rng([seed, 2])
    states, prefixes = rng.integers(4, size=corpus.n_steps), inputs.prefixes.copy()
    if writers:  # a state that mostly one of them has
        is_own = np.array([int(t.group) % 2 for t in corpus.traces])[corpus.trace_index] > 0
        states[is_own & (rng.random(len(states)) < 0.5)] = 3
    prefixes[:, 4:8] = rng.normal(size=(len(prefixes), 4))
    if cause == "planted":
        is_error = corpus.position == tasks.first_errors[corpus.trace_index]
        states[is_error & (rng.random(len(states)) < 0.5)] = 0
        prefixes[inputs.first_prefix[tasks.wrong & (inputs.n_tokens >= 32)] + 1, 4:8] += 1
    answers = np.where(tasks.right, 0, rng.integers(1, 3, len(tasks.right)))
    traces = [
        replace(trace, answer="0", extracted_answer=str(answer))
        for trace, answer in zip(corpus.traces, answers, strict=True)
    ]
    corpus = replace(corpus, traces=traces)
    tasks = Tasks(
        inputs=replace(inputs, corpus=corpus, states=states, prefixes=prefixes), seed=seed
    )
    located, early = locate_errors(tasks)[1], early_warning(tasks).tables.get("early_warning")
    if writers or is_cut:  # as most such files are, and it is far quicker
        bare = replace(corpus, traces=[replace(trace, extra={}) for trace in traces])
        tasks = replace(tasks, inputs=replace(tasks.inputs, corpus=bare))
    risk, failure = predict_failure(tasks)
    found = failure.metrics | located.metrics
    if (rules := select_samples(tasks, risk).tables.get("selection")) is not None:
        for row in rules[rules["n"] == rules["n"].max()].to_dict("records"):
            found |= {f"{row['rule']} {name}": value for name, value in row.items()}
    if (by_state := located.tables.get("error_states")) is not None:
        found["state"] = by_state["p_holm"][by_state["share"].idxmax()]
    if early is not None:
        found["early"] = early.query("scope == 'overall'")["p_holm"].min()
    return {  # one that is withheld is not made
        "failure_auroc": found.get("failure_auroc_low", 0) > 0.5,
        "failure_gain": found.get("failure_gain_low", 0) > 0,
        "within_question_auroc": found.get("within_question_auroc_low", 0) > 0.5,
        "within_question_gain": found.get("within_question_gain_low", 0) > 0,
        "early warning": found.get("early", 1) <= 0.05,
        "first error": found.get("first_error_gain_low", 0) > 0,
        "state": found.get("state", 1) <= 0.05,
        "lowest risk": found.get("lowest_risk over_random_low", 0) > 0,
        "over the shortest": found.get("lowest_risk over_shortest_low", 0) > 0,
        "weighted vote": found.get("weighted_vote over_majority_low", 0) > 0,
    }


def sentences(evidence):
    return [finding.sentence() for finding in risk_findings(evidence)]

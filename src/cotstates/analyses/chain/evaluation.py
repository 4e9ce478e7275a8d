"""Fitting the chain, and two checks of whether it is a good model.

Its rollouts should keep the real order of the states, which is the paper's Table 2. And it should
predict the next state of unseen questions better than its rivals do.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cotstates.analyses.evidence import Evidence, left_out, measured, too_few
from cotstates.arrays import Floats, Ints
from cotstates.chain.markov import bootstrap_chain
from cotstates.chain.prediction import PREDICTORS, held_out_bits, held_out_bits_given
from cotstates.chain.sequences import Sequences, fit_absorbing_chain, transition_matrix
from cotstates.chain.simulation import MIN_VISITS, Positions, Simulation, simulate, state_positions
from cotstates.result.findings import Finding, RunWarning, State
from cotstates.result.rank import Rank
from cotstates.stats.blocks import ratio
from cotstates.stats.estimate import Estimate
from cotstates.stats.permutation import spearman
from cotstates.stats.resampling import MIN_QUESTIONS, count_questions, mean_intervals, sample_rows
from cotstates.traces.complete import complete_traces
from cotstates.traces.corpus import Corpus

FEW_COUNTS = 30
"""A row of the transition matrix with fewer is marked as uncertain."""

PREDICTOR_NAMES = {
    "frequencies": "State frequencies alone",
    "step_index": "Step index alone",
    "chain": "The chain",
    "second_order": "Second-order chain",
}
GAINS = {
    "chain_gain": ("frequencies", "chain"),
    "chain_gain_over_index": ("step_index", "chain"),
    "second_order_gain": ("chain", "second_order"),
}
"""The bits that the second predictor saves over the first."""
BEYOND_COUNTS = ("chain_gain_beyond_counts", "second_order_gain_beyond_counts")
MOST_STRATA = 200
LEAST_BITS = 1e-4
"""Less is 0. A table shrunk all the way still differs by millionths, whose sign is noise."""

LEAST_GAIN = 5.0
"""In steps times Gini impurity. The best cut of states that ignore the counts seldom gains more."""
MOST_STEPS = 100_000


def chain_evidence(
    corpus: Corpus, sequences: Sequences, simulation: Simulation, seed: int
) -> Evidence:
    """The `transitions` and `rollouts` tables, the chain's columns of `states`, and rho."""
    k = sequences.k
    positions = state_positions(sequences, simulation)
    rollouts = simulate(sequences, simulation, seed)
    intervals = bootstrap_chain(sequences, corpus.question_index, simulation, seed)
    expected_low, expected_high = np.where(np.isnan(positions.expected), np.nan, intervals.expected)
    n_transitions = sequences.counts.sum(1)
    states = {
        "rank": np.argsort(np.argsort(positions.real, kind="stable")) + 1,
        "real_position": positions.real,
        "real_low": intervals.real[0],
        "real_high": intervals.real[1],
        "simulated_position": rollouts.positions,
        "expected_position": positions.expected,
        "expected_low": expected_low,
        "expected_high": expected_high,
        "ranked": positions.ranked,
        "n_transitions": n_transitions,
        "few_counts": n_transitions < FEW_COUNTS,
        **vars(fit_absorbing_chain(sequences, corpus.cut_off)),
    }
    if not complete_traces(corpus).any():  # most ends were never seen
        unknown = ("end_probability", "visits_per_trace", "steps_to_end")
        states |= dict.fromkeys(unknown, np.full(k, np.nan))
    transitions = {
        "from_state": np.repeat(np.arange(k), k),
        "to_state": np.tile(np.arange(k), k),
        "count": sequences.counts.ravel(),
        "probability": transition_matrix(sequences.counts).ravel(),
        "low": intervals.matrix[0].ravel(),
        "high": intervals.matrix[1].ravel(),
    }
    by_position = {
        "position": np.arange(1, len(rollouts.n_running) + 1),
        "mean_real_step": rollouts.mean_real_step,
        "expected_real_step": rollouts.expected_real_step,
        "n_rollouts": rollouts.n_running,
    }
    columns = {"states": states, "transitions": transitions, "rollouts": by_position}
    tables = {name: pd.DataFrame(table) for name, table in columns.items()}
    return (
        Evidence(tables=tables, warnings=_caveats(corpus, tables["states"], simulation))
        | measured(
            n_states=int(np.count_nonzero(sequences.sizes)), n_states_ranked=positions.ranked.sum()
        )
        | rank_agreement(positions, seed)
    )


def rank_agreement(positions: Positions, seed: int) -> Evidence:
    """Spearman's (1904) rho between the real and the expected positions, and its permutation p."""
    names, ranked = ("spearman_rho", "spearman_p"), positions.ranked
    if ranked.sum() < 3:
        reason = f"it needs 3 states that expect {MIN_VISITS} visits, not {ranked.sum()}"
        return left_out(names, reason)
    rho, p = spearman(positions.real[ranked], positions.expected[ranked], seed)
    if np.isnan(rho):
        return left_out(names, "the states all have the same real or expected position")
    return measured(spearman_rho=rho, spearman_p=p)


def compare_predictors(corpus: Corpus, sequences: Sequences, seed: int) -> tuple[Floats, Evidence]:
    """(n_steps,) each step's held-out surprise, and the `predictors` and `traces` tables.

    The score is the cross-entropy of the next state, cross-validated by question. A gain is the
    paired difference of two predictors on the same steps.
    """
    surprise = np.full(corpus.n_steps, np.nan)
    if (n_questions := _questions_with_a_transition(corpus)) < MIN_QUESTIONS:
        names = [*(f"bits_{name}" for name in PREDICTORS), *GAINS, *BEYOND_COUNTS]
        evidence = left_out(names, too_few(n_questions, "questions with a transition"))
    else:
        bits = held_out_bits(sequences, corpus.question_index, seed)
        surprise[sequences.arrivals] = bits["chain"]
        evidence = _bits_and_gains(corpus, sequences, bits, seed)
        evidence |= _beyond_counts(corpus, sequences, seed)

    summed = corpus.sum_by_trace(np.where(corpus.position > 1, surprise, 0.0))
    traces = {
        "trace_id": [trace.trace_id for trace in corpus.traces],
        "n_steps": corpus.lengths,
        "n_tokens": corpus.sum_by_trace(corpus.n_tokens),
        "surprise": ratio(summed, corpus.lengths - 1),
    }
    return surprise, evidence | Evidence(tables={"traces": pd.DataFrame(traces)})


def control_gains(corpus: Corpus, control: Sequences | None, seed: int) -> Evidence:
    """The same gains for the states of token counts alone, which pass for a chain too."""
    names = [f"control_{name}" for name in GAINS]
    if control is None:
        return left_out(names, "the token counts could not be clustered")
    if (n_questions := _questions_with_a_transition(corpus)) < MIN_QUESTIONS:
        return left_out(names, too_few(n_questions, "questions with a transition"))
    bits = held_out_bits(control, corpus.question_index, seed)
    gains = dict(zip(names, _gains(bits).values(), strict=True))
    return measured(**_mean_bits(gains, corpus, control.arrivals, seed))


def step_counts(corpus: Corpus) -> Ints:
    """(n_steps, 3) the tokens so far, the step's own tokens, and its index."""
    return np.column_stack([corpus.tokens_so_far, corpus.n_tokens, corpus.position])


def count_strata(corpus: Corpus, sequences: Sequences, most: int = 0) -> Ints:
    """(n_steps,) from 0: the step's leaf in a small tree that predicts its state from its counts.

    The tree is CART (Breiman et al., 1984). Where the states are slices of a count, the strata are
    the states. There are at most two a state, unless `most` allows more.
    """
    from sklearn.tree import DecisionTreeClassifier

    counts, every = step_counts(corpus), -(-corpus.n_steps // MOST_STEPS)
    tree = DecisionTreeClassifier(
        max_leaf_nodes=max(most, 2 * sequences.k),
        min_impurity_decrease=LEAST_GAIN * every / corpus.n_steps,
        random_state=0,
    )
    leaves = tree.fit(counts[::every], sequences.states[::every]).apply(counts)
    return np.unique(leaves, return_inverse=True)[1]


def _caveats(corpus: Corpus, states: pd.DataFrame, simulation: Simulation) -> list[str]:
    caveats = []
    median = np.median(corpus.lengths)
    if simulation.horizon is not None and median > 2 * simulation.horizon:
        caveats.append(
            f"Simulated traces stop at {simulation.horizon} steps and the median trace has "
            f"{median:g}, so simulated positions and rho tell only of how traces start. To "
            "simulate whole traces, give simulation=matched and no other simulation key."
        )
    if median == 1:
        caveats.append(
            "Most traces are a single step and give no transition. If they have several sentences "
            "or lines, segmentation=sentences or segmentation=lines splits them."
        )
    if corpus.question_index.max() + 1 < MIN_QUESTIONS:
        caveats.append(
            f"With fewer than {MIN_QUESTIONS} questions there are no estimates: what is shown "
            "describes these traces alone."
        )
    by_state = {
        f"Under {FEW_COUNTS} transitions out of {{states}} were seen, too few to trust {{its}} of "
        "the transition matrix.": states.few_counts,
        f"Simulated traces expect under {MIN_VISITS} visits to {{states}}, which rho leaves out.": (
            ~states.ranked
        ),
        f"Under {MIN_QUESTIONS} questions reach {{states}}, too few for an interval.": (
            states.real_low.isna() & bool(states.real_low.count())
        ),
        "Only cut-off traces reach {states}, so the other states' steps to the end are those of "
        "traces that stay out.": states.steps_to_end.isna() & bool(states.steps_to_end.count()),
    }
    has_steps = states.real_position.notna()
    for template, affected in by_state.items():
        if found := [State(int(state)) for state in np.flatnonzero(affected & has_steps)]:
            its = "its row" if len(found) == 1 else "their rows"
            caveat = Finding(template, states=found, its=its, rank=Rank.DETAIL)
            caveats.append(RunWarning.of(caveat))
    return caveats


def _questions_with_a_transition(corpus: Corpus) -> int:
    return count_questions(corpus.question_index, corpus.lengths > 1)


def _beyond_counts(corpus: Corpus, sequences: Sequences, seed: int) -> Evidence:
    """What one earlier state, and then a second, add to a predictor that knows the counts."""
    rows = sequences.arrivals[sample_rows(len(sequences.arrivals), MOST_STEPS, seed)]
    strata = count_strata(corpus, sequences, MOST_STRATA)
    bits = held_out_bits_given(sequences, strata, rows, corpus.question_index, seed)
    gains = dict(zip(BEYOND_COUNTS, bits[:-1] - bits[1:], strict=True))
    return measured(**_mean_bits(gains, corpus, rows, seed))


def _mean_bits(
    scores: Mapping[str, Floats], corpus: Corpus, rows: Ints, seed: int
) -> dict[str, Estimate]:
    """Each score's mean over these steps, by the cluster bootstrap over questions."""
    questions = corpus.question_index[corpus.trace_index[rows]]
    ends = mean_intervals(questions, list(scores.values()), seed)
    found = np.column_stack([[score.mean() for score in scores.values()], ends])
    found[np.abs(found) < LEAST_BITS] = 0
    n_questions = count_questions(questions)
    return {
        name: Estimate(*numbers, n_questions=n_questions)
        for name, numbers in zip(scores, found, strict=True)
    }


def _gains(bits: Mapping[str, Floats]) -> dict[str, Floats]:
    return {name: bits[worse] - bits[better] for name, (worse, better) in GAINS.items()}


def _bits_and_gains(
    corpus: Corpus, sequences: Sequences, bits: Mapping[str, Floats], seed: int
) -> Evidence:
    scores = {f"bits_{name}": bits[name] for name in PREDICTORS} | _gains(bits)
    estimates = _mean_bits(scores, corpus, sequences.arrivals, seed)
    own = {name: estimates[f"bits_{name}"] for name in PREDICTORS}
    table = pd.DataFrame(
        [(name, each.value, each.low, each.high) for name, each in own.items()],
        columns=["predictor", "bits", "low", "high"],
    )
    return measured(**estimates) | Evidence(tables={"predictors": table})

"""Could the states, or their rho, have come from counting tokens?"""

from dataclasses import dataclass

import numpy as np

from cotstates.analyses.chain.evaluation import rank_agreement
from cotstates.analyses.evidence import ONE_STATE, Evidence, left_out, measured, too_few, warning
from cotstates.analyses.inputs import Context
from cotstates.arrays import Ints
from cotstates.chain.sequences import Sequences
from cotstates.chain.simulation import Simulation, state_positions
from cotstates.result.findings import Finding, RunWarning, State, TraceId
from cotstates.result.rank import Rank
from cotstates.states.base import Labeller
from cotstates.states.clustering import KMeans
from cotstates.states.labelling import fit_states
from cotstates.stats.blocks import tally
from cotstates.stats.resampling import MIN_QUESTIONS, REFIT_SAMPLE, question_folds, sample_rows
from cotstates.traces.corpus import Corpus

LEAST_STEPS_A_STATE = 4
"""With fewer, a tree fits any states in sample."""

FEW_QUESTIONS, CONCENTRATED_SHARE = 2, 0.9
"""A state is concentrated when so few questions hold so much of it."""
LEAST_STEPS, LEAST_SHARE = 10, 0.05
"""It must matter too: by its steps, or by its share of those outside the commonest state."""
MOST_NAMED = 4
CONCENTRATED = "almost wholly from the trace"


@dataclass(frozen=True)
class ConcentratedStates:
    """States that come almost wholly from one or two questions, and so say nothing of others."""

    states: list[int]
    trace_ids: list[str]
    """Those that hold them, from the one with most steps in those states."""

    def clause(self) -> Finding:
        """Such as "state 1 and state 2 come almost wholly from the trace a"."""
        more = len(self.trace_ids) - MOST_NAMED
        return Finding(
            f"{{states}} {{come}} {CONCENTRATED}{{s}} {{traces}}",
            states=list(map(State, self.states)),
            come="comes" if len(self.states) == 1 else "come",
            s="s" * (len(self.trace_ids) > 1),
            traces=[*map(TraceId, self.trace_ids[:MOST_NAMED]), *[f"{more} more"] * (more > 0)],
        )

    def __str__(self) -> str:
        return self.clause().sentence()


def control_of(context: Context) -> tuple[Sequences | None, Evidence]:
    """`token_count_control` for a run's states. Ask for it through `context.once`."""
    k = int(np.count_nonzero(context.sequences.sizes))
    return token_count_control(
        context.corpus, context.labeller, k, context.simulation, context.seed
    )


def token_count_control(
    corpus: Corpus, labeller: Labeller, k: int, simulation: Simulation, seed: int
) -> tuple[Sequences | None, Evidence]:
    """The states and the rho of the same analysis on the tokens so far alone.

    Labels would give the run's own states again, so k-means with as many stands in for them.
    """
    labeller = labeller.control() or KMeans(k_clu=k)
    counts = corpus.tokens_so_far[:, None].astype(float)
    try:
        control = fit_states(corpus, counts, labeller, seed).sequences
    except (ValueError, IndexError) as error:  # a user's clustering may need several columns
        reason = f"the token counts could not be clustered: {error}"
        return None, left_out(["control_spearman_rho"], reason)
    ranks = rank_agreement(state_positions(control, simulation), seed)
    if ranks.omitted:
        return control, left_out(["control_spearman_rho"], ranks.omitted["spearman_rho"])
    return control, measured(control_spearman_rho=ranks.metrics["spearman_rho"])


def token_count_kappas(
    corpus: Corpus, sequences: Sequences, seed: int, *, are_roles: bool = False
) -> Evidence:
    """How well the tokens so far, and the step's own tokens, predict its state.

    Each is Cohen's (1960) kappa for a tree with a leaf a state, cross-validated by question.
    A concentrated state is never learnt while its question is held out, whatever it tracks. So the
    held-out kappas leave such states out, and those in sample take all.
    """
    from sklearn.metrics import cohen_kappa_score

    features = {"clock_kappa": corpus.tokens_so_far, "length_kappa": corpus.n_tokens}
    in_sample = [f"{name}_in_sample" for name in features]
    if np.count_nonzero(sequences.sizes) == 1:
        return left_out([*features, *in_sample], ONE_STATE)
    evidence = _held_out_kappas(corpus, sequences, features, seed, are_roles)
    if corpus.n_steps < LEAST_STEPS_A_STATE * np.count_nonzero(sequences.sizes):
        return evidence | left_out(in_sample, f"it needs {LEAST_STEPS_A_STATE} steps a state")
    rows, states = _sample(np.arange(corpus.n_steps), sequences, seed)
    fits = (_predicted(x[rows], states, x[rows], sequences.k) for x in features.values())
    kappas = (cohen_kappa_score(states, fit) for fit in fits)
    return evidence | measured(**dict(zip(in_sample, kappas, strict=True)))


def concentrated_states(corpus: Corpus, sequences: Sequences) -> ConcentratedStates | None:
    """None if there is no such state, or there are too few questions to tell."""
    questions, sizes = corpus.question_index[corpus.trace_index], sequences.sizes
    n_questions = int(questions.max()) + 1
    if n_questions < MIN_QUESTIONS:
        return None
    held = tally(sequences.states, questions, (sequences.k, n_questions))
    least = np.clip(LEAST_SHARE * (sizes.sum() - sizes.max()), 1, LEAST_STEPS)
    states, is_held = [], np.zeros(corpus.n_steps, bool)
    for state in np.flatnonzero(sizes >= least).tolist():
        steps = held[[state]].toarray()[0]
        largest = np.argsort(-steps, kind="stable")[:FEW_QUESTIONS]
        enough = steps[largest].cumsum() >= CONCENTRATED_SHARE * sizes[state]
        if enough.any():
            states.append(state)
            holders = largest[: enough.argmax() + 1]
            is_held |= (sequences.states == state) & np.isin(questions, holders)
    by_trace = corpus.sum_by_trace(is_held)
    order = np.argsort(-by_trace, kind="stable")[: np.count_nonzero(by_trace)]
    trace_ids = [corpus.traces[i].trace_id for i in order]
    return ConcentratedStates(states, trace_ids) if states else None


def _held_out_kappas(
    corpus: Corpus, sequences: Sequences, features: dict[str, Ints], seed: int, are_roles: bool
) -> Evidence:
    concentrated = concentrated_states(corpus, sequences)
    shared = np.flatnonzero(~np.isin(sequences.states, concentrated.states if concentrated else []))
    rows, states = _sample(shared, sequences, seed)
    questions, caveat = corpus.question_index[corpus.trace_index[rows]], Evidence()
    if concentrated:
        # A role may just be rare. A cluster was made for those traces.
        advice = "Read its steps before you quote a number of such a role."
        if not are_roles:
            advice = "Such a state describes no other trace, so do not report it as a kind of step."
        rank = Rank.DETAIL if are_roles else Rank.LIMIT
        found = Finding("{clause}. " + advice, clause=concentrated.clause(), rank=rank)
        caveat = warning(RunWarning.of(found))
    if len(np.unique(states)) < 2:
        return caveat | left_out(
            features, f"all states but one come {CONCENTRATED}s of one or two questions"
        )
    if (n_questions := len(np.unique(questions))) < MIN_QUESTIONS:
        return caveat | left_out(features, too_few(n_questions))
    folds = question_folds(questions, seed)
    return caveat | measured(
        **{name: _tree_kappa(x[rows], states, folds, sequences.k) for name, x in features.items()}
    )


def _sample(rows: Ints, sequences: Sequences, seed: int) -> tuple[Ints, Ints]:
    """Some of the rows, and their states. A rare state is not lost to the sample."""
    _, firsts = np.unique(sequences.states[rows], return_index=True)
    rows = rows[np.union1d(sample_rows(len(rows), REFIT_SAMPLE, seed), firsts)]
    return rows, sequences.states[rows]


def _tree_kappa(feature: Ints, states: Ints, folds: Ints, k: int) -> float:
    from sklearn.metrics import cohen_kappa_score

    predicted = np.empty_like(states)
    for fold in np.unique(folds):
        test = folds == fold
        predicted[test] = _predicted(feature[~test], states[~test], feature[test], k)
    return float(cohen_kappa_score(states, predicted))


def _predicted(feature: Ints, states: Ints, asked: Ints, k: int) -> Ints:
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(max_leaf_nodes=k, random_state=0)
    return np.asarray(tree.fit(feature[:, None], states).predict(asked[:, None]))

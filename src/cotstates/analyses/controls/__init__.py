"""How far the states can be trusted: could a count of tokens, or chance, have given them?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cotstates.analyses.base import Analyser
from cotstates.analyses.chain.evaluation import control_gains
from cotstates.analyses.controls.cluster_quality import (
    density_valleys,
    silhouette,
    stability,
    top_component_share,
    with_valley_depth,
)
from cotstates.analyses.controls.labels import role_agreement, weakest_label, weakest_state
from cotstates.analyses.controls.token_counts import (
    CONCENTRATED,
    MOST_NAMED,
    concentrated_states,
    control_of,
    token_count_kappas,
)
from cotstates.analyses.controls.verdict import verdict
from cotstates.analyses.evidence import Evidence, measured
from cotstates.analyses.inputs import Context
from cotstates.analyses.metrics import BOTH, Metric, MetricRow
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.cache.pretraining import without_training_labels
from cotstates.display.declarations import Annotations, Figure, Section, rows
from cotstates.display.text import one_line
from cotstates.display.trace_states import TraceStates
from cotstates.result.findings import State
from cotstates.result.method import stored_labeller
from cotstates.result.record import Record, Result
from cotstates.result.steps import stored_corpus


def _with_label(row: MetricRow, run: Result) -> MetricRow:
    return row._replace(meaning=f"{row.meaning}, {one_line(weakest_label(run.tables), 60)}")


METRICS = {
    "clock_kappa": Metric(
        "how well the tokens so far alone predict a step's state", "lower", BOTH,
        always_shown=True, fallback=("clock_kappa_in_sample",),
        asks="Are the states just a clock?",
        guide="0 is chance. From 0.6, a state mostly says how far along the trace is.",
    ),
    "length_kappa": Metric(
        "how well a step's length alone predicts its state", "lower", BOTH,
        asks="Are they just step length?",
        guide="0 is chance. From 0.6, a state mostly says how long the step is.",
    ),
    "clock_kappa_in_sample": Metric("clock_kappa on the very steps that it was fitted to", "lower"),
    "length_kappa_in_sample": Metric("the same for length_kappa", "lower"),
    "top_component_share": Metric(
        "the step vectors' variance along their main direction", None, ("summary",),
        asks="Do the steps differ in only one way?",
        guide="Near 1, the vectors lie on one line, and states can only be slices of it.",
    ),
    "stability_ari": Metric(
        "agreement with states refitted on half of the questions", "higher", BOTH,
        asks="Would other data give the same states?",
        guide="0 is chance and 1 the same states. Under 0.6, do not rely on any one state.",
    ),
    "silhouette": Metric(
        "how much nearer a step is to its own state than to the next", "higher", BOTH,
        asks="Are the states well apart?",
        guide="From -1 to 1. Near 0 they overlap, and a line cut into slices scores about 0.5.",
    ),
    "valley_depth": Metric(
        "how far the steps thin out between the two states that are parted least", "higher",
        ("compare",),
    ),
    "role_ami": Metric(
        "agreement with the step labels in the trace file", "higher", BOTH,
        asks="Do the states match your labels?",
        guide="0 is chance, and 1 is the same grouping of the steps, whatever the names.",
    ),
    "role_accuracy": Metric(
        "steps labelled rightly, on questions not trained on", "higher", BOTH,
        control="role_majority_share", beside=("role_lowest_recall",),
        asks="Can the labels be predicted?",
        guide="It shows something only where it beats the commonest label.",
    ),
    "role_majority_share": Metric("the same by always giving the commonest label"),
    "role_lowest_recall": Metric(
        "the same for the steps of the weakest label alone", "higher", amend=_with_label
    ),
    "example_accuracy": Metric(
        "labelled steps that get their role, when the labeller has not seen them", "higher",
        ("summary",), control="example_majority_share", format="percent",
        asks="Can the roles be told apart?",
        guide="It was not measured on these traces. An audit does that.",
    ),
    "example_majority_share": Metric("the same by always giving the commonest", format="percent"),
    "n_real_examples": Metric("how many those are, if real steps of writers or subjects set aside"),
}  # fmt: skip


class Controls(Analyser):
    """It scores the states against each control, and gives the run's verdict."""

    name = "controls"
    stage = "evidence"
    place = 70
    metrics = METRICS
    tables = ("roles", "recalls")

    def analyse(self, context: Context) -> Evidence:
        corpus, vectors, seed = context.corpus, context.vectors, context.seed
        states, sequences = context.states, context.sequences
        control, ranks = context.once(control_of)
        unseen, leaks = without_training_labels(
            context.labeller, states.fitted, corpus, context.run.steps
        )
        some, their_states = vectors, sequences.states
        if sample := context.sample:
            some, their_states = sample.at(sample.uniform), sequences.states[sample.uniform]
        evidence = (
            ranks
            | control_gains(corpus, control, seed)
            | token_count_kappas(
                corpus, sequences, seed, are_roles=context.labeller.has_predefined_states
            )
            | silhouette(some, their_states, seed)
            | top_component_share(some, seed)
            | stability(corpus, vectors, states, seed)
            | density_valleys(corpus, vectors, states, seed)
            | role_agreement(unseen, vectors, states, seed)
            | measured(**states.fitted.scores())
            | Evidence(warnings=leaks)
        )
        if leaks and not any(unseen.labels):
            evidence |= Evidence(omitted={"role_ami": leaks[0]})
        finding = verdict(
            {**context.run.metrics, **evidence.metrics},
            from_labels=context.labeller.reads_step_labels,
            from_token_counts=np.array_equal(
                some, corpus.tokens_so_far[sample.uniform if sample else slice(None), None]
            ),
            concentrated=concentrated_states(corpus, sequences),
            weakest=weakest_state(evidence.tables, states.names),
        )
        return evidence | Evidence(verdict=finding.sentence(states.names))

    def renamed(self, run: Record, old_names: Sequence[str]) -> Record:
        """A verdict names a probe's weakest state, and those that few traces hold."""
        names_states = isinstance(_weakest(run), State) or CONCENTRATED in run.verdict
        return with_verdict(run) if names_states else run

    def annotations(self, run: Result) -> Annotations:
        if not any(CONCENTRATED in text for text in (run.verdict, *run.warnings)):
            return Annotations()
        found = concentrated_states(stored_corpus(run), TraceStates.of(run))
        return Annotations(linked=found.trace_ids[:MOST_NAMED] if found else ())

    def section(self, run: Result) -> Section | None:
        return None

    def diagnostics(self, run: Result) -> Section | None:
        recalls = rows(run.tables.get("recalls"))
        return (
            Section.of_package(__name__, "diagnostics.html", recalls=recalls) if recalls else None
        )

    def figures(self) -> Mapping[str, Figure]:
        from cotstates.analyses.controls.figures import FIGURES

        return FIGURES

    def backfill(self, run: Result) -> Result:
        return with_valley_depth(run)

    def compare(self, sweep: Sweep) -> SweepReport:
        from cotstates.analyses.controls.sweep import compare

        return compare(sweep)


def with_verdict(run: Record) -> Record:
    """The verdict on a labeller's states again, from the run's present metrics and names."""
    finding = verdict(
        run.metrics,
        from_labels=stored_labeller(run.settings).reads_step_labels or "recalls" in run.tables,
        from_token_counts=False,
        concentrated=concentrated_states(stored_corpus(run), TraceStates.of(run)),
        weakest=_weakest(run),
    )
    return replace(run, verdict=finding.sentence(run.states["name"].tolist()))


def _weakest(run: Result) -> State | str | None:
    return weakest_state(run.tables, run.states.get("own_name", run.states["name"]).tolist())

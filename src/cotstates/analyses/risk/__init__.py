"""`risk=true`: how likely each trace is to be wrong, and each step to be the first wrong one.

`features` and `arithmetic` give what is predicted from, and `tasks` what is predicted. `stacking`
and `hazard` are the models, which `fitted` calibrates and keeps for new traces. `failure`,
`first_error` and `selection` score them against a baseline, out of fold.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from cotstates.analyses.base import ModelAnalyser
from cotstates.analyses.evidence import Evidence, warning
from cotstates.analyses.inputs import Context, Job, NewSteps
from cotstates.analyses.metrics import BOTH, Metric
from cotstates.analyses.risk.failure import early_warning, predict_failure
from cotstates.analyses.risk.features import Inputs
from cotstates.analyses.risk.findings import (
    RISK_GAINS_OVER,
    RISK_MODELS,
    SCOPES,
    SELECTION_RULES,
    STEP_RULES,
    first_errors,
    risk_findings,
    risk_limits,
    rivals_table,
)
from cotstates.analyses.risk.first_error import locate_errors
from cotstates.analyses.risk.fitted import apply_risk, fit_risk
from cotstates.analyses.risk.selection import select_samples
from cotstates.analyses.risk.tasks import Tasks
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.upgrades import claim_warnings, with_columns
from cotstates.arrays import Floats
from cotstates.display.declarations import Annotations, Figure, Score, Section, SmallTable, rows
from cotstates.embedding.auxiliary import ENTROPY, LOGPROB, PrefixActivations, TokenScores
from cotstates.embedding.base import Embedding
from cotstates.result.findings import Finding
from cotstates.result.links import Order, Steps
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.support.mappings import prefixed, unprefixed
from cotstates.traces.calls import require_no_calls
from cotstates.traces.corpus import Corpus
from cotstates.traces.first_error import first_error_notes
from cotstates.traces.records import Trace
from cotstates.traces.segmentation.split import Segmentation

log = logging.getLogger(__name__)

FEW_SPLIT_OTHERWISE = 0.05
METRICS = {
    "failure_auroc": Metric(
        "how well risk tells wrong traces from right, on unseen questions", "higher", BOTH,
        control="failure_baseline_auroc", beside=("failure_gain",), chance=0.5,
        asks="Can a wrong answer be told?",
        guide="The chance that a wrong trace has a higher risk than a right one of the same group "
        "and model: 0.5 is a coin toss. Much of it may be only that some questions are "
        "harder.",
    ),
    "failure_baseline_auroc": Metric("the same by lengths, log-probabilities and cues", chance=0.5),
    "failure_gain": Metric("what states and vectors add to that baseline", "higher", ("compare",)),
    "within_question_auroc": Metric(
        "how well risk tells wrong from right among the samples of one question", "higher", BOTH,
        control="within_question_baseline_auroc", beside=("within_question_gain",), chance=0.5,
        asks="Is that more than the question's difficulty?",
        guide="One writer's samples of one question are equally hard, so only the trace itself "
        "can lift this above 0.5.",
    ),
    "within_question_baseline_auroc": Metric("the same by the baseline alone", chance=0.5),
    "within_question_gain": Metric("what states and vectors add to that", "higher", ("compare",)),
    "first_error_accuracy": Metric(
        "traces whose first wrong step has their highest risk", "higher", BOTH,
        control="first_error_baseline",
        beside=("first_error_gain", "first_error_f1", "first_error_baseline_f1"),
        asks="Can the first wrong step be found?",
        guide="Of the traces that have a wrong step. Those tend to be long, so the baseline "
        "finds many.",
    ),
    "first_error_baseline": Metric("the same by position, length, log-probabilities and cues"),
    "first_error_gain": Metric("what states and vectors add to that", "higher", ("compare",)),
    "first_error_f1": Metric(
        "ProcessBench's F1, which also asks that faultless traces pass", "higher",
        control="first_error_baseline_f1",
    ),
    "first_error_baseline_f1": Metric("the same by the baseline alone"),
}  # fmt: skip
_WARNINGS_OF_0_1 = (
    "Risk is no closer to the grades",
    "No trace is given a risk",
    "There is no (early warning of risk|vote among samples)",
    "Too few graded traces are over # tokens long",
    "Few traces are known to have no wrong step",
    "# of # wrong traces have a null or blank",
    "Choosing among samples (needs|is flattered)",
    "# of # samples have a grade, but",
    "The states come from your step labels",
    "segmentation=auto chooses its rule from the whole trace",
)


class Risk(ModelAnalyser):
    name = "risk"
    stage = "outcomes"
    place = 20
    rank = Rank.EXPERIMENT
    metrics = METRICS
    tables = (
        *("failure", "risk_calibration", "early_warning"),
        *("first_error", "error_states", "selection"),
    )
    step_columns = ("logprob", "entropy", "risk", "trace_risk", "is_first_error")
    trace_columns = ("risk",)

    def is_requested(self, settings: Mapping[str, Any]) -> bool:
        return bool(settings.get("risk"))

    def check(self, job: Job, traces: Sequence[Trace]) -> None:
        require_no_calls(traces, "Risk")
        for note in first_error_notes(traces):
            log.info(note)

    def reads_vectors(self, embedding: Embedding) -> bool:
        return embedding.own_activations() is None

    def embeddings(self, embedding: Embedding) -> Sequence[Embedding]:
        random = embedding.random_weights
        return [
            TokenScores(random_weights=random),
            PrefixActivations(layer=embedding.layer, random_weights=random),
            *filter(None, [embedding.own_activations()]),
        ]

    def analyse_with_model(self, context: Context, job: Job) -> Evidence:
        corpus, sequences = context.corpus, context.sequences
        steps = NewSteps(corpus, context.vectors, sequences.states, job.reader)
        tasks = Tasks(inputs=self._inputs(steps, sequences.k), seed=context.seed)
        with threadpool_limits(1):  # threads would add up in an order that varies
            by_trace, evidence = predict_failure(tasks)
            by_step, located = locate_errors(tasks)
            evidence |= located | select_samples(tasks, by_trace)
            if reason := _sees_later_text(corpus, job.method.segmentation):
                evidence |= warning(f"There is no early warning of risk, since {reason}.")
            else:
                evidence |= early_warning(tasks)
            fitted = fit_risk(tasks)
        if by_trace is None:
            reason = tasks.why_too_few()
            evidence |= warning(f"No trace is given a risk of a wrong answer: {reason}.")
        columns = _step_columns(tasks.inputs, by_step)
        if (tasks.first_errors > 0).any():
            columns["is_first_error"] = corpus.position == tasks.first_errors[corpus.trace_index]
        return evidence | Evidence(
            step_columns=columns,
            trace_columns={} if by_trace is None else {"risk": by_trace},
            warnings=list(_flattered(context, evidence)),
            fitted=prefixed("risk", fitted),
        )

    def label(self, run: Result, new: NewSteps) -> Evidence:
        """A trace's own risk is in `trace_risk`, at each of its steps."""
        require_no_calls(new.corpus.traces, "A run with risk")
        inputs = self._inputs(new, len(run.states))
        if not (fitted := unprefixed("risk", run.fitted)):
            return Evidence(step_columns=_step_columns(inputs, None)) | warning(
                "the run had too few right or wrong traces to learn a risk from."
            )
        by_trace, by_step, warnings = apply_risk(fitted, inputs)
        columns = _step_columns(inputs, by_step)
        if by_trace is not None:
            columns["trace_risk"] = by_trace[new.corpus.trace_index]
        return Evidence(step_columns=columns, warnings=warnings)

    def findings(self, run: Result) -> list[Finding]:
        return [*risk_findings(run), *risk_limits(run)]

    def subject(self, run: Result) -> list[Steps]:
        order: Order = "highest" if "failure_auroc" in run.metrics else ""
        return [Steps(outcome="wrong", order=order), Steps(outcome="right", order=order)]

    def small_table(self, run: Result, cited: Sequence[int]) -> SmallTable | None:
        return rivals_table(run)

    def figures(self) -> Mapping[str, Figure]:
        from cotstates.analyses.risk.figures import FIGURES

        return FIGURES

    def section(self, run: Result) -> Section | None:
        tables = {name: rows(run.tables.get(name)) for name in self.tables}
        if not any(tables.values()):
            return None
        return Section.of_package(
            __name__,
            **tables,
            RISK_MODELS=RISK_MODELS,
            RISK_GAINS_OVER=RISK_GAINS_OVER,
            SCOPES=SCOPES,
            STEP_RULES=STEP_RULES,
            first_errors=first_errors,
            SELECTION_RULES=SELECTION_RULES,
        )

    def annotations(self, run: Result) -> Annotations:
        """A trace with no risk of its own has the chance that any of its steps is wrong."""
        steps, traces = run.steps, run.tables["traces"]
        if "risk" not in steps:
            return Annotations()
        of_steps = steps["risk"].to_numpy(float)
        summed = np.add.reduceat(of_steps, np.flatnonzero(steps["step"] == 1))
        own = traces.reindex(columns=["risk"])["risk"].to_numpy(float)
        of_what = "a wrong answer" if "risk" in traces else "a wrong step anywhere in it"
        return Annotations(
            legend="The redder a step, the likelier it is the first wrong one. A trace's risk is "
            f"that of {of_what}.",
            score=Score(
                name="risk",
                of_traces=np.where(np.isnan(own), summed, own),
                of_steps=of_steps,
                is_flagged=np.broadcast_to(steps.get("is_first_error", False), len(steps)),
                flag="first error, as labelled",
            ),
        )

    def upgrade(self, run: Result) -> Result:
        run = with_columns(run, "failure", n_writers=1)
        run = with_columns(run, "selection", n_left_out=0)
        return claim_warnings(run, self.name, _WARNINGS_OF_0_1)

    def _inputs(self, steps: NewSteps, k: int) -> Inputs:
        corpus, vectors, states, reader = steps
        with reader.workspace.timed("reading"):
            scores, prefixes, *own = (
                reader.features(corpus.traces, each).features
                for each in self.embeddings(reader.embedding)
            )
        return Inputs(
            corpus=corpus,
            vectors=own[0] if own else vectors,
            states=states,
            k=k,
            token_scores=scores,
            prefixes=prefixes,
        )

    def compare(self, sweep: Sweep) -> SweepReport:
        from cotstates.analyses.risk.sweep import compare

        return compare(sweep)


def _step_columns(inputs: Inputs, risk: Floats | None) -> dict[str, Any]:
    columns = {"logprob": inputs.step_means(LOGPROB), "entropy": inputs.step_means(ENTROPY)}
    return columns if risk is None else columns | {"risk": risk}


def _sees_later_text(corpus: Corpus, segmentation: Segmentation) -> str | None:
    """How the first steps of a trace would tell of more than its opening."""
    if segmentation.part == "answer":
        return "the thinking came first"
    if segmentation.rule != "auto":
        return None
    rules = pd.Series([segmentation.split(trace).rule for trace in corpus.traces])
    n_usual = rules.groupby(corpus.writer_index).agg(lambda own: own.value_counts().max()).sum()
    if n_usual >= (1 - FEW_SPLIT_OTHERWISE) * len(rules):
        return None
    return (
        "segmentation=auto splits one writer's traces by several rules, and chooses among them by "
        "later text. Use segmentation=acts"
    )


def _flattered(context: Context, found: Evidence) -> Iterator[str]:
    """Ways in which the settings can flatter what was found."""
    if context.labeller.reads_step_labels and found.tables:
        yield (
            "The states come from your step labels. If those tell whether a step is right, so "
            "does the risk, and its gain over the baseline means nothing."
        )
    if "selection" in found.tables and (n := len(context.run.traces) - len(context.corpus.traces)):
        yield f"Choosing among samples is flattered by leaving out traces with no steps ({n})."

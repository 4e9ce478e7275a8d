"""`intervention=answer`: when the answer settles, and whether stopping early pays.

This is early answering (Lanham et al., 2023): the reasoning is cut short, and the model is made to
answer. `places` chooses where, and `forcing` gets the answers. `settling` finds, in hindsight,
where they stop changing, and `early_exit` scores rules that could stop the model there.
"""

from collections.abc import Mapping, Sequence

from cotstates.analyses.evidence import Evidence, warning
from cotstates.analyses.forced_answer.early_exit import score_early_exit
from cotstates.analyses.forced_answer.findings import (
    forced_answer_findings,
    how_forced,
    settled_steps,
    settling_table,
    trace_notes,
    why_no_early_exit,
)
from cotstates.analyses.forced_answer.forcing import ForcedAnswers, force_answers
from cotstates.analyses.forced_answer.places import choose_places, uses_hindsight
from cotstates.analyses.forced_answer.settling import measure_settling
from cotstates.analyses.inputs import Context, Job
from cotstates.analyses.interventions import (
    NOT_THE_WRITER,
    SHARED_METRICS,
    ContinuationAnalyser,
    with_writer_warning_as_note,
)
from cotstates.analyses.interventions.notes import browser_legend, caveats
from cotstates.analyses.interventions.points import Points, as_step_columns, select_traces
from cotstates.analyses.metrics import BOTH, Metric
from cotstates.analyses.upgrades import claim_warnings, lacks_column, mark_outdated, with_columns
from cotstates.arrays import Bools
from cotstates.display.declarations import Annotations, Figure, Section, SmallTable, rows
from cotstates.interventions.settings import Answer
from cotstates.result.findings import Finding
from cotstates.result.record import Result
from cotstates.traces.records import Question, Trace

METRICS = {
    "no_reasoning_accuracy": Metric(
        "forced answers that are right before any step, in finished traces", None, ("compare",),
        control="full_reasoning_accuracy", format="percent",
    ),
    "full_reasoning_accuracy": Metric("the same after all reasoning", "higher", format="percent"),
    "reasoning_gain": Metric("the second less the first", "higher", format="percent"),
    "settled_token_share": Metric(
        "tokens of reasoning after the place from which every forced answer is the final one",
        None, BOTH, control="control_settled_token_share",
        beside=("settled_tokens", "settled_step"), format="percent",
        asks="Does the model go on once it knows?",
        guide="This is hindsight. With few possible answers, a trace also settles by chance.",
    ),
    "control_settled_token_share": Metric(
        "the same for another question's final answer", format="percent"
    ),
    "settled_tokens": Metric("how many tokens that is, in the mean trace"),
    "settled_step": Metric("the mean number of the step at that place, in the traces that settle"),
    "unresolved_token_share": Metric(
        "what settled_token_share would gain if each answer settled just after the place before",
        format="percent",
    ),
    **SHARED_METRICS,
    "n_forced_traces": Metric("traces in which answers were forced"),
}  # fmt: skip
_WARNINGS_OF_0_1 = (
    f".* {NOT_THE_WRITER}",
    "Of the forced answers, #%",
    "# of # traces were cut off or have no answer that can be read, so they cannot settle",
)
_STEP_COLUMNS = {"text": "forced_text", "correct": "forced_correct", "settled": "settled"}
"""A column of the table `forced` -> its name among the run's steps."""


class ForcedAnswering(ContinuationAnalyser[Answer]):
    """Makes the model answer before its first step, and at places along its reasoning."""

    name = "forced_answer"
    settings_class = Answer
    metrics = METRICS
    tables = ("forced", "settling", "early_exit")
    step_columns = tuple(_STEP_COLUMNS.values())

    def select(self, items: Sequence[Trace | Question], settings: Answer, seed: int) -> Bools:
        return select_traces(items, settings.traces, seed, needs_answer=False)

    def prefetch_points(self, points: Points, job: Job) -> None:
        self._force(points, job)

    def analyse_points(self, points: Points, context: Context, job: Job) -> Evidence:
        forced = self._force(points, job)
        evidence = measure_settling(forced, context.sequences.states, context.seed)
        if uses_hindsight(forced.points, self.settings_of(job.method).places):
            evidence |= warning(
                "Early exit is not scored, as places that are evenly spread give away a trace's "
                "length. With intervention.places=auto it is."
            )
        else:
            evidence |= score_early_exit(forced, context.seed)
        table = evidence.tables["forced"]
        return evidence | as_step_columns(table, _STEP_COLUMNS, context.run.steps)

    def findings(self, run: Result) -> list[Finding]:
        return forced_answer_findings(run) if "forced" in run.tables else []

    def small_table(self, run: Result, cited: Sequence[int]) -> SmallTable | None:
        return settling_table(run)

    def figures(self) -> Mapping[str, Figure]:
        from cotstates.analyses.forced_answer.figures import FIGURES

        return FIGURES

    def section(self, run: Result) -> Section | None:
        if run.tables.keys().isdisjoint(self.tables):
            return None
        early_exit = run.tables.get("early_exit")
        is_scored = early_exit is not None and not why_no_early_exit(early_exit)
        return Section.of_package(
            __name__,
            caveats=caveats(run, "forced"),
            how=how_forced(run),
            settled_steps=settled_steps,
            settling=rows(run.tables.get("settling")),
            early_exit=rows(early_exit) if is_scored else [],
        )

    def annotations(self, run: Result) -> Annotations:
        if "forced" not in run.tables:
            return Annotations()
        return Annotations(legend=browser_legend(run, "forced"), notes=trace_notes(run))

    def upgrade(self, run: Result) -> Result:
        """Version 0.1.0 counted cut-off answers as wrong."""
        if lacks_column(run, "forced", "missing") and (
            run.tables["forced"]["truncated"].any() or any(t.truncated for t in run.traces)
        ):
            run = mark_outdated(run, "forced")
        run = with_columns(run, "forced", missing=False)
        return with_writer_warning_as_note(claim_warnings(run, self.name, _WARNINGS_OF_0_1))

    def _force(self, points: Points, job: Job) -> ForcedAnswers:
        answer, model = self.settings_of(job.method), job.method.model
        points = choose_places(points, answer.places)
        return force_answers(points, answer, model, job.generation, job.workspace, job.grader)

"""`intervention=branch`: which steps decide the answer, and whether the chain foresees the next.

`continuations` resamples the rest of a trace from each of its points. `importance` compares the
accuracy of those before a step and after it, and `next_state` tests the Markov chain on the states
of their first steps.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cotstates.analyses.branching.continuations import (
    Continuations,
    around_steps,
    next_states,
    sample_continuations,
)
from cotstates.analyses.branching.findings import (
    PREDICTOR_TITLES,
    branching_findings,
    changes_table,
    most_important_steps,
    trace_notes,
)
from cotstates.analyses.branching.importance import step_importance
from cotstates.analyses.branching.next_state import NO_STEP, evaluate_chain
from cotstates.analyses.evidence import Evidence, warning
from cotstates.analyses.inputs import Context, Job
from cotstates.analyses.interventions import MANY_UNGRADED, SHARED_METRICS, ContinuationAnalyser
from cotstates.analyses.interventions.notes import browser_legend, caveats
from cotstates.analyses.interventions.points import Points, as_step_columns, select_traces
from cotstates.analyses.metrics import BOTH, Metric
from cotstates.analyses.upgrades import claim_warnings, lacks_column, mark_outdated, with_columns
from cotstates.arrays import Bools, Ints
from cotstates.cache.generation import continuation_settings
from cotstates.display.declarations import Annotations, Figure, Section, SmallTable, rows
from cotstates.errors import require
from cotstates.interventions.settings import Branch
from cotstates.result.findings import Finding
from cotstates.result.record import Result
from cotstates.traces.grading.grade import grade
from cotstates.traces.records import Question, Trace

METRICS = {
    "important_step_share": Metric(
        "tested steps whose importance clears the noise floor", None, BOTH,
        control="control_important_step_share", format="percent",
        asks="Do single steps change the chance of a right answer?",
        guide="Some clear the floor by chance, so read it against that share.",
    ),
    "control_important_step_share": Metric("the same if no step mattered", format="percent"),
    "important_step_excess": Metric("the first less the second", format="percent"),
    "branch_gain_over_index": Metric(
        "bits that the chain saves over the step index, on the model's own continuations",
        "higher", BOTH, beside=("branch_gain_over_tokens",),
        asks="Does the chain foresee the state of the model's next step?",
        guide="Only if both intervals are above 0 does it know more than a step's position.",
    ),
    "branch_gain_over_tokens": Metric("the same over the tokens so far", "higher"),
    "branch_gain": Metric("the same over how common each state is", "higher"),
    "markov_gap": Metric(
        "same_step_agreement less same_state_agreement", "lower", BOTH,
        beside=("same_step_agreement", "same_state_agreement", "any_state_agreement"),
        asks="Do steps in one state have the same future?",
        guide="A Markov chain says the gap is 0. Above 0, the text knows what the state lacks.",
    ),
    "same_step_agreement": Metric("how often two continuations of a step go to the same state"),
    "same_state_agreement": Metric("the same for two steps in one state, in different questions"),
    "any_state_agreement": Metric("the same for any two steps in different questions"),
    "n_branched_traces": Metric("traces that were branched"),
    "n_untested_steps": Metric("their steps at which too few continuations came to an answer"),
    **SHARED_METRICS,
}  # fmt: skip
_WARNINGS_OF_0_1 = ("#% of the continuations were cut off", "With # rollouts no step can clear")


class Branching(ContinuationAnalyser[Branch]):
    """Samples continuations from before the first step of a trace and after each."""

    name = "branching"
    settings_class = Branch
    metrics = METRICS
    tables = ("continuations", "branches", "importance", "branch_chain")
    step_columns = ("importance",)

    def select(self, items: Sequence[Trace | Question], settings: Branch, seed: int) -> Bools:
        is_selected = select_traces(items, settings.traces, seed, needs_answer=True)
        require(
            is_selected.any() or not items,
            "intervention=branch counts right answers, so its traces need a gold `answer`",
        )
        return is_selected

    def check(self, job: Job, traces: Sequence[Trace]) -> None:
        reason = job.method.clustering.why_no_new_traces()
        require(not reason, f"intervention=branch labels the model's continuations. {reason}")
        super().check(job, traces)

    def prefetch_points(self, points: Points, job: Job) -> None:
        method, generation, workspace = job.method, job.generation, job.workspace
        branch = self.settings_of(method)
        if job.dataset.traces:  # whether their writer thinks is told from all, as in the final run
            with_text = [t for t in job.dataset.traces if method.segmentation.split(t).starts]
            generation = continuation_settings(
                generation, branch.temperature, with_text, method.model, workspace
            )
            branch = replace(branch, temperature=generation.temperature)
        sample_continuations(around_steps(points, branch), branch, method, generation, workspace)

    def analyse_points(self, points: Points, context: Context, job: Job) -> Evidence:
        run, method, branch = context.run, job.method, self.settings_of(job.method)
        points = around_steps(points, branch)
        sampled = sample_continuations(points, branch, method, job.generation, job.workspace)
        following = next_states(sampled, method, run.fitted)
        table = _continuation_table(points, sampled, following, job.grader)
        is_right = table["correct"].to_numpy(float, na_value=np.nan)
        states, shape = run.steps["state"].to_numpy(), (-1, branch.rollouts)
        evidence = (
            Evidence(tables={"continuations": table})
            | step_importance(points, is_right.reshape(shape), states)
            | evaluate_chain(points, following.reshape(shape), states, len(run.states), method.seed)
        )
        return (
            evidence
            | _warn_of_cut_offs(table)
            | as_step_columns(evidence.tables["branches"], {"importance": "importance"}, run.steps)
        )

    def findings(self, run: Result) -> list[Finding]:
        return branching_findings(run) if "branches" in run.tables else []

    def small_table(self, run: Result, cited: Sequence[int]) -> SmallTable | None:
        return changes_table(run) if "branches" in run.tables else None

    def figures(self) -> Mapping[str, Figure]:
        from cotstates.analyses.branching.figures import FIGURES

        return FIGURES

    def section(self, run: Result) -> Section | None:
        if "branches" not in run.tables:
            return None
        return Section.of_package(
            __name__,
            caveats=caveats(run, "continuations"),
            important_steps=most_important_steps(run),
            importance=rows(run.tables.get("importance")),
            branch_chain=rows(run.tables.get("branch_chain")),
            PREDICTOR_TITLES=PREDICTOR_TITLES,
        )

    def annotations(self, run: Result) -> Annotations:
        if "branches" not in run.tables:
            return Annotations()
        return Annotations(legend=browser_legend(run, "continuations"), notes=trace_notes(run))

    def upgrade(self, run: Result) -> Result:
        """Version 0.1.0 counted cut-off continuations as wrong, and so tested every step."""
        if (
            lacks_column(run, "continuations", "missing")
            and run.tables["continuations"]["truncated"].any()
        ):
            run = mark_outdated(run, "continuations")
        run = with_columns(run, "continuations", missing=False)
        run = with_columns(run, "branches", n_answered=lambda table: table["n_rollouts"])
        run = with_columns(run, "importance", n_untested=0)
        return claim_warnings(run, self.name, _WARNINGS_OF_0_1)


def _continuation_table(
    points: Points, sampled: Continuations, following: Ints, grader: str
) -> pd.DataFrame:
    """A row for each continuation, with its grade and the state of its first step."""
    graded = grade(sampled.whole, grader)
    table = points.table()[["trace_id", "step"]]
    table = table.loc[table.index.repeat(len(graded) // len(table))].reset_index(drop=True)
    return table.assign(
        text=sampled.texts,
        answer=pd.array([trace.extracted_answer for trace in graded], dtype="string"),
        correct=pd.array([trace.is_right for trace in graded], dtype="boolean"),
        truncated=np.array([bool(trace.truncated) for trace in graded]) & ~sampled.is_missing,
        missing=sampled.is_missing,
        next_state=pd.array(np.where(following == NO_STEP, np.nan, following), dtype="Int64"),
    )


def _warn_of_cut_offs(table: pd.DataFrame) -> Evidence:
    if (share := table["truncated"].mean()) <= MANY_UNGRADED:
        return Evidence()
    return warning(
        f"{share:.0%} of the continuations were cut off. Unless the model repeats itself, raise "
        "generation.max_new_tokens."
    )

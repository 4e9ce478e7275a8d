"""`intervention=steer`: what a steering vector toward a state does to new traces.

This is activation addition (Turner et al., 2023), with a difference of means as the vector, as in
contrastive activation addition (Rimsky et al., 2024). `direction` takes that from an earlier run.
`pilot` finds its strength. `conditions` answers each question with it, without it and with a random
one, and `effects` compares those question by question.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from io import BytesIO
from operator import itemgetter
from typing import ClassVar

import numpy as np

from cotstates.analyses.evidence import Evidence, measured
from cotstates.analyses.inputs import Job
from cotstates.analyses.interventions import SHARED_METRICS, InterventionAnalyser, record_model
from cotstates.analyses.interventions.notes import browser_legend, caveats
from cotstates.analyses.metrics import Metric
from cotstates.analyses.steering.conditions import generate_conditions
from cotstates.analyses.steering.direction import inherited_method
from cotstates.analyses.steering.effects import steering_effects
from cotstates.analyses.steering.findings import (
    MEASURE_TITLES,
    has_unclosed,
    steered_state_title,
    steering_condition,
    steering_findings,
    steering_table,
    trace_notes,
)
from cotstates.analyses.steering.fluency import SCORED_CHARACTERS
from cotstates.analyses.steering.generation import MOST_GROWTH
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.upgrades import claim_warnings, with_columns
from cotstates.display.declarations import Annotations, Figure, Section, SmallTable, rows
from cotstates.errors import require
from cotstates.interventions.settings import Steer, as_list
from cotstates.llm.settings import Generation, LocalGeneration
from cotstates.result.findings import Finding
from cotstates.result.method import Method
from cotstates.result.record import Record, Result
from cotstates.support.mappings import prefixed, unprefixed
from cotstates.traces.records import Trace

METRICS = {
    "steering_strength": Metric("the steering vector's multiplier, as given or as a pilot found"),
    "steered_<measure>": Metric("a measure of the steered traces, such as `share` or `length`"),
    "unsteered_<measure>": Metric("the same of the unsteered traces"),
    "steered_<measure>_change": Metric("the first less the second, paired by question"),
    "steered_<measure>_over_random": Metric("the first less the same under a random direction"),
    **SHARED_METRICS,
}  # fmt: skip


def _direction_file(run: Result) -> bytes | None:
    if not (direction := unprefixed("direction", run.fitted)):
        return None
    np.savez(buffer := BytesIO(), allow_pickle=False, **direction)
    return buffer.getvalue()


class Steering(InterventionAnalyser[Steer]):
    """Generates the run's traces under a steering vector, beside unsteered ones and a control."""

    name = "steering"
    stage = "generation"
    settings_class = Steer
    metrics = METRICS
    tables = ("steering", "steered", "steering_control", "steering_pilot")
    files: ClassVar[Mapping[str, Callable[[Result], bytes | None]]] = {
        "direction.npz": _direction_file
    }

    def inherit_method(
        self, method: Method, earlier: Result, generation: Generation, *, has_questions: bool
    ) -> Method:
        require(
            has_questions, "intervention=steer writes new traces, so it needs questions, not traces"
        )
        require(
            isinstance(generation, LocalGeneration),
            "intervention=steer changes the model's hidden states, which a server does not allow; "
            "use generation=local",
        )
        return inherited_method(method, self.settings_of(method), earlier)

    def write_traces(self, job: Job, *, is_shard: bool) -> tuple[list[Trace], Evidence]:
        method = job.method
        conditions = generate_conditions(job, self.settings_of(method))
        if is_shard:
            return conditions.traces, Evidence()
        steered, unsteered, control = conditions.steered, conditions.unsteered, conditions.control
        require(
            steered["n_tokens"].any(),
            "Every steered trace is empty, so the steering vector breaks the model; lower "
            "intervention.strength",
        )
        direction = {"vector": conditions.direction, "layer": np.array(conditions.layer)}
        found = replace(self.settings_of(method), strength=conditions.strength)
        pilot = {} if conditions.pilot is None else {"steering_pilot": conditions.pilot}
        return conditions.traces, (
            steering_effects(steered, unsteered, method.seed, control)
            | record_model(replace(method, intervention=found), method.model.name, is_writer=True)
            | measured(steering_strength=conditions.strength)
            | Evidence(fitted=prefixed("direction", direction), tables=pilot)
        )

    def findings(self, run: Result) -> list[Finding]:
        return steering_findings(run) if "steering" in run.tables else []

    def small_table(self, run: Result, cited: Sequence[int]) -> SmallTable | None:
        return steering_table(run) if "steering" in run.tables else None

    def figures(self) -> Mapping[str, Figure]:
        from cotstates.analyses.steering.figures import FIGURES

        return FIGURES

    def section(self, run: Result) -> Section | None:
        if "steering" not in run.tables:
            return None
        return Section.of_package(
            __name__,
            caveats=caveats(run, "steered"),
            condition=steering_condition(run).sentence(run.states["name"].tolist()),
            state=steered_state_title(run),
            has_unclosed=has_unclosed(run),
            steering=rows(run.tables["steering"]),
            pilot=rows(run.tables.get("steering_pilot")),
            MEASURE_TITLES=MEASURE_TITLES,
            MOST_GROWTH=MOST_GROWTH,
            SCORED_CHARACTERS=SCORED_CHARACTERS,
        )

    def annotations(self, run: Result) -> Annotations:
        if "steered" not in run.tables:
            return Annotations()
        return Annotations(legend=browser_legend(run, "steered"), notes=trace_notes(run))

    def renamed(self, run: Record, old_names: Sequence[str]) -> Record:
        """A steered run's settings and its name hold the state by its name, if it has one."""
        settings = run.settings.get("intervention") or {}
        old = as_list(settings.get("state", []))
        if not old or any(each not in (*old_names, *range(len(old_names))) for each in old):
            return run
        numbers = [old_names.index(each) if isinstance(each, str) else each for each in old]
        new = [run.states["name"].iloc[number] or number for number in numbers]
        before, after = (f"{Steer.kind} {'+'.join(map(str, each))} " for each in (old, new))
        state = new if len(new) > 1 else new[0]
        return replace(
            run,
            name=run.name.replace(before, after),
            settings={**run.settings, "intervention": settings | {"state": state}},
        )

    def refit_warnings(self, run: Result) -> Iterator[str]:
        if (run.settings.get("intervention") or {}).get("strength"):
            yield "These traces were written under steering, so they are not the model's own."

    def upgrade(self, run: Result) -> Result:
        whole = itemgetter("n_tokens")
        for table in ("steered", "steering_control"):
            run = with_columns(run, table, thinks=False, thinking_tokens=whole, scored_tokens=whole)
            run = with_columns(run, table, unclosed=float("nan"))  # it was not looked for
        return claim_warnings(run, self.name, ["The direction for steering came from"])

    def compare(self, sweep: Sweep) -> SweepReport:
        from cotstates.analyses.steering.sweep import compare

        return compare(sweep)

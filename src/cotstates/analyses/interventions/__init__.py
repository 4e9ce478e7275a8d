"""What the interventions share. Each of them has a folder of its own beside this one.

Here are their base classes. `points` has the points from which a trace is continued, and `notes`
the wording of estimates and the caveats that go with them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from cotstates.analyses.base import ModelAnalyser
from cotstates.analyses.evidence import Evidence
from cotstates.analyses.inputs import Context, Job, Shard
from cotstates.analyses.interventions.points import Points
from cotstates.analyses.metrics import Metric
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.arrays import Bools
from cotstates.cache.generation import CachedGenerator
from cotstates.errors import require
from cotstates.interventions.settings import Intervention
from cotstates.llm.checkpoints import last_part, names_one_model
from cotstates.result.findings import RunWarning
from cotstates.result.links import Steps
from cotstates.result.method import Method
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.traces.calls import require_no_calls
from cotstates.traces.corpus import with_models_as_groups
from cotstates.traces.records import Question, Trace

Settings = TypeVar("Settings", bound=Intervention)

MANY_UNGRADED = 0.1
"""The share of answers that are neither right nor wrong above which a run warns of them."""
NOT_THE_WRITER = "is not known to have written these traces, so the intervention describes"
SHARED_METRICS = {
    "intervened_on_writer": Metric("1 if the intervention ran on the traces' writer, else 0")
}


class InterventionAnalyser(ModelAnalyser, Generic[Settings]):
    """An analysis that `intervention=<kind>` asks for. A run has at most one.

    A new one needs a subclass of this and one of `Intervention`, a file in conf/intervention, and
    its line in the registry.
    """

    stage = "intervention"
    place = 10
    rank = Rank.EXPERIMENT
    settings_class: type[Settings]

    def is_requested(self, settings: Mapping[str, Any]) -> bool:
        return bool((settings.get("intervention") or {}).get("kind") == self.settings_class.kind)

    def subject(self, run: Result) -> list[Steps]:
        own = (run.tables[name] for name in self.tables if name in run.tables)
        ids: list[str] = next(
            (table["trace_id"].unique().tolist() for table in own if "trace_id" in table), []
        )
        return [Steps(trace_ids=ids, order="noted", called="traces of the intervention")]

    def settings_of(self, method: Method) -> Settings:
        """Those of a method that asks for this intervention."""
        assert isinstance(method.intervention, self.settings_class)
        return method.intervention


class ContinuationAnalyser(InterventionAnalyser[Settings]):
    """An intervention in which the model goes on from the points of some of the run's traces.

    A subclass gives `select`, `prefetch_points` and `analyse_points`. This class makes the shards
    and the final run agree on the traces.
    """

    def select(self, items: Sequence[Trace | Question], settings: Settings, seed: int) -> Bools:
        """Which traces to intervene on. One that is not written yet is given as its question."""
        raise NotImplementedError

    def prefetch_points(self, points: Points, job: Job) -> None:
        """Put in the cache all that the model must generate from these points."""
        raise NotImplementedError

    def analyse_points(self, points: Points, context: Context, job: Job) -> Evidence:
        """Generate from these points, or read that from the cache, and analyse it."""
        raise NotImplementedError

    def check(self, job: Job, traces: Sequence[Trace]) -> None:
        require_no_calls(traces, "An intervention")
        self._selected(traces, job.method)  # which refuses what it cannot use

    def prefetch(self, shard: Shard) -> None:
        if shard.corpus is None:
            return
        job, dataset = shard.job, shard.job.dataset
        # The choice is made among all the traces, so that it is that of the final run.
        n_samples = job.generation.samples if dataset.questions else 1
        rows: Sequence[Question | Trace] = dataset.questions or with_models_as_groups(
            list(dataset.traces)
        )
        items = [row for row in rows for _ in range(n_samples)]
        is_selected = self._selected(items, job.method).reshape(-1, n_samples)
        points = Points.of(shard.corpus, _ids(shard.traces, is_selected[shard.rows].ravel(), job))
        if points.spans:
            self.prefetch_points(points, job)

    def analyse_with_model(self, context: Context, job: Job) -> Evidence:
        method, traces = job.method, context.run.traces
        # A shard knows only its own failed requests, so all choose among the traces asked for.
        items: list[Trace | Question] = list(traces)
        for index, question in sorted(job.workspace.unanswered.items()):
            items.insert(index, question)
        is_selected = self._selected(items, method)
        points = Points.of(context.corpus, _ids(traces, is_selected, job))
        require(points.spans, "The traces that intervention.traces selects are empty; raise it")
        evidence = self.analyse_points(points, context, job)

        model = CachedGenerator(method.model, job.generation, job.workspace).backend.name
        is_writer = all(names_one_model(trace.model or "?", model) for trace in points.traces)
        return evidence | record_model(method, model, is_writer=is_writer)

    def compare(self, sweep: Sweep) -> SweepReport:
        """Its metrics alone are compared."""
        return SweepReport()

    def _selected(self, items: Sequence[Trace | Question], method: Method) -> Bools:
        return self.select(items, self.settings_of(method), method.seed)


def record_model(method: Method, model: str, *, is_writer: bool) -> Evidence:
    """Which model was intervened on, and whether it is the one that wrote the traces."""
    stored = method.stored()["intervention"] | {"model": last_part(model), "is_writer": is_writer}
    return Evidence(
        metrics={"intervened_on_writer": float(is_writer)}, settings={"intervention": stored}
    )


def with_writer_warning_as_note(run: Result) -> Result:
    """Earlier runs warn of a model that is not the writer, which a finding now says."""
    warnings = [
        RunWarning(each, each.source, Rank.DETAIL) if NOT_THE_WRITER in each else each
        for each in run.warnings
    ]
    return replace(run, warnings=warnings)


def _ids(traces: Sequence[Trace], is_selected: Bools, job: Job) -> set[str]:
    """Of the selected traces. `is_selected` also has the requests that got no response."""
    answered = np.delete(is_selected, list(job.workspace.unanswered))
    return {trace.trace_id for trace, kept in zip(traces, answered, strict=True) if kept}

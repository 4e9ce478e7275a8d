"""Step vectors -> states, and every analysis that needs no model. A run and a refit share this."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import pandas as pd

from cotstates.analyses import registry
from cotstates.analyses.evidence import Evidence
from cotstates.analyses.inputs import Context
from cotstates.chain.simulation import Simulation
from cotstates.pipeline.names import own_names
from cotstates.result.findings import raised_by
from cotstates.result.record import Record, Result
from cotstates.result.steps import state_totals, step_table, with_trace_fields
from cotstates.states.base import AskJudge, Assignment, Labeller
from cotstates.states.calls import with_call_state
from cotstates.states.labelling import Labelled, Pretrained, check_vectors, fit_states, reproducibly
from cotstates.support.mappings import prefixed
from cotstates.traces.corpus import Corpus


def before_the_states(**known: Any) -> Result:
    """A run that has its traces and vectors, for `analyse_states` to go on with."""
    return Result(steps=pd.DataFrame(), tables={}, omitted={}, verdict="", **known)


def analyse_states(
    run: Result,
    corpus: Corpus,
    *,
    labeller: Labeller,
    simulation: Simulation,
    seed: int,
    pretrained: Pretrained | None = None,
    labelled: Labelled | None = None,
    ask_judge: AskJudge | None = None,
    timed: Callable[[str], AbstractContextManager[object]] = nullcontext,
) -> Context:
    """Go on with a run that has its vectors, or is `labelled`. The context's `run` comes of it."""
    vectors = labelled.vectors if labelled else run.embeddings
    assert vectors is not None
    if not labelled:
        check_vectors(vectors, corpus)
    with reproducibly():
        with timed("clustering"):
            states = fit_states(corpus, vectors, labeller, seed, pretrained, ask_judge, labelled)
            states = with_call_state(states, corpus)
        assigned = Assignment(states.sequences.states, states.confidence)
        arrays = states.fitted.arrays() | {"state_of_cluster": states.state_of_cluster}
        run = with_evidence(
            replace(run, steps=labelled_steps(corpus, assigned, states.names)),
            Evidence(warnings=states.warnings, fitted=prefixed("states", arrays)),
            "states",
        )
        context = Context(
            corpus=corpus,
            vectors=vectors,
            sample=labelled.sample if labelled else None,
            labeller=labeller,
            states=states,
            simulation=simulation,
            seed=seed,
            run=run,
            timed=timed,
        )
        for analyser in registry.model_free():
            with timed(analyser.stage or analyser.name):
                evidence = analyser.analyse(replace(context, run=run))
            run = with_evidence(run, evidence, analyser.name)
    reserved = [column for each in registry.ANALYSERS for column in each.trace_columns]
    totals = pd.DataFrame(state_totals(run, own_names(run)["name"]))
    traces = with_trace_fields(run.tables["traces"].join(totals), corpus, reserved)
    return replace(context, run=replace(run, tables={**run.tables, "traces": traces}))


def labelled_steps(corpus: Corpus, assigned: Assignment, names: list[str]) -> pd.DataFrame:
    """The table of steps, before any analysis has added to it."""
    reserved = [column for each in registry.ANALYSERS for column in each.step_columns]
    return step_table(corpus, assigned, names, reserved)


def with_evidence(run: Record, evidence: Evidence, source: str) -> Record:
    """The run with what an analysis found. A warning that it has already is not repeated."""
    tables = {**run.tables, **evidence.tables}
    if evidence.trace_columns:
        tables["traces"] = tables["traces"].assign(**evidence.trace_columns)
    names = list(tables["states"].get("name", ())) if "states" in tables else []
    warnings = [*run.warnings, *raised_by(source, evidence.warnings)]
    return replace(
        run,
        steps=run.steps.assign(**evidence.step_columns),
        tables=tables,
        metrics={**run.metrics, **evidence.metrics},
        n_questions={**run.n_questions, **evidence.n_questions},
        omitted={**run.omitted, **evidence.omitted},
        verdict=evidence.verdict or run.verdict,
        warnings=list(dict.fromkeys(warning.named(names) for warning in warnings)),
        settings={**run.settings, **evidence.settings},
        fitted=run.fitted | evidence.fitted,
    )

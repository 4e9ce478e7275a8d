"""The conditions of the experiment: unsteered, steered and random, each with its measures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cotstates.analyses.inputs import Job
from cotstates.analyses.interventions.points import count_thinking_steps
from cotstates.analyses.profile.loops import find_loops
from cotstates.analyses.steering.direction import random_direction, state_direction, state_numbers
from cotstates.analyses.steering.fluency import opening_logprobs
from cotstates.analyses.steering.generation import beside_twins, generate_steered
from cotstates.analyses.steering.pilot import run_pilot
from cotstates.arrays import Floats
from cotstates.cache.features import FeatureSpec
from cotstates.cache.generation import CachedGenerator
from cotstates.cache.responses import generate_traces
from cotstates.cache.steps import build_corpus, extract_features
from cotstates.cache.workspace import Workspace
from cotstates.interventions.settings import Steer
from cotstates.llm.backend import SteeringVector
from cotstates.result.method import Method
from cotstates.result.record import Result
from cotstates.states.labelling import assign_states
from cotstates.support.mappings import unprefixed
from cotstates.traces.grading.grade import grade
from cotstates.traces.loading.trace_format import with_trace_ids
from cotstates.traces.records import Trace
from cotstates.traces.thinking import ends_while_thinking, has_thinking


class Conditions(NamedTuple):
    """The same questions answered with a steering vector, without one, and with a random one.

    Each condition is a table with a row for each trace, as `steering_effects` takes it.
    """

    direction: Floats
    """The steering vector at strength 1."""
    layer: int
    strength: float
    pilot: pd.DataFrame | None
    """None if the strength was given as a number."""
    traces: list[Trace]
    """The steered ones, which become the run's own."""
    unsteered: pd.DataFrame
    steered: pd.DataFrame
    control: pd.DataFrame | None = None
    """None at strength 0, and where the steering vector is itself the random one."""


def generate_conditions(job: Job, steer: Steer) -> Conditions:
    """Generate under each condition, and measure every trace with the unsteered model."""
    method, workspace, earlier = job.method, job.workspace, job.earlier
    assert earlier
    direction = state_direction(earlier, steer, method, workspace)
    random = random_direction(direction, steer.seed)
    directions = [random] if steer.direction == "random" else [direction, random]

    questions, spec = job.dataset.questions, FeatureSpec(method.segmentation, method.embedding)
    mean_length = earlier.steps["n_tokens"].sum() / len(earlier.traces)
    layer, strength, pilot = method.embedding.layer, steer.strength, None
    with workspace.timed("generation"):
        # These are an ordinary run's traces, so the cache may have them.
        twins = generate_traces(
            questions, method.model, job.generation, workspace, spec, mean_length
        )
    generator = CachedGenerator(method.model, job.generation, workspace, "steered traces")
    if isinstance(strength, str):
        # The control has the strength of the state's own direction.
        unit, sign = SteeringVector(layer, direction), -1 if strength == "away" else 1
        with workspace.timed("pilot"):
            strength, pilot = run_pilot(generator, earlier.traces, unit, sign)
    steered = [twins]
    if strength:
        asked = beside_twins(job, twins, generator.settings.sampling().max_new_tokens)
        vectors = [SteeringVector(layer, strength * each) for each in directions]
        with workspace.timed("generation"):
            steered = generate_steered(generator, asked, vectors)
    states = state_numbers(steer.state, earlier)
    graded = [grade(with_trace_ids(traces), job.grader) for traces in (twins, *steered)]
    # All of the writer's work comes first, since a reader of roles takes its place in memory.
    described = [_describe(traces, earlier, method, workspace) for traces in graded]
    tables = [
        _with_token_counts(table, traces, states, earlier, method, workspace)
        for table, traces in zip(described, graded, strict=True)
    ]
    return Conditions(
        directions[0], _layer(method, workspace), strength, pilot, steered[0], *tables
    )


def _describe(
    traces: Sequence[Trace], earlier: Result, method: Method, workspace: Workspace
) -> pd.DataFrame:
    """A row for each trace, also for an empty one: how it ends, and how fluent it is."""
    earlier_questions = {trace.question.strip() for trace in earlier.traces}
    table = pd.DataFrame(
        {
            "trace_id": trace.trace_id,
            "question": trace.question.strip(),
            "seen": trace.question.strip() in earlier_questions,
            "graded": trace.answer is not None,
            "correct": trace.is_right,
            "cut_off": bool(trace.truncated),
            "unclosed": not trace.truncated and ends_while_thinking(trace.response),
            "thinks": has_thinking(trace.response),
        }
        for trace in traces
    ).astype({"correct": "boolean"})
    table.insert(2, "sample", table.groupby("question").cumcount())
    table["total_logprob"], table["scored_tokens"] = opening_logprobs(
        traces, method.model, workspace
    )
    return table


def _with_token_counts(
    table: pd.DataFrame,
    traces: Sequence[Trace],
    states: Sequence[int],
    earlier: Result,
    method: Method,
    workspace: Workspace,
) -> pd.DataFrame:
    """Add each trace's tokens: all, and those in thinking, in loops and in the steered states."""
    splits = list(map(method.segmentation.split, traces))
    spec = FeatureSpec(method.segmentation, method.embedding)
    with workspace.timed("reading"):
        extracted = extract_features(traces, splits, method.model, spec, workspace)
    columns = ["n_tokens", "thinking_tokens", "state_tokens", "loop_tokens"]
    if not any(sizes.any() for sizes in extracted.step_sizes):
        return table.assign(**dict.fromkeys(columns, 0))
    corpus = build_corpus(traces, splits, extracted.step_sizes)
    vectors = method.embedding.vectors(
        extracted.features, corpus, unprefixed("embedding", earlier.fitted)
    )
    assigned = assign_states(unprefixed("states", earlier.fitted), vectors, corpus).clusters
    sizes, is_in = corpus.n_tokens, np.isin(assigned, states)
    n_thinking = [count_thinking_steps(corpus, at) or n for at, n in enumerate(corpus.lengths)]
    is_thinking = corpus.position <= np.repeat(n_thinking, corpus.lengths)
    looping = find_loops(corpus)[1].tables["traces"]["loop_share"].to_numpy()
    by_step = sizes, sizes * is_thinking, sizes * is_in, sizes * looping[corpus.trace_index]
    sums = pd.DataFrame(dict(zip(columns, by_step, strict=True))).groupby(corpus.trace_index).sum()
    sums["loop_tokens"] = sums["loop_tokens"].round().astype(int)
    sums.index = pd.Index([trace.trace_id for trace in corpus.traces])
    return table.join(sums.reindex(table["trace_id"], fill_value=0), on="trace_id")


def _layer(method: Method, workspace: Workspace) -> int:
    """The steered layer as an index. It is cached, since a cached run may have no model to ask."""
    note = "layer", method.model.identity(), method.embedding.layer
    if known := workspace.cache.get_metadata(*note):
        return int(known)
    from cotstates.llm.activations import layer_index
    from cotstates.llm.loading import load_config

    layer = layer_index(method.embedding.layer, load_config(method.model))
    workspace.cache.set_metadata(str(layer), *note)
    return layer

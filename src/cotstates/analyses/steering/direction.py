"""What a steered run takes from an earlier one: its method, its states and a direction."""

from dataclasses import replace

import numpy as np

from cotstates.arrays import Floats
from cotstates.cache.disk import digest
from cotstates.cache.features import FeatureSpec
from cotstates.cache.steps import extract_features
from cotstates.cache.workspace import Workspace
from cotstates.chain.simulation import Simulation
from cotstates.embedding.pooled import MEAN, PARTS, Pooled
from cotstates.embedding.spectral import Spectral
from cotstates.errors import require
from cotstates.interventions.settings import StateChoice, Steer
from cotstates.llm.settings import Model
from cotstates.result.method import Method, stored_embedding, stored_labeller, stored_part
from cotstates.result.record import Result
from cotstates.result.steps import stored_corpus
from cotstates.states.base import FittedStates
from cotstates.states.clustering import KMeans
from cotstates.states.labelling import Reused
from cotstates.support.mappings import unprefixed
from cotstates.traces.calls import require_no_calls
from cotstates.traces.records import Trace
from cotstates.traces.segmentation.split import Segmentation

_DEFAULTS = {"segmentation": Segmentation(), "embedding": Spectral(), "clustering": KMeans()}


def inherited_method(method: Method, steer: Steer, earlier: Result) -> Method:
    """The method with the earlier run's model, segmentation, embedding and states."""
    settings, given = earlier.settings, method.model
    machine = {"device": given.device, "batch_tokens": given.batch_tokens}
    inherited = replace(
        method,
        model=stored_part(Model, settings, "model", **machine),
        segmentation=stored_part(Segmentation, settings, "segmentation"),
        embedding=stored_embedding(settings),
        clustering=Reused(k_clu=len(earlier.states), stored=settings["clustering"]),
        intervention=replace(steer, state=spelled(steer.state, earlier)),
    )
    if method.simulation == Simulation():
        inherited = replace(inherited, simulation=stored_part(Simulation, settings, "simulation"))
    require_no_calls(earlier.traces, "Steering")
    embedding = inherited.embedding
    reason = FittedStates.restore(unprefixed("states", earlier.fitted)).why_no_new_traces()
    require(not reason, f"The states of intervention.run cannot label steered traces. {reason}")
    require(
        stored_labeller(settings).labels_new_traces,
        "The states of intervention.run are its file's labels, which new traces lack. Make that "
        "run with clustering=probe.",
    )
    require(
        (embedding.own_activations() or embedding).extractor() and not embedding.random_weights,
        "The states of intervention.run do not come from the model's own hidden states, so they "
        "give no direction",
    )
    asked, used, default_model = method.stored(), inherited.stored(), Model()
    changed = [p for p, default in _DEFAULTS.items() if getattr(method, p) != default]
    conflicts = [part for part in changed if digest(asked[part]) != digest(used[part])] + [
        f"model.{key}"
        for key, value in asked["model"].items()
        if value not in (getattr(default_model, key), used["model"][key])
    ]
    require(
        not conflicts,
        "A steered run takes its model, segmentation, embedding and clustering from "
        f"intervention.run. Leave out {', '.join(conflicts)}, which that run has otherwise.",
    )
    return inherited


def state_numbers(state: StateChoice | None, run: Result) -> list[int]:
    """The numbers of the run's states that `intervention.state` names."""
    return sorted({_number(each, run) for each in (state if isinstance(state, list) else [state])})


def spelled(state: StateChoice | None, run: Result) -> StateChoice:
    """One spelling, so that `state=4`, `state=compute` and `state=[4]` compare as the same."""
    names = run.states["name"].tolist()
    states: list[int | str] = [
        names[n] if names[n] and names.count(names[n]) == 1 else n
        for n in state_numbers(state, run)
    ]
    return states if len(states) > 1 else states[0]


def _number(state: int | str | None, run: Result) -> int:
    names = run.states["name"].tolist()
    listed = ", ".join(filter(None, names))
    require(
        state in range(len(names)) or (state and names.count(state) == 1),
        f"intervention.state={state} is not one of that run's states: 0 to {len(names) - 1}"
        + (f", or {listed}" if listed else ""),
    )
    return state if isinstance(state, int) else names.index(state)


def state_direction(run: Result, steer: Steer, method: Method, workspace: Workspace) -> Floats:
    """(d,) the difference of means: the mean activation of the states' steps less that of all."""
    is_in = np.isin(run.steps["state"], state_numbers(steer.state, run))
    require(
        is_in.any() and not is_in.all(),
        f"intervention.state={steer.state} has {is_in.sum()} of that run's {len(is_in)} steps, "
        "so it gives no direction",
    )
    corpus = stored_corpus(run)
    spec = FeatureSpec(method.segmentation, Pooled(layer=method.embedding.layer))
    traces = [
        _cut_as_stored(trace, tuple(corpus.texts[row : row + n]), method.segmentation)
        for trace, row, n in zip(corpus.traces, corpus.first_row, corpus.lengths, strict=True)
    ]
    splits = list(map(spec.segmentation.split, traces))
    features = extract_features(traces, splits, method.model, spec, workspace).features
    require(
        len(features) == len(is_in), "The steps of intervention.run cannot be read as they were"
    )
    means = np.split(features, len(PARTS), axis=1)[MEAN]
    vector = means[is_in].mean(0, dtype=float) - means.mean(0, dtype=float)
    return np.asarray(vector, np.float32)


def random_direction(direction: Floats, seed: int) -> Floats:
    """The control: a random direction with the same norm."""
    random = np.random.default_rng(seed).standard_normal(len(direction))
    return np.asarray(random * np.linalg.norm(direction) / np.linalg.norm(random), np.float32)


def _cut_as_stored(trace: Trace, texts: tuple[str, ...], segmentation: Segmentation) -> Trace:
    """The trace with its stored steps given, if today's segmentation would cut it otherwise."""
    is_the_same = np.array_equal(np.diff(segmentation.split(trace).edges), list(map(len, texts)))
    return trace if is_the_same else replace(trace, steps=texts)

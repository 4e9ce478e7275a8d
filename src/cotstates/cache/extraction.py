"""Store features in the cache, from a pass of the model or from what it captured in generating."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cotstates.arrays import Arrays, Floats, Ints
from cotstates.cache.features import (
    FeatureSpec,
    FeatureTarget,
    feature_key,
    feature_namespace,
    is_read_whole,
    targets,
)
from cotstates.cache.progress import progress_bar
from cotstates.cache.resolve import record_dtype
from cotstates.cache.workspace import Workspace
from cotstates.errors import CotstatesError
from cotstates.llm.backend import CapturedActivations
from cotstates.llm.extraction import (
    extract,
    extract_captured,
    matches_trace,
    window_size,
    windows,
    with_context_that_fits,
)
from cotstates.llm.kernels import pack_weights
from cotstates.llm.loading import (
    context_length,
    devices_of,
    load_config,
    load_network,
    load_tokenizer,
)
from cotstates.llm.settings import Model
from cotstates.llm.tokens import TokenisedTrace, count_step_tokens, render_prompt, tokenise
from cotstates.traces.records import Trace
from cotstates.traces.segmentation.split import Segmentation

_NO_FEATURES = np.empty((0, 0), np.float32)


class _Prepared(NamedTuple):
    """A tokenised trace, with its cache keys."""

    tokens: TokenisedTrace
    keys: dict[int, str]
    """A target's index -> the trace's key there, for the targets that read these very tokens."""
    n_windows: int = 1
    window: int = 0


def extract_and_store(
    traces: Sequence[Trace],
    edges: Sequence[Sequence[int]],
    model: Model,
    spec: FeatureSpec,
    workspace: Workspace,
) -> None:
    """Store the spec's features of every trace, and the others that the same pass serves.

    `edges` are those of each trace's steps, by the spec's segmentation.
    """
    tokenizer, own = load_tokenizer(model), feature_namespace(model, spec.embedding, workspace)
    record_dtype(model, workspace.cache)
    keys = [feature_key(trace, cuts, model) for trace, cuts in zip(traces, edges, strict=True)]
    if spec.embedding.extractor() is None:
        render_prompt(tokenizer, traces[0].user_message, model.chat)  # refuses a bad setting
        sizes = count_step_tokens(tokenizer, traces, edges)
        own.put({key: _row(each, _NO_FEATURES, 0) for key, each in zip(keys, sizes, strict=True)})
        return

    tokenised = [
        (key, tokenise(tokenizer, trace, cuts, model.chat))
        for key, trace, cuts in zip(keys, traces, edges, strict=True)
    ]
    to_read, empty = [], {}
    for index, (key, trace_tokens) in enumerate(tokenised):
        if len(trace_tokens.response):
            to_read.append(index)
        else:
            empty[key] = _row(trace_tokens.step_sizes, _NO_FEATURES, 0)
    if empty:
        own.put(empty)
    if not to_read:
        return

    wanted = targets(spec, model, workspace, is_generating=False)
    prepared = [
        _in_windows(_prepare(traces[i], wanted, model, tokenised[i]), model, traces[i])
        for i in to_read
    ]
    wanted, prepared = _still_missing(wanted, prepared)
    network = load_network(model, random_weights=spec.embedding.random_weights)
    workspace.device = devices_of(network)
    extractors = [(target.layer, target.extractor) for target in wanted]
    with progress_bar("Reading", total := sum(len(p.tokens.response) for p in prepared)) as advance:
        pack_weights(network, total)
        for window in sorted({p.window for p in prepared}):
            some = [p for p in prepared if p.window == window]
            batches = extract(
                network,
                [p.tokens for p in some],
                extractors,
                window=window,
                batch_tokens=model.batch_tokens,
                advance=advance,
            )
            _store(batches, some, wanted)


def store_captured(
    generated: Iterable[tuple[Trace, CapturedActivations]],
    model: Model,
    wanted: Sequence[FeatureTarget],
) -> None:
    """Store features from captured activations. A trace that they do not match is skipped."""
    extractors = [(target.layer, target.extractor) for target in wanted]
    prepared, usable = [], []
    for trace, captured in generated:
        one = _prepare(trace, wanted, model, _tokenise(trace, wanted[0].segmentation, model))
        window = _window(trace, model)
        if len(one.tokens.response) and matches_trace(captured, one.tokens, extractors, window):
            prepared.append(one)
            usable.append(captured)
    if usable:
        results: dict[int, list[Floats]] = {}
        tokens = [one.tokens for one in prepared]
        for batch in extract_captured(load_network(model), usable, tokens, extractors):
            results |= batch
        _store([results], prepared, wanted)  # as one file for each target


def _tokenise(trace: Trace, segmentation: Segmentation, model: Model) -> tuple[str, TokenisedTrace]:
    edges = segmentation.split(trace).edges
    tokens = tokenise(load_tokenizer(model), trace, edges, model.chat)
    return feature_key(trace, edges, model), tokens


def _window(trace: Trace, model: Model) -> int:
    config = load_config(model)
    whole = context_length(config) if is_read_whole(trace, model) else None
    return window_size(whole or model.window, config)


def _prepare(
    trace: Trace, wanted: Sequence[FeatureTarget], model: Model, first: tuple[str, TokenisedTrace]
) -> _Prepared:
    """`first` is the trace as the first target splits it."""
    tokenised, tokens = {wanted[0].segmentation: first}, first[1]
    keys, steps = {}, {}
    for index, target in enumerate(wanted):
        if target.segmentation not in tokenised:
            tokenised[target.segmentation] = _tokenise(trace, target.segmentation, model)
        key, other = tokenised[target.segmentation]
        if (other.n_context, len(other.response)) == (tokens.n_context, len(tokens.response)):
            keys[index], steps[index] = key, other.step_sizes
    return _Prepared(replace(tokens, other_steps=steps), keys)


def _in_windows(prepared: _Prepared, model: Model, trace: Trace) -> _Prepared:
    """Fit the trace's context to the window, and count the windows that it takes."""
    window = _window(trace, model)
    fitted = with_context_that_fits(prepared.tokens, window)
    try:
        n_windows = len(windows(fitted, window)) + (fitted is not prepared.tokens)
    except CotstatesError as error:
        raise CotstatesError(f"Trace {trace.trace_id!r}: {error}") from None
    return _Prepared(fitted, prepared.keys, n_windows, window)


def _still_missing(
    wanted: list[FeatureTarget], prepared: list[_Prepared]
) -> tuple[list[FeatureTarget], list[_Prepared]]:
    """Leave out the targets that already have these traces."""
    indices = [0]
    for index, target in enumerate(wanted[1:], start=1):
        keys = {p.keys[index] for p in prepared if index in p.keys}
        if sum(1 for _ in target.namespace.scan(keys)) < len(keys):
            indices.append(index)

    def renumbered(p: _Prepared) -> _Prepared:
        moves = {new: old for new, old in enumerate(indices) if old in p.keys}
        steps = {new: p.tokens.other_steps[old] for new, old in moves.items()}
        keys = {new: p.keys[old] for new, old in moves.items()}
        return p._replace(tokens=replace(p.tokens, other_steps=steps), keys=keys)

    return [wanted[index] for index in indices], list(map(renumbered, prepared))


def _store(
    batches: Iterable[Mapping[int, list[Floats]]],
    prepared: Sequence[_Prepared],
    wanted: Sequence[FeatureTarget],
) -> None:
    for batch in batches:
        for index, target in reversed(list(enumerate(wanted))):  # this job's own goes last
            found = [(prepared[i], features[index]) for i, features in batch.items()]
            if rows := {
                p.keys[index]: _row(p.tokens.other_steps[index], features, p.n_windows)
                for p, features in found
                if index in p.keys
            }:
                target.namespace.put(rows)


def _row(step_sizes: Ints, features: Floats, n_windows: int) -> Arrays:
    return {
        "step_sizes": step_sizes.astype(np.int32),
        "features": features,
        "n_windows": np.array([n_windows], np.int32),
    }

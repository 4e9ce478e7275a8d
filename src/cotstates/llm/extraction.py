"""Run the model over traces, and reduce their activations to the embeddings' features.

One pass serves several extractors. A trace that is longer than the model's window is read in
overlapping windows, so that only one window's activations are held at a time.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from cotstates.arrays import Floats, Ints
from cotstates.embedding.base import ActivationBatch, Extractor, TraceWindow
from cotstates.errors import require
from cotstates.llm.activations import hidden_states, logits_of
from cotstates.llm.architectures import BATCHED, max_batched_length
from cotstates.llm.backend import CapturedActivations
from cotstates.llm.batches import can_page
from cotstates.llm.devices import forward_budget, in_batches
from cotstates.llm.loading import context_length
from cotstates.llm.shared_prefix import read_with_shared_prefix, shared_length
from cotstates.llm.tokens import TokenisedTrace

DEFAULT_WINDOW = 8192
Extractors = Sequence[tuple[int, Extractor]]
"""Each extractor, with the index of its layer."""
ActivationsOf = Callable[[Sequence["Window"]], Sequence[Mapping[int, Tensor]]]
"""A window of each trace -> for each, layer -> (n_tokens, d) of the prompt and that window."""


@dataclass(frozen=True)
class Window:
    """Response tokens `start:stop` are read after the prompt; those from `new` on are counted."""

    start: int
    new: int
    stop: int


def extract(
    network: PreTrainedModel,
    traces: Sequence[TokenisedTrace],
    extractors: Extractors,
    *,
    window: int,
    batch_tokens: int | None = None,
    advance: Callable[[int], None] = lambda n_tokens: None,
) -> Iterator[dict[int, list[Floats]]]:
    """Run every extractor in one pass over traces that each have a token.

    Yields a batch at a time: trace index -> for each extractor, a row for each step with tokens.
    """
    budget = forward_budget(network.device, batch_tokens)
    # A trace that needs several windows claims the whole budget, so is a batch of its own.
    lengths = [len(trace.prompt) + len(trace.response) for trace in traces]
    lengths = [length if length <= window else max(window, budget) for length in lengths]

    def work(batch: list[int]) -> list[list[Floats]]:
        return _extract_batch(network, [traces[i] for i in batch], extractors, window, advance)

    alone_above = max_batched_length(network.config.to_dict(), "extraction")
    for batch, results in in_batches(lengths, budget, work, alone_above):
        yield dict(zip(batch, results, strict=True))


def extract_captured(
    network: PreTrainedModel,
    captured: Sequence[CapturedActivations],
    traces: Sequence[TokenisedTrace],
    extractors: Extractors,
) -> Iterator[dict[int, list[Floats]]]:
    """As `extract`, with no pass of the model, for traces that `matches_trace` accepts."""
    lengths = [len(trace.prompt) + len(trace.response) for trace in traces]

    def work(batch: list[int]) -> list[list[Floats]]:
        activations = [
            {n: captured[i].activations[n][: lengths[i]] for n, _ in extractors} for i in batch
        ]
        some = [traces[i] for i in batch]
        return _reduce(network, some, extractors, max(lengths), lambda _: activations)

    budget = forward_budget(network.device)
    for batch, results in in_batches(lengths, budget, work):
        yield dict(zip(batch, results, strict=True))


def matches_trace(
    captured: CapturedActivations, trace: TokenisedTrace, extractors: Extractors, window: int
) -> bool:
    """Whether the activations captured in generation are those that `extract` would compute."""
    ids = [*trace.prompt.tolist(), *trace.response.tolist()]
    has_layers = all(layer in captured.activations for layer, _ in extractors)
    return has_layers and len(ids) <= window and ids == captured.ids[: len(ids)]


def window_size(wanted: int | None, config: PreTrainedConfig) -> int:
    """The most tokens to read at once, for `model.window`."""
    context = context_length(config)
    if wanted is None:
        return min(context or DEFAULT_WINDOW, DEFAULT_WINDOW)
    require(
        context is None or wanted <= context,
        f"model.window={wanted} is more than the model's context, {context}",
    )
    return wanted


def with_context_that_fits(trace: TokenisedTrace, size: int) -> TokenisedTrace:
    """Drop the earliest context that crowds the steps out, down to a window's usual overlap."""
    head = len(trace.prompt) - trace.n_context
    room = size - head
    n_kept = max(room - len(trace.response), room // 4, 0)
    if n_kept >= trace.n_context:
        return trace
    prompt = np.delete(trace.prompt, slice(head, len(trace.prompt) - n_kept))
    return replace(trace, prompt=prompt, n_context=n_kept)


def windows(trace: TokenisedTrace, size: int) -> list[Window]:
    """Cut a trace into windows. Each repeats the prompt and a quarter of the window before it."""
    length, room = len(trace.response), size - len(trace.prompt)
    if length <= max(room, 0):
        return [Window(0, 0, length)]
    require(
        room >= size // 8,
        f"a prompt of {len(trace.prompt)} tokens leaves too little of model.window={size} for "
        "its response; raise model.window or use a reader with a longer context",
    )
    found = [Window(0, 0, room)]
    while (done := found[-1].stop) < length:
        start = done - room // 4
        found.append(Window(start, done, min(start + room, length)))
    return found


def _extract_batch(
    network: PreTrainedModel,
    traces: list[TokenisedTrace],
    extractors: Extractors,
    window: int,
    advance: Callable[[int], None],
) -> list[list[Floats]]:
    def activations_of(spans: Sequence[Window]) -> list[dict[int, Tensor]]:
        rows = [
            np.concatenate([trace.prompt, trace.response[span.start : span.stop]])
            for trace, span in zip(traces, spans, strict=True)
        ]
        activations = read_rows(network, rows, {layer for layer, _ in extractors})
        advance(sum(span.stop - span.new for span in spans))
        return activations

    return _reduce(network, traces, extractors, window, activations_of)


@torch.inference_mode()
def _reduce(
    network: PreTrainedModel,
    traces: list[TokenisedTrace],
    extractors: Extractors,
    window: int,
    activations_of: ActivationsOf,
) -> list[list[Floats]]:
    """Feed each window's activations to the reducers: for each trace, each extractor's rows."""
    steps, last_rows, reducers = [], [], []
    for index, (_, extractor) in enumerate(extractors):
        sizes = [trace.other_steps.get(index, trace.step_sizes) for trace in traces]
        steps.append([each[each > 0] for each in sizes])
        rows_of = extractor.n_rows
        n_rows = [rows_of(int(each.sum())) if rows_of else len(each) for each in steps[-1]]
        last_rows.append(np.cumsum(n_rows))
        reducers.append(extractor.reducer(sum(n_rows)))

    for spans in zip(*(windows(trace, window) for trace in traces), strict=True):
        captured = list(zip(traces, spans, activations_of(spans), strict=True))
        for (layer, _), reducer, step_sizes in zip(extractors, reducers, steps, strict=True):
            trace_windows = [
                _trace_window(trace, span, activations[layer])
                for trace, span, activations in captured
            ]
            counted = torch.cat([w.activations[-len(w.new_ids) :] for w in trace_windows])
            require(
                counted.sum(dtype=torch.float32).isfinite(),
                f"The model's activations at layer {layer} hold NaN or infinity; "
                "try model.dtype=float32",
            )
            reducer.add(
                ActivationBatch(
                    activations=counted,
                    trace_windows=trace_windows,
                    logits_of=partial(logits_of, network),
                    **_segments(step_sizes, spans),
                )
            )

    split = [np.split(r.result(), rows[:-1]) for r, rows in zip(reducers, last_rows, strict=True)]
    return [list(results) for results in zip(*split, strict=True)]


def _trace_window(trace: TokenisedTrace, span: Window, activations: Tensor) -> TraceWindow:
    digits = np.zeros(len(trace.response), bool) if trace.is_digit is None else trace.is_digit
    new = slice(span.new, span.stop)
    return TraceWindow(activations, len(trace.prompt), trace.response[new], digits[new])


def read_rows(
    network: PreTrainedModel, rows: Sequence[Ints], layers: Collection[int]
) -> list[dict[int, Tensor]]:
    """For each row of token ids, layer -> (n_tokens, d)."""
    if n_shared := shared_length(network, rows):
        return read_with_shared_prefix(network, rows, n_shared, layers)
    if _needs_blocks(network, max(map(len, rows))):
        return [read_with_shared_prefix(network, [row], len(row) - 1, layers)[0] for row in rows]
    found = hidden_states(network, padded(rows, network.device), layers)
    return [{n: x[i, : len(row)] for n, x in found.items()} for i, row in enumerate(rows)]


def _needs_blocks(network: PreTrainedModel, length: int) -> bool:
    """Whether the model's own attention would hold a score for every pair of so many tokens."""
    is_quadratic = network.config.get_text_config()._attn_implementation == "eager" or (
        network.device.type != "cpu" and network.dtype == torch.float32  # no flash kernel takes it
    )
    if length <= DEFAULT_WINDOW or not is_quadratic:
        return False
    config = network.config.to_dict()
    return all(length <= max_batched_length(config, task) for task in BATCHED) and can_page(network)


def padded(rows: Sequence[Ints], device: torch.device) -> Tensor:
    """(batch, length) ids, padded on the right."""
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for line, row in zip(ids, rows, strict=True):
        line[: len(row)] = row
    return torch.as_tensor(ids, device=device)


def _segments(step_sizes: list[Ints], spans: Sequence[Window]) -> dict[str, Any]:
    """The part of each step that falls among its window's counted tokens; see `ActivationBatch`."""
    stops = np.concatenate([np.cumsum(sizes) for sizes in step_sizes])
    starts = stops - np.concatenate(step_sizes)
    n_steps = [len(sizes) for sizes in step_sizes]
    first = np.maximum(starts, np.repeat([span.new for span in spans], n_steps))
    last = np.minimum(stops, np.repeat([span.stop for span in spans], n_steps))
    rows = np.flatnonzero(last > first)
    return {
        "sizes": (last - first)[rows],
        "rows": rows,
        "step_offsets": (first - starts)[rows],
        "trace_offsets": first[rows],
    }

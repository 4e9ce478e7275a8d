"""Generate responses with a local model. The sampling is the caller's, never the checkpoint's."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from math import inf
from typing import NamedTuple

import numpy as np
from transformers import PreTrainedModel, TokenizersBackend

from cotstates.arrays import Ints
from cotstates.errors import require
from cotstates.llm.architectures import max_batched_length
from cotstates.llm.backend import (
    Advance,
    CapturedActivations,
    Completion,
    FailedRequest,
    Reply,
    Request,
    SteeringVector,
    Unfinished,
)
from cotstates.llm.batches import Row, batch_for
from cotstates.llm.decode import Decoder, decode_with_generate
from cotstates.llm.estimate import announce_time
from cotstates.llm.kv_cache import tokens_that_fit
from cotstates.llm.loading import context_length
from cotstates.llm.sampling import Sampler
from cotstates.llm.settings import Chat, Generation
from cotstates.llm.tokens import decode, encode, render_prompt, response_tokens
from cotstates.traces.thinking import begins_thinking, closed_before

log = logging.getLogger(__name__)

_END_OF_TURN = {
    "<|im_end|>", "<|eot_id|>", "<|end|>", "<|endoftext|>", "<|end_of_text|>", "<end_of_turn>"
}  # fmt: skip
SECONDS_AT_RISK = 30
"""How often replies are handed over, with what is written of the unfinished ones."""
WORTH_KEEPING = 64
"""Tokens that an unfinished reply must have gained since it was last handed over."""


class ModelInput(NamedTuple):
    """A request as tokens: the prompt, and as much of the response as is given."""

    ids: list[int]
    opening: list[int]
    """The last of `ids`, if the completion includes them."""
    resumed_at: int = 0


def generate(
    network: PreTrainedModel,
    tokenizer: TokenizersBackend,
    requests: Sequence[Request],
    settings: Generation,
    *,
    repetition_penalty: float = 1.0,
    chat: Chat = Chat(),
    batch_tokens: int | None = None,
    layers: Collection[int] = (),
    steering: SteeringVector | None = None,
    advance: Advance = lambda *_: None,
    announce: bool = False,
) -> Iterator[Mapping[int, Reply]]:
    """Yield a few at a time: request index -> reply, with the activations at `layers`.

    With `announce`, first log how long they may take.
    """
    sampling, config = settings.sampling(), network.config.to_dict()
    inputs = model_inputs(tokenizer, requests, chat)
    context = context_length(network.config) or inf

    def text_of(index: int, written: Ints) -> str:
        ids, opening, _ = inputs[index]
        if requests[index].prefix:
            return text_after(tokenizer, ids, written.tolist())
        return decode(tokenizer, opening + written.tolist())

    def row_of(index: int) -> Row:
        request, ids, until = requests[index], inputs[index].ids, requests[index].until
        return Row(
            ids=np.array([*ids, *request.written], np.int64),
            n_prompt=len(ids),
            limit=int(min(request.max_new_tokens or sampling.max_new_tokens, context - len(ids))),
            seed=request.seed,
            steering=request.steering or steering,
            is_enough=(lambda written: until(text_of(index, written))) if until else None,
        )

    def reply(row: Row) -> Reply:
        if not row.is_done:
            return Unfinished(row.written.tolist())
        activations, row.activations, index = row.activations, {}, indices[row]
        return Completion(
            text=text_of(index, row.written),
            truncated=not row.has_stopped,
            token_ids=tuple(inputs[index].opening + row.written.tolist()),
            resumed_at=inputs[index].resumed_at,
            captured=CapturedActivations(row.ids.tolist(), activations) if activations else None,
        )

    indices = {row_of(index): index for index in _in_order(requests, inputs)}
    too_long: dict[int, Reply] = {}
    for row in (row for row in indices if row.limit < 1):
        cause = f"A prompt of {row.n_prompt} tokens does not fit the model's context of {context}"
        require(requests[indices[row]].prefix, cause)  # a trace may well have filled the context
        too_long[indices[row]] = FailedRequest(cause)
    rows = [row for row in indices if row.limit >= 1]

    longest = max((row.n_prompt + row.limit for row in rows), default=0)
    alone_above = max_batched_length(config, "generation")
    has_hooks = longest <= max_batched_length(config, "extraction")
    require(
        (has_hooks and longest <= alone_above) or not any(row.steering for row in rows),
        f"A {network.config.model_type} model cannot be steered at this length, since only its "
        "own `generate` runs it",
    )
    sampler = Sampler(sampling, len(tokenizer), repetition_penalty)
    stop_ids = stop_tokens(network, tokenizer)
    if together := [row for row in rows if row.n_prompt + row.limit <= alone_above]:
        batch = batch_for(network, layers if has_hooks else ())
        budget = batch_tokens or tokens_that_fit(network)
        decoder = Decoder(
            network, batch, together, sampler=sampler, stop_ids=stop_ids, budget=budget
        )
        if announce:
            announce_time(network, decoder, budget)
        for some in _a_few_at_a_time(decoder, budget // 2, advance):
            yield {indices[row]: reply(row) for row in some}
    if announce and alone_above and len(together) < len(rows):
        log.info(
            f"This model's positions change beyond {alone_above:,} tokens, so traces that may grow "
            "longer are written one at a time, and the one under way is lost if the run is stopped."
        )
    for row in (row for row in rows if not row.is_done):
        decode_with_generate(network, row, sampler=sampler, stop_ids=stop_ids)
        advance(1)
        yield {indices[row]: reply(row)}
    if too_long:
        advance(len(too_long))
        yield too_long


def model_inputs(
    tokenizer: TokenizersBackend, requests: Sequence[Request], chat: Chat
) -> list[ModelInput]:
    """Tokenise requests. A prefix keeps its trace's own tokens, so it ends at a token's edge."""
    rendered = cache(partial(render_prompt, tokenizer, chat=chat))
    tokens_of = cache(partial(response_tokens, tokenizer))

    def input_of(request: Request) -> ModelInput:
        prompt, think = rendered(request.prompt)
        if request.prefix is None:
            # A template's `<think>` or the like joins the response, to show where thinking begins.
            text = request.start if begins_thinking(request.start) else think + request.start
            opening = encode(tokenizer, text)
            return ModelInput(encode(tokenizer, prompt) + opening, opening)
        trace, end, cue = request.prefix
        think = "" if begins_thinking(trace.response) else think
        ids, ends = tokens_of(trace)
        n_tokens = int(np.searchsorted(np.maximum(ends, 1), end, side="right"))
        if cue and think:  # a response that was cut off may have no tag to show that it is open
            text = think + trace.response[:end] + cue
            cue = closed_before(cue, text, len(text))
        given = encode(tokenizer, prompt + think) + ids[:n_tokens] + encode(tokenizer, cue)
        return ModelInput(given, [], int(ends[n_tokens - 1]) if n_tokens else 0)

    return list(map(input_of, requests))


def stop_tokens(network: PreTrainedModel, tokenizer: TokenizersBackend) -> set[int]:
    """Every id that ends a turn; some checkpoints list only the end of the text."""
    listed = network.generation_config.eos_token_id
    vocabulary = tokenizer.get_added_vocab()
    added = [vocabulary[token] for token in ends_of_turn(vocabulary, network.config.model_type)]
    ids = {*(listed if isinstance(listed, list) else [listed]), tokenizer.eos_token_id, *added}
    return ids - {None}


def ends_of_turn(added: Collection[str], model_type: str) -> set[str]:
    """Those of a tokenizer's added tokens that end the model's turn."""
    # `<|end|>` ends a turn in Phi, but in gpt-oss only a channel: the answer comes after it.
    has_channels = (
        "<|channel|>" in added or "<|return|>" in added or model_type in ("gpt_oss", "solar_open")
    )
    return _END_OF_TURN.intersection(added) - ({"<|end|>"} if has_channels else set())


def text_after(tokenizer: TokenizersBackend, before: list[int], new: list[int]) -> str:
    """The text of `new` after `before`. Decoded alone, it could lose a leading space."""
    context = decode(tokenizer, before[-8:])
    whole = decode(tokenizer, before[-8:] + new)
    return whole[len(context) :] if whole.startswith(context) else decode(tokenizer, new)


def _in_order(requests: Sequence[Request], inputs: Sequence[ModelInput]) -> list[int]:
    """Requests that begin alike become neighbours, with the longest first."""
    ranks: dict[str | None, int] = {}

    def key(index: int) -> tuple[int, ...]:
        request = requests[index]
        shared = request.prompt, request.prefix.trace.response if request.prefix else None
        return *(ranks.setdefault(text, len(ranks)) for text in shared), -len(inputs[index].ids)

    return sorted(range(len(requests)), key=key)


def _a_few_at_a_time(decoder: Decoder, most_tokens: int, advance: Advance) -> Iterator[list[Row]]:
    """Run to the end. Each yield costs a file, so finished rows wait for others, or for a while."""
    ended: list[Row] = []
    n_kept = {row: len(row.ids) for row in decoder.waiting}
    last_yield, last_estimate, total = time.monotonic(), -inf, 0
    while decoder.running or decoder.waiting:
        ended += (new := decoder.step())
        now, is_last = time.monotonic(), not (decoder.running or decoder.waiting)
        if is_last or now - last_estimate >= 1:
            last_estimate = now
            total = decoder.n_tokens_run + (0 if is_last else decoder.tokens_left())
        advance(len(new), (decoder.n_tokens_run, max(total, decoder.n_tokens_run)))
        is_due = now - last_yield >= SECONDS_AT_RISK
        if is_last or is_due or sum(len(row.ids) for row in ended) > most_tokens:
            going = [row for row in decoder.running if is_due and not row.is_done]
            grown = [row for row in going if len(row.ids) - n_kept[row] >= WORTH_KEEPING]
            n_kept |= {row: len(row.ids) for row in grown}
            if ended or grown:
                yield ended + grown
            ended, last_yield = [], time.monotonic() if is_due else last_yield

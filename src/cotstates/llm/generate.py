"""Write responses with a local model. None of the checkpoint's own sampling settings apply."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import (
    PreTrainedConfig,
    PreTrainedModel,
    RepetitionPenaltyLogitsProcessor,
    TokenizersBackend,
)

from cotstates.errors import require
from cotstates.llm.architectures import longest_batched
from cotstates.llm.batches import in_batches
from cotstates.llm.decode import Choose, Written, decode_batch
from cotstates.llm.kv_cache import tokens_that_fit
from cotstates.llm.loading import context_length
from cotstates.llm.own_generate import decode_alone
from cotstates.llm.settings import Chat, Generation
from cotstates.llm.starts import starts_of, text_after
from cotstates.llm.tokens import decode
from cotstates.llm.turns import ends_of_turn
from cotstates.llm.writer import Advance, Completion, Kept, Push, Request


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
    push: Push | None = None,
    advance: Advance = lambda n_finished: None,
) -> Iterator[dict[int, Completion]]:
    """Yield a batch at a time: request index -> completion, with the states at `layers`."""
    starts = starts_of(tokenizer, requests, chat)
    prompts = [start.ids for start in starts]
    limits = [_limit(len(prompt), settings.max_new_tokens, network.config) for prompt in prompts]
    stop_ids = stop_tokens(network, tokenizer)
    longest_response = max(limits, default=0)
    lengths = [len(prompt) + longest_response for prompt in prompts]
    alone_above = longest_batched(network.config.to_dict(), "writing")
    hooked_up_to = longest_batched(network.config.to_dict(), "reading")
    if hooked_up_to < max(lengths, default=0):
        layers = ()  # hooks do not find this architecture's states
    require(
        push is None or max(lengths, default=0) <= min(alone_above, hooked_up_to),
        f"A {network.config.model_type} model cannot be steered at this length, since only its "
        "own `generate` writes with it",
    )

    def work(batch: list[int]) -> list[Written]:
        choose = _chooser(settings, [requests[i].seed for i in batch], len(tokenizer))
        if repetition_penalty != 1:
            choose = _penalised(choose, [prompts[i] for i in batch], repetition_penalty)
        choose = _unless_overflowed(choose)
        if lengths[first := batch[0]] > alone_above:
            written = decode_alone(
                network, prompts[first], limit=limits[first], stop_ids=stop_ids, choose=choose
            )
            advance(1)
            return [Written(written, {})]
        return decode_batch(
            network,
            [prompts[i] for i in batch],
            limits=[limits[i] for i in batch],
            stop_ids=stop_ids,
            choose=choose,
            layers=layers,
            push=push,
            advance=advance,
        )

    def completion(index: int, written: Written) -> Completion:
        has_ended = written.tokens[-1] in stop_ids
        new = written.tokens[:-1] if has_ended else written.tokens
        ids, opening, resumed_at = starts[index]
        is_resumed = requests[index].resume is not None
        return Completion(
            text=text_after(tokenizer, ids, new)
            if is_resumed
            else decode(tokenizer, opening + new),
            truncated=not has_ended,
            token_ids=tuple(opening + new),
            resumed_at=resumed_at,
            kept=Kept(ids + new, written.states) if written.states else None,
        )

    budget = batch_tokens or (tokens_that_fit(network) if alone_above else 1)
    families = [request.prompt for request in requests]
    for batch, written in in_batches(lengths, budget, work, alone_above, families):
        yield {index: completion(index, ids) for index, ids in zip(batch, written, strict=True)}


def stop_tokens(network: PreTrainedModel, tokenizer: TokenizersBackend) -> set[int]:
    """Every id that ends a turn; some checkpoints list only the end of the text."""
    listed = network.generation_config.eos_token_id
    vocabulary = tokenizer.get_added_vocab()
    added = [vocabulary[token] for token in ends_of_turn(vocabulary, network.config.model_type)]
    ids = {*(listed if isinstance(listed, list) else [listed]), tokenizer.eos_token_id, *added}
    return ids - {None}


def _limit(prompt_length: int, max_new_tokens: int, config: PreTrainedConfig) -> int:
    context = context_length(config) or prompt_length + max_new_tokens
    require(
        prompt_length < context,
        f"A prompt of {prompt_length} tokens does not fit the model's context of {context}",
    )
    return min(max_new_tokens, context - prompt_length)


def _chooser(settings: Generation, seeds: list[int], vocabulary: int) -> Choose:
    # Some models have more logits than their tokenizer has tokens.
    if settings.temperature == 0:
        return lambda logits, rows: logits[:, :vocabulary].max(dim=-1).indices
    streams = [np.random.default_rng(seed) for seed in seeds]

    def choose(logits: Tensor, rows: list[int]) -> Tensor:
        draws = torch.tensor([streams[row].random() for row in rows], device=logits.device)
        return sample(logits[:, :vocabulary], draws, settings.temperature, settings.top_p)

    return choose


def _unless_overflowed(choose: Choose) -> Choose:
    def checked(logits: Tensor, rows: list[int]) -> Tensor:
        require(not logits[:, 0].isnan().any(), "The model gave NaN; try model.dtype=float32")
        return choose(logits, rows)

    return checked


def _penalised(choose: Choose, prompts: list[list[int]], penalty: float) -> Choose:
    """Discourage the tokens that a row's prompt or response already holds."""
    penalise = RepetitionPenaltyLogitsProcessor(penalty)
    width = max(map(len, prompts))
    seen = torch.tensor([prompt + prompt[:1] * (width - len(prompt)) for prompt in prompts])

    def penalised(logits: Tensor, rows: list[int]) -> Tensor:
        nonlocal seen
        seen = seen.to(logits.device)
        tokens = choose(penalise(seen[rows], logits.float()), rows)
        seen = torch.cat([seen, seen[:, :1]], dim=1)
        seen[rows, -1] = tokens
        return tokens

    return penalised


def sample(logits: Tensor, draws: Tensor, temperature: float, top_p: float) -> Tensor:
    """Invert each row's distribution at its uniform draw: (n, vocabulary), (n,) -> (n,)."""
    probabilities = (logits.float() / temperature).softmax(dim=-1)
    if top_p < 1:
        ranked = probabilities.sort(dim=-1, descending=True).values
        n_more = (ranked.cumsum(dim=-1) < top_p).sum(dim=-1, keepdim=True)
        least = ranked.gather(-1, n_more.clamp_max(ranked.shape[-1] - 1))
        probabilities = probabilities * (probabilities >= least)
    cumulative = probabilities.cumsum(dim=-1)
    targets = draws[:, None].clamp_min(1e-12) * cumulative[:, -1:]
    return (cumulative < targets).sum(dim=-1)

"""The decoding loop, with continuous batching (Yu et al., 2022).

Unlike transformers' `generate`, it gives a finished row's place to the next, reads a prefix that
several prompts share only once, and can capture and steer activations. When few rows are left, a
pass has room to check drafts of their next tokens too, which changes none of them.
"""

import gc
from collections import deque
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel

from cotstates.arrays import Ints
from cotstates.errors import CotstatesError
from cotstates.llm.batches import Feed, PaddedBatch, PagedBatch, Row
from cotstates.llm.devices import forward_budget, is_out_of_memory, most_rows, spare_tokens
from cotstates.llm.kernels import without_cudnn
from cotstates.llm.sampling import Choice, Sampler, draft

USUAL_TOKENS = 2000
"""The guess at a response's length until some have ended; at most half the limit."""
A_LINE = 12
"""The same for a row that ends once it has said enough, as a forced answer does."""
WORTH_WAITING_FOR = 16
"""A row waits for another to read their common prefix, if so many of its tokens are unread."""


class Decoder:
    """Runs rows in their order, as many at a time as `budget` tokens of keys and values allow.

    Rows that share a prefix should be neighbours, with the longest first.
    """

    def __init__(
        self,
        network: PreTrainedModel,
        batch: PagedBatch | PaddedBatch,
        rows: Iterable[Row],
        *,
        sampler: Sampler,
        stop_ids: Collection[int],
        budget: int,
    ) -> None:
        self._device, self._batch, self._budget = network.device, batch, budget
        self._sampler, self._stop_ids = sampler, stop_ids
        self.waiting, self.running = deque(rows), list[Row]()
        self._ended: list[Row] = []  # which still hold their keys, for the next row to take
        self._n_ended = self._their_tokens = self.n_tokens_run = 0
        before = [None, *self.waiting]
        self._n_shared = {
            row: _common(row, other) for row, other in zip(self.waiting, before, strict=False)
        }

    @torch.inference_mode()
    def step(self) -> list[Row]:
        """One pass of the model. Returns the rows that it finished."""
        try:
            self._evict()
            self._admit()
            feeds = self._feeds()
            self._write(feeds, self._batch.run(feeds))
            ended = [row for row in self.running if row.is_done and not self._has_to_read(row)]
            for row in ended:
                row.activations = {} if row.steering else self._batch.activations(row)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if len(self.running) == 1 and self._budget == 1:
                raise CotstatesError(
                    f"Out of memory on a single trace of {len(self.running[0].ids)} tokens. Lower "
                    "generation.max_new_tokens, or set model.dtype=bfloat16 or float16."
                ) from error
        else:
            self._ended, self.running = ended, [row for row in self.running if row not in ended]
            self._n_ended += len(ended)
            self._their_tokens += sum(len(row.written) for row in ended)
            return ended
        self._start_again_smaller()  # only out here has the traceback let go of the pass's tensors
        return []

    def tokens_left(self) -> int:
        """About how many tokens are yet to be read or written."""
        usual = self.usual_tokens()
        left = sum(_planned(row, usual) - row.n_read for row in self.running)
        is_shared = isinstance(self._batch, PagedBatch)
        return left + sum(
            _planned(row, usual) - is_shared * self._n_shared[row] for row in self.waiting
        )

    def usual_tokens(self) -> float:
        """The mean response, counting those that have outgrown it, since short ones end first."""
        first = (self.running or self.waiting)[0]
        guess = min(A_LINE if first.is_enough else USUAL_TOKENS, first.limit / 2)
        total, n_rows = guess + self._their_tokens, 1 + self._n_ended
        longer = [n for row in self.running if (n := 1.5 * len(row.written)) > total / n_rows]
        return (total + sum(longer)) / (n_rows + len(longer))

    def _evict(self) -> None:
        """Rows that outgrow the budget send back the shortest, which is the least to read again."""
        while len(self.running) > 1 and not self._fit([len(row.ids) for row in self.running]):
            row = min(self.running, key=lambda row: row.n_read)
            self.running.remove(row)
            self._batch.release([row])
            row.n_read = 0
            self.waiting.appendleft(row)

    def _admit(self) -> None:
        """Start rows while there is room for what they are likely to write."""
        is_open = isinstance(self._batch, PagedBatch) or not self.running
        usual = self.usual_tokens()
        planned = [_planned(row, usual) for row in self.running]
        while is_open and self.waiting and len(self.running) < most_rows(self._device):
            planned.append(_planned(self.waiting[0], usual))
            if (self.running and not self._fit(planned)) or not self._start_next():
                break
        self._release_ended()

    def _start_next(self) -> bool:
        """Start a row from the longest prefix that is cached, unless a longer one soon will be."""
        row, batch = self.waiting[0], self._batch
        shared = {other: _common(row, other) for other in [*self._ended, *self.running]}
        donor = max(shared, key=lambda other: min(shared[other], other.n_read), default=None)
        if donor and isinstance(batch, PagedBatch):
            n_ready = min(shared[donor], donor.n_read)
            if max(shared.values()) - n_ready >= WORTH_WAITING_FOR:
                return False
            if donor in self._ended:
                batch.cache.hand_over(donor, row, n_ready)
            elif n_ready:
                self._release_ended()
                batch.cache.copy(donor, row, n_ready)
            row.n_read = n_ready
        self._release_ended()
        self.running.append(self.waiting.popleft())
        return True

    def _release_ended(self) -> None:
        if self._ended:
            self._batch.release(self._ended)
            self._ended = []

    def _feeds(self) -> list[Feed]:
        """A token and perhaps a draft for each row that is writing, then parts of prompts."""
        if isinstance(self._batch, PaddedBatch):
            return [Feed(row, row.ids[row.n_read :], 1) for row in self.running]
        writing = [r for r in self.running if len(r.ids) - r.n_read == 1 and not r.is_done]
        spare = spare_tokens(self._device, len(writing)) if len(writing) == len(self.running) else 0
        feeds = []
        for row in writing:
            most = min(spare, row.limit - len(row.written) - 1)
            ids = np.append(row.ids[-1:], draft(row.ids, most)) if most else row.ids[-1:]
            spare -= len(ids) - 1
            feeds.append(Feed(row, ids, len(ids)))
        room = max(1, min(self._budget, forward_budget(self._device) // 4))
        for row in self.running:
            if room and row not in writing and len(ids := row.ids[row.n_read :][:room]):
                is_last = row.n_read + len(ids) == len(row.ids) and not row.is_done
                feeds.append(Feed(row, ids, int(is_last)))
                room -= len(ids)
        return feeds

    def _write(self, feeds: list[Feed], logits: Tensor) -> None:
        """Choose the tokens. A row goes on through its draft for as long as that was right."""
        choices = [
            Choice(np.append(row.ids, ids[1 : n + 1]), len(row.written) + n, row.seed)
            for row, ids, n_logits in feeds
            for n in range(n_logits)
        ]
        tokens = self._sampler.choose(logits, choices) if choices else []
        for row, ids, n_logits in feeds:
            own, tokens, n_before = tokens[:n_logits], tokens[n_logits:], row.n_read
            row.n_read += len(ids) - n_logits
            for token, fed_next in zip(own, [*ids[1:n_logits], None], strict=False):
                row.n_read += 1
                _add(row, token, self._stop_ids)
                if row.is_done or token != fed_next:
                    break
            self.n_tokens_run += row.n_read - n_before

    def _has_to_read(self, row: Row) -> bool:
        """A row that is cut off goes round once more, for the activations of its last token."""
        return bool(self._batch.layers) and not row.steering and row.n_read < len(row.ids)

    def _fit(self, lengths: list[int]) -> bool:
        return self._batch.size(lengths) <= self._budget

    def _start_again_smaller(self) -> None:
        held = self._batch.size([len(row.ids) for row in self.running])
        self._budget = max(1, min(self._budget, held) // 2) if len(self.running) > 1 else 1
        for row in self.running:
            row.n_read, row.activations = 0, {}
        self.waiting.extendleft(reversed(self.running))
        self.running, self._ended = [], []
        self._batch.clear()
        gc.collect()
        torch.cuda.empty_cache()


@torch.inference_mode()
def decode_with_generate(
    network: Any, row: Row, *, sampler: Sampler, stop_ids: Collection[int]
) -> None:
    """Finish one row with the model's own `generate`, where the loop does not support it."""

    def only_the_chosen(_: Tensor, logits: Tensor) -> Tensor:
        (token,) = sampler.choose(logits, [Choice(row.ids, len(row.written), row.seed)])
        _add(row, token, stop_ids)
        allowed = torch.full_like(logits, -torch.inf)
        allowed[0, token] = 0
        return allowed

    def is_done(ids: Tensor, *_: Any, **__: Any) -> Tensor:
        return ids.new_tensor([row.is_done]).bool()

    ids = torch.as_tensor(row.ids[None], device=network.device).long()
    # `generate` takes whatever a call leaves unset from the checkpoint's settings.
    checkpoints, network.generation_config = network.generation_config, GenerationConfig()
    try:
        with without_cudnn():
            network.generate(
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                do_sample=False,
                max_new_tokens=row.limit - len(row.written),
                eos_token_id=sorted(stop_ids) or None,
                pad_token_id=min(stop_ids, default=0),
                logits_processor=LogitsProcessorList([only_the_chosen]),
                stopping_criteria=[is_done],
            )
    except Exception as error:  # each architecture fails in a way of its own
        if isinstance(error, CotstatesError) or is_out_of_memory(error):
            raise
        kind = network.config.model_type
        raise CotstatesError(
            f"transformers cannot generate with this {kind} model: {error}"
        ) from error
    finally:
        network.generation_config = checkpoints


def _add(row: Row, token: int, stop_ids: Collection[int]) -> None:
    if row.is_done:
        return
    if token in stop_ids:
        row.is_done = row.has_stopped = True
        return
    row.ids = np.append(row.ids, token)
    is_enough = row.is_enough is not None and row.is_enough(row.written)
    row.is_done = is_enough or len(row.written) == row.limit


def _planned(row: Row, usual_tokens: float) -> int:
    """The length that a row is likely to reach."""
    return row.n_prompt + int(min(row.limit, max(usual_tokens, 1.5 * len(row.written))))


def _common(row: Row, other: Row | None) -> int:
    """The tokens of its prompt that a row can take from another: never the last, for its logits."""
    if other is None:
        return 0
    n_tokens = min(row.n_prompt - 1, other.n_prompt)
    differing: Ints = np.flatnonzero(row.ids[:n_tokens] != other.ids[:n_tokens])
    return int(differing[0]) if len(differing) else n_tokens

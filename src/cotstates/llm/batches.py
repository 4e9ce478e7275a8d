"""The rows that are decoded together, and the two ways to run the model on them."""

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache, PreTrainedModel
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from cotstates.arrays import Ints
from cotstates.llm.activations import capture_activations, steered
from cotstates.llm.architectures import NOT_PAGED
from cotstates.llm.backend import SteeringVector
from cotstates.llm.kernels import without_cudnn
from cotstates.llm.kv_cache import PagedCache
from cotstates.llm.paged_attention import Pass, Span, with_paged_attention


@dataclass(eq=False, kw_only=True)
class Row:
    """A response that is being generated."""

    ids: Ints
    """The prompt, then what has been written, without a stop token."""
    n_prompt: int
    limit: int
    """The most tokens to write."""
    seed: int = 0
    steering: SteeringVector | None = None
    is_enough: Callable[[Ints], bool] | None = None
    """Is given `written` after each token, and may end the row early."""
    n_read: int = 0
    """How many of `ids` have their keys and values in the batch."""
    is_done: bool = False
    has_stopped: bool = False
    """Whether the model itself ended it."""
    activations: dict[int, Tensor] = field(default_factory=dict)
    """Layer -> (len(ids), d), once it is done, if they were captured."""

    @property
    def written(self) -> Ints:
        return self.ids[self.n_prompt :]


class Feed(NamedTuple):
    """A row's tokens in one pass: those after `n_read`, and perhaps a draft of the next."""

    row: Row
    ids: Ints
    n_logits: int
    """After how many of the last ones a token is to be chosen."""


class PagedBatch:
    """Rows join and leave at any time, share prefixes, and hold only their own tokens."""

    def __init__(self, network: PreTrainedModel, layers: Collection[int] = ()) -> None:
        self._network, self.layers = network, layers
        self.cache = PagedCache()

    def size(self, lengths: Sequence[int]) -> int:
        """The tokens that rows of these lengths would hold."""
        return sum(lengths)

    def run(self, feeds: Sequence[Feed]) -> Tensor:
        """(n, vocabulary) the logits that the feeds want. Those that are writing come first."""
        spans = [Span(row, row.n_read, row.n_read + len(ids)) for row, ids, _ in feeds]
        paged = Pass(self.cache, spans, sum(len(ids) == n for _, ids, n in feeds))
        sizes = [len(feed.ids) for feed in feeds]
        stops = zip(feeds, np.cumsum(sizes), strict=True)
        wanted = [place for feed, stop in stops for place in range(stop - feed.n_logits, stop)]
        rows = np.repeat(np.arange(len(feeds)), sizes)[None]
        with (
            with_paged_attention(self._network),
            _steering(self._network, feeds, rows, paged.positions[None]),
            capture_activations(self._network, self.layers) as found,
        ):
            ids = np.concatenate([feed.ids for feed in feeds])[None]
            options = {"paged": paged, "use_cache": False}
            logits = _forward(self._network, ids, paged.positions[None], wanted or [0], options)
        for layer, activations in found.items():
            paged.store(layer, activations[0, :, None])
        return logits[0, : len(wanted)]

    def activations(self, row: Row) -> dict[int, Tensor]:
        """Layer -> (n_tokens, d) for all of a row's tokens."""
        return {n: self.cache.read(n, row, len(row.ids))[0] for n in self.layers}

    def release(self, rows: Collection[Row]) -> None:
        self.cache.release(rows)

    def clear(self) -> None:
        self.cache = PagedCache()


class PaddedBatch:
    """For recurrent layers and the like: the model's own cache, with rows that start together."""

    layers: Collection[int] = ()

    def __init__(self, network: PreTrainedModel) -> None:
        self._network = network
        self._rows: list[Row]
        self.clear()

    def size(self, lengths: Sequence[int]) -> int:
        """The tokens that rows of these lengths would hold."""
        return len(lengths) * max(lengths, default=0)

    def run(self, feeds: Sequence[Feed]) -> Tensor:
        """(n_rows, vocabulary), after all of each row's tokens at first, and then after one."""
        self._rows = [feed.row for feed in feeds]
        n_new = max(len(feed.ids) for feed in feeds)
        ids = np.stack([np.pad(feed.ids, (n_new - len(feed.ids), 0)) for feed in feeds])
        self._width += n_new
        lengths = np.array([feed.row.n_read + len(feed.ids) for feed in feeds])
        positions = np.arange(-self._width, 0) + lengths[:, None]  # below 0 in the padding
        accepted = inspect.signature(type(self._network).forward).parameters
        options = {
            "cache" if "cache" in accepted else "past_key_values": self._cache,
            "attention_mask": torch.as_tensor(positions >= 0, device=self._network.device),
            "use_cache": True,
        }
        new = positions[:, -n_new:].clip(min=0)
        with _steering(self._network, feeds, np.arange(len(feeds))[:, None], new):
            return _forward(self._network, ids, new, [n_new - 1], options)[:, 0]

    def activations(self, row: Row) -> dict[int, Tensor]:
        return {}

    def release(self, rows: Collection[Row]) -> None:
        kept = [place for place, row in enumerate(self._rows) if row not in rows]
        if not kept:
            self.clear()
        elif len(kept) < len(self._rows):
            self._cache.reorder_cache(torch.tensor(kept, device=self._network.device))
            self._rows = [self._rows[place] for place in kept]

    def clear(self) -> None:
        self._cache: Any = DynamicCache(config=self._network.config)
        self._rows = []
        self._width = 0


def batch_for(network: PreTrainedModel, layers: Collection[int]) -> PagedBatch | PaddedBatch:
    return PagedBatch(network, layers) if can_page(network) else PaddedBatch(network)


def can_page(network: PreTrainedModel) -> bool:
    """Pages suit a model that remembers nothing but keys and values."""
    kinds = set(map(type, DynamicCache(config=network.config).layers))
    return (
        kinds <= {DynamicLayer, DynamicSlidingWindowLayer}
        and network.is_backend_compatible()
        and network.config.get_text_config().model_type not in NOT_PAGED
    )


def _forward(
    network: PreTrainedModel, ids: Ints, positions: Ints, wanted: list[int], options: dict[str, Any]
) -> Tensor:
    """(batch, length) ids -> (batch, len(wanted), vocabulary) logits."""
    given, places, kept = (
        torch.as_tensor(each, device=network.device).long() for each in (ids, positions, wanted)
    )
    can_keep = "logits_to_keep" in inspect.signature(type(network).forward).parameters
    if can_keep:
        options = options | {"logits_to_keep": kept}
    with without_cudnn():
        logits: Tensor = network(input_ids=given, position_ids=places, **options).logits
    return logits if can_keep else logits[:, kept.to(logits.device)]


@contextmanager
def _steering(
    network: PreTrainedModel, feeds: Sequence[Feed], rows: Ints, positions: Ints
) -> Iterator[None]:
    """Add each row's vector at its written tokens. `rows` is the feed that each token is of."""
    is_written = positions >= np.array([feed.row.n_prompt for feed in feeds])[rows]
    vectors = [feed.row.steering for feed in feeds]
    with ExitStack() as hooks:
        for vector in {id(each): each for each in vectors if each}.values():
            has_it = np.array([each is vector for each in vectors])[rows]
            hooks.enter_context(steered(network, vector, torch.as_tensor(is_written & has_it)))
        yield

"""Attention for a pass whose tokens belong to many rows, of any lengths, with no padding.

Rows that are writing attend together, a page at a time, and the pages' softmaxes are then joined,
as in Flash-Decoding (Dao et al., 2023). So a layer takes the same few kernels however many rows
there are, and no key is copied. A row that is reading its prompt attends by itself.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from math import e, log2
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from cotstates.llm.kv_cache import PAGE, PagedCache

PAGED = "cotstates_paged"
QUERY_BLOCK = 256
MOST_SUMS = 12
"""With more queries for a page than this, BLAS is the faster after all."""


class Span(NamedTuple):
    """The tokens `start:stop` of a row, which a pass runs."""

    row: Hashable
    start: int
    stop: int


class Scoring(NamedTuple):
    """How a layer turns products of queries and keys into weights."""

    window: int | None
    """The tokens that a sliding window holds."""
    softcap: float | None
    """Gemma 2's bound on a score."""
    sinks: Tensor | None
    """(heads,) gpt-oss's scores for attending to nothing."""


class _Indices(NamedTuple):
    """Where a pass's tokens are. "Rows" are those that are writing, with up to w tokens each."""

    pages: Tensor  # (n_tokens,)
    offsets: Tensor  # (n_tokens,)
    queries: Tensor  # (n_rows, w) tokens of the pass; a row with fewer repeats its last
    is_query: Tensor  # the places in `queries`, flattened, that are no repeats
    owners: Tensor  # (n_pages,) rows
    distances: Tensor  # (n_pages, w, PAGE) from each key to each query; below 0 if it is unseen
    tables: Tensor  # the rows' pages, one row after another
    table_starts: Tensor  # (n_rows,)


class Pass:
    """One run of the model over spans, of which the first `n_writing` are a few tokens each."""

    def __init__(self, cache: PagedCache, spans: Sequence[Span], n_writing: int) -> None:
        self._cache, self._reading, self._calls = cache, spans[n_writing:], count()
        tables = [np.array(cache.reserve(span.row, span.stop)) for span in spans]
        places = [np.arange(span.start, span.stop) for span in spans]
        self.positions = np.concatenate(places)
        pages = [table[at // PAGE] for table, at in zip(tables, places, strict=True)]

        sizes = np.array([len(at) for at in places[:n_writing]], np.int64)
        columns = np.arange(sizes.max(initial=1))
        queries = (np.cumsum(sizes) - sizes)[:, None] + np.minimum(columns, sizes[:, None] - 1)
        owners = np.zeros(cache.n_pages, np.int64)
        distances = np.full((cache.n_pages, len(columns)), -1)  # from each page's first key
        for row, table in enumerate(tables[:n_writing]):
            owners[table] = row
            distances[table] = self.positions[queries[row]] - PAGE * np.arange(len(table))[:, None]
        n_pages = np.array([len(table) for table in tables[:n_writing]], np.int64)
        self._on_host = _Indices(
            pages=torch.as_tensor(np.concatenate(pages)),
            offsets=torch.as_tensor(self.positions % PAGE),
            queries=torch.as_tensor(queries),
            is_query=torch.as_tensor(np.flatnonzero(columns < sizes[:, None])),
            owners=torch.as_tensor(owners),
            distances=torch.as_tensor(distances).int()[..., None] - torch.arange(PAGE).int(),
            tables=torch.as_tensor(np.concatenate(tables)[: n_pages.sum()]),
            table_starts=torch.as_tensor(np.cumsum(n_pages) - n_pages),
        )
        self._indices: dict[torch.device, _Indices] = {}
        self._masks: dict[tuple[torch.device, int | None], Tensor] = {}
        self._bags: dict[torch.Size, tuple[Tensor, Tensor]] = {}

    def store(self, name: Hashable, new: Tensor, *, by_column: bool = False) -> Tensor:
        """Cache (n_tokens, heads, width) values of the pass's tokens; returns the whole plane."""
        at = self._on(new.device)
        return self._cache.write(name, new, at.pages, at.offsets, by_column=by_column)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        """(n_tokens, heads, width) each -> the same. Every layer calls this in its turn."""
        call = next(self._calls)
        keys = self.store(("keys", call), key, by_column=True)
        values = self.store(("values", call), value)
        done, parts = len(self._on_host.is_query), []
        if done:
            parts.append(self._attend_to_pages(query, keys, values, scoring))
        for row, start, stop in self._reading:
            own = slice(done, done := done + stop - start)
            if start:
                held = [self._cache.read((name, call), row, stop) for name in ("keys", "values")]
            else:
                held = [key[own].transpose(0, 1), value[own].transpose(0, 1)]
            parts += attend_causally(query[own], held[0], held[1], scoring)
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def _attend_to_pages(
        self, query: Tensor, keys: Tensor, values: Tensor, scoring: Scoring
    ) -> Tensor:
        at = self._on(query.device)
        (n_rows, w), (n_pages, heads, _, width) = at.queries.shape, keys.shape
        if (kind := (query.device, scoring.window)) not in self._masks:
            is_unseen = _is_unseen(at.distances, scoring.window)[:, None, None]
            self._masks[kind] = torch.where(is_unseen, -torch.inf, 0.0)

        def by_row(x: Tensor) -> Tensor:
            """Sum each row's pages in their own order, which no other row can change."""
            sums = functional.embedding_bag(at.tables, x.flatten(1), at.table_starts, mode="sum")
            return sums.view(n_rows, heads, -1, w, x.shape[-1])

        # The heads that share a key stack up as more queries, so that no key is repeated.
        grouped = query[at.queries].transpose(1, 2).reshape(n_rows, heads, -1, width)
        scores = self._by_page(grouped.index_select(0, at.owners), keys.mT)
        scores = _capped(scores, scoring.softcap).view(n_pages, heads, -1, w, PAGE)
        scores += self._masks[kind]
        tops = scores.amax(-1, keepdim=True)
        top = tops.new_full((n_rows, *tops.shape[1:]), -torch.inf)
        top.scatter_reduce_(0, at.owners.view(-1, 1, 1, 1, 1).expand_as(tops), tops, "amax")
        # On a CPU, `exp` takes a slow path for what is unseen, and `exp2` does not.
        weights = scores.sub_(top.index_select(0, at.owners)).mul_(log2(e)).exp2_()
        totals = by_row(weights.sum(-1, keepdim=True))
        if scoring.sinks is not None:
            totals += (scoring.sinks.view(heads, -1, 1, 1) - top).exp()
        mixed = by_row(self._by_page(weights.flatten(2, 3).to(values.dtype), values)).div_(totals)
        mixed = mixed.flatten(1, 2).transpose(1, 2).flatten(0, 1).to(query.dtype)
        return mixed[at.is_query] if w > 1 else mixed

    def _by_page(self, few: Tensor, pages: Tensor) -> Tensor:
        """(n_pages, heads, m, n) times (n_pages, heads, n, width), in float32.

        BLAS on a CPU is slow for so small an m. Weighted sums of rows keep up with the memory.
        """
        (*_, m, n), width = few.shape, pages.shape[-1]
        if not pages.is_cpu or m > MOST_SUMS:
            return _products(few, pages.mT)
        if (kind := few.shape) not in self._bags:
            rows = torch.arange(pages.numel() // width, dtype=torch.int32).view(-1, 1, n)
            starts = torch.arange(0, few.numel(), n, dtype=torch.int32)
            self._bags[kind] = rows.expand(-1, m, -1).flatten(), starts
        rows, starts = self._bags[kind]
        sums = functional.embedding_bag(
            rows, pages.flatten(0, 2), starts, mode="sum", per_sample_weights=few.flatten()
        )
        return sums.view(*few.shape[:-1], width).float()

    def _on(self, device: torch.device) -> _Indices:
        """A large model's layers may lie on several cards."""
        if device not in self._indices:
            self._indices[device] = _Indices(*(each.to(device) for each in self._on_host))
        return self._indices[device]


@contextmanager
def with_paged_attention(network: PreTrainedModel) -> Iterator[None]:
    """Inside the block, the model must be given a `Pass`, or the like, as `paged`."""
    config = network.config.get_text_config()
    before, config._attn_implementation = config._attn_implementation, PAGED
    try:
        yield
    finally:
        config._attn_implementation = before


def attend_causally(query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> list[Tensor]:
    """One row's last (n, heads, width) queries, on all its (key heads, length, width) keys."""
    (key_heads, length, width), heads, parts = key.shape, query.shape[1], []
    stop = length - len(query)
    for block in query.split(QUERY_BLOCK):
        n, stop = len(block), stop + len(block)
        seen = slice(max(0, stop - n - (scoring.window or stop)), stop)
        places = torch.arange(seen.start, stop, device=query.device)
        is_unseen = _is_unseen(places[-n:, None] - places, scoring.window)
        is_unseen = is_unseen.repeat(heads // key_heads, 1)
        grouped = block.transpose(0, 1).reshape(1, key_heads, -1, width)
        keys, values = key[None, :, seen], value[None, :, seen]
        if scoring.softcap is None and scoring.sinks is None:
            mixed = functional.scaled_dot_product_attention(
                grouped, keys, values, ~is_unseen, scale=1.0
            )
        else:
            scores = _capped(_products(grouped, keys), scoring.softcap)
            totals = scores.masked_fill_(is_unseen, -torch.inf).logsumexp(-1, keepdim=True)
            if scoring.sinks is not None:
                sinks = scoring.sinks.float().repeat_interleave(n).view(key_heads, -1, 1)
                totals = totals.logaddexp(sinks)
            mixed = scores.sub_(totals).exp_().to(values.dtype) @ values
        parts.append(mixed.reshape(heads, n, -1).transpose(0, 1))
    return parts


def _is_unseen(distances: Tensor, window: int | None) -> Tensor:
    return (distances < 0) | (distances >= window) if window else distances < 0


def _products(left: Tensor, right: Tensor) -> Tensor:
    """(a, b, m, width) and (a, b, n, width) -> (a, b, m, n) in float32."""
    if left.is_cuda and left.dtype != torch.float32:  # only there can the sums stay unrounded
        products = torch.bmm(left.flatten(0, 1), right.flatten(0, 1).mT, torch.float32)
        return products.view(*left.shape[:-1], -1)
    return (left @ right.mT).float()


def _capped(scores: Tensor, softcap: float | None) -> Tensor:
    return scores.div_(softcap).tanh_().mul_(softcap) if softcap else scores


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: int | None,
    *,
    paged: Pass,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    """As transformers calls it: (1, heads, n_tokens, width) in, (1, n_tokens, heads, width) out."""
    query = query * (scaling or query.shape[-1] ** -0.5)
    query, key, value = (each[0].transpose(0, 1) for each in (query, key, value))
    return paged.attend(query, key, value, Scoring(attention_mask, softcap, s_aux))[None], None


def _window(*, local_size: int | None = None, **kwargs: Any) -> int | None:
    """What each layer is given in place of a mask."""
    return local_size


AttentionInterface.register(PAGED, _attention)
AttentionMaskInterface.register(PAGED, _window)

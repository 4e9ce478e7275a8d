"""A paged key-value cache (Kwon et al., 2023), which grows with the text of each row.

The pages in use are always the first ones, so that attention can run over them where they lie.
"""

from collections.abc import Hashable, Iterable
from math import ceil

import psutil
import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

PAGE = 64
"""Tokens in a page."""
GROWTH = 1.25


class PagedCache:
    """Pages of tokens, each held by one row. A plane has one kind of value for all of them.

    The keys of a layer are a plane, as are its values, and the activations that are captured.
    """

    def __init__(self) -> None:
        self.planes: dict[Hashable, Tensor] = {}
        """Each is (at least `n_pages`, heads, PAGE, width)."""
        self.tables: dict[Hashable, list[int]] = {}
        """A row's pages, in the order of its tokens."""
        self._holders: list[tuple[Hashable, int]] = []  # a page's row, and its place in the table

    @property
    def n_pages(self) -> int:
        return len(self._holders)

    def reserve(self, row: Hashable, n_tokens: int) -> list[int]:
        """A row's table, with enough pages for so many tokens."""
        table = self.tables.setdefault(row, [])
        for place in range(len(table), ceil(n_tokens / PAGE)):
            table.append(self.n_pages)
            self._holders.append((row, place))
        return table

    def write(
        self,
        name: Hashable,
        new: Tensor,
        pages: Tensor,
        offsets: Tensor,
        *,
        by_column: bool = False,
    ) -> Tensor:
        """Store (n, heads, width) values at (n,) pages and offsets, and return the pages in use.

        `by_column` lays a page out as its transpose, which is what a query is multiplied by.
        """
        if name not in self.planes:
            page = new.new_zeros(1, new.shape[1], PAGE, new.shape[2])
            self.planes[name] = page.mT.contiguous().mT if by_column else page
        plane = self._grown(name)
        plane[pages, :, offsets] = new
        return plane[: self.n_pages]

    def read(self, name: Hashable, row: Hashable, n_tokens: int) -> Tensor:
        """(heads, n_tokens, width) a copy of a row's first tokens."""
        plane = self.planes[name]
        pages = torch.tensor(self.tables[row][: ceil(n_tokens / PAGE)], device=plane.device)
        return plane.transpose(0, 1)[:, pages].flatten(1, 2)[:, :n_tokens]

    def copy(self, donor: Hashable, row: Hashable, n_tokens: int) -> None:
        """Start a row with a copy of another's first tokens."""
        table = self.reserve(row, n_tokens)
        self._copy_pages(self.tables[donor][: len(table)], table)

    def hand_over(self, donor: Hashable, row: Hashable, n_tokens: int) -> None:
        """Start a row with another's first tokens, which that one no longer needs."""
        n_pages, theirs = ceil(n_tokens / PAGE), self.tables[donor]
        self.tables[row], self.tables[donor] = theirs[:n_pages], theirs[n_pages:]
        for place, page in enumerate(self.tables[row]):
            self._holders[page] = row, place

    def release(self, rows: Iterable[Hashable]) -> None:
        """Free these rows' pages, and move the last pages into the gaps."""
        freed = {page for row in rows for page in self.tables.pop(row, ())}
        n_left = self.n_pages - len(freed)
        gaps = sorted(page for page in freed if page < n_left)
        movers = [page for page in range(n_left, self.n_pages) if page not in freed]
        self._copy_pages(movers, gaps)
        for mover, gap in zip(movers, gaps, strict=True):
            row, place = self._holders[gap] = self._holders[mover]
            self.tables[row][place] = gap
        del self._holders[n_left:]

    def _copy_pages(self, sources: list[int], targets: list[int]) -> None:
        if sources:
            pages = torch.tensor([sources, targets])
            for name in self.planes:
                plane = self._grown(name)
                pages = pages.to(plane.device)
                plane[pages[1]] = plane[pages[0]]

    def _grown(self, name: Hashable) -> Tensor:
        plane = self.planes[name]
        if len(plane) < self.n_pages:
            # Zeros, since attention multiplies what it may not see by 0, and 0 times NaN is NaN.
            shape = ceil(GROWTH * self.n_pages), *plane.shape[1:]
            self.planes[name] = plane.new_empty_strided(shape, plane.stride()).zero_()
            self.planes[name][: len(plane)] = plane
        return self.planes[name]


def tokens_that_fit(network: PreTrainedModel) -> int:
    """How many tokens' keys and values to hold at once."""
    config = network.config.get_text_config()
    token_bytes = 2 * sum(map(_key_width, config.per_layer_config)) * network.dtype.itemsize
    if network.device.type == "cuda":
        torch.cuda.empty_cache()
        return int(0.6 * torch.cuda.mem_get_info(network.device)[0]) // token_bytes
    # It takes a dozen long rows to pay for reading the weights at each step.
    wanted = min(12 * 4096 * token_bytes, psutil.virtual_memory().total // 4)
    return int(max(2 * 2**30, wanted) // token_bytes)


def _key_width(layer: PreTrainedConfig) -> int:
    heads = layer.num_attention_heads
    head_dim = getattr(layer, "head_dim", None) or layer.hidden_size // heads
    return int(head_dim * (getattr(layer, "num_key_value_heads", None) or heads))

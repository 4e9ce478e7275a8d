"""Put a response's thinking between another model's delimiters, and bring what follows it back.

Thinking that a server returns in a field of its own is stored between `<think>` tags, whatever the
model wrote. gpt-oss, for one, has never seen those.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from cotstates.traces.thinking import (
    DELIMITERS,
    THINK,
    Delimiters,
    closing_at,
    find_thinking,
    opener_length,
)


class _Swap(NamedTuple):
    """A span of the response, and the text that stands in its place."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Retagged:
    """A response, and the same as the model would have written it."""

    response: str
    swaps: tuple[_Swap, ...] = ()
    kind: Delimiters | None = None
    """The model's delimiters, if they are not the response's."""
    closers: tuple[str, str] = ("", "")
    """The response's, with its white space, and the model's."""

    @property
    def text(self) -> str:
        """With the model's delimiters."""
        text = self.response
        for start, end, new in reversed(self.swaps):
            text = text[:start] + new + text[end:]
        return text

    def forward(self, offset: int) -> int:
        """An offset in the response -> that in `text`. No delimiter is cut in two."""
        shift = 0
        for start, end, new in self.swaps:
            if offset < start + len(self.response[start:end].rstrip()):
                return min(offset, start) + shift
            offset, shift = max(offset, end), shift + len(new) - (end - start)
        return offset + shift

    def back(self, offset: int) -> int:
        """An offset in `text` -> that in the response."""
        for start, end, new in self.swaps:
            if offset < start + len(new):
                return min(offset, start)
            offset += end - start - len(new)
        return offset

    def cue(self, cue: str, offset: int) -> str:
        """A cue that follows `offset` characters, with the model's closer for the response's."""
        closing = closing_at(self.response, offset)
        if self.kind and closing and cue.startswith(closing):
            return self.closers[1] + cue.removeprefix(closing)
        return cue

    def continuation(self, text: str) -> str:
        """What the model wrote next, with the response's closer for its own."""
        if not (self.kind and (found := re.search(self.kind.closer, text))):
            return text
        return text[: found.start()].rstrip() + self.closers[0] + text[found.end() :].lstrip()


def kind_of(opener: str) -> Delimiters | None:
    """The delimiters that a text begins with."""
    return next((kind for kind in DELIMITERS if re.match(kind.opener, opener.lstrip())), None)


def closer_of(opener: str) -> str:
    """The delimiter that closes the thinking which `opener` opens."""
    closing = closing_at(opener, len(opener))
    return closing if kind_of(opener) == THINK else closing.strip()


def retagged(response: str, opener: str) -> Retagged:
    """The response for a model whose thinking begins with `opener`; empty if it has none.

    A response whose opening tag was in its writer's prompt is given one.
    """
    thinking, kind = find_thinking(response), kind_of(opener)
    if not (kind and thinking) or response[: thinking.start].strip():
        return Retagged(response)
    n_opening = opener_length(response)
    opening = _Swap(0, n_opening, opener)
    own = kind_of(response) or next(
        (k for k in DELIMITERS if re.search(rf"(?:{k.closer})\Z", response[: thinking.end])), None
    )
    if own in (kind, None):
        return Retagged(response, () if n_opening or not own else (opening,))
    closer = closer_of(opener)
    found = re.search(rf"(?:{own.closer})\Z", response[: thinking.end])
    if not (thinking.is_closed and found):
        return Retagged(response, (opening,), kind, (closing_at(response, len(response)), closer))
    start = max(n_opening, len(response[: found.start()].rstrip()))
    end = len(response) - len(response[thinking.end :].lstrip())
    swaps = opening, _Swap(start, end, closer)
    return Retagged(response, swaps, kind, (response[start:end], closer))


def after_empty_thinking(response: str, opener: str) -> Retagged:
    """The response with the empty block that a reasoning parser took from its start."""
    closer = closer_of(opener)
    block = opener + (closer.rstrip() if response[:1].isspace() else closer)
    return Retagged(response, (_Swap(0, 0, block),))

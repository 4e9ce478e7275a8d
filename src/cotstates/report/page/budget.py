"""The page's data as JSON, and how much of it fits."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def script_json(value: object) -> str:
    """JSON with no `<`, so that nothing in it can close its script element."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return encodable(text.replace("<", r"\u003c"))


def encodable(text: str) -> str:
    """A generation cut off inside an emoji can leave half a surrogate pair."""
    return text.encode(errors="replace").decode()


def size_of_json(value: object) -> int:
    return len(script_json(value).encode())


def while_they_fit(items: Iterable[T], room: int) -> Iterator[T]:
    """Stops at the first item too large: skipping it would favour short ones."""
    for item in items:
        room -= size_of_json(item) + len(",")
        if room < 0:
            return
        yield item


def json_number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def excerpt(text: str, width: int) -> str:
    """The text, with anything past `width` characters replaced by a note that says so."""
    text = text.strip()
    if len(text) <= width + 30:
        return text
    return f"{text[:width]} [… {len(text) - width:,} more characters]"

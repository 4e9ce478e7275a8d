"""The order of groups, and the numbers of those that are a series, such as checkpoints."""

import math
import re
from collections.abc import Iterable

_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)?)")
_BARE_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def ordered_groups(names: Iterable[str]) -> list[str]:
    """The distinct names, by their `group_numbers` if they have any, or else in natural order."""
    distinct = set(names)
    return list(group_numbers(distinct)) or sorted(distinct, key=_natural_key)


def group_numbers(names: Iterable[str]) -> dict[str, float]:
    """Each name's number, rising, if all are numbers or they differ in one number only.

    Otherwise it is empty, as it is for a single name, and where two names have the same number.
    """
    distinct = list(set(names))
    are_bare = all(map(is_bare_number, distinct))
    numbers = [float(text) for text in (distinct if are_bare else _differing_numbers(distinct))]
    if len(set(filter(math.isfinite, numbers))) < max(len(distinct), 2):
        return {}
    return {name: number for number, name in sorted(zip(numbers, distinct, strict=True))}


def is_bare_number(name: str) -> bool:
    return bool(_BARE_NUMBER.fullmatch(name))


def _differing_numbers(names: list[str]) -> tuple[str, ...]:
    parts = [_NUMBER.split(name) for name in names]  # the numbers are at the odd places
    if len(set(map(len, parts))) > 1:
        return ()
    columns = list(zip(*parts, strict=True))
    differing = [place for place, column in enumerate(columns) if len(set(column)) > 1]
    return columns[differing[0]] if len(differing) == 1 and differing[0] % 2 else ()


def _natural_key(name: str) -> tuple[list[str | float], str]:
    parts = _NUMBER.split(name.casefold())
    return [float(part) if place % 2 else part for place, part in enumerate(parts)], name

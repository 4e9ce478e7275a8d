"""How numbers are written, the same way everywhere."""

import math
from collections.abc import Iterable

from cotstates.stats.estimate import Estimate

MISSING = "–"


def number(value: float | None, digits: int = 2, *, signed: bool = False) -> str:
    if value is None or math.isnan(value):
        return MISSING
    return f"{value:{'+' if signed else ''}z,.{digits}f}"


def span(values: Iterable[float]) -> str:
    """The lowest to the highest, or one number if they are written alike."""
    known = [value for value in values if not math.isnan(value)] or [math.nan]
    return " to ".join(dict.fromkeys(map(number, (min(known), max(known)))))


def percent(share: float | None) -> str:
    """A share that is not quite none or all is never rounded to 0% or 100%."""
    if share is None or math.isnan(share):
        return MISSING
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def percent_range(share: Estimate) -> str:
    """Such as "39% (32% to 47%)", with the interval where there is one."""
    ends = f" ({percent(share.low)} to {percent(share.high)})" if share.has_interval else ""
    return percent(share.value) + ends


def probability(value: float) -> str:
    """Two decimals, but what is rare is told from what was never seen."""
    if 0 < value < 0.005:
        return "<0.01"
    return ">0.99" if 0.995 <= value < 1 - 1e-9 else number(value)


def p_value(p: float | None) -> str:
    """Three significant digits, so that 0.0504 does not pass for 0.05."""
    return MISSING if p is None or math.isnan(p) else f"{p:.3g}"


def interval(low: float, high: float, digits: int = 2, *, against: float | None = 0.0) -> str:
    """With as many more digits as it takes to show on which side of any `against` each end is.

    One of no width is not written: it would pass for certainty.
    """
    if not high - low > 1e-9:
        return ""
    if against is not None:
        digits = digits_for(low, high, digits, against=against)
    while number(low, digits) == number(high, digits):
        digits += 1
    return f"[{number(low, digits)}, {number(high, digits)}]"


def digits_for(low: float, high: float, digits: int = 2, *, against: float = 0.0) -> int:
    apart = [end for end in (low, high) if abs(end - against) > 1e-9]
    while any(round(float(end), digits) == against for end in apart):
        digits += 1
    return digits


def probability_interval(low: float, high: float) -> str:
    if math.isnan(low) or math.isnan(high):
        return ""
    return f"[{probability(low)}, {probability(high)}]"


def counted(n: float, noun: str) -> str:
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"

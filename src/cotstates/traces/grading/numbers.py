"""Read numbers as people and models write them."""

import re
import unicodedata
from fractions import Fraction
from typing import NamedTuple

from cotstates.traces.grading.number_words import SCALES, with_scales_summed
from cotstates.traces.grading.units import UNIT, conversion

_SCALE = "|".join(sorted(SCALES, key=len, reverse=True))
NUMBER = re.compile(
    r"(?P<minus>(?<![A-Za-z\d)}%-])(?<![\d)%][ ])-)?[$€£¥₹]{0,2}(?<!\d)(?<!\d\.)"
    r"(?:(?:(?P<whole>\d{1,9})[ ])?(?P<over>\d{1,15})/(?P<under>0{0,9}[1-9]\d{0,14})(?!\d|\.\d)"
    r"|(?P<decimal>(?:\d{1,3}(?:(?:,\d{3}){1,9}|(?:,\d\d){1,4},\d{3}|(?:[ ]\d{3}){1,9}(?!-))(?!\d)"
    r"|\d{1,50})(?:\.\d{1,50})?|(?<![A-Za-z.])\.\d{1,50})"
    r"(?:[eE](?P<exponent>[-+]?\d{1,2})\b)?)"
    rf"(?:[ ]?(?P<scale>{_SCALE})(?![a-z米克]))?(?P<percent>[ ]?(?:%|per[ ]?cent\b))?"
    # In a formula, a lone letter that touches its number is an unknown: $6m$.
    rf"(?:(?:\$?[ ]{{1,2}}|(?![A-Za-z][$^]))(?P<unit>{UNIT}))?"
    r"(?P<below>(?:[ ]degrees?)?[ ]below[ ]zero)?"
)
_SIGNS = str.maketrans(
    dict.fromkeys("\u2212\u2013\u2010\u2011\u2012\ufe63\uff0d", "-")
    | {"\uff0e": ".", "\uff05": "%", "\uff1d": "=", "\uff0b": "+", "\uff0f": "/", "~": " "}
    | {part: " " + unicodedata.normalize("NFKD", part).replace("\u2044", "/") for part in "¼½¾⅓⅔⅛"}
)
_FRACTION = re.compile(
    r"(?:(\d)[ ]?)?\\[dt]?frac[ ]?(?:\{(-?)(\d+)\}|(\d))[ ]?(?:\{(-?)(\d+)\}|(\d))"
)
# Each is applied in turn.
_REWRITES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?:\{,\}|,\\!|\\,|\\[ ]|[\u202f\u2009\xa0])[ ]?(?=\d{3}(?!\d))", ","),
        (r"\{,\}", ","),
        (r"<<[^<>=\n]*=[^<>\n]*>>", ""),  # GSM8K's calculator
        (r"<<(?=\d)", ""),
        (r"\\(?:textbf|mathbf|boxed|fbox|bf)[ ]?\{((?:[^{}]|\{[^{}]*\})*)\}", r"\1"),
        (r"\^\{?\\circ\}?|\\degree\b", "°"),
        (r"\\(?:text|textit|textrm|mathrm|mbox)[ ]?\{[ ]*([^{}]*)\}", r" \1"),
        (r"\\[()\[\]]", "$"),
        (r"\\(?:left|right|displaystyle)(?![a-z])|\\!|\\(?=[$%])", ""),
        (r"(?:\\[,;: ]|\\q?quad\b|[ \xa0\u202f\u2009])+", " "),
        (r"(?<![\d:])(\d\d?):00(?![\d:])", r"\1"),  # o'clock
        (r"(?<![\d$])(\d+) \$(\\[dt]?frac\{\d+\}\{\d+\})\$", r"\1\2"),
        (r"(?<=\d) squared\b", "^2"),
        (r"(?<=\d) cubed\b", "^3"),
        (r"(?<=\d) (?:raised )?to the power(?: of)? (?=-?\d)", "^"),
        (r"(?<=\d) factorial\b", "!$"),
        (r"\b(?:the )?square root of (?=\d)", "√"),
        (r"\bplus or minus (?=\d)", "±"),
        # $2k is money, unless the next $ closes a formula: $2k - 1$.
        (r"(\$[\d.]{1,9})[kK](?!\w|[^$\n]*(?<![ (])\$(?![\d.]*\d))", r"\1 thousand"),
        (r"\\approx\b", "≈"),
        (r"(?i)(?:\bnegative|(?:^|(?<=\bis ))minus)[ ](?=\$?\d)|(?:负|零下)(?=\d)", "-"),
        (r"(?<![\w)])\u2014(?=\d)", "-"),
        (r"((?:^|[=({是为]|(?<!\w)\$|\bis)[ ]?)-[ ](?=\$?(?:\.?\d|\\[dt]?frac))", r"\1-"),
    )
)
_UNKNOWN_UNIT = re.compile(r"(?:[ ][a-z]{3,}){1,3}|[ ]?[\u3040-\u9fff\uac00-\ud7a3]{1,3}")
_CHANGES_THE_NUMBER = re.compile(
    r"\b(?:squared|cubed|factorial|sqrt|sin|cos|tan|log|more|less|fewer|and|plus)\b|[月日]"
)


class Number(NamedTuple):
    value: Fraction
    readings: frozenset[Fraction]
    """What it may stand for: 50% is 50 or 0.5, and 2 million is 2,000,000 or, in millions, 2."""
    unit: str = ""


def numbers_in(text: str) -> list[Number]:
    return [number_of(match) for match in NUMBER.finditer(plain(text))]


def as_number(text: str) -> Number | None:
    """The number, if the text is one number and nothing else."""
    match = NUMBER.fullmatch(_bare(text))
    return number_of(match) if match and not match["unit"] else None


def as_quantity(text: str) -> Number | None:
    """The number, if the text is one number and at most its unit: `14 cm`, `5 apples`."""
    bare = _bare(text)
    match = NUMBER.match(bare)
    if not match:
        return None
    rest = bare[match.end() :].removeprefix("$")
    is_algebra = len(match["unit"] or "") == 1 and re.search(r"\d[A-Za-z]", match[0])
    is_unit = _UNKNOWN_UNIT.fullmatch(rest) and not _CHANGES_THE_NUMBER.search(rest)
    return number_of(match) if (is_unit or not rest) and not is_algebra else None


def same_number(number: Number, gold: Number) -> bool | None:
    """None where their units do not compare."""
    factor = conversion(number.unit, gold.unit)
    if factor is None:
        return None
    value = number.value * factor
    if gold.value in {reading * factor for reading in number.readings} or value in gold.readings:
        return True
    # 0.333333 is a third, but 1,000,000 is not 1,000,001.
    return abs(value - gold.value) < min(Fraction(1), abs(gold.value)) / 10**5


def plain(text: str) -> str:
    """Without the dress of LaTeX, with one kind of minus, and with `$` around formulas."""
    text = with_scales_summed(text.translate(_SIGNS))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return _FRACTION.sub(_slashed, text)


def number_of(match: re.Match[str]) -> Number:
    """The value of a match of `NUMBER`."""
    if match["decimal"]:
        value = Fraction(re.sub("[, ]", "", match["decimal"]))
        value *= Fraction(10) ** int(match["exponent"] or 0)
    else:
        value = int(match["whole"] or 0) + Fraction(int(match["over"]), int(match["under"]))
    if match["minus"] or match["below"]:
        value = -value
    scaled = value * SCALES.get(match["scale"], 1)
    readings = frozenset({value, scaled / 100 if match["percent"] else scaled})
    return Number(scaled, readings, match["unit"] or "")


def _bare(text: str) -> str:
    bare = plain(text).strip(" $*").removeprefix("+").removesuffix(".").rstrip(" $*")
    return bare[1:-1] if bare[:1] + bare[-1:] == "{}" else bare


def _slashed(fraction: re.Match[str]) -> str:
    """A fraction of whole numbers as `1/2`, unless that would change a formula around it."""
    whole, minus, over, over_digit, other_minus, under, under_digit = fraction.groups("")
    before = fraction.string[fraction.start() - 1 : fraction.start()]
    is_negative = bool(minus) != bool(other_minus)
    if (is_negative and before == "-") or before in ("/", "^"):
        return fraction[0]
    return f"{whole and whole + ' '}{'-' * is_negative}{over or over_digit}/{under or under_digit}"

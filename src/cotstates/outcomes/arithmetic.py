"""Check the sums that a step writes out. What is not plainly arithmetic is left alone."""

import ast
import math
import operator
import re
from itertools import combinations, pairwise

from cotstates.traces.grading.numbers import plain
from cotstates.traces.grading.units import conversion

LONGEST_SIDE = 200
"""Characters. It bounds the depth of an expression."""
_BULLET_OR_MATHS = re.compile(r"(?m)^ *(?:[-+*] +)?|\\[()]")
_REWRITES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)\*\*(?=\d)", "^"),
        (r"(?<=\d),(?=\d{3}(?!\d))|\*\*|[$€£¥₹&]", ""),
        (r"(?<![\d.])(\d+) (\d+/\d+)", r"(\1+\2)"),
        (r"(?<![\d.^/])(\d+/\d+)(?![\d.^/])", r"(\1)"),
        (r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))"),
        (r"\\times|\\cdot|[\u00d7·]|(?<=[\w)%]) x (?=[\d(])", "*"),
        (r"\\div|÷", "/"),
        (r"(?<![\d.])(?<![-+] )(\d+(?:\.\d+)?) ?%", r"(\1/100)"),  # 80 - 25% has two meanings
    )
)
_CLAUSE_END = re.compile(r"\n|(?<! )[.:,;] |\\\\")
_LEAD_IN = re.compile(r"[^\d(=+*/\\^-]*[A-Za-z]{2} +(?=[\d(])")
_TAKES_A_NUMBER = re.compile(r"(?i)\b(?:of|steps?|days?|weeks?|sqrt|ln|log|sin|cos|tan) +$")
_UNIT = re.compile(r"(?<=[\d)]) +([A-Za-z]{2,})(?:[ /][A-Za-z]{2,})*")
_SCALES = {"cents", "percent", "dozen", "hundred", "thousand", "million", "billion", "squared"}
_NUMBER = re.compile(r"-?\d+(?:\.(\d+))?")
_PERCENT = re.compile(rf"\({_NUMBER.pattern}/100\)")
_FRACTION = re.compile(r"\(\d+(?:\.\d+)?/\d+\)")
_OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def has_false_sum(text: str) -> bool:
    text = plain(_BULLET_OR_MATHS.sub("", text))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    for clause in _CLAUSE_END.split(text):
        if (lead_in := _LEAD_IN.match(clause)) and not _TAKES_A_NUMBER.search(lead_in[0]):
            clause = clause[lead_in.end() :]
        if any(_is_false(left, right) for left, right in pairwise(clause.split("="))):
            return True
    return False


def _is_false(left: str, right: str) -> bool:
    """Not where units may account for a difference, as in 1 hour + 30 minutes = 1.5 hours."""
    before, after = (set(_UNIT.findall(side[:LONGEST_SIDE])) for side in (left, right))
    left, right = (_UNIT.sub("", side).strip(" .,") for side in (left, right))
    may_convert = (
        (before | after) & _SCALES
        or any(conversion(*pair) not in (None, 1) for pair in combinations(before | after, 2))
        or (after and _FRACTION.fullmatch(left))
        or _NUMBER.fullmatch(left.strip("()"))
    )
    return not may_convert and _differ(left, right)


def _differ(left: str, right: str) -> bool:
    """Rounding is no fault, and nor is going on from a result, as in 1 + 2 = 3 * 4 = 12."""
    found, stated = _value(left), _value(right)
    if found is None or stated is None:
        return False
    if not _NUMBER.fullmatch(right) and math.isclose(found, stated, rel_tol=0.005, abs_tol=1e-9):
        return False  # an expression, whose parts may each be rounded
    if _PERCENT.fullmatch(right):
        return not any(_rounds_to(found * factor, right[1:]) for factor in (1, 100))
    return not _rounds_to(found, right)


def _rounds_to(value: float, text: str) -> bool:
    """Up or down, to the number with which the text begins."""
    number = _NUMBER.match(text)
    return bool(number and abs(value - float(number[0])) < 0.999 * 10.0 ** -len(number[1] or ""))


def _value(side: str) -> float | None:
    if len(side) > LONGEST_SIDE or not re.fullmatch(r"[\d .()+*/-]+", side):
        return None
    try:
        return _evaluate(ast.parse(side, mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError):
        return None


def _evaluate(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as value):
            return float(value)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_evaluate(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATIONS:
            return float(_OPERATIONS[type(op)](_evaluate(left), _evaluate(right)))
    raise ValueError("not arithmetic")

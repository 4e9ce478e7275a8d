"""Check the sums that a step writes out. What is not plainly arithmetic is left alone."""

import ast
import operator
import re
from itertools import pairwise

from cotstates.traces.grading.numbers import plain

LONGEST_SIDE = 200
"""Characters. It bounds the depth of an expression."""
_REWRITES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d),(?=\d{3}(?!\d))|\*\*|[$€£¥₹&]", ""),
        (r"(?<![\d.])(\d+) (\d+/\d+)", r"(\1+\2)"),
        (r"(?<![\d.^/])(\d+/\d+)(?![\d.^/])", r"(\1)"),
        (r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))"),
        (r"\\times|\\cdot|[\u00d7·]|(?<=[\w)%]) x (?=[\d(])", "*"),
        (r"\\div|÷", "/"),
        (r"(?<![\d.])(\d+(?:\.\d+)?) ?%", r"(\1/100)"),
    )
)
_BULLET = re.compile(r"(?m)^ *(?:[-+*] +)?")
_CLAUSE_END = re.compile(r"\n|[.:,;] |\\\\")
_LEAD_IN = re.compile(r"[^\d(=+*/\\^-]*[A-Za-z]{2}(?<! of) (?=[\d(])")
_UNIT = re.compile(r"(?<=[\d)]) [A-Za-z]{2,}(?:[ /][A-Za-z]{2,})*")
_NUMBER = re.compile(r"-?\d+(?:\.(\d+))?")
_OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def has_false_sum(text: str) -> bool:
    text = plain(_BULLET.sub("", text))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    for clause in _CLAUSE_END.split(text):
        if lead_in := _LEAD_IN.match(clause):
            clause = clause[lead_in.end() :]
        sides = map(_without_units, clause.split("="))
        if any(_differ(left, right) for left, right in pairwise(sides)):
            return True
    return False


def _without_units(side: str) -> str:
    """Those of a sum such as 1 hour + 30 minutes stay, so that it gets no value."""
    units = {unit.rstrip("s") for unit in _UNIT.findall(side)}
    is_mixed = len(units) > 1 and ("+" in side or "-" in side)
    return side if is_mixed else _UNIT.sub("", side).strip(" .,")


def _differ(left: str, right: str) -> bool:
    """Rounding is no fault, and nor is going on from a result, as in 1 + 2 = 3 * 4 = 12."""
    found, stated, first = _value(left), _value(right), _NUMBER.search(right)
    # A lone number on the left is a change of units, as in 2 hours = 120 minutes.
    if found is None or stated is None or not first or _NUMBER.fullmatch(left):
        return False
    # The first number as it is written also serves for 3/8 * 100 = 37.5%.
    last_digit = 0.999 * 10.0 ** -len(first[1] or "")
    slack = last_digit / 100 if right.endswith("/100)") else last_digit
    return abs(found - stated) >= slack and abs(found - float(first[0])) >= last_digit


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

"""Which of several answers to one question are the same."""

from collections.abc import Iterable

from cotstates.traces.grading.comparison import compared
from cotstates.traces.grading.graders import rule_for
from cotstates.traces.grading.numbers import as_quantity
from cotstates.traces.records import Trace


def numbered(answers: Iterable[str | None], trace: Trace) -> list[int]:
    """For each, the place of the first that is the same; -1 where no answer was read."""
    numbers, known, firsts = [], dict[str, int](), dict[int, str]()
    for place, answer in enumerate(answers):
        if answer and answer not in known:
            alike = (first for first, other in firsts.items() if are_same(answer, other, trace))
            known[answer] = next(alike, place)
            firsts.setdefault(known[answer], answer)
        numbers.append(known[answer] if answer else -1)
    return numbers


def are_same(one: str, other: str, trace: Trace) -> bool:
    """Such as `1,000` and `$1000.00`, or two forms of a formula."""
    if (a := as_quantity(one)) and (b := as_quantity(other)):
        return a.value == b.value
    if "".join(one.casefold().split()) == "".join(other.casefold().split()):
        return True
    is_formula = "math" in (rule_for(text, trace, "auto") for text in (one, other))
    return is_formula and bool(compared(one, [other]).correct)

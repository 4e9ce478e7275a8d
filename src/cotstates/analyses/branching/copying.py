"""Whether a step states its trace's final answer.

Continuations from such a step can copy the answer, so a change there shows no step of reasoning
that decided it. This looks at the text alone, and a number may equal the answer by accident.
"""

import re

from cotstates.traces.grading.numbers import as_quantity, find_numbers, same_number

_LIST_NUMBER = re.compile(r"^[\s*#]*(?:step\s*\d+[.:)]?|\d+[.)])(?=[\s*])", re.IGNORECASE)


def states_answer(step: str, answer: str | None) -> bool:
    if not answer:
        return False
    if number := as_quantity(answer):
        return any(same_number(each, number) for each in find_numbers(_LIST_NUMBER.sub("", step)))
    if re.fullmatch("[A-Z]", answer):  # an option's letter may also be a word or a variable
        lead = r"\(|\{|\*\*|(?i:answer|option|choice)(?:\s+is)?\W+"
        return bool(re.search(rf"(?:{lead}){answer}\b", step))
    words = r"\s*".join(map(re.escape, answer.split()))
    return bool(re.search(rf"(?<!\w){words}(?!\w)", step, re.IGNORECASE))

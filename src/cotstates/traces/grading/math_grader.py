"""The `number` and `math` rules: which value or formula a reply gives as its answer."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from cotstates.traces.grading import phrases
from cotstates.traces.grading.answer_types import DATE
from cotstates.traces.grading.equivalence import compare_answer
from cotstates.traces.grading.extraction import Statement, ends_in_open_box, stated_answers
from cotstates.traces.grading.implicit_answers import BOLD, SentenceGrader, grade_implicit_answer
from cotstates.traces.grading.numbers import (
    Value,
    as_quantity,
    characters_as_digits,
    find_numbers,
    find_values,
    normalise_math,
    same_number,
    words_as_digits,
)
from cotstates.traces.grading.units import conversion_factor
from cotstates.traces.grading.verdict import Verdict

_INLINE_MATHS = re.compile(r"\$([^$]{1,300})\$|\\\((.{1,300}?)\\\)|\\\[(.{1,300}?)\\\]")
_WORD = re.compile(r"(?<![\\A-Za-z])(?!sqrt|sin|cos|tan|log)[A-Za-z]{3,}|\bor\b|[^\x00-\u2fff]")
_PARENTHETICAL = re.compile(
    r"[ ]?[(\uff08](?=[^()]*(?:[A-Za-z]{2}|=|[\u3040-\u9fff]))[^()]*[)\uff09]"
)
_CLAUSE_END = re.compile(rf",[ ]|[;\uff0c\uff1b\u2014]|{phrases.EXPLAINS}")
_DENIES = re.compile(
    rf"\W*(?:\w+ly[ ])?(?:{phrases.NOT})[\s$*]*(?:equal[ ]to[ ])?[-$\\(]*\d|{phrases.NO_ANSWER}",
    re.IGNORECASE,
)
_ENDS_DENYING = re.compile(rf"(?:{phrases.NOT})(?:[ ]be)?[\s$*]*\Z", re.IGNORECASE)
_BOUND = re.compile(rf"\W*(?:{phrases.BOUND})\W*", re.IGNORECASE)
_HEDGE = re.compile(
    rf"[$*]*(?P<noun>[ ]\w+)??[ ,$*]*(?:{phrases.OR})(?:[ ](?:maybe|perhaps|possibly))?[ $*]*"
    r"(?:[a-z][ ]?=[ ]?)?"
)
_LISTS = re.compile(rf"[ $*]*(?:[,;\uff0c]?[ ]?(?:{phrases.AND}|\bto\b)|[,;\uff0c])[ $*]*")
_JOINS_FORMULAS = re.compile(rf"[ ,;]*(?:{phrases.OR}|{phrases.AND})?[ ]*")
_SEVERAL = re.compile(rf"[,;±\u222a]|\\(?:pm|cup)\b|{phrases.OR}|{phrases.AND}")
_YEAR = re.compile(r"[12]\d{3}")
_A_YEAR = re.compile(r"(?<=[A-Za-z][ ])(?:1[5-9]|20)(?!00)\d\d\b(?![.,]\d)")
_ANOTHER_TIME = re.compile(r"(\b[12]\d{3}),(?:[ ]\w+){0,3}[ ](?:after|before)\b[^,]*\Z")
_PRONOUN = re.compile(
    r"\b(?:(?:the|this|that|each|which|no|any)[ ]one|one[ ](?:of|can|another))\b", re.I
)
_DANGLING_END = re.compile(phrases.DANGLING_END)
_REASON = re.compile(rf",?[ ](?:{phrases.EXPLAINS})|[ ]\((?=[a-z]{{3,}}[ ])")
_LEADS_IN = re.compile(
    r"\b(?:is|are|be|get|gives|equals|[Ss]o|[Tt]hus|[Hh]ence|[Tt]herefore)[,:]?(?:[ ]all)?[ ]"
)
_HAS_MATHS = re.compile(r"[\d\\^=<>≤≥π√]")
_A_SHARE = re.compile(r"[ $*]*(?:out[ ]of|in|over|divided[ ]by)[ $*]*")
_ONE_EXPRESSION = re.compile(
    r"[ $*]*(?:over|times|plus|minus|point|root|(?:divided|multiplied)[ ]by|to[ ]the)[ $*]*"
)
_DECREASE = re.compile(
    r"\b(?:minus|los[st]|loses|decreas|drop|below|down|debt|deficit|fell|fall|bce?\b)", re.I
)
_VALUE_CONTINUES = re.compile(
    r"['\u2032_]\d|[ ]?[‰‱]|[ ]+or[ ](?:more|less|fewer|so|above|below)\b"
)
_VERB = re.compile(
    r"\b(?:is|are|was|were|has|have|had|will|would|can|took|made"
    r"|(?:cost|take|make|need|weigh|hold|equal|contain|require)s?)\b"
)
_RANGE = re.compile(r"[\d.]+-[\d.]+(?:[ ]?[a-z]{2,})?")


def grade_number(reply: str, golds: Sequence[str], question: str) -> Verdict:
    """Grade against a gold answer that is one number, perhaps with a unit."""
    if ends_in_open_box(reply):
        return Verdict()
    # With `dataset.grader=number` a gold answer may have words around its number.
    golds = [_number_alone(gold) for gold in golds]
    if golds and all(map(_YEAR.fullmatch, golds)):
        reply = DATE.sub(lambda date: date["year"] or date[0], reply)
    for statement in stated_answers(reply):
        grade_part = partial(_grade_statement, statement.is_boxed, golds, reply, question)
        if verdict := _grade_parts(statement, golds, question, grade_part):
            return verdict

    def in_sentence(sentence: str) -> Verdict | None:
        if _DANGLING_END.search(sentence) and reply.rstrip().endswith(sentence):
            return Verdict()
        if not all(map(_YEAR.fullmatch, golds)):  # a year that it only repeats is no answer
            sentence = _A_YEAR.sub(lambda year: "" if year[0] in question else year[0], sentence)
        else:
            sentence = _ANOTHER_TIME.sub(r"\1", sentence)
        if not re.search(r"\d", sentence):  # "one" is as often a pronoun
            spelled = _in_digits(_PRONOUN.sub("", sentence))
            verdict = _grade_sentence(spelled, golds, reply, question)
            is_alone = bool(as_quantity(spelled))
            return verdict if verdict and (verdict.correct or is_alone) else None
        return _grade_sentence(normalise_math(sentence), golds, reply, question)

    return grade_implicit_answer(reply, question, in_sentence, is_number=True)


def grade_math(reply: str, golds: Sequence[str], question: str) -> Verdict:
    """Grade against a gold answer that is no plain number: a formula, a set, an interval."""
    if ends_in_open_box(reply):
        return Verdict()
    statement = next(iter(stated_answers(reply)), None)
    if statement is None:
        grade_part = partial(_grade_formula_in, golds, question, is_stated=False)
        return grade_implicit_answer(reply, question, grade_part, is_number=True)
    if not statement.is_boxed:
        return _grade_formula_in(golds, question, statement.text, is_stated=True) or Verdict(
            statement.text
        )
    return (
        _grade_parts(statement, golds, question, lambda part: compare_answer(part, golds, question))
        or Verdict()
    )


def _grade_formula_in(
    golds: Sequence[str], question: str, sentence: str, *, is_stated: bool
) -> Verdict | None:
    """By the formula that a statement opens with, or that a sentence ends in."""
    if _DENIES.match(sentence):
        return Verdict()
    if groups := _formulas(sentence):
        opens = is_stated and not re.search(r"\w", sentence[: sentence.index(groups[0][0])])
        verdicts = [
            _grade_parts(
                Statement(0, group), golds, question, lambda f: compare_answer(f, golds, question)
            )
            for group in (groups[:1] if opens else groups[::-1])
        ]
        verdict, *others = (each or Verdict() for each in verdicts)
        is_denied = _ENDS_DENYING.search(sentence.rpartition(groups[-1][0])[0].rstrip("\\([$"))
        if (is_denied and not opens) or (not verdict.correct and any(v.correct for v in others)):
            return Verdict(verdict.answer)
        return verdict
    clause = _REASON.split(sentence)[0].strip("*. ").removesuffix("\\]").removesuffix("$$")
    ends = [clause[lead_in.end() :] for lead_in in _LEADS_IN.finditer(clause)]
    for text in (*BOLD.findall(sentence)[:1], clause, *ends[-1:]):
        verdict = compare_answer(text.strip("* "), golds, question)
        if verdict.correct is not None and (is_stated or _HAS_MATHS.search(text)):
            return verdict
    return None


def _in_digits(text: str) -> str:
    return normalise_math(characters_as_digits(words_as_digits(text)))


def _number_alone(gold: str) -> str:
    gold = gold if re.search(r"\d", gold) else words_as_digits(gold)
    values = [] if as_quantity(gold) else find_values(normalise_math(gold))
    return values[0].text if len(values) == 1 and values[0].number else gold


def _grade_parts(
    statement: Statement, golds: Sequence[str], question: str, grade_part: SentenceGrader
) -> Verdict | None:
    """Several boxes are one answer to a question that has several; otherwise they must agree."""
    if len(statement.parts) > 1 and any(_SEVERAL.search(g) and not as_quantity(g) for g in golds):
        whole = compare_answer(statement.text, golds, question)
        is_restated = not whole.correct and _SEVERAL.search(statement.parts[-1])
        return compare_answer(statement.parts[-1], golds, question) if is_restated else whole
    verdicts = [verdict for part in statement.parts if (verdict := grade_part(part))]
    if len({verdict.correct for verdict in verdicts}) > 1:
        return Verdict()
    if len(verdicts) > 1 and not verdicts[0].correct:
        return Verdict(statement.text, verdicts[0].correct)
    return verdicts[-1] if verdicts else None


def _formulas(sentence: str) -> list[tuple[str, ...]]:
    """Each formula of a sentence, with those that are listed beside it."""
    groups: list[list[re.Match[str]]] = []
    for formula in _INLINE_MATHS.finditer(sentence):
        if formula[1] and sentence[formula.end() :][:1].isdecimal():
            return []  # two prices
        if not formula[formula.lastindex or 0].strip():
            continue
        if groups and _JOINS_FORMULAS.fullmatch(sentence, groups[-1][-1].end(), formula.start()):
            groups[-1].append(formula)
        else:
            groups.append([formula])
    return [tuple(formula[formula.lastindex or 0].strip() for formula in g) for g in groups]


def _grade_statement(
    is_boxed: bool, golds: Sequence[str], reply: str, question: str, text: str
) -> Verdict | None:
    """None if it gives no value, so that an earlier statement may."""
    said = normalise_math(text).strip()
    if is_boxed and re.fullmatch(r"\W*[A-J]\W*", said):
        return None  # the letter of an option
    if is_boxed and not as_quantity(text):
        whole = compare_answer(text, golds, question)
        if whole.correct is not None or not (_WORD.search(said) or "≈" in said):
            return whole
    if not re.search(r"\d", said):
        said = _in_digits(said)
    if _DENIES.match(said):
        return Verdict()
    said = _PARENTHETICAL.sub("", said) if re.match(r"\W*\d", said) else said
    values = find_values(said)
    if not values:
        return Verdict(text) if is_boxed else None
    if _BOUND.fullmatch(said, 0, values[0].start):
        return Verdict(said, None)
    if len(values) > 1 and _is_list(values, said):
        listed = said[values[0].start : values[-1].end].replace("$", "")
        return Verdict(listed, None)
    if re.search(r"[^\W_]", said[: values[0].start]):
        return _grade_sentence(said, golds, reply, question)
    clause = said[: values[0].end] + _CLAUSE_END.split(said[values[0].end :])[0]
    # A number of the question may be the subject, as in "3 loaves cost $4", and often in Chinese.
    in_clause = [value for value in values if value.end <= len(clause)]
    is_given = _is_in_question(values[0], question)
    is_subject = any(
        _VERB.search(clause, values[0].end, other.start)
        and (not _is_in_question(other, question) or BOLD.search(clause, values[0].end))
        for other in in_clause[1:]
    )
    if "=" in clause or (is_given and (is_subject or re.search("[\u4e00-\u9fff]", clause))):
        return _grade_sentence(clause, golds, reply, question)
    return _grade_among(values[0], in_clause * is_given, values, said, golds, question)


def _is_list(values: list[Value], text: str) -> bool:
    """Whether the text is values and nothing else: "3 and 4", "between 5 and 6", "(2, 1)"."""
    outside = text[: values[0].start].replace("between", "") + text[values[-1].end :]
    gaps = (_LISTS.fullmatch(text, one.end, other.start) for one, other in pairwise(values))
    return all(gaps) and not re.search(r"\w", outside)


def _grade_sentence(
    sentence: str, golds: Sequence[str], reply: str, question: str
) -> Verdict | None:
    """By the value that a sentence is about: the 4 of "He needs 4 bags for 5 days"."""
    every = find_values(sentence)
    values = [value for value in every if not _ENDS_DENYING.search(sentence, 0, value.start)]
    if not values:
        return Verdict() if every else None
    bold = [match.span() for match in BOLD.finditer(sentence)]
    if in_bold := [v for v in values if any(start < v.start < end for start, end in bold)]:
        return _grade_among(in_bold[-1], in_bold, every, sentence, golds, question)
    equals = sentence.rfind("=")
    values = [value for value in values if value.start > equals]
    if not values:
        return None
    if len(values) == 1 or (equals >= 0 and ", " not in sentence[equals:]):
        return _grade_value(values[0], every, sentence, golds, question)
    new = [value for value in values if not _is_in_question(value, question)]
    result = find_numbers(reply.rpartition("=")[2][:40])[:1] if "=" in reply else []
    worked_out = [v for v in values if v.number and result and v.number.value == result[0].value]
    candidates = new or worked_out or values
    numbers = [value for value in candidates if value.number]
    return _grade_among((numbers or candidates)[-1], values, every, sentence, golds, question)


def _grade_among(
    value: Value,
    candidates: list[Value],
    every: list[Value],
    text: str,
    golds: Sequence[str],
    question: str,
) -> Verdict:
    """A choice among a sentence's values is a guess: it is not wrong if another would be right."""
    verdict = _grade_value(value, every, text, golds, question)
    if verdict.correct is False and any(
        compare_answer(v.text, golds, "", v.number).correct for v in candidates
    ):
        return Verdict(verdict.answer)
    return verdict


def _is_in_question(value: Value, question: str) -> bool:
    given = {number.value for number in find_numbers(question)}
    return all(number.value in given for number in find_numbers(value.text))


def _grade_value(
    value: Value, values: list[Value], text: str, golds: Sequence[str], question: str
) -> Verdict:
    """The verdict on one of a sentence's values, in the light of those beside it."""
    if _RANGE.fullmatch(value.text) or _VALUE_CONTINUES.match(text, value.end):
        return Verdict(value.text, None)
    if re.search(r"\bminus[ $*]+\Z", text[: value.start]):  # a sign, or a subtraction
        return Verdict(f"minus {value.text}", None)
    verdict = compare_answer(value.text, golds, question, value.number)
    size = value.number.value if value.number and _DECREASE.search(text) else 0
    if verdict.correct is False and size > 0 and compare_answer(str(-size), golds).correct:
        return Verdict(value.text)  # "a loss of 5" may be -5
    for one, other in pairwise(values):
        if value not in (one, other):
            continue
        beside = other if value == one else one
        gap = text[one.end : other.start]
        if (
            _A_SHARE.fullmatch(gap)
            and (share := compare_answer(f"{one.text}/{other.text}", golds)).correct
        ):
            return share
        if _ONE_EXPRESSION.fullmatch(gap):
            return Verdict(text[one.start : other.end])
        hedge = _HEDGE.fullmatch(gap)
        # "3 boxes, or 36 eggs" says one thing twice.
        if hedge and text.startswith(hedge["noun"] or "", other.end):
            if not (one.number and other.number and same_number(one.number, other.number)):
                return Verdict()
        elif gap.strip() in ("", "and") and _is_one_amount(one, other):
            return Verdict(text[one.start : other.end], None)
        elif gap.strip(" $") != "≈":
            continue
        if (
            not verdict.correct
            and (restated := compare_answer(beside.text, golds, "", beside.number)).correct
        ):
            return restated
    return verdict


def _is_one_amount(one: Value, other: Value) -> bool:
    """As in "2 hours 30 minutes", of which neither number is the answer."""
    units = [value.number.unit if value.number else "" for value in (one, other)]
    return (conversion_factor(*units) or 0) > 1

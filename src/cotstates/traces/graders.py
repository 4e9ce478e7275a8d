"""The answer rules. Each returns right, wrong, or None where it can read no answer."""

import re
import threading
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from cotstates.traces.answers import closing_sentences, last_box, stated_answers
from cotstates.traces.numbers import Number, as_number, numbers_in, words_as_digits

_BOLD = re.compile(r"\*\*([^*\n]{1,60})\*\*(?!:)(?<!:\*\*)")
_NOT_A_PLAIN_NUMBER = re.compile(r"\\(?:sqrt|pi|times|cdot|log|infty)|\d\}?\^[{\d]|[√π]")
_OPTION = re.compile(r"(?:^|[ :])\(?([A-Z])[).:][ ]+(.+?)(?=[ ]\(?[A-Z]\)[ ]|$)", re.MULTILINE)
_LEADING_LETTER = re.compile(
    r"(?:\\text\w*|\W|option|choice)*+([a-z])(?:\W*+$|[*}]*+[).:,]|[*}]*+[ ][-(\u2013])",
    re.IGNORECASE,
)
_LABELLED_LETTER = re.compile(r"(?<![\w'])([A-Z])\)|\b(?:[Oo]ption|[Cc]hoice)[ ]\W{0,3}([A-Z])\b")
_BARE_LETTER = re.compile(r"\b(?![AI][ ](?!is\b|or\b|and\b|because\b)[a-z]|I')([A-Z])\b")
_NEGATION = re.compile(r"\b(?:not|isn't|incorrect|wrong|unlikely)\b", re.IGNORECASE)
_INLINE_MATHS = re.compile(r"\$([^$]{1,300})\$|\\\((.{1,300}?)\\\)|\\\[(.{1,300}?)\\\]")
_TIMEOUT_SECONDS = 5


def by_number(reply: str, golds: Sequence[str], question: str) -> bool | None:
    box = last_box(reply)
    if box and _NOT_A_PLAIN_NUMBER.search(box[1]):
        return by_math(reply, golds, question)
    number = _stated_number(reply) or _closing_number(reply, question)
    if number is None:
        return None
    gold_numbers = (as_number(gold) or next(iter(numbers_in(gold)), None) for gold in golds)
    return any(gold and _same_number(number, gold) for gold in gold_numbers)


def _stated_number(reply: str) -> Number | None:
    for statement in stated_answers(reply):
        result = statement.rpartition("=")[2]
        if numbers := numbers_in(result) or numbers_in(words_as_digits(result)):
            return numbers[0]
    return None


def _closing_number(reply: str, question: str) -> Number | None:
    """A number in bold; else the result of an equation; else the last that the question lacks."""
    for sentence in closing_sentences(reply):
        if bold := numbers_in(" ; ".join(_BOLD.findall(sentence))):
            return bold[-1]
        _, equals, result = sentence.rpartition("=")
        numbers = numbers_in(result)
        if len(numbers) == 1 or (numbers and equals and "," not in result):
            return numbers[0]
        if numbers:
            given = numbers_in(question)
            return ([number for number in numbers if number not in given] or numbers)[-1]
    return None


def _same_number(number: Number, gold: Number) -> bool:
    if number.value == gold.value or gold.value in number.readings:
        return True
    # 0.333333 is a third, but 1,000,000 is not 1,000,001.
    is_rounded = gold.value.denominator > 1 and abs(number.value / gold.value - 1) < 1e-5
    return is_rounded or number.value in gold.readings


def by_math(reply: str, golds: Sequence[str], question: str) -> bool | None:
    box = last_box(reply)
    if box and box[1]:
        answer = box[1]
    else:
        sentence = next(iter(stated_answers(reply) or closing_sentences(reply)), "")
        formulas = _INLINE_MATHS.findall(sentence)
        if not formulas and all(map(as_number, golds)) and not _NOT_A_PLAIN_NUMBER.search(sentence):
            return by_number(reply, golds, question) if box is None else None
        if not formulas and not stated_answers(reply):
            return None
        answer = "".join(formulas[-1]) if formulas else sentence.removesuffix(".")
        answer = answer.strip("* ").removesuffix("\\]").removesuffix("$$")
    verdicts = [_same_maths(answer, gold.strip("$")) for gold in golds]
    return any(verdicts) or (None if None in verdicts else False)


@lru_cache(maxsize=100_000)
def _same_maths(answer: str, gold: str) -> bool | None:
    if answer.split() == gold.split():
        return True
    if (number := as_number(answer)) and (gold_number := as_number(gold)):
        return _same_number(number, gold_number)
    import math_verify

    # Its timeout is a signal, which only the main thread can set.
    timeout = _TIMEOUT_SECONDS if threading.current_thread() is threading.main_thread() else None
    # Unboxed, it would read 2\sqrt{3} as 2.
    parsed_gold, parsed_answer = (
        math_verify.parse(f"$\\boxed{{{latex}}}$", parsing_timeout=timeout)
        for latex in (gold, answer)
    )
    if not parsed_answer:
        return None
    return bool(math_verify.verify(parsed_gold, parsed_answer, timeout_seconds=timeout))


def options_in(question: str) -> dict[str, str]:
    """The text of each option by its letter. Context comes first, so the last `A)` begins them."""
    options: dict[str, str] = {}
    for letter, text in _OPTION.findall(question):
        if letter == "A":
            options = {}
        if ord(letter) - ord("A") == len(options):
            options[letter] = text
    return options if len(options) > 1 else {}


def by_choice(reply: str, golds: Sequence[str], question: str) -> bool | None:
    options = options_in(question)
    for statement in stated_answers(reply):
        if letters := _letters_named(statement, options, is_stated=True):
            break
    else:
        sentence = next(iter(closing_sentences(reply)), "")
        is_verdict = not _NEGATION.search(sentence) and not _ends_listing_options(reply)
        letters = _letters_named(sentence, options, is_stated=False) if is_verdict else set()
    if len(letters) != 1:
        return None
    return letters.pop() in {gold.strip("(). ").upper() for gold in golds}


def _ends_listing_options(reply: str) -> bool:
    last_lines = reply.strip().splitlines()[-2:]
    return len(last_lines) == 2 and all(re.match(r"\W*[A-Z][).]", line) for line in last_lines)


def _letters_named(statement: str, options: dict[str, str], *, is_stated: bool) -> set[str]:
    """The options that a statement names, by the clearest sign that it gives."""
    valid = set(options or "ABCDEFGHIJ")
    leading = _LEADING_LETTER.match(statement)
    is_hedged = re.search(r"\b(?:or|and)[ ]\W{0,3}[A-Z]\b", statement)
    if leading and leading[1].upper() in valid and not is_hedged:
        return {leading[1].upper()}
    if labelled := {a or b for a, b in _LABELLED_LETTER.findall(statement)} & valid:
        return labelled
    if is_stated and (bare := set(_BARE_LETTER.findall(statement)) & valid):
        return bare
    said = _words(statement)
    quoted = {a: words for a, text in options.items() if (words := _words(text)) in said}
    # "bank" is not chosen by a reply that says "river bank", if that is an option too.
    return {a for a, w in quoted.items() if not any(w in v and w != v for v in quoted.values())}


def by_text(reply: str, golds: Sequence[str], question: str) -> bool | None:
    stated = stated_answers(reply)
    statement = next(iter(stated or closing_sentences(reply)), "")
    said, wanted = _words(statement), [_words(gold) for gold in golds]
    if not said.strip():
        return None
    if said in wanted:
        return True
    if wanted[0] in (" yes ", " no "):
        verdict = re.search(r"^ (yes|no) | (yes) | (no) $", said)
        return verdict[0] == wanted[0] if verdict else None
    named = [gold for gold in wanted if gold.strip() and gold in said]
    if not named or any(f" not{gold}" in said for gold in named):
        return False
    # "Who is older, Ann or Bo?" A sentence may name both, so only its place shows the choice.
    asked = _words(question.rpartition("Question:")[2])
    if " or " in asked and any(gold in asked for gold in named):
        said = re.sub(r"^ (?:so|thus|therefore|hence) ", " ", said)
        is_chosen = any(said.startswith(g) or said.endswith((f" is{g}", f" was{g}")) for g in named)
        return True if is_chosen else None
    return None if stated and " or " in said and " or " not in "".join(named) else True


def _words(text: str) -> str:
    """Lower case, with no accents, punctuation or articles, and a space around every word."""
    text = unicodedata.normalize("NFKD", re.sub(r"\\text\w*|(?<=\d),(?=\d{3})", "", text))
    text = re.sub("[\u0300-\u036f]", "", text).casefold()
    words = re.findall(r"\d+\.\d+|[\u3040-\u9fff]|[^\W_]+", words_as_digits(text))
    kept = [word for word in words if word not in ("a", "an", "the")] or words
    return f" {' '.join(kept)} "

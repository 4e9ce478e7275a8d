"""A file's gold answers and grades, in the form that grading needs.

This finds the field that holds the gold answers, turns an option's number into its letter, and
reads a column of scores as right, wrong or neither.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase as LETTERS
from typing import Any

from cotstates.traces.extra_fields import normalise_name
from cotstates.traces.grading.choice_grader import parse_options
from cotstates.traces.grading.extraction import gold_answer
from cotstates.traces.loading import coerce
from cotstates.traces.loading.fields import Record
from cotstates.traces.records import UNDECIDED, Trace

GOLD_FIELDS = (
    *("target", "targets", "gold", "gold_answer", "golden_answer", "gold_label", "answer_gold"),
    *("ground_truth", "ground_truth_answer", "gt", "gts", "gt_answer", "answer_gt", "truth"),
    *("correct_answer", "true_answer", "right_answer", "expected_answer", "expected"),
    *("reference_answer", "ref_answer", "target_answer", "answer_key", "joined_answer"),
    *("doc.target", "doc.answer", "reward_model.ground_truth"),
)
# These as often hold something else, such as a grade or a worked solution.
_PERHAPS_GOLD_FIELDS = ("label", "reference", "solution", "true_label", "expected_output")
_OPTION_FIELDS = ("options", "choices", "doc.options", "doc.choices")
_INDEX = re.compile(r"(\d{1,2})(?:\.0)?")
_NEARLY_ALL = 0.9
_ENOUGH_TRACES = 20
_LONGEST_ANSWER = 100

# Given scores
_PARTIAL = ("p", "partial", "nan")  # P is Inspect's partial credit, and NaN its mark for no score
_MAX_ODD_SHARE = 0.1


def option_numbers_to_letters(
    records: Sequence[Record], first_option: int | None, notes: list[str]
) -> None:
    """Turn an option's number into its letter, where the options are in the question's text."""
    answered = [r for r in records if r.peek("answer") is not None and r.peek("options") is None]
    numbered = [
        (record, int(index[1]))
        for record in answered
        if (index := _INDEX.fullmatch(_name_or_none(record.peek("answer")) or ""))
    ]
    lettered = [(record, n, shown) for record, n in numbered if (shown := _options(record))]
    if first_option is None:
        _refuse_to_guess(lettered, len(answered))
        return
    if numbered and not lettered and all(r.peek("options") is None for r in records):
        raise numbered[0][0].error(
            f"dataset.first_option={first_option} makes the answer an option's number, but no "
            "question shows options A, B, ... Say where they are with "
            "dataset.fields.options=<name>, or set dataset.first_option=null."
        )
    for record, number, options in lettered:
        if not 0 <= number - first_option < len(options):
            raise record.error(
                f"the answer {number} is none of {len(options)} options numbered from "
                f"{first_option}. Check dataset.first_option."
            )
        record.set("answer", LETTERS[number - first_option])
    if lettered and (n_left := len(numbered) - len(lettered)):
        notes.append(f"{n_left} questions show no options, so their answers stay numbers.")


def with_prompt_options(trace: Trace) -> Trace:
    """Add to a question the options that only its prompt shows. Examples before it have theirs."""
    if not trace.prompt or not trace.answer or parse_options(trace.question):
        return trace
    _, asked, after = trace.prompt.rpartition(trace.question.strip())
    options = parse_options(after) if asked else {}
    if trace.answer.strip("().") not in options and trace.answer not in options.values():
        return trace
    lines = [f"{letter}) {text}" for letter, text in options.items()]
    return replace(trace, question="\n".join([trace.question.rstrip(), "Options:", *lines]))


def find_gold_field(
    records: Sequence[Record], traces: Sequence[Trace], notes: list[str]
) -> str | None:
    """The field to grade against in place of `answer`, if that is absent or holds predictions."""
    if records[0].fields.answer != "answer":
        return None
    n_answers = sum(trace.answer is not None for trace in traces)
    for path in _present_paths(records, GOLD_FIELDS + _PERHAPS_GOLD_FIELDS):
        is_surely_gold = path in GOLD_FIELDS
        if not n_answers:
            if is_surely_gold and _could_grade(records, traces, path):
                notes.append(
                    f"there is no `answer`, so the traces are graded against {path!r}; "
                    "dataset.fields.answer=null leaves them ungraded."
                )
                return path
            continue
        pairs = [
            (t, _name_or_none(r.at(path))) for r, t in zip(records, traces, strict=True) if t.answer
        ]
        compared = [(trace, gold_answer(gold)) for trace, gold in pairs if gold]
        differing = [t for t, gold in compared if _bare(gold) != _bare(str(t.answer))]
        if not differing:
            continue
        follows_response = sum(map(_ends_on_its_answer, differing)) >= _NEARLY_ALL * len(differing)
        is_same_kind = len(differing) <= 0.95 * len(compared)
        counts = f"differs from `answer` in {len(differing)} of {len(compared)} traces"
        if is_surely_gold and follows_response and is_same_kind:
            notes.append(
                f"graded against {path!r}. It {counts}, and there `answer` is what the response "
                "says, so that holds the predictions; dataset.fields.answer=[answer] overrules."
            )
            return path
        if is_surely_gold or (follows_response and is_same_kind):
            notes.append(
                f"{path!r} is not read, and {counts}. If `answer` holds the model's predictions, "
                f"the accuracy is false: set dataset.fields.answer={path}."
            )
            return None
    graded = [trace for trace in traces if trace.answer and trace.correct is None]
    n_ending_on_it = sum(map(_ends_on_its_answer, graded))
    if len(graded) >= _ENOUGH_TRACES and n_ending_on_it >= 0.98 * len(graded):
        notes.append(
            "nearly every response ends on its `answer`. If that field holds the model's "
            "predictions, the accuracy is false: name the right ones with dataset.fields.answer."
        )
    return None


def read_scores(records: Sequence[Record], notes: list[str]) -> None:
    """Read a column of scores as right, wrong or neither.

    A column that is not one of grades, such as the gold numbers, is left to be refused. So is an
    odd value with no response, which is likely a row of totals.
    """
    given = [(r, coerce.unwrap(value)) for r in records if (value := r.peek("correct")) is not None]
    flags = [_score_as_bool(value) for _, value in given]
    if False not in flags:  # beside 0, a -1 may as well mean that the row was not graded
        flags = [
            False if _score_as_float(v) == -1 else f for (_, v), f in zip(given, flags, strict=True)
        ]
    others = []
    for (record, value), flag in zip(given, flags, strict=True):
        if flag is None:
            others.append((record, value))
        else:
            record.set("correct", flag)
    odd = [record for record, value in others if not _is_partial_score(value)]
    is_of_grades = len(odd) <= max(1, _MAX_ODD_SHARE * len(given)) and 2 * len(odd) < len(given)
    is_measure = (
        len(others) == len(given)
        and len({_score_as_float(v) for _, v in others if 0 < _score_as_float(v) < 1}) > 2
    )
    has_total = any(not r.fields.messages and r.peek("response") is None for r in odd)
    if not others or not is_of_grades or is_measure or has_total:
        return
    spellings = Counter(f"{value!r:.20}" for _, value in others)
    for record, _ in others:
        record.unset("correct")
        record.set("graded_by", UNDECIDED)
    counts = ", ".join(f"{spelling} ({count})" for spelling, count in spellings.most_common(5))
    notes.append(
        f"{len(others)} of {len(given)} scores are neither right nor wrong, and count as "
        f"unreadable: {counts}. dataset.fields.correct=null grades every trace anew."
    )


def _refuse_to_guess(numbered: list[tuple[Record, int, list[str]]], n_answered: int) -> None:
    if len(numbered) < _NEARLY_ALL * n_answered or any(n > len(shown) for _, n, shown in numbered):
        return
    for record, number, options in numbered:
        is_an_option = any(re.search(rf"(?<![\d.]){number}(?!\d)", text) for text in options)
        if not is_an_option and record.peek("correct") is None:
            raise record.error(
                f"the answer {number} seems to be the number of one of the {len(options)} "
                "options. Set dataset.first_option to 0 or 1, whichever number option A has."
            )


def _options(record: Record) -> list[str]:
    texts = (_name_or_none(record.peek(field)) for field in ("question", "prompt"))
    messages = coerce.unpack(record.peek("messages"))
    asked = [str(m.get("content")) for m in messages] if coerce.is_list_of_records(messages) else []
    for text in (*texts, *asked[:2]):
        if text and (options := parse_options(text)):
            return list(options.values())
    for path in _OPTION_FIELDS:
        listed = coerce.from_numpy(coerce.unpack(record.at(path)))
        if isinstance(listed, list) and 1 < len(listed) <= len(LETTERS):
            return [] if coerce.is_list_of_records(listed) else list(map(str, listed))
    return []


def _could_grade(records: Sequence[Record], traces: Sequence[Trace], path: str) -> bool:
    """Not by a record, such as a task's tests, nor by a whole text that the model should write."""
    golds = [value for record in records if not coerce.is_blank(value := record.at(path))]
    try:
        answers = [gold_answer(a) for gold in golds for a in coerce.to_one_or_more_names(gold)]
    except ValueError:
        return False
    is_brief = sum(len(answer) <= _LONGEST_ANSWER for answer in answers) > len(answers) / 2
    return is_brief and any(trace.correct is None for trace in traces)


def _present_paths(records: Sequence[Record], paths: Sequence[str]) -> list[str]:
    keys = {normalise_name(key) for record in records for key in record.unmapped()}
    return [
        path
        for path in paths
        if normalise_name(path.partition(".")[0]) in keys or "." in path
        if any(record.at(path) is not None for record in records)
    ]


def _name_or_none(value: Any) -> str | None:
    try:
        return None if coerce.is_blank(value) else coerce.to_name(value)
    except ValueError:
        return None


def _bare(text: str) -> str:
    return re.sub(r"\s+", " ", re.sub(r"[$,*]|\.0+\b", "", text)).strip(" .()").casefold()


def _ends_on_its_answer(trace: Trace) -> bool:
    answer = _bare(trace.answer or "")
    ending = _bare(trace.response.rstrip()[-len(answer) - 80 :])
    return bool(re.search(rf"(?<![0-9a-z]){re.escape(answer)}(?![0-9a-z])", ending))


def _score_as_bool(value: Any) -> bool | None:
    try:
        return coerce.to_bool(value)
    except ValueError:
        return {1.0: True, 0.0: False}.get(_score_as_float(value))


def _score_as_float(value: Any) -> float:
    try:
        return float(str(value).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


def _is_partial_score(value: Any) -> bool:
    return (
        value is None or str(value).strip().lower() in _PARTIAL or -1 <= _score_as_float(value) < 1
    )

"""A reply that the model wrote as a JSON object, as the text that it holds."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from cotstates.traces.field_names import plain_name
from cotstates.traces.thinking import thinking_end

_ANSWER_FIELDS = (
    *("finalanswer", "answer", "finalresult", "finalchoice", "answerchoice", "答案"),
    *("result", "choice", "option", "prediction", "label", "final", "conclusion", "output"),
)
_WORK_FIELD = re.compile("reason|think|thought|step|expla|rationale|analys|solution|work|cot|推理")
_OBJECT = re.compile(
    r'```(?:json)?\s*(\{\s*".*\})\s*```|^[ ]*(\{\s*".*\})\s*\Z', re.I | re.S | re.M
)
_OPENING = re.compile(r'(?:```(?:json)?\s*|^[ ]*)\{\s*"', re.I | re.M)
# Models leave LaTeX's backslashes single, and `\frac` or `\times` is no form feed or tab.
_BACKSLASH = re.compile(r'\\(?:["\\/]|u[0-9a-fA-F]{4}|n(?!eq\b)|[rt](?![a-z]))|(\\)')
_WORDS_OF_PROSE = 5


def looks_like_json(response: str) -> bool:
    return bool(_OPENING.match(response[thinking_end(response) :].lstrip()))


def unpack_reply(response: str) -> str | None:
    """None unless such an object, with work in it, is the greater part of the reply."""
    if not _OPENING.search(response):
        return None
    start = thinking_end(response)
    opening = _OPENING.search(response, start)
    found = opening and _OBJECT.match(response, opening.start())
    if not found or 2 * len(found[0]) < len(response) - start:
        return None
    source = _BACKSLASH.sub(lambda match: r"\\" if match[1] else match[0], found[1] or found[2])
    try:
        text = as_text(json.loads(source, strict=False, parse_float=str))
    except (ValueError, RecursionError):
        return None
    if text is None:
        return None
    around = (response[start : found.start()].strip(), text, response[found.end() :].strip())
    return "\n\n".join(filter(None, [response[:start], _gap(text).join(filter(None, around))]))


def as_text(reply: Mapping[str, Any]) -> str | None:
    """The other fields in their order, then `Answer: ...`; None if there is no work among them."""
    names = {plain_name(name): name for name, value in reply.items() if value is not None}
    answer = next((names[name] for name in _ANSWER_FIELDS if name in names), None)
    passages, has_work = [], False
    for name, value in reply.items():
        items = value if isinstance(value, list) else [value]
        texts = [text for item in items if (text := " ".join(_leaves(item)))]
        if name == answer or not texts:
            continue
        is_named_work = bool(_WORK_FIELD.search(plain_name(name)))
        is_prose = len(" ".join(texts).split()) >= _WORDS_OF_PROSE
        has_work |= is_named_work or (is_prose and answer is not None)
        passages += texts if is_named_work or is_prose else [f"{name}: {', '.join(texts)}."]
    if not has_work:
        return None
    # The answer is set off as the work's own steps are, so that it does not change the split.
    is_listed = sum(len(passage.split()) > 2 for passage in passages) > 1 or any(
        isinstance(value, list) and len(value) > 1
        for name, value in reply.items()
        if name != answer
    )
    gap = "\n\n" if is_listed else _gap(max(passages, key=len))
    if answer is not None:
        stated = reply[answer]
        spelt = (
            json.dumps(stated, ensure_ascii=False) if isinstance(stated, list | dict) else stated
        )
        passages.append(f"Answer: {spelt}")
    return gap.join(passages)


def _gap(text: str) -> str:
    return "\n\n" if "\n\n" in text else "\n" if "\n" in text else " "


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    elif value is not None and (text := str(value).strip()):
        yield text

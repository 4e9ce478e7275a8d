"""Find the final answer in a response or in a worked solution."""

import re

_BOX = re.compile(r"\\(?:boxed|fbox)\b[ ]*")
_BRACE = re.compile(r"\\.|[{}]")
_HASHES = re.compile(r"(?:^|(?<=[ ]))####[ ]*([^\n#]{1,80})\s*\Z", re.MULTILINE)
_ANNOUNCEMENT = re.compile(
    r"\b(?:answer|(?:correct|best|right)[ ](?:option|choice))"
    r"(?:[ ]to[ ](?:the|this|your)[ ](?:question|problem))?[*_\"]{0,3}"
    r"(?:[ ](?:is|would[ ]be|should[ ]be|must[ ]be)\b[*_]{0,3}[ ]?:?|[ ]?[:=\uff1a])"
    r"|\bfinal[ ]answer[*_]{0,3}[ ]*(?=\r?\n)|<answer>|\bfinish\[|答案[是为]?[:\uff1a]?",
    re.IGNORECASE,
)
_STATEMENT = re.compile(r"(?:[\s*_:]|\\\[|\$\$)*+([^\n]{1,300})")
_STEP_LABEL = re.compile(
    r"\bstep[ ]?\d+|^[ \t#*]*+\d{1,3}[.)](?=[ *]+\S)", re.IGNORECASE | re.MULTILINE
)
_SENTENCE_BREAK = re.compile(r"(?<=[^A-Z][.!?])(?<!Mr\.|Dr\.|St\.|Jr\.)[ ]+(?=[A-Z])|\n")


def gold_answer(solution: str) -> str:
    """The answer alone, where a data set gives a solution that ends in `#### 18` or a box."""
    if hashes := _HASHES.search(solution):
        return hashes[1].strip()
    box = last_box(solution)
    return (box and box[1]) or solution


def last_box(text: str) -> tuple[int, str] | None:
    """The offset and content of the last `\\boxed{...}`, unless it is never closed."""
    *_, box = None, *_BOX.finditer(text)
    if box is None:
        return None
    if not text.startswith("{", box.end()):
        bare = re.match(r"[^\s$]+", text[box.end() :])
        return (box.start(), bare[0]) if bare else None
    depth = 0
    for brace in _BRACE.finditer(text, box.end()):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return box.start(), text[box.end() + 1 : brace.start()].strip()
    return None


def stated_answers(reply: str) -> list[str]:
    """What the reply gives as its answer in so many words: its box, then the latest first."""
    box = last_box(reply)
    stated = [box[1]] if box and box[1] else []
    if (hashes := _HASHES.search(reply)) and not _STEP_LABEL.search(hashes[1]):
        stated.append(hashes[1])
    for announcement in reversed(list(_ANNOUNCEMENT.finditer(reply))[-5:]):
        if rest := _STATEMENT.match(reply, announcement.end()):
            statement = _STEP_LABEL.sub("", rest[1].partition("</answer>")[0])
            stated.append(_SENTENCE_BREAK.split(statement)[0].strip())
    return [statement for statement in stated if statement]


def closing_sentences(reply: str) -> list[str]:
    """The last two sentences, latest first: where an answer is when it is not announced."""
    sentences = _SENTENCE_BREAK.split(_STEP_LABEL.sub("", reply[-1000:]))
    return [sentence.strip() for sentence in sentences if re.search(r"\w", sentence)][:-3:-1]

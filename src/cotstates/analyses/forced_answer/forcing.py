"""Force an answer at each point of a trace, and read it up to the end of its line or its box."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cotstates.analyses.interventions.points import Points
from cotstates.arrays import Arrays, Bools, Floats, Ints
from cotstates.cache.features import FeatureSpec
from cotstates.cache.generation import (
    CachedGenerator,
    continue_prefixes,
    is_missing,
    report_missing,
    text_of,
)
from cotstates.cache.steps import extract_features
from cotstates.cache.workspace import Workspace
from cotstates.embedding.token_count import TokenCount
from cotstates.interventions.settings import Answer
from cotstates.llm.backend import TracePrefix
from cotstates.llm.settings import Generation, LocalGeneration, Model
from cotstates.traces.grading.graders import grade_response, rule_for
from cotstates.traces.records import Trace
from cotstates.traces.segmentation.split import Segmentation
from cotstates.traces.thinking import closed_before, has_thinking, thinking_end

AUTO_CUE, OPEN_BOX = "\n\nThe final answer is", " \\boxed"
"""The brace is left to the model, since it may be one token with what follows, as in `{-`."""
FIRST_TOKEN_LIMIT = 16
"""The tokens that most forced answers fit in, and that a server is asked for at first."""
_DELIMITERS = re.compile(
    r"(?P<box>\\(?:boxed|fbox)\s*\{)"
    r"|(?P<opens>\{|\\\[|\\begin\b)|(?P<closes>\}|\\\]|\\end\b)|(?P<dollars>\$\$)"
    r"|\\."  # an escaped character, such as a brace of a set
    r"|(?P<blank>\n[ \t]*\n)|(?P<line>\n)|(?P<stop>[.!](?=\s)|\u3002)"
)
_HAS_CONTENT = re.compile(r"[^\s:\uff1a*_#>`$\\\[\]().,-]")
_ENDS_IN_COLON = re.compile(r"[:\uff1a][\s*_]*\Z")


@dataclass(frozen=True, kw_only=True, eq=False)
class ForcedAnswers:
    """What the model answered when it was made to, with a row for each point."""

    points: Points
    texts: Sequence[str]
    """What follows the cue's words, with any box that `auto` opened."""
    answers: Sequence[str | None]
    """What the grader read."""
    is_right: Floats | Bools
    """NaN where the grader cannot tell."""
    n_tokens: Ints
    """The cue's and the answer's."""
    is_cut: Bools
    """Whether the limit on tokens came before the answer's line or box closed."""
    is_missing: Bools | None = None
    """Whether the server refused the request."""

    @cached_property
    def is_lost(self) -> Bools:
        """Where it is unknown what the model would have answered."""
        return self.is_cut if self.is_missing is None else self.is_cut | self.is_missing

    @cached_property
    def whole_answers(self) -> list[str | None]:
        """The answers that are not lost. The start of one, such as the 12 of 125, is no answer."""
        return [None if lost else a for a, lost in zip(self.answers, self.is_lost, strict=True)]

    @cached_property
    def is_graded(self) -> Bools:
        """Whether the point's trace has a gold answer."""
        return np.array([trace.answer is not None for trace in self.points.traces])

    @cached_property
    def outcomes(self) -> Floats:
        """1 for right, 0 for wrong and NaN for neither."""
        is_read = np.array([answer is not None for answer in self.whole_answers])
        return np.where(is_read & self.is_graded, self.is_right, np.nan)

    @cached_property
    def is_unclear(self) -> Bools:
        """Where it is unknown whether the answer is the trace's own: lost, or not readable."""
        return np.array(
            [
                answer is None
                or (is_open and answer != trace.extracted_answer and trace.is_right is not None)
                for answer, is_open, trace in zip(
                    self.whole_answers,
                    self.is_graded & np.isnan(self.outcomes),
                    self.points.traces,
                    strict=True,
                )
            ]
        )

    @cached_property
    def is_finished(self) -> Bools:
        """Whether the point's trace came to its end."""
        return ~self.points.corpus.cut_off[self.points.trace]

    @cached_property
    def n_finished_and_cut_off(self) -> tuple[int, int]:
        """How many of the traces came to their end, and how many did not."""
        ends = self.is_finished[self.points.is_last]
        return int(ends.sum()), int((~ends).sum())

    @cached_property
    def is_usable(self) -> Bools:
        """Whether the point's trace finished, and most of its forced answers came."""
        trace = self.points.trace
        lost, every = np.bincount(trace, self.is_lost), np.bincount(trace)
        return np.asarray(self.is_finished & (2 * lost <= every)[trace])


class AnswerLine(NamedTuple):
    """The part of a forced completion that holds the answer."""

    text: str
    is_closed: bool
    """Whether more text could not change it."""
    has_box: bool
    """Whether a box closed in it, and nothing is open."""


def force_answers(
    points: Points,
    answer: Answer,
    model: Model,
    generation: Generation,
    workspace: Workspace,
    grader: str,
) -> ForcedAnswers:
    """Close any open thinking at each point, add the cue, and grade the greedy completion."""
    boxes = [OPEN_BOX * _wants_a_box(trace, answer, grader) for trace in points.traces]
    cues = [cue_words(answer.cue) + box for box in boxes]
    prefixes = list(map(_prefix, points.traces, points.offsets, cues))
    generator = CachedGenerator(model, generation, workspace, "forced answers")
    rows = _generate_until_closed(prefixes, answer, generator)
    lines = [answer_line(cue, text_of(row)) for cue, row in zip(cues, rows, strict=True)]
    missing = np.array(list(map(is_missing, rows)), bool)
    verdicts = [
        None
        if is_refused
        else grade_response(replace(trace, response=(cue + line.text).strip()), grader)
        for trace, cue, line, is_refused in zip(points.traces, cues, lines, missing, strict=True)
    ]
    with_cues = [
        Trace(question="", steps=(prefix.cue + line.text,))
        for prefix, line in zip(prefixes, lines, strict=True)
    ]
    spec = FeatureSpec(Segmentation(), TokenCount())
    splits = list(map(spec.segmentation.split, with_cues))
    sizes = extract_features(with_cues, splits, model, spec, workspace).step_sizes
    return ForcedAnswers(
        points=points,
        texts=[box + text_of(row) for box, row in zip(boxes, rows, strict=True)],
        answers=[verdict.answer if verdict else None for verdict in verdicts],
        is_right=np.array([verdict.correct if verdict else None for verdict in verdicts], float),
        n_tokens=np.array([each.sum() for each in sizes]),
        is_cut=np.array(
            [
                _is_open(row, cue) and not line.has_box
                for row, cue, line in zip(rows, cues, lines, strict=True)
            ],
            bool,
        ),
        is_missing=missing,
    )


def cue_words(cue: str) -> str:
    """For the setting `intervention.cue`."""
    return AUTO_CUE if cue == "auto" else cue


def _wants_a_box(trace: Trace, answer: Answer, grader: str) -> bool:
    """An open box leaves no room to work the problem again, or to say how one would."""
    if answer.cue != "auto" or not (final := trace.answer or trace.extracted_answer):
        return False
    return rule_for(final, trace, grader) in ("number", "math")


def _prefix(trace: Trace, end: int, cue: str) -> TracePrefix:
    """The last step of the thinking may run on into the reply, which holds the answer."""
    if has_thinking(trace.response):
        end = min(end, thinking_end(trace.response))
    return TracePrefix(trace, end, closed_before(cue, trace.response, end))


def answer_line(cue: str, written: str) -> AnswerLine:
    """What was written up to the end of its line, or of the sentence that holds its box.

    After that a model often reasons again, in numbers of other things. A line goes on through an
    open brace or formula, and after a colon.
    """
    text, depth, in_display, has_box = cue + written, 0, False, False
    # The cue's last line may open the box or the formula.
    for found in _DELIMITERS.finditer(text, cue.rstrip().rfind("\n") + 1):
        kind = found.lastgroup
        has_box |= kind == "box"
        in_display ^= kind == "dollars"
        depth = max(0, depth + (kind in ("box", "opens")) - (kind == "closes"))
        is_open = depth or in_display
        if kind == "blank" or (not is_open and (kind == "line" or (kind == "stop" and has_box))):
            line = text[len(cue) : found.end() if kind == "stop" else found.start()]
            if _HAS_CONTENT.search(line) and not _ENDS_IN_COLON.search(line):
                return AnswerLine(line, True, has_box and not is_open)
    return AnswerLine(written, False, has_box and not (depth or in_display))


def _generate_until_closed(
    prefixes: Sequence[TracePrefix], answer: Answer, generator: CachedGenerator
) -> list[Arrays]:
    """Most answers are short, so only those that are still open are asked for with a higher limit.

    That is for a server, whose `stop` would not do, since a formula may span lines. A local model
    is stopped where the answer closes, so it reads each prefix once.
    """
    is_local = isinstance(generator.generation, LocalGeneration)
    first = answer.max_new_tokens if is_local else FIRST_TOKEN_LIMIT
    rows: dict[int, Arrays] = {}
    still_open, limit = list(range(len(prefixes))), 0
    while still_open and limit < answer.max_new_tokens:
        limit = min(4 * limit or first, answer.max_new_tokens)
        greedy = replace(generator, generation=generator.generation.greedy(limit))
        asked = [prefixes[index] for index in still_open]
        expected = [min(limit, FIRST_TOKEN_LIMIT) if is_local else limit] * len(asked)
        replies = continue_prefixes(greedy, asked, expected, report=False, until=_is_closed)
        rows.update(zip(still_open, replies, strict=True))
        still_open = [index for index in still_open if _is_open(rows[index], prefixes[index].cue)]
    report_missing(list(rows.values()), generator)
    return list(rows.values())


def _is_closed(cue: str, written: str) -> bool:
    return answer_line(cue, written).is_closed


def _is_open(row: Arrays, cue: str) -> bool:
    """Whether the limit on tokens came before the end of the answer's line."""
    is_cut = bool(row["truncated"][0]) and not is_missing(row)
    return is_cut and not _is_closed(cue, text_of(row))

"""Where in a trace the model is made to answer.

Every place lies in the thinking, if the trace has any. The reply after it is written however soon
the thinking ends, so its tokens neither come after settling nor are saved by stopping.
"""

import re

import numpy as np

from cotstates.analyses.interventions.points import Points, count_thinking_steps
from cotstates.arrays import Bools, Ints
from cotstates.interventions.settings import Places

EVERY_STEP_UP_TO = 512
"""Tokens, which is the whole of a trace that has the paper's limit."""
EVERY_THINKING_STEP_UP_TO = 128
GROWTH = 0.15
"""After that the next place is a paragraph's end at which the trace has grown by this share, or
any step's at twice the share."""
_BLANK_LINE = re.compile(r"\n[ \t]*\r?\n")


def choose_places(points: Points, places: Places) -> Points:
    """Those of all the points of some traces at which an answer is forced."""
    is_kept = np.zeros(len(points.step), bool)
    for span in points.spans:
        n_thinking = count_thinking_steps(points.corpus, points.trace[span.start])
        after = slice(span.start + 1, span.start + 1 + n_thinking if n_thinking else span.stop)
        tokens = points.tokens[after]
        if isinstance(places, int):
            is_kept[after] = _evenly_spread(tokens, places)
        elif places == "steps":
            is_kept[after] = True
        else:
            response = points.traces[span.start].response
            is_kept[after] = ends = _ends_paragraph(response, points.offsets[after])
            if places == "auto":
                dense = EVERY_THINKING_STEP_UP_TO if n_thinking else EVERY_STEP_UP_TO
                is_kept[after] = _ever_further_apart(tokens, ends, dense)
        is_kept[after.stop - 1] = True
    return points.only(is_kept)


def uses_hindsight(points: Points, places: Places) -> bool:
    """Whether the places depend on a trace's length, which a rule for stopping cannot know."""
    return isinstance(places, int) and bool((points.n_new_steps > 1).any())


def _ever_further_apart(tokens: Ints, ends_paragraph: Bools, dense: int) -> Bools:
    """Each place depends on the text before it alone. Their number grows with the logarithm."""
    is_kept, last = np.zeros(len(tokens), bool), 0
    for at, (n, is_end) in enumerate(zip(tokens.tolist(), ends_paragraph, strict=True)):
        if n <= dense or n >= last * (1 + GROWTH * (1 if is_end else 2)):
            is_kept[at], last = True, n
    return is_kept


def _evenly_spread(tokens: Ints, n: int) -> Bools:
    """All the steps, or the ends of at most `n` that are nearest to equal parts of the tokens."""
    if len(tokens) <= n:
        return np.ones(len(tokens), bool)
    marks = tokens[-1] * np.arange(1, n + 1) / n
    return np.isin(np.arange(len(tokens)), np.abs(tokens - marks[:, None]).argmin(1))


def _ends_paragraph(response: str, offsets: list[int]) -> Bools:
    """Whether the white space around each offset holds a blank line."""
    gaps = [gap.span() for gap in re.finditer(r"\s{2,}", response) if _BLANK_LINE.search(gap[0])]
    starts, ends = np.array([(-1, -1), *gaps]).T
    return np.asarray(offsets <= ends[np.searchsorted(starts, offsets, side="right") - 1])

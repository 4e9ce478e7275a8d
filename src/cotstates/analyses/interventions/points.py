"""The points from which a trace is continued: before its first step, and after all or some."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from heapq import heappop, heappush, heappushpop
from itertools import islice, pairwise

import numpy as np
import pandas as pd

from cotstates.analyses.evidence import Evidence
from cotstates.arrays import Bools, Ints
from cotstates.cache.disk import digest
from cotstates.traces.corpus import Corpus
from cotstates.traces.records import Question, Trace
from cotstates.traces.thinking import TAGS, has_thinking, opener_length, thinking_end


@dataclass(frozen=True, kw_only=True, eq=False)
class Points:
    """The points of some traces of a corpus. Every array has a row a point, trace by trace."""

    corpus: Corpus
    trace: Ints
    """Its trace's index in the corpus."""
    step: Ints
    """How many steps stand before it."""

    @classmethod
    def of(cls, corpus: Corpus, trace_ids: Collection[str]) -> "Points":
        """All the points of these traces, in the order of the corpus."""
        traces = np.flatnonzero([trace.trace_id in trace_ids for trace in corpus.traces])
        sizes = corpus.lengths[traces] + 1
        step = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        return cls(corpus=corpus, trace=np.repeat(traces, sizes), step=step)

    def only(self, is_kept: Bools) -> "Points":
        """Some of the points. That before a trace's first step is always kept."""
        is_kept = is_kept | (self.step == 0)
        return replace(self, trace=self.trace[is_kept], step=self.step[is_kept])

    @cached_property
    def traces(self) -> list[Trace]:
        """Each point's trace."""
        return [self.corpus.traces[index] for index in self.trace]

    @cached_property
    def spans(self) -> list[slice]:
        """Each trace's points."""
        firsts = np.flatnonzero(self.step == 0).tolist()
        return [slice(*ends) for ends in pairwise([*firsts, len(self.step)])]

    @cached_property
    def follows_step(self) -> Bools:
        return self.step > 0

    @cached_property
    def is_last(self) -> Bools:
        """Whether no point of its trace follows. Steps may."""
        return np.asarray(np.roll(self.step == 0, -1))

    @cached_property
    def n_new_steps(self) -> Ints:
        """The steps since the point before; 0 for a trace's first."""
        return np.diff(self.step, prepend=0).clip(min=0)

    @cached_property
    def steps_passed(self) -> tuple[Ints, Ints]:
        """Every step up to its trace's last point: its row in the corpus, and the next point."""
        sizes = self.n_new_steps
        point = np.repeat(np.arange(len(sizes)), sizes)
        steps_left = np.cumsum(sizes)[point] - np.arange(len(point))
        return (self.corpus.first_row[self.trace] + self.step)[point] - steps_left, point

    @cached_property
    def rows(self) -> Ints:
        """The corpus's row for each point that follows a step."""
        return np.asarray(self.corpus.first_row[self.trace] + self.step - 1)[self.follows_step]

    @cached_property
    def question(self) -> Ints:
        """Its question's number among those of these traces: from 0, without gaps."""
        return np.unique(self.corpus.question_index[self.trace], return_inverse=True)[1]

    @cached_property
    def tokens(self) -> Ints:
        """The response's tokens before the point."""
        tokens = np.zeros(len(self.step), int)
        tokens[self.follows_step] = self.corpus.tokens_so_far[self.rows]
        return tokens

    @cached_property
    def trace_tokens(self) -> Ints:
        """The tokens of its whole response."""
        return np.asarray(self.corpus.sum_by_trace(self.corpus.n_tokens)[self.trace], int)

    @cached_property
    def last_tokens(self) -> Ints:
        """The tokens before its trace's last point."""
        return np.asarray(self.tokens[self.is_last][np.cumsum(self.step == 0) - 1])

    @cached_property
    def offsets(self) -> list[int]:
        """The response's characters before the point. An opening `<think>` is no reasoning."""
        offsets = []
        for span in self.spans:
            ends = step_ends(self.corpus, self.trace[span.start])
            start = min(opener_length(self.traces[span.start].response), ends[0])
            offsets += np.append(start, ends)[self.step[span]].tolist()
        return offsets

    def table(self) -> pd.DataFrame:
        """The columns with which every table of points begins."""
        ids = [trace.trace_id for trace in self.traces]
        return pd.DataFrame({"trace_id": ids, "step": self.step, "tokens_so_far": self.tokens})


def step_ends(corpus: Corpus, index: int) -> Ints:
    """The character of a trace's response at which each of its steps ends."""
    row = corpus.first_row[index]
    texts = corpus.texts[row : row + corpus.lengths[index]]
    start = corpus.traces[index].response.index(texts[0])
    return np.asarray(start + np.cumsum(list(map(len, texts))))


def count_thinking_steps(corpus: Corpus, index: int) -> int:
    """A trace's steps up to the last that has any of its thinking; 0 if it does not think."""
    response = corpus.traces[index].response
    if not has_thinking(response):
        return 0
    thinking = response[: thinking_end(response)]
    end = len(TAGS.sub(lambda tag: " " * len(tag[0]), thinking).rstrip())
    return int(min(np.searchsorted(step_ends(corpus, index), end) + 1, corpus.lengths[index]))


def select_traces(
    items: Sequence[Trace | Question], n: int | None, seed: int, *, needs_answer: bool
) -> Bools:
    """`n` of them, among which are those of every smaller `n`.

    With `needs_answer`, those that have no gold answer are passed over.
    """
    usable = {
        i: item for i, item in enumerate(items) if item.answer is not None or not needs_answer
    }
    chosen = usable if n is None else islice(_in_turns(usable, seed), n)
    return np.isin(np.arange(len(items)), list(chosen))


def _in_turns(items: Mapping[int, Trace | Question], seed: int) -> Iterator[int]:
    """The groups take turns, each with a trace whose question has been taken least often.

    Ties go by lot. A lot is a hash, so that the choice does not follow the order of the file.
    """
    heaps = defaultdict[str, list[tuple[int, str, str, int]]](list)
    n_samples = Counter[tuple[str, str]]()
    for index, item in items.items():
        group, question = item.group or "", item.question.strip()
        n_samples[group, question] += 1
        # A question has one lot for all its samples, or else those with many would come first.
        lot = digest(seed, question) + digest(seed, question, group, n_samples[group, question])
        heappush(heaps[group], (0, lot, question, index))
    waiting = deque(heaps[group] for group in sorted(heaps, key=partial(digest, seed)))
    n_taken = Counter[str]()
    while waiting:
        heap = waiting.popleft()
        n_then, lot, question, index = heappop(heap)
        while n_then < n_taken[question]:  # taken since, so it moves back
            n_then, lot, question, index = heappushpop(
                heap, (n_taken[question], lot, question, index)
            )
        n_taken[question] += 1
        yield index
        if heap:
            waiting.append(heap)


def as_step_columns(table: pd.DataFrame, names: Mapping[str, str], steps: pd.DataFrame) -> Evidence:
    """Columns of a table of points, under new names, for all the run's steps."""
    merged = steps[["trace_id", "step"]].merge(table[["trace_id", "step", *names]], how="left")
    return Evidence(step_columns={new: merged[old] for old, new in names.items()})

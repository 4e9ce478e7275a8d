"""What a run prints: its answer, how far to trust it, one small table and its warnings.

Findings and warnings are taken by their rank until the lines are used. The report has them all.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, zip_longest
from operator import attrgetter
from typing import TypeVar

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from cotstates.analyses import registry
from cotstates.analyses.base import Analyser
from cotstates.display.declarations import SmallTable
from cotstates.display.formats import counted
from cotstates.display.text import one_line
from cotstates.report.opening import opening_of
from cotstates.result.findings import Finding, RunWarning
from cotstates.result.rank import Rank
from cotstates.result.record import Result

WIDTH = 100
MOST_LINES = 23
"""At that width. The lines that say where the rest is come on top."""
SURE_LINES = 7
"""The answer gets so many, however much else there is to say."""
FIRST_WARNINGS, LINES_FOR_WARNINGS = 3, 2
"""So many warnings come before any further finding, and may take so many lines more."""
LONGEST_TEXT = 700
MOST_TRIED = 20
OF_COMPARISONS = ("contrasts", "groups", "trend")
"""The sources of warnings that bear on comparisons, and not on the result of an experiment."""
_RANGE = re.compile(r"\d%? to [-+]?[\d.,]+%?\)")
Item = Finding | RunWarning
Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True)
class Brief:
    """The part of a run that is printed. Every text is on one line."""

    name: str
    size: str
    answers: Sequence[str]
    limits: Sequence[str]
    """What bears on an experiment's result, the verdict on the states, and then all else."""
    table: SmallTable | None
    warnings: Sequence[str]
    left_out: Mapping[str, int]
    """How many findings, warnings and notes there are besides."""
    for_paper: Sequence[str] = ()

    def lines(self, width: int = WIDTH) -> list[Text]:
        parts = [
            [Text(one_line(self.name, width), "bold"), *wrapped(self.size, width)],
            self.answer_lines(width),
            wrapped(" ".join(["How far to trust it:", *self.limits]), width),
            [
                *(_table_lines(self.table, width) if self.table else ()),
                *(line for text in self.warnings for line in warning_lines(text, width)),
            ],
            [line for text in self.for_paper for line in wrapped(f"For your paper: {text}", width)],
        ]
        return [line for part in parts if part for line in (*part, Text())][:-1]

    def answer_lines(self, width: int = WIDTH) -> list[Text]:
        return [line for text in self.answers for line in wrapped(f"- {text}", width, "bold", "  ")]

    def rest(self) -> str:
        """Such as "3 more findings, 1 note"; it may be nothing."""
        return ", ".join(counted(n, noun) for noun, n in self.left_out.items() if n)


def brief_of(run: Result, lead: Analyser | None = None) -> Brief:
    """`lead` was just asked for: its table and warnings come first, and its method last."""
    names, analysers = run.states["name"].tolist(), registry.in_shown_order()
    by_analysis = registry.findings_by_analysis(run)
    every = registry.by_rank(by_analysis)
    method = by_analysis[analysers.index(lead)][:1] if lead else []
    every = [each for each in every if each not in method]
    ranks = (Rank.EXPERIMENT, Rank.COMPARISON, Rank.DESCRIPTION)
    answers = [each for rank in ranks for each in _of_rank(by_analysis, rank)]
    limits, warnings = _of_rank(by_analysis, Rank.LIMIT), urgent_warnings(run)
    warnings.sort(key=lambda each: not (lead and each.source == lead.name))
    opening, verdict = opening_of(run), Finding("{verdict}", verdict=run.verdict)
    own_limits = registry.limits_of_experiments(by_analysis)
    limits = [*own_limits, verdict, *(each for each in limits if each not in own_limits)]
    n_warnings, is_tested = len(warnings), bool(answers) and answers[0].rank == Rank.EXPERIMENT
    aside = [each for each in warnings if is_tested and each.source in OF_COMPARISONS]
    warnings = [each for each in warnings if each not in aside]

    def with_only(chosen: Sequence[Item]) -> Brief:
        told = [each for each in every if each in chosen]
        main = [each for each in told if each in answers]
        cited = list(dict.fromkeys(state for each in main for state in each.states))
        tables = (each.small_table(run, cited) for each in [*filter(None, [lead]), *analysers])
        table = next(filter(None, tables), None)
        shown = [each for each in warnings if each in chosen]
        if any(each.rank == Rank.COMPARISON for each in main):
            shown += aside[:FIRST_WARNINGS]
        # What the states are worth must be said if a finding rests on them.
        has_verdict = verdict in chosen or any(e.states or e.rank != Rank.EXPERIMENT for e in main)
        said = [_text(each.sentence(names)) for each in main]
        doubts = [
            _text(each.sentence(names))
            for each in limits
            if (has_verdict if each is verdict else each in chosen)
        ]
        has_range = any(map(_RANGE.search, chain(said, doubts, *(table.rows if table else ()))))
        return Brief(
            name=run.name,
            size=opening + " Ranges are 95% intervals." * has_range,
            answers=said,
            limits=doubts,
            table=table,
            warnings=list(map(_text, shown)),
            left_out={
                "more finding": len(every) - len(told),
                "more warning": n_warnings - len(shown),
                "note": len(run.warnings) - n_warnings,
            },
        )

    top = [each for each in answers if each.rank == answers[0].rank]
    chosen: list[Item] = [*top[:1], *warnings[:1], *(own_limits or [verdict])]
    for answer in top[1:]:
        if len(with_only([*chosen, answer]).answer_lines()) > SURE_LINES:
            break
        chosen.append(answer)

    def fill(*queues: Sequence[Item], most: int = MOST_LINES) -> None:
        """From each in turn. No answer or verdict is passed over, as what follows leans on it."""
        waiting = list(queues)
        while waiting := [queue for queue in waiting if queue]:
            item, *later = waiting.pop(0)
            if has_room := len(with_only([*chosen, item]).lines()) <= most:
                chosen.append(item)
            if has_room or item not in [*answers, verdict]:
                waiting.append(later)

    fill(warnings[1:FIRST_WARNINGS], most=MOST_LINES + LINES_FOR_WARNINGS)
    # Those of a lower rank than the run's answer get only the room that the warnings leave.
    fill(
        [each for each in top if each not in chosen],
        warnings[FIRST_WARNINGS:MOST_TRIED],
        [each for each in limits if each not in chosen],
    )
    if all(each in chosen for each in top):
        fill([each for each in answers if each not in chosen])
    return replace(with_only(chosen), for_paper=[_text(each.sentence(names)) for each in method])


def urgent_warnings(run: Result) -> list[RunWarning]:
    """Those that call for action: the first of each source, then the second of each, and so on."""
    urgent = (each for each in run.warnings if each.rank != Rank.DETAIL)
    return _in_turn(list(own) for _, own in groupby(urgent, attrgetter("source")))


def print_lines(lines: Iterable[Text], console: Console) -> None:
    for line in lines:
        console.print(line, soft_wrap=True)


def width_of(console: Console) -> int:
    return min(console.width, WIDTH) if console.is_terminal else WIDTH


def wrapped(text: str, width: int, style: str = "", indent: str = "") -> list[Text]:
    """Broken at spaces alone, so that a key or a path can be copied."""
    lines = textwrap.wrap(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return [Text(line, style) for line in lines]


def warning_lines(text: str, width: int) -> list[Text]:
    lines = wrapped(f"Warning: {_text(text)}", width, indent="  ")
    lines[0].stylize("yellow", 0, len("Warning:"))
    return lines


def _text(text: str) -> str:
    return one_line(text, LONGEST_TEXT)


def _of_rank(by_analysis: Sequence[Sequence[Finding]], rank: Rank) -> list[Finding]:
    return _in_turn([each for each in own if each.rank == rank] for own in by_analysis)


def _in_turn(queues: Iterable[Sequence[Value]]) -> list[Value]:
    return [each for row in zip_longest(*queues) for each in row if each is not None]


def _table_lines(table: SmallTable, width: int) -> Iterator[Text]:
    """Words and headings give way where it is too wide, and numbers never do."""
    cells = [[one_line(cell) for cell in row] for row in (table.heads, *table.rows)]
    columns = [list(map(cell_len, column)) for column in zip(*cells, strict=True)]
    widths = list(map(max, columns))
    least = [1 if c in table.words else max(own[1:], default=1) for c, own in enumerate(columns)]
    for _ in range(sum(widths) + 2 * (len(widths) - 1) - width):
        if loose := [c for c in range(len(widths)) if widths[c] > least[c]]:
            widths[max(reversed(loose), key=widths.__getitem__)] -= 1
    for number, row in enumerate(cells):
        fitted = [_cell(cell, widths[c], c in table.words) for c, cell in enumerate(row)]
        yield Text("  ".join(fitted).rstrip(), "" if number else "underline")


def _cell(text: str, width: int, is_words: bool) -> str:
    if cell_len(text) > width:
        text = set_cell_size(text, max(width - 1, 0)) + "…"
    padding = " " * (width - cell_len(text))
    return text + padding if is_words else padding + text

"""How an analysis says what to show of it: figures, a section, and notes in the trace browser."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pandas as pd

from cotstates.arrays import Bools, Floats
from cotstates.result.record import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Size = tuple[float, float]
Row = dict[Any, Any]
Value = TypeVar("Value")


@dataclass(frozen=True)
class Figure:
    """One figure of a run, drawn from its `Result` alone."""

    table: str
    """The table without which there is no figure."""
    draw: Callable[[Result, "Axes"], None]
    size: Size | Callable[[Result], Size] = (3.2, 2.2)
    """Of the plot, in inches; labels and legends go outside it."""
    _: KW_ONLY
    title: str = ""
    """With one it is among the report's Figures. Without, its analysis's section shows it."""
    caption: str | Callable[[Result], str] = ""
    is_wide: bool | Callable[[Result], bool] = False
    """Whether it takes a whole row there."""
    leads: bool = False
    """Whether it comes there before the figures of all analyses."""
    needs_names: bool = False
    """Saved only once every state has a name. `draw` gives it for any run."""
    has_values: Callable[[Result], bool] = lambda _: True
    """For a table whose values may all be withheld."""

    def is_available(self, run: Result) -> bool:
        """Whether the run has the data for it."""
        return bool(len(run.tables.get(self.table, ()))) and self.has_values(run)


@dataclass(frozen=True)
class Section:
    """A part of the report: a Jinja template, in which every value is escaped, and its values.

    The template also has `analysis`, `titles`, `images` and `link`, and may import from
    `parts.html`.
    """

    template: str
    values: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of_package(cls, package: str, file: str = "section.html", /, **values: Any) -> Self:
        """A template in an analysis's folder."""
        return cls(files(package).joinpath(file).read_text("utf-8"), values)

    @classmethod
    def of_tables(
        cls, name: str, tables: Mapping[str, pd.DataFrame], shown: Iterable[str]
    ) -> Self | None:
        """Plain tables under a heading; None if the run has none of them."""
        found = {table: tables[table] for table in shown if table in tables}
        return (
            cls('{% include "tables.html" %}', {"name": name, "tables": found}) if found else None
        )


MOST_SMALL_ROWS = 5


@dataclass(frozen=True)
class SmallTable:
    """The one table that a run prints: text, in about `MOST_SMALL_ROWS` rows and 100 columns."""

    heads: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = (0,)
    """The columns that hold words, and are set to the left."""


def shown_states(sizes: "pd.Series[float]", cited: Sequence[int]) -> tuple[list[int], list[int]]:
    """For a small table, the cited states and then the largest, by size; and all the others."""
    by_size: list[int] = sizes.sort_values(ascending=False, kind="stable").index.tolist()
    n = MOST_SMALL_ROWS if len(by_size) <= MOST_SMALL_ROWS else MOST_SMALL_ROWS - 1
    shown = list(dict.fromkeys([*cited, *by_size]))[:n]
    return [s for s in by_size if s in shown], [s for s in by_size if s not in shown]


@dataclass
class TraceNote:
    """Lines of text in one trace."""

    tags: list[str] = field(default_factory=list)
    start: str = ""
    """A line before its first step."""
    steps: list[tuple[str, str]] = field(default_factory=list)
    """For each step in turn a line, and the words that single the step out or else nothing."""
    details: list[str] = field(default_factory=list)
    """What a line opens to show, or else nothing: first that of `start`, then those of `steps`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Score:
    """A share from 0 to 1, by which steps are shaded and traces can be ordered."""

    name: str
    of_traces: Floats
    of_steps: Floats
    is_flagged: Bools
    """(n_steps,) the step of a trace, if any, that the score should be read against."""
    flag: str
    """What is written on that step."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Loops:
    """Where traces repeat themselves."""

    of_traces: Floats
    """(n_traces,) the share of the tokens."""
    is_looping: Bools
    """(n_steps,)"""


@dataclass(frozen=True, kw_only=True)
class Annotations:
    """What an analysis adds to the trace browser. A run has at most one score."""

    legend: str = ""
    """How to read them."""
    notes: Mapping[str, TraceNote] = field(default_factory=dict)
    """By `trace_id`. The page holds these traces before others."""
    linked: Sequence[str] = ()
    """The `trace_id`s that it names. The page always holds these, and any that it links to."""
    score: Score | None = None
    loops: Loops | None = None


def rows(table: pd.DataFrame | None) -> list[Row]:
    """For a template."""
    return [] if table is None else table.to_dict("records")


def for_run(declared: Value | Callable[[Result], Value], run: Result) -> Value:
    """A figure's size, caption or width, each of which may depend on the run."""
    return declared(run) if callable(declared) else declared

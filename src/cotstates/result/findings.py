"""What a run says in words: findings, which are data, and warnings, which know their source."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from string import Formatter
from typing import Any, Self, TypeVar
from uuid import uuid4

from cotstates.result.links import PageSection, Steps
from cotstates.result.rank import Rank
from cotstates.stats.estimate import Estimate
from cotstates.support.notes import Note

Value = TypeVar("Value")


@dataclass(frozen=True)
class State:
    """In a finding, a state. It is written by the name that it has at the time."""

    number: int


@dataclass(frozen=True)
class TraceId:
    """In a finding, a trace."""

    trace_id: str


class Finding:
    """A claim, as a `str.format` template and the values that fill it.

    A value may be a number, a text, an `Estimate`, a `State`, a `TraceId`, another finding as a
    clause, or a list of these. A list is written "a, b and c", unless its format gives the
    separator, as in `{path: → }`. Users' text always goes in a value, never in the template.

    Values of the type `Steps`, which the template leaves out, say what the claim is about.
    """

    def __init__(self, template: str, /, **values: Any) -> None:
        self.template, self.values = template, values

    def sentence(self, names: Sequence[str] = ()) -> str:
        """`names` are those of the run's states; one that has none is called by its number."""
        return _Writer(names).format(self.template, **self.values)

    @property
    def states(self) -> list[int]:
        return [state.number for state in self._cited(State)]

    @property
    def trace_ids(self) -> list[str]:
        return [trace.trace_id for trace in self._cited(TraceId)]

    @property
    def links(self) -> list[Steps]:
        """Its `Steps` and those of its clauses; or else the traces and states that it names."""
        return list(self._cited(Steps)) or [
            *(Steps(trace_ids=[trace_id]) for trace_id in dict.fromkeys(self.trace_ids)),
            *(Steps(state=state) for state in dict.fromkeys(self.states)),
        ]

    @property
    def sections(self) -> list[PageSection]:
        return list(self._cited(PageSection))

    @property
    def rank(self) -> Rank | None:
        """The `Rank` among its own values. Without one, it has that of its analysis."""
        return next((value for value in self.values.values() if isinstance(value, Rank)), None)

    def ranked(self, rank: Rank) -> "Finding":
        """With this rank, unless it has one."""
        return Finding(self.template, **self.values, _rank=rank) if self.rank is None else self

    @property
    def estimates(self) -> list[Estimate]:
        return list(self._cited(Estimate))

    def _cited(self, kind: type[Value]) -> Iterator[Value]:
        for value in self.values.values():
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, Finding):
                    yield from each._cited(kind)
                elif isinstance(each, kind):
                    yield each

    def __repr__(self) -> str:
        return f"Finding({self.sentence()!r})"


class _Writer(Formatter):
    def __init__(self, names: Sequence[str]) -> None:
        self.names = dict(enumerate(names))

    def format_field(self, value: Any, format_spec: str) -> str:
        match value:
            case State(number):
                return self.names.get(number) or f"state {number}"
            case TraceId(trace_id):
                return trace_id
            case Finding():
                return self.format(value.template, **value.values)
            case list():
                parts = [self.format_field(each, "") for each in value]
                return format_spec.join(parts) if format_spec else listed(parts)
        return format(value, format_spec)


def listed(parts: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


class RunWarning(str):
    """A warning's text. Its `source` is the analysis, or the pipeline's stage, that raised it.

    One that is made `of` a finding may be a `Rank.DETAIL`, and follows its states' names: its
    `parts` are texts, and the numbers of the states that stand between them.
    """

    source: str
    rank: Rank
    parts: Sequence[str | int]

    def __new__(
        cls, text: str, source: str, rank: Rank = Rank.LIMIT, parts: Sequence[str | int] = ()
    ) -> Self:
        warning = super().__new__(cls, text)
        warning.source, warning.rank, warning.parts = source, rank, parts
        return warning

    @classmethod
    def of(cls, finding: Finding) -> Self:
        """For `Evidence.warnings`. The run gives it its source and its states' names."""
        mark, states = uuid4().hex, finding.states
        marked = [f"{mark}{number}{mark}" for number in range(max(states, default=-1) + 1)]
        pieces = finding.sentence(marked).split(mark)
        parts = [int(each) if place % 2 else each for place, each in enumerate(pieces)]
        rank = Rank.LIMIT if finding.rank is None else finding.rank
        return cls(finding.sentence(), "", rank, parts if states else ()).named(())

    def named(self, names: Sequence[str]) -> Self:
        if not self.parts:
            return self
        written = [
            Finding("{state}", state=State(part)).sentence(names) if isinstance(part, int) else part
            for part in self.parts
        ]
        if not written[0] and written[1] == f"state {self.parts[1]}":
            written[1] = written[1].capitalize()
        return type(self)("".join(written), self.source, self.rank, self.parts)

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return str(self), self.source


def raised_by(source: str, texts: Iterable[str]) -> list[RunWarning]:
    return [
        RunWarning(text, source, text.rank, text.parts)
        if isinstance(text, RunWarning)
        else RunWarning(text, source, Rank.DETAIL if isinstance(text, Note) else Rank.LIMIT)
        for text in texts
    ]


BEFORE_THE_STATES = ("loading", "writing", "grading", "reading")
"""The sources of the warnings that hold whatever states are fitted. Runs store these names."""

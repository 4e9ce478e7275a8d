"""What a run says in words: findings, which are data, and warnings, which know their source."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from string import Formatter
from typing import Any, Self, TypeVar

from cotstates.result.links import Steps
from cotstates.stats.estimate import Estimate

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
    """A warning's text. Its `source` is the analysis, or the pipeline's stage, that raised it."""

    source: str

    def __new__(cls, text: str, source: str) -> Self:
        warning = super().__new__(cls, text)
        warning.source = source
        return warning

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return str(self), self.source


def raised_by(source: str, texts: Iterable[str]) -> list[RunWarning]:
    return [RunWarning(text, source) for text in texts]


BEFORE_THE_STATES = ("loading", "writing", "grading", "reading")
"""The sources of the warnings that hold whatever states are fitted. Runs store these names."""

"""Which steps a claim is about. The report makes a link of that, which opens them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from cotstates.arrays import Bools

Outcome = Literal["", "right", "wrong", "ungraded", "cut", "finished"]
Order = Literal["", "surprising", "typical", "longest", "loops", "highest", "lowest", "noted"]


@dataclass(frozen=True)
class PageSection:
    """A section of the report that shows a claim better than any steps do."""

    id: str
    called: str


@dataclass(frozen=True, kw_only=True)
class Steps:
    """The steps that meet all the conditions given; whole traces, if none is about steps."""

    group: str = ""
    groups: Sequence[str] = ()
    """Several in one link, such as a range of checkpoints."""
    groups_called: str = ""
    outcome: Outcome = ""
    trace_ids: Sequence[str] | None = None

    state: int | None = None
    path: Sequence[int] = ()
    """States that follow each other, with the repeats of a state merged."""
    at: Sequence[tuple[str, int]] | None = None
    """Each a `trace_id` and a `step`, from 1."""
    where: Callable[[Any], Bools] | None = None
    """From the run's `Result`, (n_steps,) any other steps. Only a page that is made calls it."""

    called: str = ""
    """What `at`, `where` or several `trace_ids` pick, as a plural: "first wrong steps"."""
    order: Order = ""
    """Of the traces; "highest" and "lowest" are by the run's `Score`."""

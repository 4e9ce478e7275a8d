"""What an analysis is given across the runs of a sweep, and what it gives back to `compare`.

This is no analysis. `design` arranges the `runs` as a `Sweep`, `agreement` compares the states of
two of them, and `panels` helps to draw them side by side.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Self

from cotstates.analyses.metrics import History
from cotstates.analyses.sweeps.runs import ComparedRun
from cotstates.display.table import Table
from cotstates.result.findings import Finding
from cotstates.stats.estimate import Estimate

if TYPE_CHECKING:
    from cotstates.display.grid import Figures

LAST = 80
"""The default `place` of a figure or a claim: after those of the built-in analyses."""


@dataclass(frozen=True)
class SweepFigure:
    """A figure across the runs, which may take any number of files, or none."""

    title: str
    draw: Callable[[], "Figures"]
    """Gives each file's stem and axes. It is not called unless figures are asked for."""
    _: KW_ONLY
    table: str | None = None
    """The table that it illustrates. The page opens with such pairs."""
    place: int = LAST
    """Where it comes among the figures that illustrate no table: the lower, the earlier."""


@dataclass(frozen=True)
class Claim:
    """What one run may show. `compare` says in which of a sweep's runs it holds."""

    text: str
    """A clause, such as "the states mostly track step length"."""
    criterion: str
    """The test, in words."""
    test: Callable[[ComparedRun], bool | None]
    """None where the run could not test it."""
    _: KW_ONLY
    place: int = LAST
    """Where it comes among the claims: the lower, the earlier."""
    denial: str = ""
    """The opposite clause, if that is a finding in itself where no run shows the claim."""
    credits_the_model: bool = True
    """If so, it is set apart when an untrained reader or a token count gives it too."""
    caveats: Callable[[Sequence[ComparedRun]], Iterable[Finding]] = lambda _: ()
    """Reasons to doubt it, given the runs in which it holds."""

    @classmethod
    def of_interval(
        cls,
        text: str,
        metric: str,
        above: float = 0,
        *,
        applies: Callable[[ComparedRun], bool] = lambda _: True,
        **options: Any,
    ) -> Self:
        """That a metric's whole interval is above a level, in the runs to which that applies."""

        def test(run: ComparedRun) -> bool | None:
            estimate = Estimate.read(run.metrics, metric)
            is_testable = applies(run) and not math.isnan(estimate.low)
            return estimate.is_above(above) if is_testable else None

        return cls(text, f"{metric} wholly above {above}", test, **options)


@dataclass(frozen=True, kw_only=True)
class Decision:
    """The answer to the question that a sweep was run for. A comparison leads with it."""

    findings: Sequence[Finding]
    """The answer itself, and then its reasons."""
    for_paper: Sequence[Finding]
    """The same in sentences that a paper can take as they are."""
    axes: Sequence[str]
    """The parameters whose effect on the states it has put in words."""
    limits_claims: bool = False
    """Whether it picks one setting of many, so that only what holds at all may be claimed."""
    table: Table | None = None
    """A small one, for the terminal."""
    place: int = LAST


@dataclass(frozen=True, kw_only=True)
class SweepReport:
    """What one analysis says across runs. Every part is optional."""

    decision: Decision | None = None
    findings: Sequence[Finding] = ()
    tables: Mapping[str, Table] = field(default_factory=dict)
    """By the stem of their CSV, Markdown and LaTeX files."""
    prints_tables: bool = True
    """Whether the terminal shows them too."""
    figures: Sequence[SweepFigure] = ()
    claims: Sequence[Claim] = ()
    recommended: Mapping[str, Any] = field(default_factory=dict)
    """A swept parameter -> the value to report."""
    notes: Sequence[str] = ()
    """What a reader must know before drawing a conclusion."""
    omissions: Sequence[str] = ()
    """Notes on what could not be shown, which come after all others."""
    cautions: Callable[[str], Iterable[str]] = lambda _: ()
    """Why a metric cannot be taken at face value in this sweep. Asked of each that is shown."""
    tabled_metrics: Sequence[str] = ()
    """Those that its tables show, whichever the user chose, so that their cautions are given."""
    beside: Mapping[str, str] = field(default_factory=dict)
    """A metric -> one that must be shown after it in this sweep, as a control always is."""
    history: History = field(default_factory=dict)
    """Metrics by step, for the comparison's own run in MLflow."""

"""How the interventions word an estimate, and the caveats that go wherever their numbers show."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from cotstates.display.text import one_line
from cotstates.result.findings import Finding
from cotstates.result.provenance import stand_in_note
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.stats.estimate import Estimate
from cotstates.stats.resampling import MIN_QUESTIONS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MISCOUNTED = "This run counted cut-off answers as wrong, so its intervention needs to be run again."
"""For a run of 0.1.0 whose table of answers is outdated."""


def in_percent(share: Estimate) -> Finding:
    """Such as `42% (31% to 55%)`."""
    return _with_interval(share, ".0%", sign="")


def in_points(change: Estimate) -> Finding:
    """A difference of shares, such as `+4.2 points (-0.3 to +8.8)`."""
    return _with_interval(change, ".1f", " points", scale=100)


def in_bits(gain: Estimate) -> Finding:
    """Such as `+0.31 bits (+0.12 to +0.48)`."""
    return _with_interval(gain, ".2f", " bits")


def why_omitted(run: Result, metric: str) -> str:
    """The reason for which a metric, or its interval, is not given."""
    return run.omitted.get(metric, f"it needs at least {MIN_QUESTIONS} questions")


def rests_on(run: Result, trace_ids: Collection[str]) -> Finding:
    """Such as `This rests on 23 of the 60 traces`, with their groups if some have none."""
    template = "This rests on {n:,} of the {of:,} traces"
    if len(trace_ids) == len(run.traces):
        template = "This rests on all {n:,} traces"
    groups = {trace.group for trace in run.traces}
    reached = {trace.group for trace in run.traces if trace.trace_id in trace_ids}
    if trace_ids and reached < groups:
        template += ", from only {n_reached:,} of the {n_groups:,} groups"
    return Finding(
        template, n=len(trace_ids), of=len(run.traces), n_reached=len(reached), n_groups=len(groups)
    )


def ungraded(n: int, what: str, n_cut_off: int, n_unread: int) -> Finding:
    """Such as `Of the 392 continuations, 126 were cut off and 12 gave no readable answer`."""
    counts = {"got cut off": n_cut_off, "gave no readable answer": n_unread}
    parts = [f"{count:,} {fate}" for fate, count in counts.items() if count]
    return Finding(
        "Of the {n:,} {what}, {parts}", n=n, what=what, parts=parts or "none got cut off"
    )


def as_limit(run: Result, *sentences: Finding) -> list[Finding]:
    """One finding on how far to trust an intervention, with the note on a stand-in if it is due."""
    said = [*sentences, *filter(None, [stand_in_note(run)])]
    return [Finding("{said: }", said=said, rank=Rank.LIMIT)] if said else []


def caveats(run: Result, table: str) -> str:
    """All that must be read with the numbers that come from this table of answers."""
    return _joined(stand_in_note(run), MISCOUNTED * (table in run.outdated))


def browser_legend(run: Result, table: str) -> str:
    """The caveats, for the lines that an intervention adds to the trace browser."""
    text = caveats(run, table)
    return text and f"On the blue lines: {text}"


def draw_footnote(run: Result, table: str, ax: "Axes", text: str) -> None:
    """Write the text and the caveats under a figure."""
    from cotstates.display.canvas import SMALL, footnote, wrapped

    text = _joined(text, one_line(stand_in_note(run), 200), MISCOUNTED * (table in run.outdated))
    footnote(ax, wrapped(text, 3.4, SMALL["fontsize"], most_lines=7), below=32)


def draw_reason(run: Result, ax: "Axes", reason: str) -> None:
    """In place of a figure, write why it has no values."""
    from cotstates.display.canvas import SMALL, wrapped

    ax.set_axis_off()
    text = f"{reason} {one_line(stand_in_note(run), 200)}"
    lines = wrapped(text, 2.6, SMALL["fontsize"], most_lines=8)
    ax.text(0, 0.9, lines, va="top", transform=ax.transAxes, **SMALL)


def _with_interval(
    estimate: Estimate, spec: str, unit: str = "", *, sign: str = "+", scale: float = 1
) -> Finding:
    # A value that rounds to 0 has no minus, but an end keeps it, to show which side it is on.
    template = "{value:{sign}z{spec}}{unit}"
    if estimate.has_interval and estimate.low != estimate.high:
        template += " ({low:{sign}{spec}} to {high:{sign}{spec}})"
    value, low, high = (scale * x for x in (estimate.value, estimate.low, estimate.high))
    return Finding(
        template,
        estimate=estimate,
        value=value,
        low=low,
        high=high,
        sign=sign,
        spec=spec,
        unit=unit,
    )


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))

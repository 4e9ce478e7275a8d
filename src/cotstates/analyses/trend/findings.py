"""What the trends are, in sentences and as a table of text. A run and `compare` share them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd

from cotstates.analyses.trend.links import steps_of_change
from cotstates.analyses.trend.measures import ACCURACY, AT_MOST, CUT_OFF, LENGTH, LOOPS
from cotstates.analyses.trend.spike import accuracy_spike
from cotstates.display.declarations import Row, rows
from cotstates.display.formats import MISSING, number, p_value, percent
from cotstates.display.share_basis import Basis, steps_of_a_state
from cotstates.result.findings import Finding, State
from cotstates.result.links import Steps
from cotstates.stats.estimate import ALPHA, Estimate

MOST_STATES = 3
TITLES = {
    LENGTH: "tokens a trace",
    ACCURACY: "accuracy",
    AT_MOST: "accuracy at most",
    CUT_OFF: "traces cut off",
    LOOPS: "repeated text",
}
_SUBJECTS = TITLES | {
    LENGTH: "length",
    CUT_OFF: "the share of traces that are cut off",
    LOOPS: "the share of a trace that repeats itself",
}
_NOUNS = TITLES | {LENGTH: "length", CUT_OFF: "cut-offs"}
P, MATCHED_P = "Corrected p", "Its corrected p"


def trend_findings(
    tables: Mapping[str, pd.DataFrame],
    basis: Basis,
    names: Sequence[str] = (),
    groups: Mapping[str, float] | None = None,
) -> Iterator[Finding]:
    """With `names` the states are written out, for a sweep, which has no one run to ask.

    With the run's `groups` and their numbers, the findings link to their steps.
    """
    groups = groups or {}
    trend, points = tables["trend"], tables["trend_points"]
    at_most = next(iter(rows(trend[trend["measure"] == AT_MOST])), None)
    changes = [row for row in shown_changes(tables) if row["measure"] != AT_MOST]
    of_states = [row for row in changes if not pd.isna(row["state"])]
    of_states.sort(key=lambda row: -abs(row["change"]))
    has_lasting = any("first" not in row for row in changes)
    if not has_lasting:  # or a passing change would be taken for the trend
        yield from _steady(trend, points, groups)
        yield from _spike(tables, groups)
    for row in [*(row for row in changes if pd.isna(row["state"])), *of_states[:MOST_STATES]]:
        numbers = points.loc[points["measure"] == row["measure"], "number"]
        found = _changed(row, _subject(row, basis, names), numbers, at_most)
        yield Finding(found.template, **found.values, steps=[*steps_of_change(row, groups)])
    if others := [_state(row, names) for row in of_states[MOST_STATES:]]:
        yield Finding("A change is shown in the share of {states} too.", states=others)
    if has_lasting:
        yield from _spike(tables, groups)
        yield from _steady(trend, points, groups)


def _steady(
    trend: pd.DataFrame, points: pd.DataFrame, groups: Mapping[str, float]
) -> Iterator[Finding]:
    steady = trend[(trend["p_holm"] > ALPHA) & (trend["measure"] != AT_MOST)]
    what = [_NOUNS[measure] for measure in steady["measure"] if measure in _NOUNS]
    if steady["state"].notna().any():
        has_trend = (trend["state"].notna() & (trend["p_holm"] <= ALPHA)).any()
        what.append("any other state's share" if has_trend else "any state's share")
    if what:
        yield Finding(
            "From checkpoint {first} to {last}, no lasting trend is shown in {what}.{doubt}",
            doubt=_not_ruled_out(steady),
            steps=[Steps(group=name) for name in [*groups][:1] + [*groups][-1:]],
            first=written(points["number"].min()),
            last=written(points["number"].max()),
            what=" or ".join(filter(None, [", ".join(what[:-1]), what[-1]])),
        )


def _not_ruled_out(steady: pd.DataFrame) -> str:
    """How large a trend could have been missed: in accuracy, else in length, else in any share."""
    known = steady.assign(width=steady["change_high"] - steady["change_low"]).dropna(subset="width")
    if known.empty:
        return ""
    row = max(rows(known), key=lambda r: (r["measure"] == ACCURACY, r["width"]))
    is_length = row["measure"] == LENGTH
    digits = int(not is_length and row["width"] < 0.1)
    low, high = (
        number(row[end] * (1 if is_length else 100), digits, signed=True)
        for end in ("change_low", "change_high")
    )
    what, unit = _NOUNS.get(row["measure"], "a share"), "tokens" if is_length else "points"
    return f" One is not ruled out: {what} may have changed by {low} to {high} {unit}."


def _spike(tables: Mapping[str, pd.DataFrame], groups: Mapping[str, float]) -> Iterator[Finding]:
    points = tables["trend_points"].query("measure == @ACCURACY")
    is_told = (tables["trend_transients"]["measure"] == ACCURACY).any()
    if not is_told and (spike := accuracy_spike(points)):
        before, at, after = rows(points.iloc[spike.at - 1 : spike.at + 2])
        yield Finding(
            "Accuracy is {value} at checkpoint {at} but {beside} beside it (p = {p}): check its "
            "data.",
            value=percent(at["value"]),
            at=written(at["number"]),
            beside=[percent(row["value"]) for row in (before, after)],
            p=p_value(spike.p),
            steps=[Steps(group=row["group"]) for row in (before, at, after) if groups],
        )


def shown_changes(tables: Mapping[str, pd.DataFrame]) -> list[Row]:
    """The trends that are shown, then the transient changes, which alone have `first`."""
    trend = tables["trend"]
    return rows(trend[trend["p_holm"] <= ALPHA]) + rows(tables["trend_transients"])


def holds_at_equal_length(row: Row) -> bool:
    return bool(row["matched_p_holm"] <= ALPHA and row["matched_change"] * row["change"] > 0)


def title_of(row: Row, titles: Sequence[str]) -> str:
    """What a measure is called in a table or a figure. `titles` are the states'."""
    if pd.isna(row["state"]):
        return TITLES[row["measure"]]
    return titles[int(row["state"])] or f"state {row['state']:.0f}"


def written(group_number: float) -> str:
    return f"{group_number:.15g}"


def shown_table(changes: Iterable[Row], titles: Sequence[str]) -> pd.DataFrame:
    """Rows of `trend` or `trend_transients` as text, in points and tokens."""
    return pd.DataFrame(
        {
            "Measure": title_of(row, titles) + (f", {_span(row)}" if "first" in row else ""),
            "Change": _cell(row, "change"),
            P: p_value(row["p_holm"]),
            "When": "not lasting" if "first" in row else _place(row) or MISSING,
            "Length alone": _amount(row, row["length_change"], signed=True),
            "At equal length": _cell(row, "matched_change"),
            MATCHED_P: p_value(row["matched_p_holm"]),
        }
        for row in changes
    )


def every_change(tables: Mapping[str, pd.DataFrame]) -> list[Row]:
    return rows(tables["trend"]) + rows(tables["trend_transients"])


def _span(transient: Row, noun: str = "") -> str:
    first, last = written(transient["first"]), written(transient["last"])
    return f"at {noun}{first}" if first == last else f"from {noun}{first} to {last}"


def _changed(
    row: Row, subject: Finding, numbers: "pd.Series[float]", at_most: Row | None
) -> Finding:
    unit, is_up = "" if row["measure"] == LENGTH else "%", row["change"] > 0
    before, after = (_amount(row, row[side]) + unit for side in ("before", "after"))
    after += " tokens" * (not unit)
    has_levels = not pd.isna(row["before"])
    if "first" in row:
        moves, when = "is higher" if is_up else "is lower", _span(row, "checkpoint ")
        template = "{subject} {moves} {when} than before and after"
        template += ": {after} against {before}" * has_levels + " (gap {size})."
    else:
        moves = "rises" if is_up else "falls"
        span = f"between checkpoints {written(numbers.min())} and {written(numbers.max())}"
        when = _place(row, "checkpoint ", "somewhere from ") or span
        template = "{subject} {moves} {when}"
        template += ": from {before} to {after}" * has_levels + " (by {size})."
    return Finding(
        template + "{controls}",
        subject=subject,
        moves=moves,
        size=_size(row),
        when=when,
        before=before,
        after=after,
        controls="".join(f" {sentence}" for sentence in _controls(row, at_most)),
    )


def _controls(row: Row, at_most: Row | None) -> Iterator[str]:
    if row["measure"] in (LENGTH, CUT_OFF):
        return
    if pd.isna(row["matched_change"]):
        yield "Length may explain it: too few traces match in length."
    elif holds_at_equal_length(row):
        yield "That holds among traces of equal length."
    else:
        yield "Length is not ruled out as the cause."
    if row["no_headings_p"] > ALPHA or row["no_headings_change"] * row["change"] < 0:
        yield "It may be layout: it is not shown once bare headings are left out."
    if row["measure"] == ACCURACY and at_most and "first" not in row:
        ends = (at_most[end] * row["change"] for end in ("change_low", "change_high"))
        if not all(end > 0 for end in ends):
            yield "It is not shown if cut-off and unreadable answers count as right."


def _subject(row: Row, basis: Basis, names: Sequence[str]) -> Finding:
    if pd.isna(row["state"]):
        return Finding("{what}", what=_SUBJECTS[row["measure"]].capitalize())
    opening = "Corrected by the audit, the" if basis == Basis.AUDIT else "The"
    return Finding(f"{opening} token share of {steps_of_a_state(basis)}", state=_state(row, names))


def _state(row: Row, names: Sequence[str]) -> State | str:
    return title_of(row, names) if names else State(int(row["state"]))


def _size(row: Row) -> Finding:
    """With no sign, which the sentence's verb carries."""
    found, is_length = Estimate.read(row, "change"), row["measure"] == LENGTH
    scale = (1 if is_length else 100) * (1 if found.value > 0 else -1)
    return Finding(
        "{size.value:{spec}} {unit}, {size.low:{spec}} to {size.high:{spec}}",
        size=Estimate(scale * found.value, *sorted([scale * found.low, scale * found.high])),
        spec="z,.0f" if is_length else "z.1f",
        unit="tokens" if is_length else "points",
    )


def _place(row: Row, noun: str = "", opening: str = "") -> str:
    at = Estimate.read(row, "change_at")
    if not at.has_interval:
        return ""
    span = f" ({opening}{written(at.low)} to {written(at.high)})" if at.low < at.high else ""
    return f"at {noun}{written(at.value)}{span}"


def _amount(row: Row, value: float, *, signed: bool = False) -> str:
    if row["measure"] == LENGTH:
        return number(value, 0, signed=signed)
    return number(100 * value, 1, signed=signed)


def _cell(row: Row, name: str) -> str:
    found = Estimate.read(row, name)
    ends = f" [{_amount(row, found.low)}, {_amount(row, found.high)}]" * found.has_interval
    return _amount(row, found.value, signed=True) + ends

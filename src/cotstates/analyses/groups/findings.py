"""Who writes the most and on what, and which groups are alike, in sentences."""

from collections.abc import Iterator

import pandas as pd

from cotstates.analyses.profile.findings import on_basis, rank_of_groups
from cotstates.analyses.profile.links import finished_in
from cotstates.analyses.profile.shares import profiles_by_group
from cotstates.analyses.trend.findings import shown_changes
from cotstates.analyses.trend.measures import LENGTH
from cotstates.display.declarations import Row, rows
from cotstates.display.formats import counted
from cotstates.display.naming import quoted_group
from cotstates.display.share_basis import Basis, basis_of
from cotstates.result.findings import Finding, State
from cotstates.result.links import Outcome, Steps
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.stats.estimate import ALPHA, Estimate
from cotstates.stats.resampling import MIN_QUESTIONS
from cotstates.traces.complete import mostly_finished
from cotstates.traces.groups import group_numbers

MOST_NAMED = 6
MANY_CUT_OFF = 0.05


def group_findings(run: Result) -> list[Finding]:
    return [finding.ranked(rank_of_groups(run)) for finding in _findings(run)]


def _findings(run: Result) -> Iterator[Finding]:
    if (lengths := run.tables.get("group_lengths")) is None or "group_length_p" not in run.metrics:
        return
    tested = lengths.dropna(subset="p").sort_values("length_ratio", ascending=False, kind="stable")
    passed, first = tested[tested["p_holm"] <= ALPHA], rows(tested)[0]
    has_names, is_pair = all(run.states["name"]), lengths["tokens_per_trace"].count() == 2
    is_told = _trend_tells_length(run)
    if not is_pair and not is_told:
        yield _against_the_rest(tested, run.metrics["group_length_p"])
    elif is_pair and len(passed):
        yield Finding(
            "{where}, {a} writes {ratio} the tokens of {b}{interval}, by geometric means.",
            where=_where(tested).capitalize(),
            a=quoted_group(first["group"], "group"),
            b=quoted_group(rows(tested)[-1]["group"]),
            steps=finished_in(first["group"], rows(tested)[-1]["group"]),
            **_ratio(first),
        )
    if has_names:
        for row in rows(passed[passed["length_ratio"] > 1].head(1)):
            yield from _on_what(run, row, rows(tested)[-1])
    if len(passed) if is_pair else not is_told:
        yield from _not_ranked(lengths)
    if has_names and not is_pair and not group_numbers(lengths["group"]):
        yield _alike(run)


def _trend_tells_length(run: Result) -> bool:
    """Unless the groups differ in a way that follows no order, which only this test finds."""
    return "trend" in run.tables and (
        run.metrics["group_length_p"] > ALPHA
        or any(row["measure"] == LENGTH for row in shown_changes(run.tables))
    )


def _where(tested: pd.DataFrame) -> str:
    is_paired = tested["paired_questions"] > 0
    if is_paired.all():
        return "on the same questions"
    return "on partly different questions" if is_paired.any() else "on different questions"


def _ratio(row: Row) -> dict[str, Finding]:
    ratio = Estimate.read(row, "length_ratio")
    spec = ".2f" if ratio.low < 1.1 else ".1f"
    return {
        "ratio": Finding("{x.value:{spec}} times", x=ratio, spec=spec),
        "interval": Finding(
            " ({low:{spec}} to {high:{spec}})", low=ratio.low, high=ratio.high, spec=spec
        ),
    }


def _against_the_rest(tested: pd.DataFrame, p: float) -> Finding:
    values = {"n": len(tested), "where": _where(tested)}
    if p > ALPHA:
        template = "The {n} groups are not shown to differ in length, {where}."
        return Finding(template, steps=finished_in(*tested["group"].iloc[[0, -1]]), **values)
    passed = rows(tested[tested["p_holm"] <= ALPHA])
    longer = [row for row in passed if row["length_ratio"] > 1]
    shorter = [row for row in passed[::-1] if row["length_ratio"] < 1]
    clauses = [
        Finding("{side} than the rest: {groups}", side=side, groups=_capped([*map(_times, each)]))
        for side, each in {"Longer": longer, "Shorter": shorter}.items()
        if each
    ]
    ending = ". {clauses:. }." if clauses else ", though none stands out from the rest."
    if (first := rows(tested)[0]) not in longer and clauses:
        # Or the longest that passed would be taken for the longest of all.
        ending += " The longest here, {first}, does not pass the correction for {n} groups."
    if clauses:  # or a reader would divide the plain means, and get another number
        ending += " The ratios are of geometric means."
    template = "The {n} groups differ in length, {where}" + ending
    return Finding(template, clauses=clauses, first=_times(first), **values)


def _times(row: Row) -> Finding:
    ratio = Estimate.read(row, "length_ratio")
    return Finding(
        "{group} ({x.value:{spec}} times; {x.low:{spec}} to {x.high:{spec}})",
        group=quoted_group(row["group"]),
        steps=finished_in(row["group"]),
        x=ratio,
        spec=".2f" if ratio.low < 1.1 else ".1f",
    )


def _capped(items: list[Finding], most: int = 3) -> list[object]:
    more = [f"{len(items) - most} more"] if len(items) > most + 1 else items[most:]
    return [*items[:most], *more]


def _on_what(run: Result, longest: Row, shortest: Row) -> Iterator[Finding]:
    profile = profiles_by_group(run)[longest["group"]].dropna(subset="tokens_per_trace_low")
    parts = [
        Finding(
            "{tokens.value:,.0f} to `{state}` ({tokens.low:,.0f} to {tokens.high:,.0f})",
            tokens=Estimate.read(row, "tokens_per_trace"),
            state=State(row["state"]),
            steps=Steps(state=row["state"], group=longest["group"], outcome="finished"),
        )
        for row in rows(profile[profile["tokens_per_trace"] > 0].nlargest(3, "tokens_per_trace"))
    ]
    if parts:
        # Plain means are compared only on the same questions.
        counts = ("n_finished_questions", "paired_questions")
        are_alike = len({row[name] for row in (longest, shortest) for name in counts}) == 1
        found = Finding(
            "Of its {tokens:,.0f} tokens a trace, {group} gives {parts}"
            + ("; {other} takes {least:,.0f} in all." if are_alike else "."),
            tokens=longest["tokens_per_trace"],
            group=quoted_group(longest["group"]),
            parts=parts,
            other=quoted_group(shortest["group"]),
            rank=Rank.DESCRIPTION,
            least=shortest["tokens_per_trace"],
        )
        yield on_basis(found, basis_of(run))


def _not_ranked(lengths: pd.DataFrame) -> Iterator[Finding]:
    """The longest thinker is the likeliest to be cut off, and so to be missing or understated."""
    cut, few = [], []
    for row in rows(lengths):
        n, n_cut_off = row["n_traces"], row["n_cut_off"]
        if mostly_finished(n, n_cut_off) and row["n_finished_questions"] < MIN_QUESTIONS:
            few.append(_group(row, "{group}"))
        elif n_cut_off > MANY_CUT_OFF * (n + n_cut_off):
            cut.append((n_cut_off / (n + n_cut_off), row))
    if cut:
        yield Finding(
            "Only finished traces count, so these may be longer: {groups}.",
            groups=_capped(
                [
                    _group(row, f"{{group}} ({x:.0%} cut off)", "cut")
                    for x, row in sorted(cut, key=lambda each: -each[0])
                ]
            ),
            rank=Rank.LIMIT,
        )
    if few:
        yield Finding(
            "Not compared, with finished traces of under {least} questions: {groups}.",
            least=MIN_QUESTIONS,
            groups=_capped(few, MOST_NAMED),
            rank=Rank.LIMIT,
        )


def _group(row: Row, template: str, outcome: Outcome = "") -> Finding:
    steps = Steps(group=row["group"], outcome=outcome)
    return Finding(template, group=quoted_group(row["group"]), steps=steps)


def _alike(run: Result) -> Finding:
    table = run.tables["group_distances"]
    is_own, points = table["a"] == table["b"], 100 * table["share_distance"]
    nearest, furthest = (table.loc[row] for row in points[~is_own].agg(["idxmin", "idxmax"]))
    found = Finding(
        "In their shares of tokens, `{a}` and `{b}` lie closest, {near} apart, and `{c}` and "
        "`{d}` furthest, {far:.0f}; two halves of one group lie {least:.0f} to {most:.0f} apart.",
        a=nearest["a"],
        b=nearest["b"],
        near=counted(round(100 * nearest["share_distance"]), "point"),
        c=furthest["a"],
        d=furthest["b"],
        far=100 * furthest["share_distance"],
        least=points[is_own].min(),
        most=points[is_own].max(),
        steps=finished_in(nearest["a"], nearest["b"], furthest["a"], furthest["b"]),
        rank=Rank.DESCRIPTION,
    )
    return on_basis(found, Basis.STATES if basis_of(run) == Basis.STATES else Basis.MARKS)

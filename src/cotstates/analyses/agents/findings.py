"""What a run says of an agent."""

from collections.abc import Iterator

from cotstates.analyses.agents.windows import WINDOW, Side, find_windows
from cotstates.analyses.evidence import too_few
from cotstates.arrays import Bools
from cotstates.display.declarations import Row, rows
from cotstates.display.share_basis import Basis, basis_of
from cotstates.result.findings import Finding, State
from cotstates.result.links import Steps
from cotstates.result.record import Result
from cotstates.result.steps import stored_corpus
from cotstates.stats.estimate import ALPHA, Estimate

MOST_NAMED = 2
_WHERE = {"before_call": "before a call", "after_result": "after a tool's result"}


def agent_findings(run: Result) -> Iterator[Finding]:
    if "around_calls" not in run.tables:
        return
    is_call = run.steps["tool"].notna()
    n_bare = int(run.metrics["n_bare_calls"])
    yield Finding(
        "{n_agents:,} of {n_traces:,} traces call tools, {n_calls:,} time{s} in all"
        + (", and {n_bare:,} of the calls come with no words in their turn" if n_bare else "")
        + ". The results count in no share or length.",
        n_agents=run.steps.loc[is_call, "trace_id"].nunique(),
        n_traces=len(run.tables["traces"]),
        n_calls=(n_calls := int(is_call.sum())),
        s="s" * (n_calls > 1),
        n_bare=n_bare,
        steps=Steps(where=lambda _: is_call.to_numpy(), called="tool calls"),
    )
    table = run.tables["around_calls"].query("group == ''")
    for side, where in _WHERE.items():
        yield _of_side(rows(table[table["side"] == side]), where, basis_of(run) != Basis.STATES)


def steps_beside(side: Side, state: int | None = None) -> Steps:
    def in_window(run: Result) -> Bools:
        window: Bools = getattr(find_windows(stored_corpus(run)), side)
        return window

    return Steps(state=state, where=in_window, called=f"steps just {_WHERE[side]}")


def is_shown(row: Row) -> bool:
    """Whether a state's share differs from the expected one."""
    return bool(row["p_holm"] <= ALPHA)


def _of_side(states: list[Row], where: str, are_marks: bool) -> Finding:
    """The commonest state with its control, and then the largest of the other differences."""
    if not Estimate.read(states[0], "share").has_interval:
        reason = too_few(states[0]["n_questions"], "questions with a step there")
        template = "What comes {where} is not estimated: {reason}."
        return Finding(template, where=where, reason=reason, steps=steps_beside(states[0]["side"]))
    top = max(states, key=lambda row: row["share"])
    others = [row for row in states if is_shown(row) and row is not top]
    others = sorted(others, key=lambda row: -abs(row["difference"]))
    more = [f"{len(others) - MOST_NAMED} more"] * (len(others) > MOST_NAMED)
    template = (
        "Of the steps just {where} (up to {n}), {share:.0%} are {marked}{state}, the "
        "commonest, against {expected:.0%} expected from the same traces and places"
    )
    # Where calls come at the same place in every trace, the control takes up their effect too.
    unclear = ", which is no clear difference; it has {overall:.0%} of all their steps."
    template += " (gap {gap})." if is_shown(top) else unclear
    opening = Estimate.read(top, "opening_share")
    if opening.has_interval:
        template += " In those traces' first steps, which follow no result, it is {opening:.0%}."
    if others:
        template += " Also unlike the expected: {others}."
    elif not is_shown(top):
        template += " Nor does any other state clearly differ."
    return Finding(
        template,
        n=WINDOW,
        where=where,
        marked="marked " * are_marks,
        state=State(top["state"]),
        share=Estimate.read(top, "share"),
        expected=top["expected"],
        overall=top["overall"],
        steps=steps_beside(top["side"], top["state"]),
        gap=_gap(top),
        opening=opening,
        others=[*map(_against_expected, others[:MOST_NAMED]), *more],
    )


def _against_expected(row: Row) -> Finding:
    values = row | {"state": State(row["state"]), "steps": steps_beside(row["side"], row["state"])}
    return Finding("{state} ({share:.0%} against {expected:.0%})", **values)


def _gap(row: Row) -> Finding:
    gap = Estimate.read(row, "difference")
    low, high = sorted(abs(100 * end) for end in (gap.low, gap.high))
    return Finding(
        "{n:.0f} points, {low:.0f} to {high:.0f}", n=abs(100 * gap.value), low=low, high=high
    )

"""What a run found of what its traces do. Each says only what an interval or a test supports."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from cotstates.analyses.profile.differences import survives_headings, tested_differences
from cotstates.analyses.profile.links import is_looping, looping_steps, steps_of_sides, traces_of
from cotstates.analyses.profile.shares import overall, why_withheld
from cotstates.display.declarations import Row, rows
from cotstates.display.formats import percent
from cotstates.display.naming import quoted_group
from cotstates.display.share_basis import MARKED, Basis, basis_of, steps_of_a_state
from cotstates.result.findings import Finding, State, TraceId
from cotstates.result.links import Steps
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.stats.estimate import ALPHA, Estimate
from cotstates.stats.resampling import MIN_QUESTIONS
from cotstates.traces.complete import mostly_finished
from cotstates.traces.rest import REST

EARLY, LATE = 0.4, 0.6
"""A state is early, or late, if the whole interval of its mean place lies beyond this."""
LEAST_SHARE = 0.01
"""Of the tokens, for a state's place to be told."""
CATCH_ALL = 0.8
"""Of the tokens."""
SHRUNK = 2 / 3
"""A difference that falls below this much of itself without headings is given both ways."""
SAME_GAP = 0.001
STUCK_SHARE, STUCK_REPEATS = 0.2, 10
"""A trace is stuck if loops take so much of it, and one passage comes back so often."""
_OPENINGS = {
    Basis.STATES: "",
    Basis.MARKS: "By the labeller's marks, ",
    Basis.USUAL_ERROR: "By the labeller's marks, ",
    Basis.AUDIT: "Corrected by the audit, ",
}
_INTERVALS = {
    Basis.USUAL_ERROR: "with 95% intervals that cover the labeller's usual error",
    Basis.AUDIT: "corrected by the audit and with 95% intervals",
}


def profile_findings(run: Result) -> list[Finding]:
    """States without names are not told of, as "state 3" says nothing."""
    if "loops" not in run.tables:
        return []
    if not all(run.states["name"]):
        return _as(Rank.LIMIT, _loops(run))
    basis = basis_of(run)
    if "profile" in run.outdated:
        reason = "this run was stored with cut-off traces in them, so analyse its traces again"
        shares = [Finding("No shares or places are given: {reason}.", reason=reason)]
    else:
        profile = overall(run.tables["profile"])
        claims = _as(rank_of_groups(run), _contrasts(run, "group"))
        claims += [*_contrasts(run, "correct"), *_places(profile)]
        shares = [*_shares(run, profile, basis), *_as(Rank.LIMIT, _left_out_groups(run))]
        shares += [on_basis(claim, basis) for claim in claims]
    marks = Basis.STATES if basis == Basis.STATES else Basis.MARKS
    claims = [*_as(Rank.LIMIT, _dominant(run)), *_motif(run)]
    return [*shares, *(on_basis(claim, marks) for claim in claims), *_as(Rank.LIMIT, _loops(run))]


def rank_of_groups(run: Result) -> Rank:
    """Where the groups are a series, their trend is the answer."""
    return Rank.DESCRIPTION if "trend" in run.tables else Rank.COMPARISON


def _as(rank: Rank, findings: Iterable[Finding]) -> list[Finding]:
    return [finding.ranked(rank) for finding in findings]


def on_basis(claim: Finding, basis: Basis) -> Finding:
    """So that a sentence says what it rests on, also when it is quoted alone."""
    opening = "" if MARKED in claim.template.lower() else _OPENINGS[basis]
    first = claim.template[0].lower() if opening else claim.template[0]
    return Finding(opening + first + claim.template[1:], **claim.values)


def _shares(run: Result, profile: pd.DataFrame, basis: Basis) -> Iterator[Finding]:
    """Beside rare roles, one that takes nearly all is a catch-all, and its share is no finding."""
    if "rare_roles" not in run.tables or not profile["token_share"].max() > CATCH_ALL:
        yield _largest_shares(profile, basis, ".0%")
        return
    others = profile[(profile["token_share"] <= CATCH_ALL) & (profile["token_share"] != 0)]
    if len(others):
        yield _largest_shares(others, basis, ".1%")


def _largest_shares(profile: pd.DataFrame, basis: Basis, spec: str) -> Finding:
    first = rows(profile)[0]
    n_traces, n_cut_off = first["n_traces"], first["n_cut_off"]
    if reason := why_withheld(first):
        # The table of states still describes a few finished traces.
        verb = "estimated" if mostly_finished(n_traces, n_cut_off) else "given"
        template = "No shares or places are {verb}: {reason}."
        return Finding(template, verb=verb, reason=reason, steps=Steps(outcome="cut"))
    shares = [
        Finding(
            "{share.value:{spec}} {to} `{state}` ({share.low:{spec}} to {share.high:{spec}})",
            share=share,
            spec=spec,
            to="as" if basis == Basis.MARKS else "to",
            state=State(row["state"]),
            steps=Steps(state=row["state"], outcome="finished"),
        )
        for row in rows(profile.sort_values("token_share", ascending=False, kind="stable"))
        if (share := Estimate.read(row, "token_share")).has_interval
    ][:3]
    if not shares:
        return Finding("There are too few questions to put an interval on any role's share.")
    if basis == Basis.MARKS:
        which = "the tokens of the {n_traces:,} traces that finished" if n_cut_off else "all tokens"
        template = f"Of {which}, {{how}}, the labeller marks {{shares}}"
    elif n_cut_off:
        template = "Of their tokens, {how}, the {n_traces:,} traces that finished give {shares}"
    else:
        template = "Of all tokens, {how}, the traces give {shares}"
    return Finding(
        template + ("; that leaves out {n_cut_off:,} cut off." if n_cut_off else "."),
        how=_INTERVALS.get(basis, "with 95% intervals"),
        n_traces=n_traces,
        shares=shares,
        n_cut_off=n_cut_off,
    )


def _places(profile: pd.DataFrame) -> Iterator[Finding]:
    common = rows(profile[profile["token_share"] >= LEAST_SHARE].sort_values("place"))
    places = {State(row["state"]): Estimate.read(row, "place") for row in common}
    sides = {
        "early": [state for state, place in places.items() if place.is_below(EARLY)],
        "late": [state for state, place in places.items() if place.is_above(LATE)],
    }
    if clauses := [
        Finding("{side} for {states}", side=side, states=_quoted(states), steps=_finished(states))
        for side, states in sides.items()
        if states
    ]:
        yield Finding("The average place in a trace is {clauses:, and }.", clauses=clauses)


def _quoted(states: list[State]) -> list[Finding]:
    return [Finding("`{state}`", state=state) for state in states]


def _finished(states: list[State]) -> list[Steps]:
    return [Steps(state=state.number, outcome="finished") for state in states]


def _left_out_groups(run: Result) -> Iterator[Finding]:
    """Those that cut-offs or a small audit keep from being compared, unless all are so."""
    firsts = rows(run.tables["profile"].query("outcome == '' and state == 0"))
    lacking = [row for row in firsts if row["group"] and why_withheld(row)]
    cut = [r for r in lacking if r["n_cut_off"] or r["n_finished_questions"] >= MIN_QUESTIONS]
    if cut and len(cut) < len(firsts) - 1:
        template = "The group `{group}` has no profile: {reason}."
        if len(cut) > 1:
            template += " In all, {n} groups have none."
        group, reason = cut[0]["group"], why_withheld(cut[0])
        yield Finding(template, group=group, reason=reason, n=len(cut), steps=Steps(group=group))


def _contrasts(run: Result, by: str) -> Iterator[Finding]:
    if (table := run.tables.get("profile_contrasts")) is None:
        return
    tested = tested_differences(table[table["contrast"] == by])
    passed = tested[tested["p_holm"] <= ALPHA]
    largest = passed.iloc[(-passed["difference"].abs()).argsort(kind="stable")]
    survives = np.array([survives_headings(row) for row in rows(largest)], bool)
    n_claims, differing = (2, differing_states(run)) if by == "group" else (1, [])
    if differing:
        n_claims, ending = 3, "." if survives.any() else ", though none stands out from the rest."
        yield Finding(
            "Tested all at once, the {n} groups differ in their shares of {states}" + ending,
            n=tested["a"].nunique(),
            states=_quoted(differing),
            steps=_finished(differing),
        )
    elif len(tested) and not survives.any():
        sides = "the groups" if by == "group" else "right and wrong answers"
        yield Finding(
            "No role's share of tokens is shown to differ between {sides}.",
            sides=sides,
            steps=traces_of(tested),
        )
    claimed = largest[survives].drop_duplicates("state").head(n_claims)
    yield from (_difference(row, run) for row in rows(claimed))
    for row in rows(largest[~survives].head(1)):
        a, b = _sides(row)
        yield Finding(
            "The gap in `{state}` between {a} and {b} may be layout: it is not shown once bare "
            "headings are left out.",
            state=State(row["state"]),
            a=a,
            b=b,
            steps=steps_of_sides(row),
        )


def differing_states(run: Result) -> list[State]:
    """Those whose share of the tokens the test of all groups finds to differ."""
    if (tests := run.tables.get("profile_tests")) is None:
        return []
    passes = (tests[["p_holm", "no_headings_p_holm"]] <= ALPHA).all(axis=1)
    return list(map(State, tests.loc[passes & (tests["unit"] == "tokens"), "state"]))


def _sides(row: Row) -> tuple[str, str]:
    if row["contrast"] == "correct":
        within = f" of {quoted_group(row['within'])}" if row["within"] else ""
        return "wrong traces" + within, "right ones"
    other = "the rest" if row["b"] == REST else quoted_group(row["b"])
    return quoted_group(row["a"], "group"), other


def _levels(row: Row, profile: pd.DataFrame) -> list[float]:
    """Both sides' shares, unless the gap rests on other traces than they do, as paired ones."""
    keys = [(row["a"], ""), (row["b"], "")]
    if row["contrast"] == "correct":
        keys = [(row["within"], "wrong"), (row["within"], "right")]
    elif row["b"] == REST:
        return []
    shares = profile[profile["state"] == row["state"]].set_index(["group", "outcome"])
    a, b = (shares["token_share"].get(key, np.nan) for key in keys)
    return [a, b] if abs(a - b - row["difference"]) < SAME_GAP else []


def _difference(row: Row, run: Result) -> Finding:
    low, high = sorted(abs(100 * row[end]) for end in ("low", "high"))
    a, b = _sides(row)
    plain = abs(
        100 * row["no_headings_difference" if "no_headings_difference" in row else "difference"]
    )
    is_shrunk = plain < SHRUNK * abs(100 * row["difference"])
    levels = _levels(row, run.tables["profile"])
    # Whole points, unless a reader who subtracts the two shares would get another gap.
    whole = [round(100 * x) for x in (*levels, row["difference"])]
    digits = int(low < 2 or (bool(levels) and whole[0] - whole[1] != whole[2]))
    if pd.isna(row["matched_low"]):
        control = "Length may explain it: too few traces match in length"
    elif row["matched_p_holm"] <= ALPHA and row["matched_difference"] * row["difference"] > 0:
        control = "That holds among traces of equal length"
    else:
        control = "Length may explain it: it is not shown at equal length"
    shares = [f"{x:.1%}" if digits else percent(x) for x in levels]
    return Finding(
        steps_of_a_state(basis_of(run)).capitalize()
        + " take a {larger} share of the tokens in {a} than in {b}{levels} (gap "
        "{points.value:{spec}} points, {points.low:{spec}} to {points.high:{spec}}){without}. "
        "{control}.",
        levels=": " * bool(levels) + " against ".join(shares),
        spec=f".{digits}f",
        without=f", but only {plain:.1f} without bare headings" if is_shrunk else "",
        a=a,
        b=b,
        state=State(row["state"]),
        points=Estimate(abs(100 * row["difference"]), low, high, p=row["p_holm"]),
        larger="larger" if row["difference"] > 0 else "smaller",
        control=control,
        steps=steps_of_sides(row),
    )


def _dominant(run: Result) -> Iterator[Finding]:
    """The share that falls furthest without one trace, or else such a length."""
    if (table := run.tables.get("dominant_traces", pd.DataFrame())).empty:
        return
    is_share, fall = table["measure"] == "token_share", table["value"] - table["without"]
    row = rows(table.loc[[fall[is_share].idxmax() if is_share.any() else fall.idxmax()]])[0]
    template = (
        "the mean of {value:,.0f} tokens{where}: without the trace {trace} it is {without:,.0f}."
    )
    if is_share.any():
        template = (
            "the {value:.0%} share of `{state}`{where}: without the trace {trace} it is "
            "{without:.0%}."
        )
        row["state"] = State(int(row["state"]))
    template = "One trace makes much of " + template
    if len(table) > 1:
        template += " In all, {n} shares or mean lengths lean on a single trace in this way."
    where = f" in {quoted_group(row['group'])}" if row["group"] else ""
    trace, state = row["trace_id"], row["state"].number if is_share.any() else None
    steps = Steps(trace_ids=[trace], state=state)
    yield Finding(template, **row, where=where, trace=TraceId(trace), n=len(table), steps=steps)


def _motif(run: Result) -> Iterator[Finding]:
    """Two states can only take turns, once repeats are merged."""
    if len(run.states) > 2 and len(motifs := run.tables.get("motifs", pd.DataFrame())):
        row = motifs.iloc[int((motifs["count"] - motifs["expected"]).argmax())]
        path = [int(state) for state in row["motif"].split()]
        yield Finding(
            "The sequence {path: → } occurs {count:,} times, against {expected:,.0f} expected "
            "from {null}.",
            path=[*map(State, path)],
            steps=Steps(path=path),
            count=row["count"],
            expected=row["expected"],
            null=row["null"],
        )


def _loops(run: Result) -> Iterator[Finding]:
    traces, loops = run.tables["traces"], run.tables["loops"]
    long = loops[loops["repeats"] >= STUCK_REPEATS]
    stuck = traces[
        (traces["loop_share"] >= STUCK_SHARE) & traces["trace_id"].isin(long["trace_id"])
    ]
    if stuck.empty:
        return
    worst = stuck.iloc[int((stuck["loop_share"] * stuck["n_tokens"]).argmax())]
    template = (
        "The trace {trace} spends {share:.0%} of its tokens on repeating itself: one passage "
        "comes back {repeats:,} times."
    )
    # A loop within a long step marks none, and the trace itself is then the place to look.
    is_marked = is_looping(run)[run.steps["trace_id"] == worst["trace_id"]].any()
    steps = [
        looping_steps(worst["trace_id"]) if is_marked else Steps(trace_ids=[worst["trace_id"]])
    ]
    if len(stuck) > 1:
        template += " In all, {n} traces get stuck in this way."
        called, ids = "loops of the stuck traces", stuck["trace_id"].tolist()
        steps.append(replace(looping_steps(), trace_ids=ids, called=called))
    yield Finding(
        template,
        trace=TraceId(worst["trace_id"]),
        share=worst["loop_share"],
        repeats=long.loc[long["trace_id"] == worst["trace_id"], "repeats"].max(),
        n=len(stuck),
        steps=steps,
    )

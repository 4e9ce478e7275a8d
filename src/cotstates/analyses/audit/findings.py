"""What an audit found, in sentences."""

import math
from collections.abc import Iterator

from cotstates.analyses.audit.labels import UNSTATED
from cotstates.analyses.profile.differences import tested_differences
from cotstates.display.declarations import rows
from cotstates.display.share_basis import Basis, basis_of
from cotstates.result.findings import Finding, State
from cotstates.result.links import Steps
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.stats.estimate import ALPHA


def audit_findings(run: Result) -> Iterator[Finding]:
    if "audit" in run.tables:
        yield for_a_paper(run)
        for limit in (*_unseen_gaps(run), *_what_more_would_give(run)):
            yield limit.ranked(Rank.LIMIT)
        yield Finding(
            "Transitions, sequences, counts of traces and all else that names a role are of the "
            "labeller's marks, which an audit cannot correct."
        )
    elif basis_of(run) != Basis.STATES and run.tables["profile"]["token_share"].notna().any():
        yield Finding(
            "The labeller's marks have not been checked on these traces. To check them and "
            "correct the shares, run `cotstates audit`.",
            rank=Rank.LIMIT,
        )


def for_a_paper(run: Result) -> Finding:
    """The method and its result. It credits only those who were named."""
    labels = run.tables["audit_labels"]
    counts = labels.loc[~labels["is_replaced"], "model"].value_counts()
    who = [
        ("in a sheet" if model == UNSTATED else f"by the model {model}")
        + f" ({n:,})" * (len(counts) > 1)
        for model, n in counts.items()
    ]
    n_passed_over = int(run.metrics["n_passed_over_steps"])
    return Finding(
        "Roles were assigned automatically, and a random sample of {n:,} steps was labelled blind "
        "{who}{rest}; the two agree on an estimated {accuracy.value:.0%} of all steps (95% "
        "interval {accuracy.low:.0%} to {accuracy.high:.0%}), and shares and their differences "
        "are corrected to the sample's labels by prediction-powered inference (Angelopoulos et "
        "al., 2023), with variance by question.",
        n=int(counts.sum()),
        who=who,
        rest=f", with {n_passed_over:,} more left unlabelled" if n_passed_over else "",
        accuracy=run.estimate("audit_accuracy"),
        steps=_audited_steps(run),
    )


def _audited_steps(run: Result) -> list[Steps]:
    keys, labels = ["trace_id", "step"], run.tables["audit_labels"].query("not is_replaced")
    both = labels.merge(run.steps[[*keys, "state"]], on=keys, suffixes=("", "_marked"))
    picked = {
        "audited steps": both,
        "steps that the audit labels otherwise": both[both["state"] != both["state_marked"]],
    }
    return [
        Steps(at=[*zip(table["trace_id"], table["step"], strict=True)], called=called)
        for called, table in picked.items()
    ]


def _unseen_gaps(run: Result) -> Iterator[Finding]:
    """A small audit takes away any difference, true or not."""
    if (table := run.tables.get("profile_contrasts")) is None:
        return
    tested = tested_differences(table[table["contrast"] == "group"])
    if len(tested) and not (tested["p_holm"] <= ALPHA).any():
        widest = rows(tested.assign(width=tested["high"] - tested["low"]).nlargest(1, "width"))[0]
        yield Finding(
            "That no gap between the groups is shown does not make them alike: with this audit, "
            "one in {state} is known only to ±{reach:.0f} points.",
            state=State(widest["state"]),
            reach=50 * widest["width"],
        )


def _what_more_would_give(run: Result) -> Iterator[Finding]:
    for row in rows(run.tables["audit"].dropna(subset="token_share").nlargest(1, "token_share")):
        if math.isnan(n := row["steps_to_halve"]):
            yield Finding(
                "No number of audited steps would halve the interval of the largest share, that "
                "of {state}: it would take more questions.",
                state=State(row["state"]),
            )
        else:
            yield Finding(
                "About {n:,.0f} more audited steps would halve the interval of the largest share, "
                "that of {state}.",
                n=roughly(n),
                state=State(row["state"]),
            )


def roughly(n: float) -> float:
    """To two significant digits."""
    return float(f"{n:.2g}")

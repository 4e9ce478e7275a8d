"""What a judge left unlabelled, and how well a probe that it taught agrees with it."""

from collections.abc import Iterator

import pandas as pd
from rich.table import Table
from rich.text import Text

from cotstates.analyses.base import Analyser
from cotstates.analyses.evidence import Evidence, measured, warning
from cotstates.analyses.inputs import Context
from cotstates.analyses.judging.agreement import agreement
from cotstates.analyses.metrics import BOTH, Metric
from cotstates.display.declarations import Section, rows
from cotstates.display.formats import MISSING
from cotstates.display.naming import state_titles
from cotstates.display.share_basis import Basis, basis_of
from cotstates.result.findings import Finding, State
from cotstates.result.links import Steps
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.states.judged_steps import UNLABELLED
from cotstates.stats.estimate import Estimate
from cotstates.traces.complete import complete_traces

METRICS = {
    "judge_agreement": Metric(
        "held-out steps on which the probe agrees with the judge that taught it", "higher", BOTH,
        control="judge_majority_share", format="percent",
        asks="Did the probe learn from the judge?",
        guide="It shows something only where it beats the commonest role. The judge may be wrong.",
    ),
    "judge_majority_share": Metric("the same by always giving the commonest", format="percent"),
    "unlabelled_share": Metric(
        "tokens in steps for which the judge gave no usable reply", "lower", BOTH,
        format="percent", asks="Did the judge label every step?",
        guide="Any role's share may be higher by as much.",
    ),
}  # fmt: skip


class Judging(Analyser):
    """It says how far the states of `clustering=judge` are the judge's."""

    name = "judging"
    stage = "evidence"
    place = 35
    rank = Rank.LIMIT
    metrics = METRICS
    tables = ("teaching",)

    def analyse(self, context: Context) -> Evidence:
        if not context.labeller.needs_judge:  # also for an earlier run's states, on other traces
            return Evidence()
        states, evidence = context.states, Evidence()
        if (cluster := states.fitted.unlabelled_cluster()) is not None:
            evidence |= _unlabelled(context, int(states.state_of_cluster[cluster]))
        if sample := states.fitted.held_out_sample():
            evidence |= agreement(sample, context.sequences.k, context.seed)
        return evidence

    def findings(self, run: Result) -> Iterator[Finding]:
        if "unlabelled_share" in run.metrics and basis_of(run) != Basis.AUDIT:
            yield Finding(
                "The judge gave no role to {share:.1%} of the tokens, so each role's share is a "
                "lower bound.",
                share=run.metrics["unlabelled_share"],
                steps=[Steps(state=state) for state in _unlabelled_states(run)],
            )
        if "teaching" not in run.tables:
            return
        table = run.tables["teaching"]
        weakest = rows(table.dropna(subset="recall").nsmallest(1, "recall_high"))[0]
        precision = Estimate.read(weakest, "precision")
        yield Finding(
            "A probe that the judge taught labelled the steps outside its sample. On {n:,} "
            "held-out steps it agrees with the judge in {agreement:.0%}, against {majority:.0%} "
            "for the commonest role. Of {state}, its weakest, it finds {recall:.0%}"
            + (", with a precision of {precision:.0%}." if precision.has_interval else "."),
            n=table["n_judged"].sum(),
            agreement=run.estimate("judge_agreement"),
            majority=run.metrics["judge_majority_share"],
            state=State(weakest["state"]),
            recall=Estimate.read(weakest, "recall"),
            precision=precision,
        )

    def section(self, run: Result) -> Section | None:
        roles = rows(run.tables.get("teaching"))
        judge = run.settings.get("judge", {}).get("model")
        return Section.of_package(__name__, roles=roles, judge=judge) if roles else None

    def terminal(self, run: Result) -> Iterator[Table]:
        if "teaching" not in run.tables:
            return
        table = Table.grid(padding=(0, 2))
        table.add_row("Against the judge", "Precision", "Recall", style="bold")
        for row, title in zip(rows(run.tables["teaching"]), state_titles(run), strict=True):
            found = (Estimate.read(row, name) for name in ("precision", "recall"))
            table.add_row(Text(title), *(f"{e:.0%}" if e.has_interval else MISSING for e in found))
        table.add_row()
        yield table


def _unlabelled_states(run: Result) -> list[int]:
    names = run.states.get("own_name", run.states["name"])
    return run.states.loc[names == UNLABELLED, "state"].tolist()


def _unlabelled(context: Context, state: int) -> Evidence:
    """Over the traces that shares rest on, in all and in the group that lacks most."""
    corpus, is_missing = context.corpus, context.sequences.states == state
    finished = complete_traces(corpus)
    traces = pd.DataFrame(
        {
            "group": [trace.group for trace in corpus.traces],
            "missing": corpus.sum_by_trace(corpus.n_tokens * is_missing),
            "all": corpus.sum_by_trace(corpus.n_tokens),
        }
    )[finished if finished.any() else ~finished]
    share = traces["missing"].sum() / traces["all"].sum()
    text = (
        f"The judge gave no usable reply for {is_missing.sum():,} of {corpus.n_steps:,} steps. "
        "They are in a state of their own, which is no role, so a role's unaudited share may be "
        f"higher by up to {100 * share:.1f} points"
    )
    if len(groups := traces.groupby("group").sum()) > 1:
        shares = groups["missing"] / groups["all"]
        text += (
            f", and by {100 * shares.max():.1f} in {shares.idxmax()}. A difference between groups "
            "that is no larger may come from that alone"
        )
    return measured(unlabelled_share=share) | warning(
        f"{text}. The same command asks for them again."
    )

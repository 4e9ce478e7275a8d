"""Across runs: the decision on the number of states, and the tables of each value's verdict."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from cotstates.analyses.choose_k.decision import decide
from cotstates.analyses.choose_k.figures import draw_splits
from cotstates.analyses.choose_k.rule import (
    FEW_QUESTIONS,
    K_CLU,
    MIN_DEPTH,
    RULE,
    KSweep,
    find_k_sweeps,
    k_to_report,
    least_reach,
    natural_k,
    weakest,
)
from cotstates.analyses.sweeps import SweepFigure, SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.sweeps.runs import stand_in_notes
from cotstates.display.formats import interval, number, span
from cotstates.display.table import Table
from cotstates.result.findings import Finding
from cotstates.stats.estimate import Estimate, columns_of

_RAREST = "Questions in the rarest state"


def compare(sweep: Sweep) -> SweepReport:
    """In an ablation, the paper's variant alone decides."""
    k_sweeps = find_k_sweeps(sweep)
    deciding = [each for each in k_sweeps if each.variant == "paper"] or k_sweeps
    decision = decide(sweep, deciding)
    if not (decision and k_sweeps):
        return SweepReport(decision=decision)
    k = k_to_report(deciding)
    draw = partial(draw_splits, sweep, k_sweeps, k)
    return SweepReport(
        decision=replace(decision, table=_by_k_table(deciding, k)),
        tables={"choice": _choice_table(sweep, k_sweeps, k)},
        figures=[SweepFigure("How the states split", draw, table="choice")],
        recommended={K_CLU: k} if natural_k(deciding) else {},
    )


def _by_k_table(k_sweeps: Sequence[KSweep], reported: int) -> Table:
    rows = []
    for k in sorted({k for each in k_sweeps for k in each.by_k}):
        tried = [each for each in k_sweeps if k in each.by_k]
        depths = [each.by_k[k].over_seeds("valley_depth").mean for each in tried]
        rows.append(
            {"k_clu": f"{k} (use this)" if k == reported else str(k)}
            | {"Verdict": ", ".join(dict.fromkeys(r for each in tried for r in each.reasons(k)))}
            | {"valley_depth": span(depths)}
            | {_RAREST: str(weakest([each.support(k) for each in tried]))}
        )
    least = least_reach(k_sweeps[0].support(min(k_sweeps[0].by_k)).n_questions)
    return Table(
        title="Choosing k",
        caption=f"Valley depth is how far the steps thin out between states: clusters need "
        f"{MIN_DEPTH}, and under 0 they are denser there. A state is rare if under {least} "
        f"questions reach it, or if it is mostly from {FEW_QUESTIONS} of them.",
        values=pd.DataFrame(rows),
        shown=pd.DataFrame(rows),
        n_keys=1,
        texts=["Verdict"],
    )


def _choice_table(sweep: Sweep, k_sweeps: Sequence[KSweep], reported: int) -> Table:
    values, shown, has_replicates = [], [], False
    for k_sweep in k_sweeps:
        for k, at_k in k_sweep.by_k.items():
            support, verdict = k_sweep.support(k), k_sweep.verdicts[k]
            names = (*columns_of("valley_depth"), "silhouette")
            means = {name: at_k.over_seeds(name).mean for name in names}
            depth = Estimate.read(means, "valley_depth")
            has_replicates |= len(at_k.runs) > 1
            values.append(
                {**at_k.values, "standing": str(verdict), "recommended": k == k_sweep.best, **means}
                | {"rarest_state_questions": support.n_in_rarest}
                | {"n_questions": support.n_questions, "reported": k == reported}
            )
            shown.append(
                sweep.with_headings(at_k.values)
                | {
                    "Verdict": ", ".join(k_sweep.reasons(k)),
                    "valley_depth": f"{number(depth.value)} {interval(depth.low, depth.high)}",
                    _RAREST: str(support),
                    "silhouette": number(means["silhouette"]),
                }
            )
    seeds = " Numbers are means over seeds, and questions are the fewest in any." * has_replicates
    return Table(
        title="Choosing k",
        caption=f"{RULE} In brackets, the 95% interval over questions.{seeds} "
        + _on_silhouette(k_sweeps).sentence(),
        caveats=stand_in_notes(sweep.runs),
        values=pd.DataFrame(values),
        shown=pd.DataFrame(shown),
        n_keys=len(sweep.axes),
        texts=["Verdict"],
        highlighted=[row for row, each in enumerate(values) if each["reported"]],
    )


def _on_silhouette(k_sweeps: Sequence[KSweep]) -> Finding:
    """`k_clu=auto` and most papers go by silhouette, so a reviewer will ask."""
    peaks = defaultdict(list)
    for each in k_sweeps:
        scores = {k: at_k.over_seeds("silhouette").mean for k, at_k in each.by_k.items()}
        if scores := {k: score for k, score in scores.items() if not math.isnan(score)}:
            peaks[max(scores, key=scores.__getitem__)].append(each)
    where = "k = {k} in {n} of {total} settings" if len(k_sweeps) > 1 else "k = {k}"
    return Finding(
        "Silhouette plays no part, since slices of one cloud score well on it"
        + ("; it peaks at {peaks}." if peaks else "."),
        peaks=[Finding(where, k=k, n=len(peaks[k]), total=len(k_sweeps)) for k in sorted(peaks)],
    )

"""Agreement between the runs' states: which parameters change them, and which states match."""

import math
from collections.abc import Collection, Iterator
from itertools import combinations

import pandas as pd

from cotstates.analyses.sweeps.agreement import (
    NEARLY_SAME,
    Sensitivity,
    adjusted_rand_index,
    contingency_table,
    group_by_steps,
    match_states,
)
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.sweeps.variants import VARIANT
from cotstates.display.formats import MISSING, number, percent, span
from cotstates.display.table import Table
from cotstates.report.compare.headings import axis_heading
from cotstates.result.findings import Finding


def sensitivity_findings(sweep: Sweep, decided: Collection[str]) -> Iterator[Finding]:
    """Which of the swept parameters changed the states, of those that no decision speaks of."""
    others = [each for each in sweep.sensitivities if each.axis not in decided]
    if any(each.aris for each in others):
        clauses = [_clause(each) for each in others]
        yield Finding("Of what was swept, {clauses}.", clauses=clauses)


def sensitivity_table(sweep: Sweep, *, is_ablation: bool) -> Table | None:
    """For each parameter, the agreement between runs that differ in it alone."""
    parameters = [each for each in sweep.sensitivities if each.axis != VARIANT or not is_ablation]
    if not any(each.aris for each in parameters):
        return None
    scores = [pd.Series(each.aris, dtype=float) for each in parameters]
    values = pd.DataFrame(
        {"parameter": each.axis, "effect": each.outcome, "n_pairs": len(ari)}
        | {"ari_min": ari.min(), "ari_median": ari.median(), "ari_max": ari.max()}
        for each, ari in zip(parameters, scores, strict=True)
    )
    shown = {
        "Parameter": [axis_heading(sweep, each.axis) for each in parameters],
        "Effect": values["effect"],
        "Pairs": [str(n or MISSING) for n in values["n_pairs"]],
        "Lowest ARI": values["ari_min"].map(number),
        "Median": values["ari_median"].map(number),
        "Highest": values["ari_max"].map(number),
    }
    return Table(
        title="What changed the states",
        caption="The adjusted Rand index (ARI) between runs over the same steps that differ in one "
        f"parameter alone: 1 for the same states, about 0 by chance. From {NEARLY_SAME}, a change "
        "counts as next to nothing.",
        values=values,
        shown=pd.DataFrame(shown),
        n_keys=1,
        texts=["Effect"],
    )


def agreement_table(sweep: Sweep) -> Table | None:
    """The adjusted Rand index of every pair of runs over the same steps."""
    values = pd.DataFrame(
        {"run": sweep.label(a), "other": sweep.label(b), "ari": adjusted_rand_index(a, b)}
        for group in group_by_steps(sweep.runs)
        for a, b in combinations(group, 2)
    )
    if values.empty:
        return None
    return Table(
        title="Agreement between runs",
        caption="Adjusted Rand index of the states of two runs over the same steps: "
        "1 for the same partition, about 0 by chance.",
        values=values,
        shown=values.assign(ari=values["ari"].map(number)).set_axis(
            ["Run", "Other run", "ARI"], axis=1
        ),
        n_keys=2,
    )


def matches_table(sweep: Sweep) -> Table | None:
    """Each state's partner in the reference run by Hungarian matching, and their Jaccard index."""
    rows = []
    for reference, *others in group_by_steps(sweep.runs):
        for run in others:
            shared = contingency_table(run, reference)
            labels = {"run": sweep.label(run), "reference": sweep.label(reference)}
            partners = match_states(shared)
            for state in range(run.k):
                partner = partners.get(state)
                both = 0 if partner is None else shared[state, partner]
                either = 1 if partner is None else shared[state].sum() + shared[:, partner].sum()
                numbers = {"shared_steps": both, "jaccard": both / (either - both)}
                rows.append({**labels, "state": state, "reference_state": partner, **numbers})
    if not rows:
        return None
    values = pd.DataFrame(rows).astype({"reference_state": "Int64"})
    return Table(
        title="Matched states",
        caption="States paired one to one so as to share the most steps. Jaccard is the steps in "
        "both over the steps in either.",
        values=values,
        shown=values.assign(
            reference_state=values["reference_state"].astype("string").fillna("none"),
            jaccard=values["jaccard"].map(percent),
        ).set_axis(["Run", "Reference", "State", "Its partner", "Shared steps", "Jaccard"], axis=1),
        n_keys=2,
    )


def _clause(sensitivity: Sensitivity) -> Finding:
    aris = sensitivity.aris
    clause = Finding("{name} {outcome}", name=sensitivity.heading, outcome=sensitivity.outcome)
    if not aris or min(aris) == 1:
        return clause
    if sensitivity.is_slight:
        least = math.floor(100 * min(aris)) / 100
        return Finding("{clause} (ARI {least:.2f} or more)", clause=clause, least=least)
    return Finding("{clause} (ARI {ends})", clause=clause, ends=span(aris))

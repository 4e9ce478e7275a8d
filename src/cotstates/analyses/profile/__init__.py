"""What the traces do: each state's share and place, motifs, and loops."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from cotstates.analyses.base import Analyser
from cotstates.analyses.evidence import Evidence
from cotstates.analyses.inputs import Context
from cotstates.analyses.metrics import Metric
from cotstates.analyses.profile.differences import survives_headings, tested_differences
from cotstates.analyses.profile.dominance import dominant_traces
from cotstates.analyses.profile.findings import profile_findings
from cotstates.analyses.profile.links import is_looping, looping_steps, steps_of_sides
from cotstates.analyses.profile.loops import find_loops
from cotstates.analyses.profile.motifs import find_motifs
from cotstates.analyses.profile.shares import (
    ShareError,
    named_shares,
    overall,
    profile_states,
    profiles_by_group,
    why_withheld,
    with_complete_shares,
)
from cotstates.analyses.profile.small_table import share_table
from cotstates.analyses.profile.step_fields import fields_by_state
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.upgrades import lacks_column, mark_outdated, with_columns
from cotstates.arrays import Floats
from cotstates.display.declarations import (
    Annotations,
    Figure,
    Loops,
    Row,
    Section,
    SmallTable,
    rows,
)
from cotstates.display.naming import numbered_by_position
from cotstates.display.share_basis import Basis, basis_of
from cotstates.result.findings import Finding
from cotstates.result.method import stored_labeller
from cotstates.result.record import Result
from cotstates.stats.estimate import ALPHA
from cotstates.traces.rest import REST

MOST_ROWS = 12
MOST_COLUMNS, MOST_GROUPS = 6, 100
"""With more groups than columns, each gets a row of a table of their own."""
MOST_FIELDS = 6
METRICS = {
    "loop_share": Metric(
        "tokens in which a trace repeats itself, or is stuck in a template", "lower", ("summary",),
        control="control_loop_share", format="percent", asks="Does the model go in circles?",
        guide="Stock phrases also recur from one trace to the next, so read it against those.",
    ),
    "control_loop_share": Metric(
        "tokens in steps that repeat another question's trace", format="percent"
    ),
    "step_share/<role>": Metric(
        "a role's share of the steps of finished traces: as the labeller marks it, until an audit "
        "corrects it", format="percent"
    ),
    "token_share/<role>": Metric("its share of their tokens", format="percent"),
    "n_motifs": Metric("sequences of states that are commoner than chance"),
    "n_motifs_tested": Metric("sequences that were tested for that"),
}  # fmt: skip


class Profile(Analyser):
    """It measures what the traces do, in all and by group and outcome."""

    name = "profile"
    stage = "behaviour"
    place = 30
    metrics = METRICS
    tables = (
        "profile",
        "profile_contrasts",
        "profile_tests",
        "dominant_traces",
        "places",
        "motifs",
        "loops",
        "step_fields",
    )
    step_columns = ("looping",)
    trace_columns = ("loop_share",)

    def analyse(self, context: Context) -> Evidence:
        corpus, sequences, seed = context.corpus, context.sequences, context.seed
        states, tables = context.states, context.run.tables
        looping, loops = find_loops(corpus)
        profile = profile_states(corpus, sequences, seed, _share_error(context))
        fixed = list(states.names) if states.fitted.has_fixed_numbers else []
        changed = {"traces": tables["traces"].join(loops.tables["traces"])}
        if len(dominant := dominant_traces(corpus, sequences)):
            changed["dominant_traces"] = dominant
        # A cluster's share is its size. A role's or a label's is read as what the model does.
        if context.labeller.has_predefined_states:
            changed["states"] = with_complete_shares(tables["states"], corpus, sequences)
        return (
            loops
            | profile
            | named_shares(profile.tables["profile"], fixed)
            | find_motifs(sequences, corpus.question_index)
            | fields_by_state(corpus, sequences, seed)
            | Evidence(tables=changed, step_columns={"looping": looping})
        )

    def findings(self, run: Result) -> Iterable[Finding]:
        return profile_findings(run)

    def small_table(self, run: Result, cited: Sequence[int]) -> SmallTable | None:
        are_roles = stored_labeller(run.settings).has_predefined_states
        return share_table(run, cited) if are_roles and "profile" in run.tables else None

    def section(self, run: Result) -> Section | None:
        return _section(run)

    def annotations(self, run: Result) -> Annotations:
        if "loops" not in run.tables or not run.tables["traces"]["loop_share"].any():
            return Annotations()
        shares = run.tables["traces"]["loop_share"].to_numpy(float)
        return Annotations(loops=Loops(of_traces=shares, is_looping=is_looping(run)))

    def figures(self) -> Mapping[str, Figure]:
        from cotstates.analyses.profile.figures import FIGURES

        return FIGURES

    def upgrade(self, run: Result) -> Result:
        """Version 0.1.0 took cut-off traces as whole."""
        if lacks_column(run, "profile", "n_cut_off") and any(t.truncated for t in run.traces):
            run = mark_outdated(run, "profile")
        basis = Basis.STATES if numbered_by_position(run) else Basis.MARKS
        return with_columns(run, "profile", n_cut_off=0, basis=basis.value)

    def compare(self, sweep: Sweep) -> SweepReport:
        from cotstates.analyses.profile.sweep import compare

        return compare(sweep)


def _share_error(context: Context) -> ShareError | None:
    """The labeller's own, by state. None for clusters, and where every step came with its label."""
    states = context.states
    extends_labels = context.labeller.reads_step_labels and None in context.corpus.labels
    if not (states.fitted.has_fixed_numbers or extends_labels):
        return None

    def by_state(shares: Floats) -> Floats | None:
        error = states.fitted.share_error(shares[states.state_of_cluster])
        if error is None:
            return None
        # A call is in a state after the roles, and is never mistaken.
        return np.pad(error[np.argsort(states.state_of_cluster)], (0, len(shares) - len(error)))

    return by_state


def _section(run: Result) -> Section | None:
    """None for a run that was stored without these tables."""
    if "profile" not in run.tables:
        return None
    tables = run.tables
    of_all = rows(overall(tables["profile"]))
    profiles = {group: rows(table) for group, table in profiles_by_group(run).items()}
    reasons = {group: why for group, each in profiles.items() if (why := why_withheld(each[0]))}
    groups = [(group, each) for group, each in profiles.items() if group not in reasons]
    columns = dict(groups) if len(groups) <= MOST_COLUMNS else {}
    return Section.of_package(
        __name__,
        overall=of_all,
        basis=basis_of(run),
        withheld=why_withheld(of_all[0]),
        group_reasons=dict(list(reasons.items())[:MOST_COLUMNS]),
        n_more_reasons=max(len(reasons) - MOST_COLUMNS, 0),
        groups=columns,
        group_heads=[f"Tokens in {group}" for group in columns],
        group_rows=[] if columns else groups[:MOST_GROUPS],
        n_groups=len(groups),
        dominant=rows(tables.get("dominant_traces"))[:MOST_ROWS],
        differences=_differences(tables.get("profile_contrasts")),
        motifs=_motifs(tables.get("motifs")),
        loops=_loops(run),
        n_looping=(tables["traces"]["loop_share"] > 0).sum(),
        all_loops=looping_steps(),
        fields=_fields(tables.get("step_fields")),
    )


def _differences(table: pd.DataFrame | None) -> Row | None:
    if table is None:
        return None
    tested = tested_differences(table)
    passed = tested[tested["p_holm"] <= ALPHA].sort_values("difference", key=abs, ascending=False)
    shown = [
        row | {"survives": survives_headings(row), "sides": steps_of_sides(row)}
        for row in rows(passed)
    ]
    return {
        "tested": len(tested),
        "has_rest": (tested["b"] == REST).any(),
        "passed": sum(row["survives"] for row in shown),
        "rows": sorted(shown, key=lambda row: not row["survives"])[:MOST_ROWS],
        "has_headings": not passed["difference"].equals(
            passed.get("no_headings_difference", passed["difference"])
        ),
    }


def _motifs(table: pd.DataFrame | None) -> list[Row] | None:
    if table is None:
        return None
    top = table.assign(excess=table["count"] - table["expected"]).nlargest(MOST_ROWS, "excess")
    return [row | {"path": list(map(int, row["motif"].split()))} for row in rows(top)]


def _loops(run: Result) -> list[Row]:
    """The traces that loop most, each with its commonest passage.

    `loops` lacks steps that come back only once or twice; the longest then stands for them.
    """
    traces = run.tables["traces"].query("loop_share > 0").nlargest(MOST_ROWS, "loop_share")
    looping, listed, found = run.steps[is_looping(run)], run.tables["loops"], []
    for trace_id, share in zip(traces["trace_id"], traces["loop_share"], strict=True):
        own = looping[looping["trace_id"] == trace_id]
        longest = own.nlargest(1, "n_tokens").assign(repeats=np.nan)
        commonest = listed[listed["trace_id"] == trace_id].nlargest(1, "repeats")
        for row in rows(commonest) or rows(longest):
            found.append(
                row | {"loop_share": share, "n_looping": len(own), "steps": looping_steps(trace_id)}
            )
    return found


def _fields(table: pd.DataFrame | None) -> list[tuple[str, list[Row]]]:
    if table is None:
        return []
    by_field = list(table.groupby("field", sort=False))[:MOST_FIELDS]
    return [(str(name), rows(states[states["n_steps"] > 0])) for name, states in by_field]

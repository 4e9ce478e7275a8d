"""The groups side by side: who writes the most and on what, and which of them reason alike."""

from collections.abc import Iterable, Mapping

from cotstates.analyses.base import Analyser
from cotstates.analyses.evidence import Evidence
from cotstates.analyses.groups.distances import group_distances, nearest_groups
from cotstates.analyses.groups.findings import group_findings
from cotstates.analyses.groups.lengths import group_lengths, in_shown_order
from cotstates.analyses.inputs import Context
from cotstates.analyses.metrics import Metric
from cotstates.analyses.profile.shares import profiles_by_group
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.display.declarations import Figure, Section, rows
from cotstates.display.share_basis import basis_of
from cotstates.result.findings import Finding
from cotstates.result.record import Result
from cotstates.traces.rest import comparable_groups

MOST_ROWS = 100
METRICS = {
    "group_length_p": Metric(
        "the p-value that all groups write as many tokens as each other", format="p_value"
    ),
}


class Groups(Analyser):
    """It compares the groups' lengths, and measures the distance between each two."""

    name = "groups"
    stage = "behaviour"
    place = 29
    metrics = METRICS
    tables = ("group_lengths", "group_distances")

    def analyse(self, context: Context) -> Evidence:
        corpus = context.corpus
        if len({trace.group for trace in corpus.traces if trace.group}) < 2:
            return Evidence()
        groups = comparable_groups(corpus)
        evidence = group_lengths(corpus, groups)
        if len(groups) < 2:
            return evidence
        distances = group_distances(corpus, context.sequences, groups, context.seed)
        return evidence | Evidence(tables={"group_distances": distances})

    def findings(self, run: Result) -> Iterable[Finding]:
        return group_findings(run)

    def section(self, run: Result) -> Section | None:
        if "group_distances" not in run.tables:
            return None
        lengths, profiles = in_shown_order(run.tables["group_lengths"]), profiles_by_group(run)
        shown = rows(lengths.dropna(subset="tokens_per_trace"))[:MOST_ROWS]
        return Section.of_package(
            __name__,
            groups=shown,
            n_groups=len(lengths),
            profiles={row["group"]: rows(profiles[row["group"]]) for row in shown},
            nearest=nearest_groups(run.tables["group_distances"]),
            basis=basis_of(run),
        )

    def figures(self) -> Mapping[str, Figure]:
        from cotstates.analyses.groups.figures import FIGURES

        return FIGURES

    def compare(self, sweep: Sweep) -> SweepReport:
        """Its figures take a page each, so they are not set side by side."""
        return SweepReport()

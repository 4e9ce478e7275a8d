"""Whether right and wrong traces, or groups, move through the states differently."""

from collections.abc import Iterable, Mapping

from rich.text import Text

from cotstates.analyses.base import Analyser
from cotstates.analyses.contrasts.correctness import predict_correctness
from cotstates.analyses.contrasts.findings import contrast_findings
from cotstates.analyses.contrasts.groups import contrast_groups
from cotstates.analyses.contrasts.pairs import all_at_once, contrasts_of, terminal_lines
from cotstates.analyses.controls.token_counts import control_of
from cotstates.analyses.evidence import Evidence
from cotstates.analyses.inputs import Context
from cotstates.analyses.metrics import BOTH, Metric, MetricRow
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.upgrades import POOLED_GRADES, lacks_column, mark_outdated, with_columns
from cotstates.display.declarations import Figure, Section
from cotstates.display.share_basis import basis_of
from cotstates.result.findings import Finding
from cotstates.result.record import Result
from cotstates.result.steps import stored_corpus
from cotstates.stats.estimate import columns_of
from cotstates.traces.headings import bare_headings


def _if_outdated(row: MetricRow, run: Result) -> MetricRow:
    old = "the first less the second: two separate models, so not what the states add"
    return row._replace(meaning=old) if row.name in run.outdated else row


METRICS = {
    "correct_auroc": Metric(
        "how well the states tell right from wrong, on unseen questions", "higher", BOTH,
        control="length_auroc", beside=("combined_auroc", "auroc_gain"), chance=0.5,
        asks="Do the states tell right answers from wrong?",
        guide="The chance of ranking a right trace above a wrong one of the same group and model: "
        "0.5 is a coin toss. The states add to length only if the whole interval of auroc_gain is "
        "above 0.",
    ),
    "length_auroc": Metric("the same by length alone", chance=0.5),
    "combined_auroc": Metric("the same by length and the states together", "higher", chance=0.5),
    "auroc_gain": Metric(
        "what the states add to length: both together, less length", "higher", amend=_if_outdated
    ),
}  # fmt: skip
for by, who in {
    "correct": "right and wrong traces",
    "group": "two groups, or of one and the rest,",
}.items():
    METRICS |= {
        f"{by}_distance": Metric(
            f"how the chains of {who} differ", control=f"control_{by}_distance"
        ),
        f"control_{by}_distance": Metric("the same from token counts alone"),
        f"{by}_matched_distance": Metric(f"how the chains of {who} differ at equal length"),
        f"{by}_p": Metric("the p-value of that difference", format="p_value"),
        f"control_{by}_p": Metric("the same test on token counts alone", format="p_value"),
    }
METRICS["group_p"] = Metric("the p-value of that, or of all groups at once", format="p_value")
_REDEFINED = {
    "auroc_gain": "combined_auroc",
    "correct_p": "correct_matched_distance",
    "group_p": "group_matched_distance",
}
"""Each with a metric that came with its present meaning."""


class Contrasts(Analyser):
    """It tests whether two sides' chains differ, and whether the states predict a right answer."""

    name = "contrasts"
    stage = "evidence"
    place = 75
    metrics = METRICS
    tables = ("groups", "contrasts", "differences")

    def analyse(self, context: Context) -> Evidence:
        corpus, sequences, seed = context.corpus, context.sequences, context.seed
        control, _ = context.once(control_of)
        # A heading passes for a role, such as plan. Clusters claim no meaning.
        headings = bare_headings(corpus) if context.labeller.has_predefined_states else None
        groups = contrast_groups(corpus, sequences, control, seed, headings)
        return groups | predict_correctness(corpus, sequences, seed)

    def findings(self, run: Result) -> Iterable[Finding]:
        return contrast_findings(run)

    def section(self, run: Result) -> Section | None:
        return None

    def diagnostics(self, run: Result) -> Section | None:
        if not (contrasts := contrasts_of(run)):
            return None
        return Section.of_package(
            __name__,
            "diagnostics.html",
            contrasts=contrasts,
            basis=basis_of(run),
            overall=all_at_once(run, contrasts),
        )

    def terminal(self, run: Result) -> Iterable[Text]:
        return terminal_lines(run)

    def figures(self) -> Mapping[str, Figure]:
        from cotstates.analyses.contrasts.figures import FIGURES

        return FIGURES

    def upgrade(self, run: Result) -> Result:
        """Version 0.1.0 pooled the writers, kept cut-off traces, and at first ignored length."""
        for metric, companion in _REDEFINED.items():
            if metric in run.metrics and companion not in run.metrics:
                run = mark_outdated(run, *run.metrics.keys() & columns_of(metric))
        if lacks_column(run, "contrasts", "matched_distance"):
            run = mark_outdated(run, "contrasts")
        if run.settings.get("version") == "0.1.0":
            corpus = stored_corpus(run)
            if corpus.cut_off.any() or len(set(corpus.writer_index)) > 1:
                run = mark_outdated(run, POOLED_GRADES)
        return with_columns(run, "contrasts", n_writers=1)

    def compare(self, sweep: Sweep) -> SweepReport:
        from cotstates.analyses.contrasts.sweep import compare

        return compare(sweep)

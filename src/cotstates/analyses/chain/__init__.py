"""The Markov chain over the states: its matrix, its rollouts, and how well it predicts."""

from collections.abc import Iterable, Mapping

import numpy as np

from cotstates.analyses.base import Analyser
from cotstates.analyses.chain.evaluation import chain_evidence, compare_predictors
from cotstates.analyses.chain.findings import chain_findings
from cotstates.analyses.chain.section import chain_diagnostics, chain_section
from cotstates.analyses.evidence import Evidence
from cotstates.analyses.inputs import Context, NewSteps
from cotstates.analyses.metrics import BOTH, Metric, MetricRow
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.chain import prediction
from cotstates.chain.sequences import Sequences
from cotstates.display.declarations import Figure, Section
from cotstates.display.formats import counted, p_value
from cotstates.result.findings import Finding
from cotstates.result.record import Result


def _with_test(row: MetricRow, run: Result) -> MetricRow:
    ranked, p = counted(run.states["ranked"].sum(), "state"), p_value(run.metrics.get("spearman_p"))
    return row._replace(meaning=f"{row.meaning} ({ranked}, in-sample p = {p})")


METRICS = {
    "spearman_rho": Metric(
        "how well simulated traces keep the real order of the states", "higher", BOTH,
        control="control_spearman_rho", always_shown=True, amend=_with_test,
        asks="Does the chain replay the order of the states?",
        guide="This is Yu et al.'s rho, a rank correlation from -1 to 1. Any states that follow "
        "position score near 1, so it shows something only where it beats token counts. "
        "p is the share of random orders that are as far from 0.",
    ),
    "control_spearman_rho": Metric("the same from token counts alone, with no model"),
    "spearman_p": Metric("the share of orderings with a rho as far from 0", format="p_value"),
    "chain_gain": Metric("The chain over frequencies", "higher", control="control_chain_gain"),
    "chain_gain_over_index": Metric(
        "The chain over the step index", "higher", control="control_chain_gain_over_index"
    ),
    "second_order_gain": Metric(
        "Second order over the chain", "lower", control="control_second_order_gain"
    ),
    "control_chain_gain": Metric("chain_gain from token counts alone"),
    "control_chain_gain_over_index": Metric("chain_gain_over_index from token counts alone"),
    "control_second_order_gain": Metric("second_order_gain from token counts alone"),
    "chain_gain_beyond_counts": Metric("The present state, beyond the counts", "higher"),
    "second_order_gain_beyond_counts": Metric("The state before, beyond both of those", "lower"),
    "bits_frequencies": Metric("bits for the next state, from how common each is", "lower"),
    "bits_step_index": Metric("the same from the step's index", "lower"),
    "bits_chain": Metric("the same from the present state", "lower"),
    "bits_second_order": Metric("the same from the present state and the one before", "lower"),
    "n_states": Metric("states found"),
    "n_states_ranked": Metric("states that the rollouts visit often enough to enter rho"),
}  # fmt: skip


class MarkovChain(Analyser):
    """It runs first, and starts the `states` and `traces` tables that others add to."""

    name = "chain"
    place = 50
    metrics = METRICS
    tables = ("states", "transitions", "rollouts", "traces", "predictors")

    def analyse(self, context: Context) -> Evidence:
        corpus, sequences, seed = context.corpus, context.sequences, context.seed
        surprise, predictors = compare_predictors(corpus, sequences, seed)
        return (
            chain_evidence(corpus, sequences, context.simulation, seed)
            | predictors
            | Evidence(
                step_columns={"surprise": surprise}, fitted={"states.counts": sequences.counts}
            )
        )

    def label(self, run: Result, new: NewSteps) -> Evidence:
        """The chain is that of all the run's traces, so for those the surprise is not held out."""
        counts = run.fitted["states.counts"]
        is_new = new.states >= len(counts)  # a tool call, where the run had none
        states = np.where(is_new, 0, new.states)
        sequences = Sequences(states=states, lengths=new.corpus.lengths, k=len(counts))
        bits = prediction.surprise(counts, sequences)
        bits[is_new | np.roll(is_new, 1)] = np.nan
        return Evidence(step_columns={"surprise": bits})

    def findings(self, run: Result) -> Iterable[Finding]:
        return chain_findings(run)

    def section(self, run: Result) -> Section:
        return chain_section(run)

    def diagnostics(self, run: Result) -> Section:
        return chain_diagnostics(run, METRICS)

    def figures(self) -> Mapping[str, Figure]:
        from cotstates.analyses.chain.figures import FIGURES

        return FIGURES

    def compare(self, sweep: Sweep) -> SweepReport:
        from cotstates.analyses.chain.sweep import compare

        return compare(sweep)

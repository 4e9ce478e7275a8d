"""The paper's test of the chain, beside its control."""

from collections.abc import Iterator

from cotstates.display.formats import p_value
from cotstates.result.findings import Finding
from cotstates.result.links import Steps
from cotstates.result.method import stored_labeller
from cotstates.result.rank import Rank
from cotstates.result.record import Result


def chain_findings(run: Result) -> Iterator[Finding]:
    """Of clusters alone. Nobody expects roles to come in one order."""
    if stored_labeller(run.settings).has_predefined_states:
        return
    rho, control = run.metrics.get("spearman_rho"), run.metrics.get("control_spearman_rho")
    rank = Rank.DESCRIPTION if run.settings.get("intervention") else Rank.EXPERIMENT
    if rho is None:
        yield Finding(
            "The paper's test, whether simulated traces keep the real order of the states, cannot "
            "be made: {reason}.",
            reason=run.omitted.get("spearman_rho", "it is undefined on these traces"),
        )
        return
    if control is None:
        against = "It has no control here, and any states that follow position score near 1."
    elif round(control, 2) >= round(rho, 2):
        against = (
            "That is no sign of reasoning: states made from token counts alone get {control:z.2f}."
        )
    else:
        against = (
            "States made from token counts alone get {control:z.2f}; that gap has no test, so "
            "check it over seeds and numbers of states."
        )
    yield Finding(
        "Traces simulated from the states' Markov chain match the real order of the states with "
        "rho = {rho:z.2f} (the paper's test; 1 is the same order, p = {p}). " + against,
        rho=rho,
        p=p_value(run.metrics.get("spearman_p")),
        control=control,
        rank=rank,
        steps=[Steps(state=state) for state in run.states["state"].tolist()],
    )

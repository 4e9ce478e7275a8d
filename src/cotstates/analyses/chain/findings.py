"""The paper's test of the chain, beside its control."""

import math
from collections.abc import Iterator

from cotstates.display.formats import p_value
from cotstates.result.findings import Finding
from cotstates.result.links import PageSection, Steps
from cotstates.result.method import stored_labeller
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.stats.estimate import ALPHA


def least_p(n_states: int) -> float:
    """That of a perfect rho: of all orders, only the real one and its reverse score as high."""
    return min(2 / math.factorial(n_states), 1)


def chain_findings(run: Result) -> Iterator[Finding]:
    """Of clusters alone. Nobody expects roles to come in one order."""
    if stored_labeller(run.settings).has_predefined_states:
        return
    rho, control = run.metrics.get("spearman_rho"), run.metrics.get("control_spearman_rho")
    has_other_test = run.settings.get("intervention") or run.settings.get("risk")
    rank = Rank.DESCRIPTION if has_other_test else Rank.EXPERIMENT
    if rho is None:
        yield Finding(
            "Yu et al.'s test, whether simulated traces keep the real order of the states, cannot "
            "be made: {reason}.",
            reason=run.omitted.get("spearman_rho", "it is undefined on these traces"),
        )
        return
    p, n = run.metrics.get("spearman_p", math.nan), int(run.states["ranked"].sum())
    is_passed = rho > 0 and p <= ALPHA
    if is_passed:
        outcome = "The states pass Yu et al.'s test"
    elif least_p(n) > ALPHA:
        outcome = "These {n} states are too few to pass Yu et al.'s test"
    else:
        outcome = "The states do not pass Yu et al.'s test"
    against = "; token counts alone get {control:z.2f}."
    if control is None:
        outcome += ", which has no control here"
        against = "; any states that follow position score near 1."
    elif round(control, 2) < round(rho, 2):
        against += " That gap has no test, so check it over seeds and numbers of states."
    elif is_passed:
        outcome += ", but a count of tokens does as well, so that is no sign of reasoning"
    else:
        outcome += ", and their score is no sign of reasoning, as a count of tokens does as well"
    yield Finding(
        outcome + ". Traces simulated from their Markov chain keep their real order with "
        "rho = {rho:z.2f} (1 is the same order; p = {p})" + against,
        n=n,
        rho=rho,
        p=p_value(p),
        control=control,
        rank=rank,
        section=PageSection("chain", "the chain's figure"),
        steps=Steps(),
    )

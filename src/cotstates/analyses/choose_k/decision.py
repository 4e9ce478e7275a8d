"""What to report of a sweep over `k_clu` or `k_eig`, and why: for its reader, and for a paper."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cotstates.analyses.chain.findings import least_p
from cotstates.analyses.choose_k.rule import (
    FEW_QUESTIONS,
    K_CLU,
    MIN_QUESTIONS,
    PAPERS_K,
    KSweep,
    KVerdict,
    Support,
    k_to_report,
    least_reach,
    natural_k,
    nearest_to_the_papers,
    not_ruled_out,
    weakest,
)
from cotstates.analyses.sweeps import Decision
from cotstates.analyses.sweeps.design import Sweep, few_names
from cotstates.analyses.sweeps.runs import ComparedRun
from cotstates.display.formats import span
from cotstates.embedding.spectral import Spectral
from cotstates.result.findings import Finding
from cotstates.stats.estimate import ALPHA, Estimate, columns_of

K_EIG = "embedding.k_eig"
PAPERS_K_EIG = Spectral.k_eig


class Reason(NamedTuple):
    """One point of a decision, as it is told to the user and as a paper may state it."""

    told: Finding
    for_paper: Finding


def decide(sweep: Sweep, k_sweeps: Sequence[KSweep]) -> Decision | None:
    """None unless either size was swept, or there is one run, as when all other jobs failed."""
    runs = [run for run in sweep.runs if K_CLU in run.config and not run.roles]
    is_lone = len(sweep.runs) == 1 and not sweep.runs[0].result.settings.get("intervention")
    if k_sweeps:
        k = k_to_report(k_sweeps)
        at_k = [run for each in k_sweeps if k in each.by_k for run in each.by_k[k].runs]
        reasons = [_natural(k, k_sweeps) if natural_k(k_sweeps) else _chosen(k, k_sweeps)]
    elif runs and (is_lone or {K_CLU, K_EIG} & set(sweep.axes)):
        tried = {run: _k_of(run) for run in runs}
        k = nearest_to_the_papers(tried.values())
        at_k = [run for run in runs if tried[run] == k]
        reasons = [_not_compared(k, len(set(tried.values())))]
    else:
        return None
    use, values = "Use k_clu = {k}, the number of states", {"k": k}
    sizes = {int(size) for run in at_k if (size := run.config.get(K_EIG, "")).isdecimal()}
    if sizes and K_EIG in sweep.axes:
        k_eig = min(sizes, key=lambda size: (abs(math.log(size / PAPERS_K_EIG)), size))
        use += ", and k_eig = {k_eig}, the eigenvalues kept of each step"
        values["k_eig"] = k_eig
        reasons.append(_eigenvalues(sweep, k_eig))
        at_k = [run for run in at_k if run.config.get(K_EIG) == str(k_eig)]
    reasons[1:1] = [*_weak_states(at_k), *_too_few_to_test(k)]
    basis = [_basis(k, k_sweeps)] if k_sweeps and not natural_k(k_sweeps) else []
    answer = Finding("{parts: }", parts=[Finding(use + ".", **values), *basis])
    return Decision(
        findings=[reasons[0].told, answer, *(reason.told for reason in reasons[1:])],
        for_paper=[reason.for_paper for reason in reasons],
        axes=(K_CLU, K_EIG),
        limits_claims=True,
    )


def _k_of(run: ComparedRun) -> int:
    return int(run.config[K_CLU]) if run.config[K_CLU].isdecimal() else run.k


def _tried(k_sweeps: Sequence[KSweep]) -> list[int]:
    return sorted({k for each in k_sweeps for k in each.by_k})


def _natural(k: int, k_sweeps: Sequence[KSweep]) -> Reason:
    at_k = [each.by_k[k] for each in k_sweeps if k in each.by_k]
    depths = (
        Estimate(*(each.over_seeds(name).mean for name in columns_of("valley_depth")))
        for each in at_k
    )
    tried = _tried(k_sweeps)
    unclear = sorted({more for each in k_sweeps for more in not_ruled_out(each.verdicts)})
    told = (
        "The steps form {k} natural clusters: between any two they thin out by "
        "{depth.value:.0%} or more (95% interval {depth.low:.0%} to {depth.high:.0%})."
    )
    paper = (
        "We used k = {k} states, the largest of {tried} at which the density "
        "of steps falls by half or more between all neighbouring states (by {depth.value:.0%} at "
        "the shallowest valley, 95% interval {depth.low:.0%} to {depth.high:.0%})."
    )
    if finer := [each.name for each in k_sweeps if (each.best or 0) > k]:
        told += " They split further only with {finer}."
        paper = paper.replace(
            "the largest of {tried}", "the largest of {tried}, over all settings,"
        )
    elif unclear:
        told += " There may be more: at k_clu = {unclear} the evidence is unclear."
        paper += " The evidence at k = {unclear} was inconclusive."
    elif k + 1 not in tried:
        told += " There may be more: to find out, sweep {key}={k},{next_ks:,}."
        paper += " We did not try k = {next_ks[0]}."
    else:
        told += " No larger number that was tried gives such clusters."
    values: dict[str, object] = {"k": k, "tried": tried, "unclear": unclear}
    values |= {"depth": min(depths, key=lambda depth: depth.value), "finer": few_names(finer)}
    values |= {"key": K_CLU, "next_ks": [k + 1, k + 2]}
    return Reason(Finding(told, **values), Finding(paper, **values))


def _chosen(k: int, k_sweeps: Sequence[KSweep]) -> Reason:
    told, paper = _why_none(k_sweeps)
    return Reason(
        Finding("No natural number of states was found. {why}, so you must choose.", why=told),
        Finding("We used k = {k} states by choice, as {why}.", k=k, why=paper),
    )


def _basis(k: int, k_sweeps: Sequence[KSweep]) -> Finding:
    if k == PAPERS_K:
        return Finding("Yu et al. use {k} states too.", k=k)
    template = "Of those tried, {k} is the nearest to Yu et al.'s {papers}"
    if k != nearest_to_the_papers(_tried(k_sweeps)):
        template += (
            " with no rare state (one that under {least} questions reach, or that is mostly from "
            "{few} of them)"
        )
    least = least_reach(k_sweeps[0].support(min(k_sweeps[0].by_k)).n_questions)
    return Finding(template + ".", k=k, papers=PAPERS_K, least=least, few=FEW_QUESTIONS)


def _too_few_to_test(k: int) -> Iterator[Reason]:
    if k > 1 and (p := least_p(k)) > ALPHA:
        template = (
            "With {k} states, Yu et al.'s test cannot be passed: a perfect rho has p = {p:.2g}."
        )
        yield Reason(*[Finding(template, k=k, p=p)] * 2)


def _why_none(k_sweeps: Sequence[KSweep]) -> Reason:
    supports = {run: support for each in k_sweeps for run, support in each.supports.items()}
    verdicts = {verdict for each in k_sweeps for verdict in each.verdicts.values()}
    parted = [each.name for each in k_sweeps if each.best]
    values: dict[str, object] = {"ks": _tried(k_sweeps), "names": few_names(parted)}
    none = "none of k = {ks} gave natural clusters"
    if parted:
        told = "The steps form natural clusters with {names}, but none that all settings share"
        none += " under every setting"
    elif (fewest := min(support.n_questions for support in supports.values())) < MIN_QUESTIONS:
        told = "It takes {needed} questions to look for natural clusters, and there are {n}"
        none = "{n} questions are too few to test for a natural number"
        values |= {"n": fewest, "needed": MIN_QUESTIONS}
    elif KVerdict.NOT_SCORED in verdicts:
        lacking = next(run for run in supports if "valley_depth" not in run.metrics)
        too_old = "an earlier version made these runs; their folders can be compared"
        told = "Natural clusters could not be looked for at every k ({reason})"
        none = "we could not test for a natural number"
        values["reason"] = lacking.result.omitted.get("valley_depth", too_old)
    elif KVerdict.COUNTS_TOKENS in verdicts:
        told = "The steps show no natural clusters that a count of tokens does not give"
        none += " that a count of tokens does not explain"
    elif KVerdict.UNCLEAR in verdicts:
        told = "The evidence for natural clusters is too weak"
        none = "none of k = {ks} gave clear evidence of separate clusters"
    else:
        told = "The steps show no natural clusters"
    return Reason(Finding(told, **values), Finding(none, **values))


def _not_compared(k: int, n_values: int) -> Reason:
    why = "No other number of states was" if n_values == 1 else "With all else equal, no two were"
    return Reason(
        Finding(
            "{why} compared, so {k} is your choice. To look for a natural number, sweep "
            "{key}={ks:,} with the rest fixed.",
            why=why,
            k=k,
            key=K_CLU,
            ks=sorted({2, 3, 4, 5, 6, 8, max(k, 2)}),
        ),
        Finding(
            "We used k = {k} states by choice, and did not test for a natural number.",
            k=k,
        ),
    )


def _weak_states(runs: Sequence[ComparedRun]) -> Iterator[Reason]:
    """Of the runs to report. Each numbers its own states, so only a lone run's are named."""
    supports = map(Support.of_run, runs)
    if weak := [s for s in supports if s.n_questions >= MIN_QUESTIONS and s.weak_states]:
        support = weakest(weak)
        values = {
            "states": support.weak_states,
            "support": support,
            "n": len(weak),
            "of": len(runs),
        }
        if len(runs) > 1:
            what, it = "In {n} of the {of} such runs, a state rests on few questions", "it"
        elif len(support.weak_states) > 1:
            what, it = "States {states} rest on few questions", "them"
        else:
            what, it = "State {states} rests on few questions", "it"
        yield Reason(
            Finding(
                what + " ({support} reach the rarest), so claim nothing about " + it + ".", **values
            ),
            Finding(what + ", so we do not interpret " + it + ".", **values),
        )


def _eigenvalues(sweep: Sweep, k_eig: int) -> Reason:
    effect = next(each for each in sweep.sensitivities if each.axis == K_EIG)
    sizes = {each.values[K_EIG] for each in sweep.configurations}
    if not effect.aris:
        told, paper = "k_eig never varies alone", "We kept {k_eig} eigenvalues."
    else:
        if min(effect.aris) == 1:
            states = "the same states"
        else:
            states = "nearly the same states" if effect.is_slight else "states that differ"
            states += " (adjusted Rand index {aris}, where 1 is the same)"
        told = "With {rest} eigenvalues you get " + states
        told += "" if effect.is_slight else ", and no score can say which are better"
        paper = "We kept {k_eig} eigenvalues; {rest} gave " + states + "."
    basis = "what Yu et al. use"
    if k_eig != PAPERS_K_EIG:
        basis = "the nearest tried to Yu et al.'s {papers}"
    values = {
        "k_eig": k_eig,
        "papers": PAPERS_K_EIG,
        "rest": sorted({int(size) for size in sizes if size.isdecimal()} - {k_eig}),
        "aris": span(effect.aris),
    }
    return Reason(
        Finding(told + "; {k_eig} is " + basis + ".", **values),
        Finding(paper, **values),
    )

"""An ablation's result: whether an untrained reader or a token count does as well as the model.

The yardstick is another draw of the random projection, which changes nothing that matters. One
draw can land close by luck, so each score also has a least lead that counts.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from cotstates.analyses.controls.verdict import MOSTLY
from cotstates.analyses.sweeps import Decision
from cotstates.analyses.sweeps.design import Configuration, Sweep, few_names
from cotstates.analyses.sweeps.variants import PAPER, RESEEDED, VARIANT, agreement_between
from cotstates.display.formats import span
from cotstates.result.findings import Finding, listed
from cotstates.stats.estimate import ALPHA, Estimate, columns_of

ARI_MARGIN = 0.1
"""States that agree within this of another projection's count as no further from the model's."""
LEAST_ARI = 0.5
"""States that agree less are other states, whatever another projection gives."""


class Score(NamedTuple):
    """A metric on which the states of different readers can be ranked."""

    metric: str
    name: str
    meaning: str
    least_lead: float
    nothing: float = -math.inf
    """Scores under this all show nothing, so none of them leads."""


# One swap of two neighbours among five states moves rho by 0.1.
RHO = Score("spearman_rho", "rho", "how well the chain keeps the order of the states", 0.1)
SCORES = (
    RHO,
    Score("role_ami", "agreement with the step labels", "AMI", 0.05, 0.0),
    Score("auroc_gain", "the gain in telling right from wrong", "AUROC beyond length", 0.03, 0.0),
)


class Lead(IntEnum):
    """The model's, over a variant."""

    NONE = 0
    UNCLEAR = 1
    """Beyond another projection's noise, but not beyond that of the questions."""
    SHOWN = 2


@dataclass(frozen=True)
class Ablation:
    """The variants that share all other settings."""

    name: str
    variants: dict[str, Configuration]

    @property
    def model(self) -> list[Configuration]:
        """The paper's method, in each draw of the projection."""
        return [self.variants[name] for name in (PAPER, RESEEDED) if name in self.variants]

    @property
    def controls(self) -> dict[str, str]:
        """A variant -> what stands in for the model there."""
        found = {name: each.runs[0].control for name, each in self.variants.items()}
        return {} if found[PAPER] else {name: what for name, what in found.items() if what}

    def estimate(self, variant: str, score: Score) -> Estimate:
        summaries = map(self.variants[variant].over_seeds, columns_of(score.metric))
        return Estimate(*(each.mean for each in summaries))

    def lead(self, variant: str, score: Score) -> Lead | None:
        """From the model's worse draw. None where either side lacks the score."""
        other = self.estimate(variant, score)
        draws = [self.estimate(name, score) for name in (PAPER, RESEEDED) if name in self.variants]
        if math.isnan(other.value) or math.isnan(draws[0].value):
            return None
        draws = sorted(
            (each for each in draws if not math.isnan(each.value)), key=lambda e: e.value
        )
        worse, noise = draws[0], draws[-1].value - draws[0].value
        level = max(other.value, score.nothing)
        if worse.value - level <= max(noise, score.least_lead) + 1e-9:
            return Lead.NONE
        is_chance = worse.low <= level or other.high >= worse.value
        if score is RHO:  # it has a test, and no interval
            is_chance = any(each.over_seeds("spearman_p").mean > ALPHA for each in self.model)
        return Lead.UNCLEAR if is_chance else Lead.SHOWN

    def leads(self, variant: str) -> tuple[tuple[Score, Lead], ...]:
        found = ((score, self.lead(variant, score)) for score in SCORES)
        return tuple((score, lead) for score, lead in found if lead is not None)

    def agreement(self, variant: str) -> float:
        """The adjusted Rand index of its states with the paper's."""
        if variant not in self.variants:
            return math.nan
        return agreement_between(self.variants[variant], self.variants[PAPER]).mean

    def moves_states(self, variant: str) -> bool:
        """Whether they move further than another projection moves them."""
        noise = self.agreement(RESEEDED)
        level = max((1 if math.isnan(noise) else noise) - ARI_MARGIN, LEAST_ARI)
        return not self.agreement(variant) >= level


def decide(sweep: Sweep) -> Decision | None:
    """None unless the paper's method is set against other variants."""
    ablations = [
        Ablation(name, variants)
        for name, configurations in sweep.along(VARIANT)
        if PAPER in (variants := {each.values[VARIANT]: each for each in configurations})
        and len(variants) > 1
    ]
    if not ablations:
        return None
    alike = defaultdict(list)
    for each in ablations:
        alike[_result(each).sentence()].append(each)
    groups = sorted(alike.values(), key=len, reverse=True)
    results = [_result(group[0]) for group in groups]
    if len(groups) > 1:
        results = [
            Finding(
                "With {names}: {result}", names=few_names([e.name for e in group]), result=result
            )
            for group, result in zip(groups, results, strict=True)
        ]
    scores, agreement = list(_scores(ablations)), list(_agreement(ablations))
    return Decision(
        findings=[*results, *scores, *agreement, *_no_noise(ablations), *_exceptions(ablations)],
        for_paper=[*results, *scores, *agreement] if any(map(_is_judged, ablations)) else [],
        axes=(VARIANT,),
        place=0,
    )


def _is_judged(ablation: Ablation) -> bool:
    return any(map(ablation.leads, ablation.controls))


def _result(ablation: Ablation) -> Finding:
    if not ablation.controls:
        return Finding(
            "This ablation cannot show what the model adds, since it has no trained reader beside "
            "a control. Sweep variant=paper,projection_seed,random_weights,token_count."
        )
    if not _is_judged(ablation):
        return Finding(
            "The model and its controls share no score to be ranked by. Rho takes three states "
            "or more, as with clustering.k_clu=5."
        )
    matching, unclear, beaten = list[str](), list[str](), defaultdict(list)
    for variant, control in ablation.controls.items():
        leads = dict(ablation.leads(variant))
        if shown := tuple(score.name for score, lead in leads.items() if lead is Lead.SHOWN):
            beaten[shown].append(control)
        elif leads:
            (unclear if Lead.UNCLEAR in leads.values() else matching).append(control)
    clauses = [
        f"the model does better than {listed(controls)} in {listed(names)}"
        for names, controls in beaten.items()
    ]
    if matching:
        verb = "do" if len(matching) > 1 else "does"
        clauses.append(f"{listed(matching)} {verb} as well as the model")
    if unclear:
        clauses.append(f"the model's lead over {listed(unclear)} may be chance")
    text = ", but ".join(clauses) if beaten and (matching or unclear) else ", and ".join(clauses)
    if matching or unclear:
        moral = "so the states are no evidence of what the model has learnt"
    elif any(each.runs[0].is_untrained for each in ablation.variants.values()):
        moral = "so the states hold something that it has learnt"
    else:
        moral = "so the states are more than a count"
    return Finding("{text}, {moral}.", text=text[0].upper() + text[1:], moral=moral)


def _scores(ablations: Sequence[Ablation]) -> Iterator[Finding]:
    """The numbers behind the result. Where the other settings differ, their ranges."""
    readers = {PAPER: "for the model", RESEEDED: "with another random projection"}
    readers |= {name: f"for {what}" for each in ablations for name, what in each.controls.items()}
    for score in SCORES:
        judged = [
            each
            for each in ablations
            if any(each.lead(name, score) is not None for name in each.controls)
        ]
        values = {
            words: found
            for name, words in readers.items()
            if (found := [e.estimate(name, score).value for e in judged if name in e.variants])
        }
        if values and max(values[readers[PAPER]]) > score.nothing:
            shown = [f"{span(found)} {words}" for words, found in values.items()]
            if len(alike := set(map(span, values.values()))) == 1:
                shown = [f"{alike.pop()} for the model and its controls alike"]
            name = score.name[0].upper() + score.name[1:]
            yield Finding("{name} ({what}) is {shown}.", name=name, what=score.meaning, shown=shown)


def _agreement(ablations: Sequence[Ablation]) -> Iterator[Finding]:
    controls = {name: what for each in ablations for name, what in each.controls.items()}
    readers = {RESEEDED: "another random projection"} | controls
    aris = {
        what: found
        for name, what in readers.items()
        if (found := [each.agreement(name) for each in ablations if name in each.variants])
    }
    if aris:
        yield Finding(
            "Agreement with the model's states (ARI: 1 is the same, 0 is chance) is {aris}.",
            aris=[f"{span(found)} for {what}" for what, found in aris.items()],
        )


def _no_noise(ablations: Sequence[Ablation]) -> Iterator[Finding]:
    if not any(RESEEDED in each.variants for each in ablations):
        yield Finding(
            "Nothing here shows how far chance moves these numbers. Add {name} to the variants.",
            name=RESEEDED,
        )


def _exceptions(ablations: Sequence[Ablation]) -> Iterator[Finding]:
    """What the changes of method do. One counts if it does so under most of the other settings."""
    having = defaultdict(list)
    for each in ablations:
        for name in each.variants.keys() - {PAPER, RESEEDED, *each.controls}:
            having[name].append(each)
    names = sorted(having)

    def most(found: Sequence[bool]) -> bool:
        return 2 * sum(found) > len(found)

    if not names:
        return
    moving = [n for n in names if most([each.moves_states(n) for each in having[n]])]
    losing = [n for n in names if most([bool(each.lead(n, RHO)) for each in having[n]])]
    has_rho = any(each.lead(n, RHO) is not None for n in names for each in having[n])
    yield Finding(
        "Of the other changes, {moving} the states by more than noise{losing}.",
        moving=_fewest_words(moving, names, "move"),
        losing=f", and {_fewest_words(losing, names, 'lower')} rho" * has_rho,
    )
    kappas = defaultdict(list)
    for each in ablations:
        for name, variant in each.variants.items():
            if not math.isnan(kappa := variant.over_seeds("clock_kappa").mean):
                kappas[name].append(kappa >= MOSTLY)
    if most(kappas[PAPER]):
        others = [name for name, found in kappas.items() if not most(found)]
        yield Finding(
            "The states mostly track how far along the trace is{others}.",
            others=f", except with {listed(others)}" if others else ", in every variant",
        )


def _fewest_words(some: Sequence[str], every: Sequence[str], verb: str) -> str:
    """Those that do something, or else the fewer that do not."""
    rest = [name for name in every if name not in some]
    if not some:
        return f"none {verb}s"
    if len(some) <= max(len(rest), 1):
        return f"{'only ' * bool(rest)}{listed(some)} {verb}{'s' * (len(some) == 1)}"
    return f"all but {listed(rest)} {verb}" if rest else f"all {verb}"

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
from cotstates.analyses.sweeps.variants import (
    PAPER,
    RESEEDED,
    VARIANT,
    agreement_between,
    in_a_sentence,
)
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
    task: str
    """What the states do well, as in "they do better ..."."""
    least_lead: float
    nothing: float = -math.inf
    """Scores under this all show nothing, so none of them leads."""


# One swap of two neighbours among five states moves rho by 0.1.
RHO = Score(
    "spearman_rho", "rho", "how well simulated traces keep the real order of the states",
    "on Yu et al.'s test (rho)", 0.1,
)  # fmt: skip
SCORES = (
    RHO,
    Score("role_ami", "agreement with the step labels", "AMI", "at matching the labels", 0.05, 0.0),
    Score(
        "auroc_gain", "the gain in telling right from wrong", "AUROC beyond length",
        "at telling right from wrong", 0.03, 0.0,
    ),
)  # fmt: skip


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
        findings=[*results, *_exceptions(ablations), *scores, *agreement, *_no_noise(ablations)],
        for_paper=[*results, *scores, *agreement] if any(map(_is_judged, ablations)) else [],
        axes=(VARIANT,),
        place=0,
    )


def _is_judged(ablation: Ablation) -> bool:
    return any(map(ablation.leads, ablation.controls))


def _result(ablation: Ablation) -> Finding:
    if not ablation.controls:
        return Finding(
            "This ablation cannot show what the model adds, since it has no trained model beside "
            "a control. Sweep variant=paper,projection_seed,random_weights,token_count."
        )
    if not _is_judged(ablation):
        return Finding(
            "The model and its controls share no score to be ranked by. Rho takes three states "
            "or more, as with clustering.k_clu=5."
        )
    unclear, matching, beaten = list[str](), defaultdict(list), defaultdict(list)
    for variant, control in ablation.controls.items():
        leads = dict(ablation.leads(variant))
        if shown := tuple(score.task for score, lead in leads.items() if lead is Lead.SHOWN):
            beaten[shown].append(control)
        elif Lead.UNCLEAR in leads.values():
            unclear.append(control)
        elif leads:
            # "As well" would credit both with a skill that neither has.
            has_skill = [s for s in leads if ablation.estimate(PAPER, s).value > s.nothing]
            matching[tuple(score.task for score in has_skill or leads)].append(control)
    better = [f"they beat those from {listed(c)} {listed(tasks)}" for tasks, c in beaten.items()]
    doubts = [f"those from {listed(c)} do as well {listed(tasks)}" for tasks, c in matching.items()]
    if unclear:
        doubts.append(f"their lead over those from {listed(unclear)} may be chance")
    if doubts:
        moral = "The states are no evidence of what the model has learnt"
    elif any(each.runs[0].is_untrained for each in ablation.variants.values()):
        moral = "The states hold something that the model has learnt"
    else:
        moral = "The states are more than a count of tokens"
    sides = [", and ".join(clauses) for clauses in (better, doubts) if clauses]
    return Finding("{moral}: {sides:, but }.", moral=moral, sides=sides)


def _scores(ablations: Sequence[Ablation]) -> Iterator[Finding]:
    """The numbers behind the result. Where the other settings differ, their ranges."""
    readers = {PAPER: "for the model", RESEEDED: "with another seed"}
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
    aris = {
        name: span(found)
        for name in (*controls, RESEEDED)
        if (found := [each.agreement(name) for each in ablations if name in each.variants])
    }
    clauses = [f"{aris[name]} for {what}" for name, what in controls.items()]
    sides = [listed(clauses)] if clauses else []
    if RESEEDED in aris:
        sides.append(f"{aris[RESEEDED]} for the model itself with another seed for its projection")
    if sides:
        yield Finding(
            "Agreement with the model's states (ARI: 1 is the same, 0 is chance) is "
            "{sides:, against }.",
            sides=sides,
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
    clocks = defaultdict(list)
    for each in ablations:
        for name, variant in each.variants.items():
            if not math.isnan(kappa := variant.over_seeds("clock_kappa").mean):
                clocks[name].append(kappa >= MOSTLY)
    is_clock = most(clocks.get(PAPER, []))
    no_clock = [name for name, found in clocks.items() if is_clock and not most(found)]
    words = {name: f"with {what}" for each in ablations for name, what in each.controls.items()}
    words[RESEEDED] = "with another seed"
    by_effects = defaultdict(list)
    for name in dict.fromkeys([*losing, *no_clock]):
        rho = span(each.estimate(name, RHO).value for each in having.get(name, ()))
        effects = [f"do worse on Yu et al.'s test (rho {rho})"] * (name in losing)
        effects += ["no longer mostly track position in the trace"] * (name in no_clock)
        by_effects[listed(effects)].append(words.get(name) or in_a_sentence(name))
    for effect, variants in by_effects.items():
        when = listed(variants)
        yield Finding(
            "{when}, the states {effect}.", when=when[0].upper() + when[1:], effect=effect
        )
    if is_clock:
        other = "other " * bool(no_clock)
        yield Finding("In every {other}variant, the states mostly track position.", other=other)
    yield _which_move(moving, names)


def _which_move(moving: Sequence[str], every: Sequence[str]) -> Finding:
    """Those that do, or else the fewer that do not."""
    rest = [name for name in every if name not in moving]
    if not moving:
        return Finding("No change of method gives clearly different states.")
    if rest and len(moving) <= len(rest):
        template = "Of the changes of method, the states clearly differ only {variants}."
        return Finding(template, variants=list(map(in_a_sentence, moving)))
    template = "Each change of method gives clearly different states"
    template += ", except {variants}." if rest else "."
    return Finding(template, variants=list(map(in_a_sentence, rest)))

"""Whether the sides move through the states differently, and whether states foretell a grade."""

import math
from collections.abc import Iterator, Sequence

from cotstates.analyses.contrasts.pairs import Contrast, contrasts_of
from cotstates.analyses.profile.findings import on_basis, rank_of_groups
from cotstates.analyses.upgrades import POOLED_GRADES
from cotstates.display.formats import p_value
from cotstates.display.naming import group_title
from cotstates.display.share_basis import Basis, basis_of
from cotstates.result.findings import Finding
from cotstates.result.links import Steps
from cotstates.result.method import stored_labeller
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.stats.estimate import ALPHA

MOST_NAMED = 3
_RIGHT_AND_WRONG = [Steps(outcome="right"), Steps(outcome="wrong")]


def contrast_findings(run: Result) -> Iterator[Finding]:
    """Roles are told of by their shares, so of their transitions only a difference is printed."""
    if run.outdated & {"contrasts", POOLED_GRADES}:
        return
    are_roles = stored_labeller(run.settings).has_predefined_states
    marks = Basis.STATES if basis_of(run) == Basis.STATES else Basis.MARKS
    for found, adds in _telling_right_from_wrong(run):
        rank = Rank.DETAIL if are_roles and not adds else Rank.DESCRIPTION
        yield on_basis(found, marks).ranked(rank)
    contrasts = contrasts_of(run)
    for by, rank in {"group": rank_of_groups(run), "correct": Rank.DESCRIPTION}.items():
        if own := [each for each in contrasts if each.by == by]:
            p = run.metrics.get(f"{by}_p", math.nan)
            found = on_basis(_transitions(own, p, run.metrics.get(f"control_{by}_p")), marks)
            yield found.ranked(rank if p <= ALPHA or not are_roles else Rank.DETAIL)


def _transitions(contrasts: Sequence[Contrast], p: float, control: float | None) -> Finding:
    first = contrasts[0]
    sides = f"{group_title(first.a.name)} and {group_title(first.b.name)}"
    steps = [Steps(group=name, outcome="finished") for name in (first.a.name, first.b.name)]
    if first.is_of_rest:
        named = [each for each in contrasts if each.tested.p_holm <= ALPHA][:MOST_NAMED]
        sides = f"the {len(contrasts)} groups"
        steps = [Steps(group=each.a.name, outcome="finished") for each in named or [first]]
    elif first.by == "correct":
        sides, steps = "right and wrong traces", _RIGHT_AND_WRONG
    if math.isnan(p):
        template = "Which state follows which cannot be compared between {sides}: too few traces"
        is_tested = not all(math.isnan(each.observed.distance) for each in contrasts)
        template += " are of equal length." if is_tested else " share a state."
        return Finding(template, sides=sides, steps=steps)
    verb = "differs" if p <= ALPHA else "is not shown to differ"
    template = f"Which state follows which {verb} between {{sides}} at equal length (p = {{p}})"
    apart = [group_title(e.a.name) for e in contrasts if e.is_of_rest and e.tested.p_holm <= ALPHA]
    if len(apart) > MOST_NAMED:
        apart[MOST_NAMED:] = [f"{len(apart) - MOST_NAMED} more"]
    if p <= ALPHA and control is not None:
        template += ", but so it does" if control <= ALPHA else ", which is not shown"
        template += " for states made from token counts alone (p = {control})"
    if apart and p <= ALPHA:
        template += "; unlike the rest: {apart}"
    if first.needs_headings and not first.is_of_rest:
        template += ", once bare headings are left out"
    return Finding(
        template + ".",
        sides=sides,
        p=p_value(p),
        control=p_value(control),
        apart=apart,
        steps=steps,
    )


def _telling_right_from_wrong(run: Result) -> Iterator[tuple[Finding, bool]]:
    """A run that learns a risk has a stronger answer to the same question."""
    needed = {"auroc_gain", "combined_auroc", "length_auroc"}
    if run.settings.get("risk") or not needed <= run.metrics.keys():
        return
    gain = run.estimate("auroc_gain")
    value, low, high = (100 * x for x in (gain.value, gain.low, gain.high))
    found = Finding(
        "The states {verb} right answers from wrong better than length alone does. A right one is "
        "ranked above a wrong one {both:.1%} of the time with them and {length:.1%} without "
        "(AUROC{gap}).",
        verb="tell" if gain.is_above() else "are not shown to tell",
        steps=_RIGHT_AND_WRONG,
        both=run.metrics["combined_auroc"],
        length=run.metrics["length_auroc"],
        gap=f"; gap {value:z.1f} points, {low:z.1f} to {high:z.1f}" * gain.has_interval,
    )
    yield found, gain.is_above()

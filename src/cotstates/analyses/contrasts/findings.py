"""Whether the sides move through the states differently, and whether states foretell a grade."""

import math
from collections.abc import Iterator, Sequence

from cotstates.analyses.contrasts.pairs import Contrast, contrasts_of
from cotstates.analyses.profile.findings import on_basis, rank_of_groups
from cotstates.analyses.upgrades import POOLED_GRADES
from cotstates.display.formats import p_value
from cotstates.display.naming import quoted_group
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
    sides = "The groups {a} and {b}"
    steps = [Steps(group=name, outcome="finished") for name in (first.a.name, first.b.name)]
    apart = [each.a.name for each in contrasts if each.is_of_rest and each.tested.p_holm <= ALPHA]
    if first.is_of_rest:
        sides = "The {n} groups"
        named = apart[:MOST_NAMED] or [first.a.name]
        steps = [Steps(group=name, outcome="finished") for name in named]
    elif first.by == "correct":
        sides, steps = "Right and wrong traces", _RIGHT_AND_WRONG
    values = {"a": f"`{first.a.name}`", "b": f"`{first.b.name}`", "n": len(contrasts)}
    if math.isnan(p):
        template = sides + " could not be tested for a difference in how they move between states"
        is_tested = not all(math.isnan(each.observed.distance) for each in contrasts)
        template += ": too few traces " + ("match in length." if is_tested else "share a state.")
        return Finding(template, steps=steps, **values)
    verb = "move" if p <= ALPHA else "are not shown to move"
    template = f"{sides} {verb} between states differently at equal length (p = {{p}})"
    if first.needs_headings and not first.is_of_rest:
        template += ", once bare headings are left out"
    template += "."
    names = list(map(quoted_group, apart))
    if len(names) > MOST_NAMED:
        names[MOST_NAMED:] = [f"{len(names) - MOST_NAMED} more"]
    if apart and p <= ALPHA:
        template += f" Of them, {{names}} {'stand' if apart[1:] else 'stands'} out from the rest."
    if p <= ALPHA and control is not None:
        shows = "differ too" if control <= ALPHA else "show no such difference"
        template += f" States made from token counts alone {shows} (p = {{control}})."
    return Finding(
        template, p=p_value(p), control=p_value(control), names=names, steps=steps, **values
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

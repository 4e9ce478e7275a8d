"""Whether each finding of a single run holds across the sweep."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from cotstates.evidence.verdict import EXACTLY, MOSTLY, UNSTABLE
from cotstates.report.compare.axes import determines, in_order
from cotstates.report.compare.design import Design
from cotstates.report.compare.notes import stand_in_notes
from cotstates.report.compare.runs import ComparedRun
from cotstates.report.compare.table import Table
from cotstates.report.contrasts import ALPHA
from cotstates.report.formats import counted, listed

Test = Callable[[Mapping[str, float]], bool]
"""Raises KeyError where a run could not test the claim."""

GROUPS_DIFFER = "the groups move differently at equal length"

CLAIMS: dict[str, tuple[str, Test]] = {
    "the states mostly track position": (
        f"clock_kappa at least {MOSTLY}",
        lambda m: _kappa(m, "clock_kappa") >= MOSTLY,
    ),
    "the states mostly track step length": (
        f"length_kappa at least {MOSTLY}",
        lambda m: _kappa(m, "length_kappa") >= MOSTLY,
    ),
    "the states return when refitted": (
        f"stability_ari at least {UNSTABLE}",
        lambda m: m["stability_ari"] >= UNSTABLE,
    ),
    "rho is higher than token counts give": (
        "spearman_rho above its control",
        lambda m: m["spearman_rho"] > m["control_spearman_rho"] + 1e-9,
    ),
    "a state predicts the next better than token and step counts do": (
        "chain_gain_beyond_counts wholly above 0",
        lambda m: m["chain_gain_beyond_counts_low"] > 0,
    ),
    "the state before it matters too, which a chain ignores": (
        "second_order_gain_beyond_counts wholly above 0",
        lambda m: m["second_order_gain_beyond_counts_low"] > 0,
    ),
    "states and vectors add to the baseline of risk": (
        "failure_gain wholly above 0",
        lambda m: m["failure_gain_low"] > 0,
    ),
    "risk ranks the samples of one question": (
        "within_question_auroc wholly above 0.5",
        lambda m: m["within_question_auroc_low"] > 0.5,
    ),
    "states and vectors add to the baseline within a question": (
        "within_question_gain wholly above 0",
        lambda m: m["within_question_gain_low"] > 0,
    ),
    "states and vectors help to find the first wrong step": (
        "first_error_gain wholly above 0",
        lambda m: m["first_error_gain_low"] > 0,
    ),
    # Runs stored by 0.1.0 have these names for other tests, and lack the first metric of each.
    "the states add to length in telling right from wrong": (
        "auroc_gain wholly above 0",
        lambda m: math.isfinite(m["combined_auroc"]) and m["auroc_gain_low"] > 0,
    ),
    "right and wrong traces move differently at equal length": (
        f"correct_p at most {ALPHA}",
        lambda m: math.isfinite(m["correct_matched_distance"]) and m["correct_p"] <= ALPHA,
    ),
    GROUPS_DIFFER: (
        f"group_p at most {ALPHA}",
        lambda m: math.isfinite(m["group_matched_distance"]) and m["group_p"] <= ALPHA,
    ),
}


def _kappa(metrics: Mapping[str, float], name: str) -> float:
    """As in a run's verdict, a fit in sample can show a count, but cannot rule one out."""
    in_sample = metrics.get(f"{name}_in_sample", 0.0)
    return in_sample if in_sample >= (EXACTLY if name in metrics else MOSTLY) else metrics[name]


def _testable(run: ComparedRun) -> Mapping[str, float]:
    """0.1.0 gave kappas near 0 to any states that one trace owns."""
    if "clock_kappa_in_sample" in run.metrics or not run.owned:
        return run.metrics
    return {name: value for name, value in run.metrics.items() if not name.endswith("_kappa")}


@dataclass(frozen=True, kw_only=True)
class Claim:
    text: str
    test: str
    holds: dict[ComparedRun, bool]
    """For each run that has the metrics."""
    where: str
    """The values of one parameter at which alone it holds, if there is such a parameter."""

    @property
    def n_holding(self) -> int:
        return sum(self.holds.values())

    @property
    def extent(self) -> str:
        if self.n_holding in (0, len(self.holds)):
            return "always" if self.n_holding else "never"
        return self.where or "in some"


def find_claims(design: Design) -> list[Claim]:
    claims = []
    for text, (test, passes) in CLAIMS.items():
        holds = {}
        for run in design.runs:
            with suppress(KeyError):
                holds[run] = passes(_testable(run))
        if len(holds) > 1:
            claims.append(Claim(text=text, test=test, holds=holds, where=_where(design, holds)))
    return claims


def _where(design: Design, holds: dict[ComparedRun, bool]) -> str:
    columns = {axis: [design.values_of(run)[axis] for run in holds] for axis in design.run_axes}
    # A parameter with a value for each run explains anything, so the coarsest goes first.
    for axis, values in sorted(columns.items(), key=lambda column: len(set(column[1]))):
        if determines(values, list(holds.values())):
            holding = in_order(v for v, held in zip(values, holds.values(), strict=True) if held)
            return f"only at {design.heading(axis)} = {listed(holding)}"
    return ""


def claims_in_words(claims: Sequence[Claim]) -> Iterator[str]:
    if always := [claim.text for claim in claims if claim.extent == "always"]:
        yield f"True in every run that could test it: {'; '.join(always)}."
    for claim in claims:
        if claim.extent not in ("always", "never"):
            share = f"{claim.n_holding} of {counted(len(claim.holds), 'run')}"
            yield f"In {share}{f', {claim.where}' if claim.where else ''}, {claim.text}."
    yield from _doubts(claims)
    if never := [claim.text for claim in claims if claim.extent == "never"]:
        yield f"Shown by no run: that {'; that '.join(never)}."


def _doubts(claims: Sequence[Claim]) -> Iterator[str]:
    holds = next((claim.holds for claim in claims if claim.text == GROUPS_DIFFER), {})
    differing = [run for run in holds if holds[run]]
    if doubted := [run for run in differing if run.formatting_confounds]:
        yield (
            f"The groups' formatting may explain their difference in {len(doubted)} of the "
            f"{counted(len(differing), 'run')} with one. {doubted[0].formatting_confounds[0]}"
        )


def claims_table(design: Design, claims: Sequence[Claim]) -> Table | None:
    if not claims:
        return None
    values = pd.DataFrame(
        {"finding": claim.text, "test": claim.test, "holds": claim.extent}
        | {"n_holding": claim.n_holding, "n_tested": len(claim.holds)}
        for claim in claims
    )
    shown = {
        "Finding": [text[0].upper() + text[1:] for text in values["finding"]],
        "Test": values["test"],
        "Holds": values["holds"],
        "Runs": [f"{claim.n_holding} of {len(claim.holds)}" for claim in claims],
    }
    return Table(
        title="Findings across the sweep",
        caption="The runs in which each finding holds, of those that could test it. Runs on the "
        "same traces are no independent evidence, and among many a test can pass once by chance.",
        caveats=[*_doubts(claims), *stand_in_notes(design.runs)],
        values=values,
        shown=pd.DataFrame(shown),
        n_keys=1,
        texts=["Test", "Holds"],
    )

"""In which of a sweep's runs each claim of the analyses holds: a check of its robustness."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import pandas as pd

from cotstates.analyses.sweeps import Claim, SweepReport
from cotstates.analyses.sweeps.design import Sweep, in_order
from cotstates.analyses.sweeps.runs import ComparedRun, stand_in_notes
from cotstates.display.formats import counted
from cotstates.display.table import Table
from cotstates.report.compare.headings import in_words
from cotstates.result.findings import Finding, listed

MOST_SETTINGS = 3
"""Where a claim holds at more than these, they are not listed."""


@dataclass(frozen=True, kw_only=True)
class CheckedClaim:
    """A claim, and how it fared in the runs that could test it and are no control for another."""

    text: str
    criterion: str
    denial: str
    is_tested_in_all: bool
    n_tested: int
    n_holding: int
    where: str
    """The settings at which alone it holds, or alone it fails, if they can be said briefly."""
    shared_with: list[str]
    """The controls in which it holds too."""
    caveats: list[Finding]

    @property
    def extent(self) -> str:
        if self.n_holding in (0, self.n_tested):
            return "always" if self.n_holding else "never"
        return self.where or "in some"


def check_claims(sweep: Sweep, reports: Sequence[SweepReport]) -> list[CheckedClaim]:
    """Those that two or more runs could test."""
    claims = [claim for report in reports for claim in report.claims]
    claims.sort(key=lambda claim: claim.place)
    return [checked for claim in claims if (checked := _check(sweep, claim))]


def what_to_claim(claims: Sequence[CheckedClaim]) -> tuple[list[Finding], list[Finding]]:
    """After a choice of one setting: what may be claimed and what not, and the same for a paper."""
    everywhere = [claim for claim in claims if claim.is_tested_in_all and not claim.shared_with]
    always = [claim for claim in everywhere if claim.extent == "always"]
    denials = [claim.denial for claim in everywhere if claim.extent == "never" and claim.denial]
    told = [Finding("No finding holds at every setting tried, so claim none.")]
    if always or denials:
        texts = [*(claim.text for claim in always), *denials]
        told = [Finding("Claim only what holds at every setting tried: {all:; }.", all=texts)]
    told += [caveat for claim in always for caveat in claim.caveats]
    if some := [claim for claim in claims if 0 < claim.n_holding < claim.n_tested]:
        told.append(
            Finding(
                "Do not claim, as it depends on the setting, that {some:; or that }.",
                some=[f"{each.text} ({each.n_holding} of {each.n_tested} runs)" for each in some],
            )
        )
    plain = [*(claim.text for claim in always if not claim.caveats), *denials]
    return told, [Finding("At every setting tried: {all:; }.", all=plain)] * bool(plain)


def claim_findings(claims: Sequence[CheckedClaim]) -> Iterator[Finding]:
    """What holds always, what holds in some runs or in a control too, and what never does."""
    own = [claim for claim in claims if not claim.shared_with]
    if always := [claim.text for claim in own if claim.extent == "always"]:
        yield Finding("True in every run that could test it: {claims:; }.", claims=always)
    for claim in own:
        if 0 < claim.n_holding < claim.n_tested:
            yield Finding(
                "{claim}{where} ({n} of {runs}).",
                n=claim.n_holding,
                runs=counted(claim.n_tested, "run"),
                where=f", {claim.where or 'in some runs'}",
                claim=claim.text[0].upper() + claim.text[1:],
            )
    yield from _caveats(claims)
    if never := [claim.text for claim in claims if claim.extent == "never"]:
        yield Finding("Shown by no run: that {claims:; that }.", claims=never)


def claims_table(sweep: Sweep, claims: Sequence[CheckedClaim]) -> Table | None:
    """Each claim with its test, and the runs in which it holds."""
    if not claims:
        return None
    values = pd.DataFrame(
        {"finding": claim.text, "test": claim.criterion, "holds": claim.extent}
        | {"n_holding": claim.n_holding, "n_tested": claim.n_tested}
        | {"shared_with": ", ".join(claim.shared_with)}
        for claim in claims
    )
    shown = {
        "Finding": [text[0].upper() + text[1:] for text in values["finding"]],
        "Test": [in_words(text) for text in values["test"]],
        "Holds": [
            claim.extent + (", and in a control" if claim.shared_with else "") for claim in claims
        ],
        "Runs": [f"{claim.n_holding} of {claim.n_tested}" for claim in claims],
    }
    return Table(
        title="Findings across the sweep",
        caption="The runs in which each finding holds, of those that could test it. Runs on the "
        "same traces are no independent evidence, and among many a test can pass once by chance.",
        caveats=[*(each.sentence() for each in _caveats(claims)), *stand_in_notes(sweep.runs)],
        values=values,
        shown=pd.DataFrame(shown),
        n_keys=1,
        texts=["Test", "Holds"],
    )


def _check(sweep: Sweep, claim: Claim) -> CheckedClaim | None:
    tested = {run: held for run in sweep.runs if (held := claim.test(run)) is not None}
    controls = _controls(sweep) if claim.credits_the_model else []
    holds = {run: held for run, held in tested.items() if run not in controls}
    if len(tested) < 2 or not holds:
        return None
    holding = [run for run, held in holds.items() if held]
    steps = {run.steps_digest for run in holding}
    sharing = [run for run in controls if tested.get(run) and run.steps_digest in steps]
    if claim.credits_the_model:  # also with no trained reader beside it
        sharing += [run for run in holding if run.is_untrained]
    return CheckedClaim(
        text=claim.text,
        criterion=claim.criterion,
        denial=claim.denial,
        is_tested_in_all=len(tested) == len(sweep.runs),
        n_tested=len(holds),
        n_holding=len(holding),
        where=_where(sweep, holds),
        shared_with=sorted({str(run.control) for run in sharing}),
        caveats=list(claim.caveats(holding)),
    )


def _controls(sweep: Sweep) -> list[ComparedRun]:
    """The runs that are a control for a trained reader of the same steps."""
    read = {run.steps_digest for run in sweep.runs if not run.control}
    return [run for run in sweep.runs if run.control and run.steps_digest in read]


def _where(sweep: Sweep, holds: Mapping[ComparedRun, bool]) -> str:
    """A parameter gets the credit only if changing it, and nothing else, changes the finding."""
    holding = [sweep.values_of(run) for run in holds if holds[run]]
    failing = [sweep.values_of(run) for run in holds if not holds[run]]
    if not (holding and failing):
        return ""
    changes = {
        tuple(axis for axis in one if one[axis] != other[axis])
        for one, other in product(holding, failing)
    }
    for axis in sweep.run_axes:
        if all(axis in changed for changed in changes) and (axis,) in changes:
            values, others = (in_order(each[axis] for each in side) for side in (holding, failing))
            if len(others) < len(values):
                return f"except at {sweep.heading(axis)} = {listed(others)}"
            return f"only at {sweep.heading(axis)} = {listed(values)}"
    words, fewer = ("except", failing) if len(failing) < len(holding) else ("only", holding)
    settings = [f"({sweep.describe(each)})" for each in fewer]
    return f"{words} at {listed(settings)}" if len(settings) <= MOST_SETTINGS else ""


def _caveats(claims: Sequence[CheckedClaim]) -> Iterator[Finding]:
    by_controls = defaultdict(list)
    for claim in claims:
        if claim.shared_with:
            by_controls[tuple(claim.shared_with)].append(claim.text)
    for controls, texts in by_controls.items():
        yield Finding(
            "Found even with {controls}, and so no evidence of what the model has learnt: "
            "that {claims:; that }.",
            controls=list(controls),
            claims=texts,
        )
    for claim in claims:
        yield from claim.caveats

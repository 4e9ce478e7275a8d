"""Across runs: whether the states only count tokens, and whether they return when refitted."""

from collections.abc import Collection, Iterator
from functools import partial

from cotstates.analyses.controls.ablation import decide
from cotstates.analyses.controls.token_counts import concentrated_states
from cotstates.analyses.controls.verdict import EXACTLY, MOSTLY, UNSTABLE
from cotstates.analyses.sweeps import Claim, SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.sweeps.runs import ComparedRun
from cotstates.display.formats import counted

_KAPPAS = {"clock_kappa": "position in the trace", "length_kappa": "step length"}
_PLACE = 10


def compare(sweep: Sweep) -> SweepReport:
    concentrated = {
        run: found
        for run in sweep.runs
        if (found := concentrated_states(run.corpus, run.sequences))
    }
    claims = [
        Claim(
            f"the states mostly track {what}",
            f"{kappa} at least {MOSTLY}",
            partial(_counts_tokens, kappa, concentrated),
            place=_PLACE,
            credits_the_model=False,
        )
        for kappa, what in _KAPPAS.items()
    ]
    stable = Claim(
        "the states are stable when refitted on half of the questions",
        f"stability_ari at least {UNSTABLE}",
        _is_stable,
        place=_PLACE,
    )
    notes = []
    if first := next(iter(concentrated), None):
        notes.append(
            f"In {len(concentrated)} of {counted(len(sweep.runs), 'run')}, a state belongs to one "
            "or two questions, and no kappa can score it. "
            f"With {sweep.label(first)}, {concentrated[first]}."
        )
    return SweepReport(
        decision=decide(sweep),
        claims=[*claims, stable],
        notes=notes,
        cautions=partial(_cautions, sweep),
    )


def _counts_tokens(
    kappa: str, concentrated: Collection[ComparedRun], run: ComparedRun
) -> bool | None:
    """As in a run's verdict, a fit in sample can show a count, but cannot rule one out."""
    held_out, in_sample = run.metrics.get(kappa), run.metrics.get(f"{kappa}_in_sample", 0.0)
    if run in concentrated and "clock_kappa_in_sample" not in run.metrics:
        held_out = None  # held out, such states' kappas are all 0
    if held_out is None:
        return True if in_sample >= MOSTLY else None
    return in_sample >= EXACTLY or held_out >= MOSTLY


def _is_stable(run: ComparedRun) -> bool | None:
    ari = run.metrics.get("stability_ari")
    return None if ari is None else ari >= UNSTABLE


def _cautions(sweep: Sweep, metric: str) -> Iterator[str]:
    has_several_spaces = sweep.varied_groups & {"embedding", "model"}
    if metric in ("silhouette", "top_component_share") and has_several_spaces:
        yield f"{metric} cannot rank embeddings, k_eig or readers: each makes its own space."

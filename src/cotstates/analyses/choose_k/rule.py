"""The rule that recommends a number of states: the largest whose states are separated by valleys.

It is this project's own rule, not a published one. docs/sweeps.md explains it, and
benchmarks/choosing_k.py scores it on vectors with a planted number of states.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np

from cotstates.analyses.sweeps.design import Configuration, Sweep
from cotstates.analyses.sweeps.runs import ComparedRun
from cotstates.arrays import Ints
from cotstates.stats.blocks import tally
from cotstates.stats.estimate import Estimate

K_CLU = "clustering.k_clu"
PAPERS_K = 5

MIN_DEPTH = 0.5
"""Half as many steps in the valley as on its lower side."""
ARC_DEPTH = 0.4
"""An evenly filled arc, cut in two, shows nearly this depth along its chord."""
MIN_QUESTIONS, MIN_SHARE = 10, 0.02
"""The questions that must reach every state: a number, and a share of all."""
FEW_QUESTIONS = 3
"""So many may not hold most of a state's steps."""
KAPPAS = ("clock_kappa", "length_kappa")
MAX_KAPPA = 0.8
"""The kappa from which a token count gives the states, valleys or not."""

RULE = (
    "A number of states is natural if the steps thin out to half or less between any two "
    f"neighbouring states. That is a valley depth of {MIN_DEPTH} or more, whose interval must lie "
    f"above {ARC_DEPTH}; under 0, the steps are denser between the states than within them. A k is "
    f"ruled out if a count of tokens gives its states (a kappa of {MAX_KAPPA} or more), or if it "
    f"has a rare state: one that under {MIN_QUESTIONS} questions or {MIN_SHARE:.0%} of all reach, "
    f"or most of whose steps come from {FEW_QUESTIONS} questions. The largest k that most seeds "
    "find natural is taken."
)


class KVerdict(StrEnum):
    """What the rule says of one value of k. Only where the states are parted is it recommended."""

    PARTED = "parted"
    """A valley in the density of steps separates every two neighbouring states."""
    UNCLEAR = "unclear"
    NO_VALLEY = "no valley"
    RARE_STATE = "rare state"
    COUNTS_TOKENS = "counts tokens"
    NOT_SCORED = "not scored"


@dataclass(frozen=True, kw_only=True)
class Support:
    """How many questions a run's states rest on."""

    n_in_rarest: int
    """The questions that reach the state that fewest do."""
    n_questions: int
    weak_states: list[int]
    """Those that too few questions reach, or most of whose steps a few questions hold."""

    @classmethod
    def of(cls, states: Ints, questions: Ints) -> Self:
        """Both have a row for each step."""
        shape = int(states.max()) + 1, int(questions.max()) + 1
        steps = tally(states, questions, shape).toarray()
        steps, n_questions = np.sort(steps, axis=1), len(np.unique(questions))
        reach = np.count_nonzero(steps, axis=1)
        is_rare = reach < least_reach(n_questions)
        is_concentrated = 2 * steps[:, -FEW_QUESTIONS:].sum(1) > steps.sum(1)
        return cls(
            n_in_rarest=int(reach[reach > 0].min()),
            n_questions=n_questions,
            weak_states=np.flatnonzero((reach > 0) & (is_rare | is_concentrated)).tolist(),
        )

    @classmethod
    def of_run(cls, run: ComparedRun) -> Self:
        return cls.of(run.states, run.corpus.question_index[run.corpus.trace_index])

    @property
    def is_enough(self) -> bool:
        return not self.weak_states

    def __str__(self) -> str:
        return f"{self.n_in_rarest:,} of {self.n_questions:,}"


@dataclass(frozen=True)
class KSweep:
    """The configurations of a sweep that differ in `k_clu` alone."""

    name: str
    """The other settings, if any were swept."""
    by_k: dict[int, Configuration]
    """By rising k."""

    @cached_property
    def supports(self) -> dict[ComparedRun, Support]:
        return {run: Support.of_run(run) for at_k in self.by_k.values() for run in at_k.runs}

    @cached_property
    def verdicts(self) -> dict[int, KVerdict]:
        return {
            k: _majority([judge(run.metrics, self.supports[run]) for run in at_k.runs])
            for k, at_k in self.by_k.items()
        }

    @property
    def best(self) -> int | None:
        return recommend(self.verdicts)

    @property
    def variant(self) -> str | None:
        return next(iter(self.by_k.values())).values.get("variant")

    def reasons(self, k: int) -> list[KVerdict]:
        """The verdict; but a rare state must not hide that there is no valley either."""
        is_flat = all(_has_no_valley(run.metrics) for run in self.by_k[k].runs)
        return list(dict.fromkeys([*[KVerdict.NO_VALLEY] * is_flat, self.verdicts[k]]))

    def support(self, k: int) -> Support:
        """In the worst seed."""
        return weakest([self.supports[run] for run in self.by_k[k].runs])


def find_k_sweeps(sweep: Sweep) -> list[KSweep]:
    """Those with two or more values. One state has no neighbour, and `auto` is no number."""
    k_sweeps = []
    for name, configurations in sweep.along(K_CLU):
        values = {each.values[K_CLU]: each for each in configurations}
        by_k = {int(k): each for k, each in values.items() if k.isdecimal() and int(k) > 1}
        if len(by_k) > 1:
            k_sweeps.append(KSweep(name, by_k))
    return k_sweeps


def least_reach(n_questions: int) -> int:
    """The questions that must reach a state."""
    return max(MIN_QUESTIONS, math.ceil(MIN_SHARE * n_questions))


def judge(metrics: Mapping[str, float], support: Support) -> KVerdict:
    """The verdict on one run."""
    if support.n_questions < MIN_QUESTIONS:
        return KVerdict.NOT_SCORED
    if not support.is_enough:
        return KVerdict.RARE_STATE
    if "valley_depth" not in metrics:
        return KVerdict.NOT_SCORED
    depth = Estimate.read(metrics, "valley_depth")
    if _has_no_valley(metrics):
        return KVerdict.NO_VALLEY
    kappas = [metrics[name] for name in KAPPAS if name in metrics]
    if max(kappas, default=0) >= MAX_KAPPA:
        return KVerdict.COUNTS_TOKENS
    is_deep = depth.value >= MIN_DEPTH and depth.is_above(ARC_DEPTH)
    return KVerdict.PARTED if is_deep and len(kappas) == len(KAPPAS) else KVerdict.UNCLEAR


def recommend(verdicts: Mapping[int, KVerdict]) -> int | None:
    """A smaller k can be parted too, by merging whole states. A larger one must cut through one."""
    return max((k for k, each in verdicts.items() if each is KVerdict.PARTED), default=None)


def natural_k(k_sweeps: Sequence[KSweep]) -> int | None:
    """The largest that is parted under all the other settings with which it was tried."""
    verdicts = _verdicts_by_k(k_sweeps)
    return max((k for k, found in verdicts.items() if found == {KVerdict.PARTED}), default=None)


def k_to_report(k_sweeps: Sequence[KSweep]) -> int:
    """Failing a natural k, one that no score has chosen, so that no finding is selected for."""
    verdicts = _verdicts_by_k(k_sweeps)
    supported = [k for k, found in verdicts.items() if KVerdict.RARE_STATE not in found]
    return natural_k(k_sweeps) or nearest_to_the_papers(supported or verdicts)


def nearest_to_the_papers(ks: Iterable[int]) -> int:
    """Of two as near, the smaller. One state comes last."""
    return min(ks, key=lambda k: (k == 1, abs(k - PAPERS_K), k))


def not_ruled_out(verdicts: Mapping[int, KVerdict]) -> list[int]:
    """The values that cannot be told from the recommended one."""
    best, open_ = recommend(verdicts) or 0, (KVerdict.UNCLEAR, KVerdict.NOT_SCORED)
    return sorted(k for k, each in verdicts.items() if k > best and each in open_)


def weakest(supports: Sequence[Support]) -> Support:
    """The one whose rarest state has the fewest questions."""
    return min(supports, key=lambda support: support.n_in_rarest)


def _has_no_valley(metrics: Mapping[str, float]) -> bool:
    depth = Estimate.read(metrics, "valley_depth")
    return depth.low <= 0 and depth.is_below(MIN_DEPTH)


def _verdicts_by_k(k_sweeps: Sequence[KSweep]) -> dict[int, set[KVerdict]]:
    tried = {k for each in k_sweeps for k in each.by_k}
    return {k: {each.verdicts[k] for each in k_sweeps if k in each.by_k} for k in tried}


def _majority(verdicts: Sequence[KVerdict]) -> KVerdict:
    """Over the seeds."""
    if KVerdict.PARTED not in verdicts:
        return Counter(verdicts).most_common(1)[0][0]
    is_most = 2 * verdicts.count(KVerdict.PARTED) > len(verdicts)
    return KVerdict.PARTED if is_most else KVerdict.UNCLEAR

"""The list of analyses, and all that they declare."""

from collections.abc import Callable, Mapping
from itertools import chain
from operator import attrgetter
from typing import Any

from cotstates.analyses.accuracy import Accuracy
from cotstates.analyses.agents import Agents
from cotstates.analyses.audit import Audit
from cotstates.analyses.base import Analyser, ModelAnalyser
from cotstates.analyses.branching import Branching
from cotstates.analyses.chain import MarkovChain
from cotstates.analyses.choose_k import ChooseK
from cotstates.analyses.contrasts import Contrasts
from cotstates.analyses.controls import Controls
from cotstates.analyses.description import Description
from cotstates.analyses.forced_answer import ForcedAnswering
from cotstates.analyses.groups import Groups
from cotstates.analyses.judging import Judging
from cotstates.analyses.metrics import OF_THE_PIPELINE, Metric, Place
from cotstates.analyses.profile import Profile
from cotstates.analyses.rare_roles import RareRoles
from cotstates.analyses.risk import Risk
from cotstates.analyses.role_mix import RoleMix
from cotstates.analyses.steering import Steering
from cotstates.analyses.trend import Trend
from cotstates.display.declarations import Figure
from cotstates.result.findings import Finding
from cotstates.result.rank import Rank
from cotstates.result.record import Result

# They run in this order, and each sees what those before it found.
ANALYSERS: list[Analyser] = [
    MarkovChain(),
    Description(),
    Controls(),
    Profile(),
    Groups(),
    RareRoles(),
    Agents(),
    Audit(),
    Judging(),
    Accuracy(),
    Contrasts(),
    Trend(),
    ChooseK(),
    RoleMix(),
    Risk(),
    ForcedAnswering(),
    Branching(),
    Steering(),
]


def model_free() -> list[Analyser]:
    """Those of every run and every refit."""
    return [each for each in ANALYSERS if not isinstance(each, ModelAnalyser)]


def requested(settings: Mapping[str, Any]) -> list[ModelAnalyser]:
    """Those that need the model, of a method in its stored form."""
    return [a for a in ANALYSERS if isinstance(a, ModelAnalyser) and a.is_requested(settings)]


def in_shown_order() -> list[Analyser]:
    return sorted(ANALYSERS, key=lambda each: each.place)


def findings_by_analysis(run: Result) -> list[list[Finding]]:
    """Each with a rank, and with its analysis's subject if it has no link of its own."""
    return [
        [_placed(found, each, run) for found in each.findings(run)] for each in in_shown_order()
    ]


def _placed(found: Finding, analyser: Analyser, run: Result) -> Finding:
    if not found.links:
        found = Finding(found.template, **found.values, _subject=analyser.subject(run))
    return found.ranked(analyser.rank)


def findings_of(run: Result) -> list[Finding]:
    """By rank, so that the answer to the run's question comes first."""
    return by_rank(findings_by_analysis(run))


def by_rank(by_analysis: list[list[Finding]]) -> list[Finding]:
    return sorted(chain(*by_analysis), key=attrgetter("rank"))


def limits_of_experiments(by_analysis: list[list[Finding]]) -> list[Finding]:
    """What a result rests on, which matters more to it than the verdict on the states."""
    return [
        found
        for each, own in zip(in_shown_order(), by_analysis, strict=True)
        for found in own
        if each.rank == Rank.EXPERIMENT and found.rank == Rank.LIMIT
    ]


def summarise(run: Result) -> list[str]:
    """The findings as sentences, with the states' present names."""
    return [finding.sentence(run.states["name"].tolist()) for finding in findings_of(run)]


def declared_metrics() -> dict[str, Metric]:
    return {name: m for each in ANALYSERS for name, m in each.metrics.items()} | OF_THE_PIPELINE


def declared_figures() -> dict[str, Figure]:
    return {name: f for each in in_shown_order() for name, f in each.figures().items()}


def controls() -> dict[str, str]:
    """A metric -> the one that it must be read against."""
    return {name: m.control for name, m in declared_metrics().items() if m.control}


def shown_in(place: Place) -> list[str]:
    """The metrics that appear there unasked."""
    return [name for name, metric in declared_metrics().items() if place in metric.shown]


def formatter_of(metric: str) -> Callable[[float], str]:
    """What writes its values; a plain number for a metric that no analysis declares."""
    return declared_metrics().get(metric, Metric("")).write

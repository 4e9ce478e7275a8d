"""The headline numbers, each beside what it must be read against."""

from dataclasses import dataclass

from cotstates.analysis import Analysis
from cotstates.report.formats import counted, number, p_value, percent

_CONTROLS = {
    "clock_kappa": "states predicted from tokens so far alone",
    "length_kappa": "states predicted from step length alone",
    "top_component_share": "variance in the first principal component",
    "stability_ari": "agreement with refits on resampled questions",
    "silhouette": "separation of the clusters",
    "role_ami": "agreement with the step labels",
    "role_accuracy": "steps labelled rightly, held out",
}


@dataclass(frozen=True)
class Reading:
    metric: str
    value: str
    meaning: str


def size_of(analysis: Analysis) -> str:
    sizes = {"trace": len(analysis.tables["traces"]), "step": len(analysis.steps)}
    sizes["state"] = len(analysis.states)
    return ", ".join(counted(n, noun) for noun, n in sizes.items())


def readings_of(analysis: Analysis) -> list[Reading]:
    metrics = analysis.metrics
    controls = [
        Reading(name, number(metrics[name]), meaning)
        for name, meaning in _CONTROLS.items()
        if name in metrics
    ]
    return [*_rho(analysis), *controls, *_accuracy(analysis), *_auroc(analysis)]


def _rho(analysis: Analysis) -> list[Reading]:
    metrics = analysis.metrics
    ranked = counted(analysis.states["ranked"].sum(), "state")
    meanings = {
        "spearman_rho": f"real against expected order; p = {p_value(metrics.get('spearman_p'))}, "
        f"{ranked}, in-sample",
        "control_spearman_rho": "the same from token counts alone, with no model",
    }
    return [
        Reading(
            name,
            number(metrics.get(name)),
            meaning if name in metrics else f"left out: {analysis.omitted.get(name, 'undefined')}",
        )
        for name, meaning in meanings.items()
    ]


def _accuracy(analysis: Analysis) -> list[Reading]:
    if "accuracy" not in analysis.metrics:
        return []
    grades = [trace.correct for trace in analysis.traces if trace.correct is not None]
    counts = f"{sum(grades):,} right of {counted(len(grades), 'graded trace')}"
    if ungraded := len(analysis.traces) - len(grades):
        counts += f"; {ungraded:,} not graded"
    return [Reading("accuracy", percent(analysis.metrics["accuracy"]), counts)]


def _auroc(analysis: Analysis) -> list[Reading]:
    """Length alone predicts a wrong answer, so the states' score is never shown without it."""
    meanings = {
        "correct_auroc": "right from wrong by the states, held out",
        "length_auroc": "the same by length alone",
    }
    if not meanings.keys() <= analysis.metrics.keys():
        return []
    return [Reading(name, number(analysis.metrics[name]), text) for name, text in meanings.items()]

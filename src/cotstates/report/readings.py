"""The headline numbers, each beside what it must be read against."""

import math
from dataclasses import dataclass

from cotstates.analysis import Analysis
from cotstates.report.formats import counted, interval, number, p_value, percent

_CONTROLS = {
    "clock_kappa": "states predicted from tokens so far alone",
    "length_kappa": "states predicted from step length alone",
    "top_component_share": "variance in the first principal component",
    "stability_ari": "agreement with refits on resampled questions",
    "silhouette": "separation of the clusters",
    "role_ami": "agreement with the step labels",
    "role_accuracy": "steps labelled rightly, held out",
    "role_majority_share": "the same by always giving the commonest label",
}
_GAINS = {
    "chain_gain": "The chain over frequencies",
    "chain_gain_over_index": "The chain over the step index",
    "second_order_gain": "Second order over the chain",
}


@dataclass(frozen=True)
class Reading:
    metric: str
    value: str
    meaning: str
    interval: str = ""


Readings = list[Reading]
"""One number, or a number and the control that must stay beside it."""


def size_of(analysis: Analysis) -> str:
    sizes = {"trace": len(analysis.tables["traces"]), "step": len(analysis.steps)}
    sizes["state"] = len(analysis.states)
    return ", ".join(counted(n, noun) for noun, n in sizes.items())


def readings_of(analysis: Analysis) -> list[Readings]:
    controls = ([reading] for reading in _measured(analysis, _CONTROLS))
    return list(filter(None, [_rho(analysis), *controls, _accuracy(analysis), _auroc(analysis)]))


def gains_of(analysis: Analysis) -> list[Reading]:
    """Paired differences in bits, which the predictors' own intervals cannot show."""
    return _measured(analysis, _GAINS)


def _rho(analysis: Analysis) -> list[Reading]:
    metrics = analysis.metrics
    ranked = counted(analysis.states["ranked"].sum(), "state")
    p = p_value(metrics.get("spearman_p"))
    meanings = {
        "spearman_rho": f"in-sample p = {p}; rollout order of {ranked}",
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
    metrics = analysis.metrics
    if "accuracy" not in metrics:
        return []
    outcomes = {
        name: metrics.get(f"n_answers_{name}", 0)
        for name in ("right", "wrong", "cut_off", "unreadable")
    }
    counts = ", ".join(f"{n:,.0f} {name.replace('_', ' ')}" for name, n in outcomes.items() if n)
    if ungraded := metrics.get("n_answers_ungraded"):
        counts += f"; leaves out {ungraded:,.0f} with no answer to check"
    return [Reading("accuracy", percent(metrics["accuracy"]), counts)]


def _auroc(analysis: Analysis) -> list[Reading]:
    """Length alone predicts a wrong answer, so the states' score is never shown without it."""
    meanings = {
        "correct_auroc": "right from wrong by states, held out",
        "length_auroc": "the same by length alone",
    }
    if not meanings.keys() <= analysis.metrics.keys():
        return []
    return _measured(analysis, meanings | {"auroc_gain": "what the states add to length"})


def _measured(analysis: Analysis, meanings: dict[str, str]) -> list[Reading]:
    metrics = analysis.metrics
    return [
        Reading(name, number(metrics[name]), meaning, _interval(analysis, name))
        for name, meaning in meanings.items()
        if name in metrics
    ]


def _interval(analysis: Analysis, name: str) -> str:
    low, high = (analysis.metrics.get(f"{name}_{end}", math.nan) for end in ("low", "high"))
    return interval(low, high)

"""Metrics and parameters as people read them. The CSV files keep the names that code uses."""

import re
from collections.abc import Iterable, Sequence

from cotstates.analyses.registry import declared_metrics
from cotstates.analyses.sweeps.design import Sweep

_OF_AXES = {"clustering.k_clu": "States (k)", "embedding.k_eig": "Eigenvalues"}
_OF_METRICS = {"spearman_rho": "Rho", "control_spearman_rho": "Rho from token counts"}
_CAPITALS = {"ami", "ari", "auroc"}


def metric_heading(name: str) -> str:
    return _OF_METRICS.get(name) or in_words(name)


def axis_heading(sweep: Sweep, axis: str) -> str:
    return _OF_AXES.get(axis) or in_words(sweep.heading(axis))


def headings_of(sweep: Sweep, metrics: Iterable[str]) -> dict[str, str]:
    """For the columns of any of the comparison's tables."""
    of_axes = {sweep.heading(axis): axis_heading(sweep, axis) for axis in sweep.run_axes}
    return {name: metric_heading(name) for name in [*declared_metrics(), *metrics]} | of_axes


def glossary(metrics: Sequence[str]) -> str:
    """What each metric means, for a caption."""
    declared = declared_metrics()
    known = {name: declared[name] for name in metrics if name in declared}
    return " ".join(
        f"{metric_heading(name)}: {each.meaning}{f'; {each.better} is better' * bool(each.better)}."
        for name, each in known.items()
    )


def in_words(name: str) -> str:
    """Such as `Stability ARI` for `stability_ari`."""
    words = re.split(r"[ _]|\.(?!\d)", name.replace("/", ": "))
    text = " ".join(word.upper() if word in _CAPITALS else word for word in words)
    return text[:1].upper() + text[1:]

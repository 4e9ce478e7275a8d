"""Tables of the metrics: by configuration, by run, and as changes from the paper's method."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial

import pandas as pd

from cotstates.analyses.registry import controls, formatter_of, shown_in
from cotstates.analyses.sweeps import SweepReport
from cotstates.analyses.sweeps.design import (
    GROUPS,
    Configuration,
    Sweep,
    differing_keys,
)
from cotstates.analyses.sweeps.runs import ComparedRun, stand_in_notes
from cotstates.analyses.sweeps.variants import IN_WORDS, VARIANT, agreement_between
from cotstates.display.formats import MISSING
from cotstates.display.table import Table
from cotstates.embedding.spectral import Spectral
from cotstates.errors import require
from cotstates.report.compare.headings import glossary
from cotstates.support.mappings import flatten

OVER_SEEDS = "Mean ± standard deviation over seeds; n is given where a metric is missing from some."
_ABLATION = (
    "ARI (adjusted Rand index): agreement with the states of Yu et al.'s method, all else being "
    "equal; 1 is the same, and 0 chance."
)


def choose_metrics(
    runs: Sequence[ComparedRun], reports: Sequence[SweepReport], asked: Sequence[str] | None
) -> list[str]:
    """Those asked for, or the usual ones; a metric that has a control is followed by it."""
    logged = {name for run in runs for name in run.metrics}
    known = logged | {name for run in runs for name in run.result.omitted}
    for name in asked or ():
        require(
            name in known,
            f"No run has the metric {name!r}. Choose from: {', '.join(sorted(logged))}.",
        )
    rules = {run.result.settings.get("segmentation", {}).get("rule") for run in runs}
    usual = shown_in("compare") + ["share_without_markers"] * ("markers" in rules)
    names = asked or [name for name in usual if name in logged]
    beside = controls()
    for report in reports:
        beside |= report.beside
    return list(dict.fromkeys(each for name in names for each in (name, beside.get(name, name))))


def metrics_table(sweep: Sweep, metrics: Sequence[str], reports: Sequence[SweepReport]) -> Table:
    """One row a configuration, with each metric's mean and standard deviation over seeds."""
    values, shown = [], []
    for configuration in sweep.configurations:
        summaries = {name: configuration.over_seeds(name) for name in metrics}
        numbers: dict[str, float] = {}
        for name, each in summaries.items():
            numbers |= {name: each.mean, f"{name}_sd": each.sd, f"{name}_n": len(each.values)}
        values.append({**configuration.values, "n_seeds": len(configuration.runs), **numbers})
        keys = sweep.with_headings(configuration.values)
        seeds = {"Seeds": str(len(configuration.runs))} if sweep.has_replicates else {}
        cells = {name: each.text(formatter_of(name)) for name, each in summaries.items()}
        shown.append((keys or {"Run": configuration.runs[0].name}) | seeds | cells)
    caption = OVER_SEEDS if sweep.has_replicates else "One seed a row, so there is no spread."
    cautions = [note for name in metrics for report in reports for note in report.cautions(name)]
    return Table(
        title="Metrics",
        caption=caption,
        caveats=[*stand_in_notes(sweep.runs), *dict.fromkeys(cautions)],
        glossary=glossary(metrics),
        controls=controls().values(),
        values=pd.DataFrame(values),
        shown=pd.DataFrame(shown),
        n_keys=max(len(sweep.axes), 1),
    )


def runs_table(sweep: Sweep) -> pd.DataFrame:
    """One row a run: every parameter that differs, and every metric."""
    runs = sweep.runs
    keys = differing_keys([run.config for run in runs])
    return pd.DataFrame(
        {
            "run_id": run.run_id,
            "name": run.name,
            **{key: run.config.get(key) for key in keys},
            **{name: value for name, value in run.metrics.items() if name not in keys},
            "verdict": run.result.verdict,
            "warnings": " ".join(run.result.warnings),
        }
        for run in runs
    )


def ablation_table(sweep: Sweep, metrics: Sequence[str]) -> Table | None:
    """Each variant's change from the paper's method; None unless that is among them."""
    if not any(
        configuration.values.get("variant") == "paper" for configuration in sweep.configurations
    ):
        return None
    values, shown = [], []
    for configuration in sorted(sweep.configurations, key=partial(_row_order, sweep)):
        baseline = _baseline(sweep, configuration)
        agreement = agreement_between(configuration, baseline)
        setting = {"changes": _changes(configuration, baseline) if baseline else "no baseline"}
        numbers: dict[str, float] = {"ari": agreement.mean}
        cells = {"ARI": agreement.text()}
        for name in metrics:
            summary = configuration.over_seeds(name)
            change = summary.mean - baseline.over_seeds(name).mean if baseline else math.nan
            numbers |= {name: summary.mean, f"{name}_sd": summary.sd, f"{name}_change": change}
            cells[name] = summary.text(formatter_of(name))
        values.append({**configuration.values, **setting, **numbers})
        keys = sweep.with_headings(configuration.values)
        words = IN_WORDS.get(configuration.values[VARIANT], setting["changes"])
        shown.append(keys | {"Change": words} | cells)
    return Table(
        title="Ablation",
        caption=" ".join([_ABLATION, *[OVER_SEEDS] * sweep.has_replicates]),
        caveats=[*stand_in_notes(sweep.runs), *baseline_notes(sweep.runs)],
        glossary=glossary(metrics),
        controls=controls().values(),
        values=pd.DataFrame(values),
        shown=pd.DataFrame(shown),
        n_keys=len(sweep.axes) + 1,
    )


def baseline_notes(runs: Sequence[ComparedRun]) -> Iterator[str]:
    """Overrides given to an ablation apply to its `paper` variant too."""
    paper = {"embedding": "spectral", "clustering": "kmeans"}
    baselines = [run.config for run in runs if run.config.get("variant") == "paper"]
    changed = {
        f"{key}={config[key]}"
        for config in baselines
        for key, value in (paper | flatten({"embedding": asdict(Spectral())})).items()
        if config.get(key, str(value)) != str(value)
    }
    if changed:
        yield f"The variant `paper` is not Yu et al.'s method here: {', '.join(sorted(changed))}."


def _row_order(sweep: Sweep, configuration: Configuration) -> tuple[int, int]:
    """Each baseline, and under it the noise and the controls, which the others are read against."""
    groups = [group for _, group in sweep.along(VARIANT)] or [sweep.configurations]
    names = [*IN_WORDS, variant := configuration.values[VARIANT]]
    return next(at for at, group in enumerate(groups) if configuration in group), names.index(
        variant
    )


def _baseline(sweep: Sweep, configuration: Configuration) -> Configuration | None:
    wanted = configuration.values | {"variant": "paper"}
    return next((other for other in sweep.configurations if other.values == wanted), None)


def _changes(configuration: Configuration, baseline: Configuration) -> str:
    """The overrides that make the variant; a group choice stands for its own keys."""
    params, paper = configuration.runs[0].config, baseline.runs[0].config
    changed = [key for key in params if params[key] != paper.get(key)]
    chosen = tuple(f"{key}." for key in changed if key in GROUPS)
    kept = (key for key in changed if key not in ("variant", "seed") and not key.startswith(chosen))
    return ", ".join(f"{key}={params[key]}" for key in kept) or MISSING

"""A sweep's design, worked out from what differs between its runs. Seeds are the replicates."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from os.path import commonprefix
from typing import Self

from cotstates.analyses.sweeps.agreement import Sensitivity, adjusted_rand_index
from cotstates.analyses.sweeps.runs import ComparedRun
from cotstates.display.formats import MISSING, number
from cotstates.display.share_basis import Basis, basis_of
from cotstates.errors import require
from cotstates.traces.groups import ordered_groups

Params = Mapping[str, str]

GROUPS = (
    *("dataset", "model", "generation", "segmentation", "embedding", "clustering"),
    *("simulation", "intervention"),
)
"""Those of the config, in the pipeline's order."""
STEPS = "steps"
"""The axis of runs whose settings agree but whose steps do not, as when a file has changed."""

# A key, and the prefixes of those it may stand for. Nothing else is ever folded away: that two
# settings changed together is what a reader most needs to see.
_STANDS_FOR = {
    "variant": ("segmentation", "embedding", "clustering", "simulation"),
    **{group: (f"{group}.",) for group in GROUPS},
    "clustering": ("clustering.", "judge."),
    "dataset.grader": ("judge.",),
    "model.name": ("model.revision",),
    "dataset.path": ("dataset.label", "dataset.fields."),
}
_NEVER_FOLDED = {"clustering.k_clu", "dataset.limit"}
_NAMES = ("variant", "dataset", "dataset.path", "model", "model.name", "embedding", "clustering")
_OF_THE_SOURCE = ("dataset", "dataset.path", "dataset.name", "model", "model.name")


@dataclass(frozen=True)
class SeedSummary:
    """A metric's mean and sample standard deviation, over the seeds in which it is defined."""

    values: list[float]
    n_seeds: int

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values) if self.values else math.nan

    @property
    def sd(self) -> float:
        return statistics.stdev(self.values) if len(self.values) > 1 else math.nan

    def text(self, write: Callable[[float], str] = number) -> str:
        """Such as `0.50 ± 0.02`, and `(n=2)` after it if some seeds lack the metric."""
        text = write(self.mean)
        if len(self.values) > 1:
            text += f" ± {write(self.sd)}"
        return text + (f" (n={len(self.values)})" if 0 < len(self.values) < self.n_seeds else "")


@dataclass(frozen=True, eq=False)
class Configuration:
    """One point of a sweep: runs that differ in nothing but the seed."""

    values: dict[str, str]
    """By axis."""
    runs: list[ComparedRun]
    """By rising seed."""

    def over_seeds(self, metric: str) -> SeedSummary:
        values = (run.metrics.get(metric, math.nan) for run in self.runs)
        return SeedSummary([value for value in values if math.isfinite(value)], len(self.runs))


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """Runs, arranged by the parameters that differ between them."""

    axes: list[str]
    """The swept parameters. The seed is none, unless the user asked to plot over it."""
    plotted: list[str]
    """The one or two axes that metrics are drawn over; the others make panels."""
    configurations: list[Configuration]
    repeats: list[ComparedRun]
    """Left out, as counting a run twice would shrink the standard deviation."""

    @classmethod
    def of(cls, runs: Sequence[ComparedRun], by: Sequence[str] = ()) -> Self:
        """`by` names the axes to plot over.

        Of runs that repeat each other, the first that is audited is kept, or else the first.
        """
        params = [run.config for run in runs]
        asked = list(dict.fromkeys(_resolve_key(name, params) for name in by))
        require(
            len(asked) <= 2, f"Metrics are plotted over one or two parameters, not {len(asked)}."
        )
        axes = dict.fromkeys([*_swept_keys(params), *asked])
        columns = {axis: _axis_values(runs, axis) for axis in axes}
        digests = [run.steps_digest for run in runs]
        if not _determines(_points(columns, len(runs)), digests):
            columns[STEPS] = [digest[:6] for digest in digests]

        by_point: dict[tuple[str, ...], dict[str | None, ComparedRun]] = defaultdict(dict)
        repeats = []
        placed = zip(_points(columns, len(runs)), runs, strict=True)
        for point, run in sorted(placed, key=lambda each: basis_of(each[1].result) != Basis.AUDIT):
            if by_point[point].setdefault(run.seed, run) is not run:
                repeats.append(run)
        orders = [in_order(values) for values in columns.values()]
        configurations = [
            Configuration(
                dict(zip(columns, point, strict=True)),
                sorted(by_point[point].values(), key=lambda run: _value_order(run.seed or "")),
            )
            for point in sorted(by_point, key=lambda point: list(map(list.index, orders, point)))
        ]
        numeric_first = sorted(columns, key=lambda axis: not any(map(as_number, columns[axis])))
        plotted = asked or [axis for axis in columns if axis in numeric_first[:2]]
        return cls(
            axes=list(columns), plotted=plotted, configurations=configurations, repeats=repeats
        )

    @property
    def runs(self) -> list[ComparedRun]:
        return [run for configuration in self.configurations for run in configuration.runs]

    @property
    def lowest_seed_runs(self) -> list[ComparedRun]:
        """One run of each configuration, for what cannot be averaged."""
        return [configuration.runs[0] for configuration in self.configurations]

    @property
    def has_replicates(self) -> bool:
        """Whether any configuration has several seeds."""
        return any(len(configuration.runs) > 1 for configuration in self.configurations)

    @property
    def sources(self) -> set[tuple[str, str]]:
        """Each data set and model that the traces come from."""
        return {run.source for run in self.runs}

    @property
    def run_axes(self) -> list[str]:
        """The axes, and the seed where it differs."""
        seeded = len({run.seed for run in self.runs}) > 1 and "seed" not in self.axes
        return [*self.axes, *["seed"] * seeded]

    @cached_property
    def setting_axes(self) -> list[str]:
        """The `run_axes` of which the data set's and the model's names say nothing."""
        sources = [run.source for run in self.runs]
        return [
            axis
            for axis in self.run_axes
            if axis not in _OF_THE_SOURCE
            or not _determines(sources, [self.values_of(run)[axis] for run in self.runs])
        ]

    @cached_property
    def varied_groups(self) -> set[str]:
        """The groups of the config in which any key differs."""
        return {key.partition(".")[0] for key in differing_keys([run.config for run in self.runs])}

    @cached_property
    def sensitivities(self) -> list[Sensitivity]:
        """A one-at-a-time sensitivity analysis of the states, for each parameter and the seed."""
        return [self._sensitivity(axis) for axis in self.run_axes if axis != STEPS]

    def values_of(self, run: ComparedRun) -> dict[str, str]:
        """Its value on each of the `run_axes`."""
        configuration = next(each for each in self.configurations if run in each.runs)
        values = {"seed": run.seed or MISSING} | configuration.values
        return {axis: values[axis] for axis in self.run_axes}

    def along(self, axis: str) -> list[tuple[str, list[Configuration]]]:
        """The configurations that differ in this axis alone, named by what they share."""
        groups = defaultdict(list)
        for each in self.configurations if axis in self.axes else ():
            shared = ((key, value) for key, value in each.values.items() if key != axis)
            groups[tuple(shared)].append(each)
        return [(self.describe(dict(shared)), group) for shared, group in groups.items()]

    def heading(self, axis: str) -> str:
        """The axis without its group, where that leaves it clear."""
        if axis in ("model", "model.name") and any(
            run.result.settings.get("stand_in") for run in self.runs
        ):
            return "reader" + axis.removeprefix("model")
        group, _, leaf = axis.rpartition(".")
        if leaf in ("name", "path", "kind"):
            return axis if group in self.axes else group
        clashes = sum(other.rpartition(".")[2] == leaf for other in ["seed", *self.axes]) > 1
        return axis if clashes else leaf

    def with_headings(self, values: Params) -> dict[str, str]:
        """Values on some axes, as the leading cells of a table's row."""
        return {self.heading(axis): value for axis, value in values.items()}

    def describe(self, values: Params) -> str:
        """Names speak for themselves; any other value follows its key."""
        return ", ".join(
            value if axis in _NAMES else f"{self.heading(axis)}={value}"
            for axis, value in values.items()
            if value != MISSING
        )

    def describe_settings(self, run: ComparedRun, *, skip: tuple[str, ...] = ()) -> str:
        """Its configuration, less its source and the axes that begin with one of `skip`."""
        values = self.values_of(run)
        axes = (axis for axis in self.setting_axes if axis in self.axes)
        return self.describe({axis: values[axis] for axis in axes if not axis.startswith(skip)})

    def source_name(self, run: ComparedRun) -> str:
        """The model or the data set, where one of them tells all the sources apart; else both."""
        sources = self.sources
        for part in (1, 0):
            if len({source[part] for source in sources}) == len(sources) > 1:
                return run.source[part]
        return ", ".join(run.source)

    def label(self, run: ComparedRun) -> str:
        """What tells it from every other run."""
        return self.describe(self.values_of(run)) or run.name

    def _sensitivity(self, axis: str) -> Sensitivity:
        pairs = list(self._pairs_differing_in(axis))
        aris = [adjusted_rand_index(a, b) for a, b in pairs if a.steps_digest == b.steps_digest]
        return Sensitivity(axis=axis, heading=self.heading(axis), n_pairs=len(pairs), aris=aris)

    def _pairs_differing_in(self, axis: str) -> Iterator[tuple[ComparedRun, ComparedRun]]:
        if axis not in self.axes:  # the seed
            for configuration in self.configurations:
                yield from combinations(configuration.runs, 2)
            return
        for _, configurations in self.along(axis):
            for one, other in combinations(configurations, 2):
                yield from ((a, b) for a, b in product(one.runs, other.runs) if a.seed == b.seed)


def differing_keys(params: Sequence[Params]) -> list[str]:
    """The keys whose value is not the same in all, in the pipeline's order."""
    keys = {key for each in params for key in each}
    return sorted((key for key in keys if len(set(_column(params, key))) > 1), key=_pipeline_order)


def in_order(values: Iterable[str]) -> list[str]:
    """An axis's distinct values: the paper's method, then numbers by size, then names."""
    return sorted(ordered_groups(values), key=lambda value: _value_order(value)[:2])


def few_names(names: Sequence[str], most: int = 3) -> list[str]:
    """Settings as `Sweep.describe` gives them, for a list in a sentence."""
    if len(names) > most:
        return [*few_names(names[:1]), f"{len(names) - 1} other settings"]
    return [f"({name})" if ", " in name else name for name in names]


def as_number(value: str) -> float | None:
    """None unless the text is a finite number."""
    try:
        parsed = float(value)
    except ValueError:
        return None
    return parsed if math.isfinite(parsed) else None


def _swept_keys(params: Sequence[Params]) -> list[str]:
    """The differing keys, less the seed and those that follow from another's value."""
    swept = [key for key in differing_keys(params) if key != "seed"]
    for leader, prefixes in _STANDS_FOR.items():
        if leader in swept:
            choices = _column(params, leader)
            swept = [
                key
                for key in swept
                if key in _NEVER_FOLDED
                or not (key.startswith(prefixes) and _determines(choices, _column(params, key)))
            ]
    return swept


def _resolve_key(name: str, params: Sequence[Params]) -> str:
    """The parameter that a user means, who may write `k_eig` for `embedding.k_eig`."""
    differing = differing_keys(params)
    found = [name] if name in differing else [key for key in differing if key.endswith(f".{name}")]
    require(
        len(found) == 1,
        f"{name!r} does not name one parameter that differs between these runs. "
        f"Those that differ: {', '.join(differing) or 'none'}.",
    )
    return found[0]


def _axis_values(runs: Sequence[ComparedRun], axis: str) -> list[str]:
    values = [run.config.get(axis, MISSING) for run in runs]
    labels = [run.dataset for run in runs]
    if axis == "dataset.path" and _determines(labels, values) and _determines(values, labels):
        return labels
    return _without_shared_folder(values) if axis == "dataset.path" else values


def _without_shared_folder(paths: Sequence[str]) -> list[str]:
    """Each is a path, or a list of them as text. What tells them apart is often at their end."""
    named = [name for path in paths for name in re.findall(r"'([^']+)'", path) or [path]]
    shared = re.sub(r"[^/\\]*$", "", commonprefix(named))  # noqa: RUF071 (cut back to a folder)
    short = [re.sub(f"(^|(?<=')){re.escape(shared)}", "", path) for path in paths]
    return short if all(short) and _determines(short, paths) else list(paths)


def _determines(causes: Sequence[Hashable], effects: Sequence[Hashable]) -> bool:
    """Whether equal causes always go with equal effects."""
    return len(set(zip(causes, effects, strict=True))) == len(set(causes))


def _points(columns: dict[str, list[str]], n_runs: int) -> list[tuple[str, ...]]:
    return [tuple(column[run] for column in columns.values()) for run in range(n_runs)]


def _column(params: Sequence[Params], key: str) -> list[str]:
    return [each.get(key, MISSING) for each in params]


def _value_order(value: str) -> tuple[bool, float, str]:
    parsed = as_number(value)
    return value != "paper", math.inf if parsed is None else parsed, value


def _pipeline_order(key: str) -> tuple[int, str]:
    group = key.partition(".")[0]
    return GROUPS.index(group) if group in GROUPS else len(GROUPS), key

"""Across runs: the dose-response curve of steering, beside random directions as its control."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from cotstates.analyses.interventions.notes import in_points
from cotstates.analyses.steering.effects import effect_of, paired_changes
from cotstates.analyses.steering.findings import MEASURE_TITLES, steered_state_title
from cotstates.analyses.sweeps import SweepFigure, SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.display.canvas import DOTS, style_axes
from cotstates.display.declarations import Row
from cotstates.display.formats import number
from cotstates.display.grid import Figures, Panel, sheets
from cotstates.display.palette import BLUE, MUTED, RULE
from cotstates.display.table import Table
from cotstates.result.findings import Finding
from cotstates.result.record import Result
from cotstates.stats.estimate import Estimate, columns_of

_NOT_IN_THE_NAME = (
    *("intervention", "intervention.state", "intervention.strength", "intervention.direction"),
    *("intervention.seed", "seed"),
)
"""The axes that the state's name or an arm already tells."""
_SHOWN = ("intact_share", "length", "accuracy", "cut_off_share", "loop_share", "broken_share")
_STYLES: dict[str, dict[str, Any]] = {
    "state": {"color": BLUE, "marker": "o", "label": "The state's direction", **DOTS},
    "random": {"color": MUTED, "marker": "s", "ls": "--", "label": "A random one", **DOTS},
}


@dataclass(frozen=True)
class Arm:
    """One arm of the experiment: the traces steered in one direction at one strength."""

    run: Result
    is_control: bool = False
    """Whether it is the random direction that the run tried beside its own."""

    @property
    def strength(self) -> float:
        return cast(float, self.run.settings["intervention"]["strength"])

    @property
    def direction(self) -> str:
        """`state` or `random`."""
        return "random" if self.is_control else self.run.settings["intervention"]["direction"]

    @property
    def is_random(self) -> bool:
        return self.direction == "random"

    @property
    def seed(self) -> int:
        """Of the random direction."""
        return int(self.run.settings["intervention"]["seed"])

    @property
    def traces(self) -> pd.DataFrame:
        table = "steering_control" if self.is_control else "steered"
        return self.run.tables[table].query("steered")

    @cached_property
    def rows(self) -> dict[str, Row]:
        """By measure: its value, and its change from the unsteered traces."""
        tables = self.run.tables
        if self.is_control:
            return _by_measure(
                paired_changes(self.traces, tables["steered"].query("not steered"), seed=0)
            )
        # Here it is set against every random direction, not only its own.
        return _by_measure(tables["steering"].filter(regex="^(?!.*random)"))


def compare(sweep: Sweep) -> SweepReport:
    if not (arms_by_state := _find_arms(sweep)):
        return SweepReport()
    return SweepReport(
        findings=[
            finding for name, arms in arms_by_state.items() for finding in arm_findings(name, arms)
        ],
        tables={"steering": _table(arms_by_state)},
        figures=[SweepFigure("Steering", partial(_figures, arms_by_state), table="steering")],
    )


def arm_findings(name: str, arms: list[Arm]) -> Iterator[Finding]:
    """What steering along a state does at each strength, if no random direction does as much."""
    for arm in arms:
        if not arm.is_random and arm.strength:
            yield Finding(
                "Along {name} at strength {strength:g}, {effect}.",
                name=name,
                strength=arm.strength,
                effect=_effect(arm, arms),
            )


def _find_arms(sweep: Sweep) -> dict[str, list[Arm]]:
    """By the state and any other settings: the arms that differ only in strength and direction."""
    runs = defaultdict(list)
    for run in sweep.lowest_seed_runs:
        if "steering" in run.result.tables:
            state = steered_state_title(run.result)
            values = sweep.values_of(run).items()
            rest = [f"{axis}={value}" for axis, value in values if axis not in _NOT_IN_THE_NAME]
            runs[state + f" ({', '.join(rest)})" * bool(rest)].append(run.result)
    return {name: _distinct_arms(of_state) for name, of_state in runs.items()}


def _distinct_arms(runs: list[Result]) -> list[Arm]:
    """By rising strength: the runs' own, and the random ones that they tried beside them."""
    controls = [Arm(run, is_control=True) for run in runs if "steering_control" in run.tables]
    distinct: dict[tuple[float, bool, int], Arm] = {}
    for arm in [*sorted(map(Arm, runs), key=_order), *controls]:
        distinct.setdefault((arm.strength, arm.is_random, arm.seed * arm.is_random), arm)
    return sorted(distinct.values(), key=_order)


def _order(arm: Arm) -> tuple[float, bool, int]:
    return arm.strength, arm.is_random, arm.seed


def _effect(arm: Arm, arms: list[Arm]) -> Finding:
    effect, intact = effect_of(arm.run.tables["steering"]), arm.rows["intact_share"]
    if effect in ("broken", "too few"):
        if pd.isna(broken := arm.rows["broken_share"]["value"]):
            return Finding("there are too few questions to show an effect")
        return Finding(
            "{broken:.0%} of the traces are broken, and too few are intact to show an effect",
            broken=broken,
        )
    change = Finding(
        "its share of the tokens in intact traces goes from {base:.0%} to {value:.0%}, by {change}",
        base=intact["base"],
        value=intact["value"],
        change=in_points(Estimate.read(intact, "change")),
    )
    if effect == "none":
        return Finding("{change}, which shows no effect", change=change)
    if (over := _over_random(arm, arms)) is None:
        return Finding(
            "no random direction of that strength was run as its control, so nothing is claimed"
        )
    if effect_of(over) == "too few":
        return Finding(
            "{change}; a random direction leaves too few traces intact, so nothing is claimed",
            change=change,
        )
    if effect_of(over) == effect:
        lead = in_points(Estimate.read(_by_measure(over)["intact_share"], "change"))
        return Finding(
            "{change}; against a random direction it is {lead}", change=change, lead=lead
        )
    return Finding(
        "{change}, which is not shown to be more than a random direction does", change=change
    )


def _over_random(arm: Arm, arms: list[Arm]) -> pd.DataFrame | None:
    """Against the random direction of that strength that comes nearest to doing the same.

    An effect is claimed only if it beats each of them: an intersection-union test (Berger, 1982).
    """
    rivals = [other for other in arms if other.is_random and other.strength == arm.strength]
    if arm.is_random or not rivals:
        return None
    rises = arm.rows["intact_share"]["change"] > 0

    def least_lead(table: pd.DataFrame) -> float:
        change = Estimate.read(_by_measure(table)["intact_share"], "change")
        end = change.low if rises else -change.high
        return float("-inf") if pd.isna(end) else end

    return min(
        (paired_changes(arm.traces, rival.traces, seed=0) for rival in rivals), key=least_lead
    )


def _table(arms_by_state: Mapping[str, list[Arm]]) -> Table:
    values, shown = [], []
    for name, arms in arms_by_state.items():
        for arm in arms:
            direction = f"random {arm.seed}" if arm.is_random else "state"
            keys = {"state": name, "strength": arm.strength, "direction": direction}
            over = _by_measure(table) if (table := _over_random(arm, arms)) is not None else {}
            for measure, row in arm.rows.items():
                against = {k: v for k, v in over.get(measure, {}).items() if "change" in k}
                values.append(keys | row | {f"{k}_over_random": v for k, v in against.items()})
            shown.append(
                {"State": name, "Strength": f"{arm.strength:g}", "Direction": direction}
                | {MEASURE_TITLES[m]: _cell(arm.rows[m]) for m in ("share", *_SHOWN)}
            )
    return Table(
        title="Steering",
        caption="Each value, and in brackets the 95% interval of its change from the unsteered "
        "traces, paired by question. All but the length are percentages. Each run's report says "
        "which traces count as broken. A dash stands where too few questions give a value.",
        values=pd.DataFrame(values),
        shown=pd.DataFrame(shown),
        n_keys=3,
    )


def _figures(arms_by_state: Mapping[str, list[Arm]]) -> Figures:
    for place, (name, arms) in enumerate(arms_by_state.items(), start=1):
        kinds = {arm.direction for arm in arms}
        legend = [Line2D([], [], **style) for kind, style in _STYLES.items() if kind in kinds]
        panels = [
            Panel(
                title=MEASURE_TITLES[measure],
                draw=partial(_draw, arms, measure),
                legend=legend * (measure == _SHOWN[3]),
                height=1.2,
                columns=3,
                left=0.42,
                right=0.08,
                below=0.4,
            )
            for measure in _SHOWN
        ]
        note = (
            f"Steering along {name}. The thin line is the unsteered value, and a bar is the 95% "
            "interval of the change from it, paired by question."
        )
        yield from sheets("steering" if place == 1 else f"steering_{place}", panels, note)


def _draw(arms: list[Arm], measure: str, ax: Axes) -> None:
    series: dict[tuple[str, int], dict[float, Row]] = defaultdict(dict)
    for arm in arms:
        series[arm.direction, arm.seed][arm.strength] = arm.rows[measure]
    base = next((b for arm in arms if pd.notna(b := arm.rows[measure]["base"])), float("nan"))
    unsteered = {0.0: {"value": base, "base": base, **Estimate(0.0, 0.0, 0.0).columns("change")}}
    span = max(0, arms[-1].strength) - min(0, arms[0].strength)
    for (kind, _), points in series.items():
        rows = pd.DataFrame.from_dict(unsteered | points, orient="index").sort_index()
        x = rows.index + 0.02 * span * (kind == "random") * (rows.index != 0)
        ends = (rows["base"] + rows[end] for end in columns_of("change")[1:])
        low, high = (end.clip(0, None if measure == "length" else 1) for end in ends)
        ax.vlines(x, low, high, color=_STYLES[kind]["color"], linewidth=0.8)
        ax.plot(x, rows["value"], **_STYLES[kind])
    ax.axhline(base, color=RULE, linewidth=0.8, zorder=0)
    style_axes(ax, "Strength")
    if measure != "length":
        ax.set_ylim(top=max(ax.get_ylim()[1], 0.05))
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _cell(row: Row) -> str:
    scale = 1 if row["measure"] == "length" else 100
    change = Estimate.read(row, "change")
    value, low, high = scale * row["value"], scale * change.low, scale * change.high
    return number(value, 1) + (f" [{low:+.1f}, {high:+.1f}]" if high > low else "")


def _by_measure(table: pd.DataFrame) -> dict[str, Row]:
    return {row["measure"]: row for row in table.to_dict("records")}

"""Saved views of MLflow's chart page, in which some runs' figures stand side by side."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import mlflow

from cotstates.analyses import registry
from cotstates.display.text import shorten
from cotstates.store.metadata import now
from cotstates.store.sharing import PREVIEW_PIXELS, short_hash
from cotstates.store.tracking.connection import Connection
from cotstates.store.tracking.run import Run

MOST_RUNS = 10
"""An image card shows no more, whatever its view says."""
LONGEST_NAME = 70
"""A longer one is wider than its image, and pushes the next out of the row."""
_FIRST_CHARTS = ("transitions", "sankey", "tsne", "rollouts")
_SECTION = "figures"
_ABOVE_IMAGE, _AROUND_IMAGES = 44, 150  # pixels for a run's name; for a card's title and slider


def side_by_side(store: Connection, runs: Sequence[Run], title: str) -> list[str]:
    """Save views of those of the runs that have figures, and give a line with a link for each."""
    if store.is_databricks:
        return []
    keys = {run: found for run in runs if (found := run.figure_keys())}
    parts, lines, done = list(_parts(list(keys))), [], 0
    for part in parts if len(keys) > 1 else ():
        which = f", runs {done + 1} to {(done := done + len(part))}" * (len(parts) > 1)
        key = "cotstates-" + short_hash(" ".join(run.id for run in part))
        state = _state(part, {name for run in part for name in keys[run]})
        view = {"name": shorten(title, 80) + which, "createdAt": now(), "state": json.dumps(state)}
        experiment = part[0].experiment_id
        with suppress(mlflow.MlflowException):  # logging needs no right to do this
            store.client.set_experiment_tag(
                experiment, f"mlflow.sharedViewState.{key}", json.dumps(view)
            )
            query = f"&compareRunsMode=CHART&viewStateShareKey={key}"
            lines.append(f"Side by side{which}: {store.link(f'{experiment}/runs', query)}")
    return lines


def name_that_fits(name: str) -> str:
    """A sweep's run, less the method that all its runs share, if that makes its name too long.

    What stays is each `key=value`, and the first two other parts: the data set and the model.
    """
    parts = name.split(" · ")
    shared = [at for at, part in enumerate(parts) if not re.match(r"\S+=", part)][2:]
    while shared and len(" · ".join(parts)) > LONGEST_NAME:
        del parts[shared.pop()]
    return " · ".join(parts)


def _parts(runs: Sequence[Run]) -> Iterator[list[Run]]:
    """Of one experiment each, oldest first, and as equal in size as they can be."""
    by_experiment = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.start_time):
        by_experiment[run.experiment_id].append(run)
    for group in by_experiment.values():
        size = math.ceil(len(group) / math.ceil(len(group) / MOST_RUNS))
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _state(runs: Sequence[Run], figures: set[str]) -> dict[str, object]:
    """The page's own default lists every param above each figure."""
    charts = [
        {"uuid": name, "type": "IMAGE", "imageKeys": [name], "step": 0}
        | {"showRunParams": False, "metricSectionId": _SECTION}
        for name in dict.fromkeys([*_FIRST_CHARTS, *registry.declared_figures()])
        if name in figures
    ]
    height = _AROUND_IMAGES + math.ceil(len(runs) / 2) * (PREVIEW_PIXELS + _ABOVE_IMAGE)
    section = {"uuid": _SECTION, "name": "Figures", "display": True, "isReordered": True}
    return {
        "searchFilter": f"attributes.run_id IN ({', '.join(repr(run.id) for run in runs)})",
        "compareRunCharts": charts,
        "compareRunSections": [section | {"columns": 1, "cardHeight": height}],
        "isAccordionReordered": True,
        "runListHidden": True,  # so that two images fit in a row
    }

"""A sweep: what its jobs know of each other, and what happens before and after them."""

import json
import logging
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Self

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from cotstates.cli.job_folder import ERROR_FILE, sweeper_file, take_over_configs
from cotstates.errors import CotstatesError
from cotstates.store.output import Output
from cotstates.support.files import json_bytes

SWEEP_FILE = "sweep.json"
FAILED_RUN = "The failed run in MLflow:"
NAMING_KEYS = ("dataset.path", "model.name")
"""The keys whose values name a job by themselves, without the key."""
_LAUNCHERS_THAT_LIST_JOBS = (
    "hydra._internal.core_plugins.basic_launcher",
    "hydra_plugins.hydra_joblib_launcher._core",
)
after_sweep = ExitStack()
"""What the command does last, however the sweep ends."""


@dataclass(frozen=True, kw_only=True)
class SweepPlan:
    """The plan of a sweep, as its jobs read it from sweep.json."""

    id: str
    keys: Sequence[str]
    """The swept config keys and groups."""
    embeddings: Sequence[Mapping[str, Any]]
    """Each job's embedding config, where those are known beforehand."""
    is_grid: bool
    """False under a sweeper that optimises the objective."""
    paths: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """All the values of each swept key that takes paths."""

    def as_file(self) -> dict[str, bytes]:
        return {SWEEP_FILE: json_bytes(asdict(self))}

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        file = folder / SWEEP_FILE
        return cls(**json.loads(file.read_bytes())) if file.exists() else None


class PlanSweep(Callback):
    """Leaves the sweep's id, keys and embeddings in its folder, for jobs on any machine."""

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        take_over_configs(config)

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        take_over_configs(config)
        output = Output(Path(config.hydra.sweep.dir).absolute(), "sweep")
        with _exit_on_error():
            output.replace({}, absent=[SWEEP_FILE], reserve=[sweeper_file(config.hydra)])
        after_sweep.callback(_record_reserved, output)

        preset = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
        parser = OverridesParser.create(GlobalHydra.instance().config_loader())
        parsed = parser.parse_overrides([*preset, *config.hydra.overrides.task])
        overrides = {override.key_or_group: override for override in parsed}  # the last one wins
        is_grid = config.hydra.sweeper._target_.endswith("BasicSweeper")
        sweep = SweepPlan(
            id=f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{uuid.uuid4().hex[:4]}",
            keys=[key for key, override in overrides.items() if override.is_sweep_override()],
            embeddings=_embeddings([*overrides.values()], kwargs["config_name"]) if is_grid else [],
            is_grid=is_grid,
            paths=_swept_paths(overrides, parser),
        )
        with _exit_on_error():
            output.update(sweep.as_file())
        for launcher in _LAUNCHERS_THAT_LIST_JOBS:  # each job prints a line of its own
            logging.getLogger(launcher).setLevel(logging.WARNING)
        print(f"Sweep folder: {output.folder}")
        after_sweep.push(partial(_conclude, output.folder))
        if "joblib" in config.hydra.launcher._target_ and config.tracking.mode == "live":
            after_sweep.callback(_kill_orphaned_runs, config.tracking.uri, sweep.id)

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        """Reached after a failure only under a sweeper that tolerates some."""
        folder = Path(config.hydra.sweep.dir)
        started = (folder / SWEEP_FILE).stat().st_mtime
        if failed := [f for f in folder.rglob(ERROR_FILE) if f.stat().st_mtime >= started]:
            sys.exit(f"{len(failed)} of the jobs failed; see {ERROR_FILE} in each, under {folder}.")


@contextmanager
def _exit_on_error() -> Iterator[None]:
    """Hydra would turn a callback's error into a warning, and go on to write."""
    try:
        yield
    except CotstatesError as error:
        sys.exit(f"Error: {error}")


def _conclude(top: Path, kind: type[BaseException] | None, *_: object) -> None:
    """Print what the jobs that finished show together, also if others failed."""
    from cotstates.store.run_format import MANIFEST

    if kind and issubclass(kind, KeyboardInterrupt):
        return
    started = (top / SWEEP_FILE).stat().st_mtime  # an earlier sweep may have left runs here
    if folders := sorted(f.parent for f in top.rglob(MANIFEST) if f.stat().st_mtime >= started):
        from cotstates.cli.terminal import print_decision, sweep_links

        errors = sorted(f for f in top.rglob(ERROR_FILE) if f.stat().st_mtime >= started)
        failed = [f"job {f.parent.name}" for f in errors if f.parent not in folders]
        print_decision(folders, top, failed)
        print(*sweep_links(folders[-1], top), sep="\n")


def _record_reserved(output: Output) -> None:
    with suppress(CotstatesError):  # the sweep's own error matters more
        output.record_reserved()


def _kill_orphaned_runs(uri: str | None, sweep_id: str) -> None:
    """joblib kills its workers outright when it is interrupted, so they cannot end their runs."""
    from cotstates.store.tracking import TrackingStore

    with suppress(CotstatesError):
        TrackingStore(uri, must_exist=True).kill_running(sweep_id)


def _embeddings(overrides: list[Override], config_name: str) -> list[dict[str, Any]]:
    from cotstates.presets import plain

    shaping = [o for o in overrides if o.key_or_group.startswith(("embedding", "variant", "exp"))]
    found = []
    for choice in product(*map(_choices, shaping)):
        with suppress(HydraException, OmegaConfBaseException):  # that job will say why
            found.append(plain(hydra.compose(config_name, list(choice)).embedding))
    return found


def _swept_paths(overrides: dict[str, Override], parser: OverridesParser) -> dict[str, list[Any]]:
    found = {}
    for key, override in overrides.items():
        if override.is_choice_sweep():
            values = [choice.value() for choice in parser.parse_overrides(_choices(override))]
            if (key in NAMING_KEYS or "/" in str(values)) and "://" not in str(values):
                found[key] = values
    return found


def _choices(override: Override) -> list[str]:
    if not override.is_discrete_sweep():
        return [str(override.input_line)]
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]

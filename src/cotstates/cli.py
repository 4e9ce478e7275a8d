"""The `cotstates` command: subcommands first, and everything else through Hydra."""

import logging
import math
import os
import sys
import traceback
import uuid
from contextlib import ExitStack, chdir, suppress
from datetime import datetime
from importlib.resources import files
from itertools import count, product
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, OverrideParseException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cotstates import commands, credentials
from cotstates.errors import CotstatesError, require
from cotstates.signals import Terminated, interrupt_on_sigterm
from cotstates.sweep import FILE as SWEEP_FILE
from cotstates.sweep import Sweep, describe_job

log = logging.getLogger(__name__)

_EXPLAINED = (CotstatesError, HydraException, OmegaConfBaseException, OSError)
ERROR_FILE = "error.txt"
_at_the_end = ExitStack()


class JobFailed(Exception):
    """A job has already printed why."""


def _live_if_server(uri: str | None) -> str:
    address = uri or os.environ.get("MLFLOW_TRACKING_URI", "")
    return "live" if "://" in address and not address.startswith(("sqlite", "file")) else "deferred"


OmegaConf.register_new_resolver("live_if_server", _live_if_server, replace=True)


def main() -> None:
    interrupt_on_sigterm()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors come here, and are shown once
    try:
        if sys.argv[1:] and sys.argv[1] in commands.NAMES:
            commands.run(sys.argv[1:])
        else:
            sys.argv[1:] = _without_credentials(sys.argv[1:])
            with _at_the_end:
                hydra.main("pkg://cotstates.conf", "config", version_base="1.3")(task)()
    except KeyboardInterrupt as interrupt:
        print("Interrupted. The same command resumes from the cache.", file=sys.stderr)
        sys.exit(143 if isinstance(interrupt, Terminated) else 130)
    except JobFailed as failure:
        sys.exit(str(failure) or 1)
    except Exception as error:
        sys.exit(_cause(error))


def task(composed: DictConfig) -> float:
    """One job. Its result is the objective, for sweepers that optimise."""
    interrupt_on_sigterm()  # a launcher's worker is a process of its own
    job = HydraConfig.get()
    in_sweep = job.mode == RunMode.MULTIRUN
    folder = Path(job.runtime.output_dir)
    saved = [*folder.glob(".hydra/*.yaml"), *Path(job.sweep.dir).glob("multirun.yaml")]
    credentials.redact_files(saved)
    (folder / ERROR_FILE).unlink(missing_ok=True)
    try:
        _refuse_shadowed_configs(job.runtime)
        sweep = Sweep.load(Path(job.sweep.dir)) if in_sweep else None
        with chdir(job.runtime.cwd):  # paths are the user's, wherever a launcher starts the job
            return _run(composed, dict(job.runtime.choices), folder, sweep)
    except Exception as error:
        log.error(cause := _cause(error))  # Hydra would wait for the end of the sweep
        with suppress(OSError):
            (folder / ERROR_FILE).write_text(cause + "\n", encoding="utf-8")
        # A cluster's launcher shows nothing of a job but this.
        summary = f"Job {job.job.num} was the first to fail. {cause}" if in_sweep else ""
        raise JobFailed(summary) from None


def _run(composed: DictConfig, choices: dict[str, Any], folder: Path, sweep: Sweep | None) -> float:
    from cotstates import config, job, provenance  # slow, and `--help` needs none of them
    from cotstates.method import short_name

    values = config.plain(composed)
    try:
        settings = config.parse(values)
    except CotstatesError:
        if sweep is None:
            raise
        logbook = describe_job(values, choices, sweep, "invalid settings")
        with job.tracked(config.parse_tracking(values), logbook):  # leaves a FAILED run
            raise
    if values.get("variant"):  # it may have swapped the embedding
        choices["embedding"] = short_name(embedding := settings.method.embedding)
        values["embedding"] = {
            key: value
            for key, value in values["embedding"].items()
            if hasattr(embedding, key) or (sweep and f"embedding.{key}" in sweep.keys)
        }
    logbook = describe_job(
        values, choices, sweep, provenance.run_name(settings.label, settings.method)
    )
    upcoming = config.parse_embeddings(sweep.embeddings if sweep else [])
    objective = job.run_job(settings, logbook, folder, upcoming)
    require(
        sweep is None or sweep.is_grid or not math.isnan(objective),
        f"objective={settings.options.objective} is undefined here; run.json says why",
    )
    return objective


def _refuse_shadowed_configs(runtime: Any) -> None:
    """Hydra prefers a packaged config to the user's of the same name, and says nothing."""
    folders = [
        source.path for source in runtime.config_sources if source.provider == "command-line"
    ]
    for folder, (group, option) in product(folders, runtime.choices.items()):
        name = f"{group}/{option}.yaml"
        require(
            not (Path(folder, name).is_file() and files("cotstates.conf").joinpath(name).is_file()),
            f"{Path(folder, name)} is hidden by the packaged config of that name; rename it",
        )


class PlanSweep(Callback):
    """Leaves the sweep's id, keys and embeddings in its folder, for jobs on any machine."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        preset = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
        parser = OverridesParser.create(GlobalHydra.instance().config_loader())
        parsed = parser.parse_overrides([*preset, *config.hydra.overrides.task])
        overrides = {override.key_or_group: override for override in parsed}  # the last one wins
        is_grid = config.hydra.sweeper._target_.endswith(BasicSweeper.__name__)
        sweep = Sweep(
            id=f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{uuid.uuid4().hex[:4]}",
            keys=[key for key, override in overrides.items() if override.is_sweep_override()],
            embeddings=_embeddings([*overrides.values()], kwargs["config_name"]) if is_grid else [],
            is_grid=is_grid,
        )
        sweep.save(Path(config.hydra.sweep.dir))
        if "joblib" in config.hydra.launcher._target_ and config.tracking.mode == "live":
            _at_the_end.callback(_end_orphans, config.tracking.uri, sweep.id)

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        """Reached after a failure only under a sweeper that tolerates some."""
        folder = Path(config.hydra.sweep.dir)
        started = (folder / SWEEP_FILE).stat().st_mtime
        if failed := [f for f in folder.rglob(ERROR_FILE) if f.stat().st_mtime >= started]:
            sys.exit(f"{len(failed)} of the jobs failed; see {ERROR_FILE} in each, under {folder}.")


def _end_orphans(uri: str | None, sweep_id: str) -> None:
    """joblib kills its workers outright when it is interrupted, so they cannot end their runs."""
    from cotstates.tracking import Store

    with suppress(CotstatesError):
        Store(uri, must_exist=True).kill_running(sweep_id)


def _embeddings(overrides: list[Override], config_name: str) -> list[dict[str, Any]]:
    from cotstates.config import plain

    shaping = [o for o in overrides if o.key_or_group.startswith(("embedding", "variant", "exp"))]
    found = []
    for choice in BasicSweeper.split_arguments(shaping, None)[0]:
        with suppress(HydraException, OmegaConfBaseException):  # that job will say why
            found.append(plain(hydra.compose(config_name, choice).embedding))
    return found


def _without_credentials(arguments: list[str]) -> list[str]:
    """Move credentials to the environment, since Hydra logs and stores its overrides."""
    numbers = count()

    def hide(secret: str) -> str:
        os.environ[variable := f"COTSTATES_CREDENTIAL_{next(numbers)}"] = secret
        return f"${{oc.env:{variable}}}"

    return [a if "${" in a else credentials.substitute(a, hide) for a in arguments]


def _cause(error: Exception) -> str:
    if isinstance(error, OverrideParseException):
        text = f"cannot parse {error.override!r}. Quote such a value twice: key=\"'the value'\"."
    elif isinstance(error, _EXPLAINED):
        text = str(error).partition("\nConfig search path:")[0].strip()
    else:
        text = "".join(traceback.format_exception(error))
    return credentials.redact(f"Error: {text}")

"""The `cotstates` command: subcommands first, and everything else through Hydra."""

import logging
import os
import sys
import traceback
import uuid
from contextlib import suppress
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
from cotstates.sweep import Sweep, describe_job

log = logging.getLogger(__name__)

_EXPLAINED = (CotstatesError, HydraException, OmegaConfBaseException, OSError)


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
    try:
        _refuse_shadowed_configs(job.runtime)
        sweep = Sweep.load(Path(job.sweep.dir)) if in_sweep else None
        return _run(composed, dict(job.runtime.choices), folder, sweep)
    except Exception as error:
        log.error(_cause(error))  # Hydra would wait for the end of the sweep
        summary = f"Job {job.job.num} failed, and maybe later ones; see above." if in_sweep else ""
        raise JobFailed(summary) from None


def _run(composed: DictConfig, choices: dict[str, Any], folder: Path, sweep: Sweep | None) -> float:
    from cotstates import config, job, provenance  # slow, and `--help` needs none of them

    values = config.plain(composed)
    try:
        settings = config.parse(values)
    except CotstatesError:
        if sweep is None:
            raise
        logbook = describe_job(values, choices, sweep, "invalid settings")
        with job.tracked(config.parse_tracking(values), logbook):  # leaves a FAILED run
            raise
    logbook = describe_job(
        values, choices, sweep, provenance.run_name(settings.label, settings.method)
    )
    upcoming = config.parse_embeddings(sweep.embeddings if sweep else [])
    return job.run_job(settings, logbook, folder, upcoming)


def _refuse_shadowed_configs(runtime: Any) -> None:
    """Hydra prefers a packaged config to the user's of the same name, and says nothing."""
    folders = [source.path for source in runtime.config_sources if source.provider == "command-line"]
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
        Sweep(
            id=f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{uuid.uuid4().hex[:4]}",
            keys=[key for key, override in overrides.items() if override.is_sweep_override()],
            embeddings=_embeddings([*overrides.values()], kwargs["config_name"]) if is_grid else [],
        ).save(Path(config.hydra.sweep.dir))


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

"""The `cotstates` command: subcommands first, and everything else through Hydra."""

import atexit
import gc
import logging
import os
import re
import signal
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import chdir
from dataclasses import replace
from importlib.resources import files
from itertools import count, product
from pathlib import Path
from types import FrameType
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cotstates.cli import commands
from cotstates.cli.console_log import console_log
from cotstates.cli.job_folder import JobFolder, written_by_hydra
from cotstates.cli.sweep import FAILED_RUN, SweepPlan, after_sweep
from cotstates.errors import CotstatesError, require
from cotstates.store.metadata import given_uri, is_remote
from cotstates.store.output import FileConflict
from cotstates.support import credentials
from cotstates.support.heartbeat import doing, heartbeat

log = logging.getLogger(__name__)

_EXPECTED_ERRORS = (CotstatesError, HydraException, OmegaConfBaseException, OSError)
_MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",  # the default waits for minutes
    "MLFLOW_LOGGING_LEVEL": "ERROR",  # its warnings quote the address
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # it shows credentials
}
_DICTIONARY = re.compile(r"(\+{0,2}[\w.]+)=\s*\{")


class JobFailed(Exception):
    """A job has already printed why."""


class Terminated(KeyboardInterrupt):
    """SIGTERM, which stops a run as cleanly as Ctrl-C does."""


def main() -> None:
    """Run the command in `sys.argv`, and exit with a message in place of any expected error."""
    gc.set_threshold(100_000)  # the libraries' imports would set off thousands of idle collections
    atexit.register(gc.freeze)  # and Python would search all their objects once more as it exits
    interrupt_on_sigterm()
    _quieten_mlflow()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors come here, and are shown once
    try:
        with heartbeat():
            _dispatch()
    except KeyboardInterrupt as interrupt:
        print("Interrupted. The same command resumes from the cache.", file=sys.stderr)
        sys.exit(143 if isinstance(interrupt, Terminated) else 130)
    except JobFailed as failure:
        sys.exit(str(failure) or 1)
    except Exception as error:
        sys.exit(_error_message(error))


def _dispatch() -> None:
    if sys.argv[1:] and sys.argv[1] in commands.NAMES:
        with doing(f"Running {sys.argv[1]}"):
            commands.run(sys.argv[1:])
        return
    credentials.refuse_keys(sys.argv[1:])
    sys.argv[1:] = _without_credentials(_merge_dictionaries(_quoted(sys.argv[1:])))
    with doing("Running"), after_sweep:
        hydra.main("pkg://cotstates.conf", "config", version_base="1.3")(task)()


def task(composed: DictConfig) -> float:
    """One job. Its result is the objective, for sweepers that optimise."""
    interrupt_on_sigterm()  # a launcher's worker is a process of its own
    _quieten_mlflow()
    job = HydraConfig.get()
    in_sweep = job.mode == RunMode.MULTIRUN
    logging.raiseExceptions = False  # on a full disk, each line of the log would be a traceback
    folder, label = JobFolder.of(composed, job), f"Job {job.job.num}" if in_sweep else ""
    verbose = composed.get("verbose") is True
    try:
        folder.guard_log()
        _refuse_shadowed_configs(job.runtime)
        with chdir(job.runtime.cwd):  # paths are the user's, wherever a launcher starts the job
            sweep = SweepPlan.load(Path(job.sweep.dir)) if in_sweep else None
            credentials.redact_files(written_by_hydra(job))
            label += f", {_swept(sweep, job.overrides.task)}" if sweep and sweep.keys else ""
            shown = console_log(verbose=verbose, sweep_id=sweep.id if sweep else None)
            with heartbeat(), shown, doing(label or "Starting"):
                return _run(composed, dict(job.runtime.choices), folder, sweep, label)
    except Exception as error:
        cause = _error_message(error)
        # A single run that is refused its folder leaves nothing there.
        with console_log(verbose=False, sweep_id=None):
            is_written = in_sweep or not isinstance(error, FileConflict)
            line = f"{label}: failed. {_gist(error)}" if in_sweep and not verbose else ""
            folder.fail(cause, write_error_file=is_written, line=line)
        for note in getattr(error, "__notes__", ()):
            if note.startswith(FAILED_RUN) and (line or note not in cause):
                print(note, file=sys.stderr)
        # A cluster's launcher shows nothing of a job but this.
        summary = f"Job {job.job.num} was the first to fail. {cause}" if in_sweep else ""
        raise JobFailed(summary) from None


def _swept(sweep: SweepPlan, overrides: Sequence[str]) -> str:
    """What sets a job apart from the others."""
    from cotstates.cli.job_tracking import swept_name

    given = {key.lstrip("+"): value for key, _, value in (o.partition("=") for o in overrides)}
    values = {key: given[key].strip("'\"") for key in sweep.keys if key in given}
    return credentials.redact(swept_name("", values, sweep.paths).rstrip(" ·"))


def _gist(error: Exception) -> str:
    """The cause in one line. The job's error.txt has all of it."""
    from cotstates.display.text import one_line

    text = str(error) if isinstance(error, _EXPECTED_ERRORS) else repr(error)
    return one_line(credentials.redact(text), 200)


def interrupt_on_sigterm() -> None:
    """Have SIGTERM raise `Terminated`. A handler that is there, such as submitit's, stays."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _interrupt)


def _live_if_server(uri: str | None) -> str:
    """The `tracking.mode` of the cluster presets: many nodes can share only a server."""
    return "live" if is_remote(given_uri(uri) or "") else "deferred"


def _run(
    composed: DictConfig,
    choices: dict[str, Any],
    folder: JobFolder,
    sweep: SweepPlan | None,
    label: str,
) -> float:
    from cotstates import presets  # slow, and `--help` needs none of them
    from cotstates.cli import config
    from cotstates.cli.job_tracking import describe_job, tracked
    from cotstates.llm.judge import UNUSED_JUDGE
    from cotstates.result import provenance
    from cotstates.result.method import short_name

    values = presets.plain(composed)
    _unset_copied_api_key_env(values["generation"], HydraConfig.get().overrides.task)
    try:
        settings = config.parse(values)
        if sweep is None:  # a sweep's job goes on to leave a FAILED run under its own name
            settings.dataset.input_files()
        if (intervention := settings.method.intervention) and intervention.earlier_run:
            settings = config.with_earlier_run(settings, intervention.earlier_run, values, choices)
    except CotstatesError:
        if sweep is None:
            raise
        metadata = describe_job(values, choices, sweep, "invalid settings")
        with tracked(config.parse_tracking(values), metadata, folder.folder):  # leaves a FAILED run
            raise
    if settings.judge is None and (values.pop("judge", None) or {}).get("base_url"):
        log.warning("Warning: %s", UNUSED_JUDGE)  # no error, since a sweep's other jobs may use it
    if values.get("variant"):  # it may have swapped the embedding
        choices["embedding"] = short_name(embedding := settings.method.embedding)
        values["embedding"] = {
            key: value
            for key, value in values["embedding"].items()
            if hasattr(embedding, key) or (sweep and f"embedding.{key}" in sweep.keys)
        }
    metadata = describe_job(
        values, choices, sweep, provenance.run_name(settings.label, settings.method)
    )
    upcoming = config.parse_embeddings(sweep.embeddings if sweep else [])
    is_optimising = sweep is not None and not sweep.is_grid
    from cotstates.cli.job import run_job  # a mistake never waits for the pipeline's imports

    return run_job(settings, metadata, folder, upcoming, needs_objective=is_optimising, label=label)


def _quieten_mlflow() -> None:
    """MLflow takes these from the environment, as it is imported. The user's values stay."""
    os.environ.update(_MLFLOW_DEFAULTS | dict(os.environ))


def _unset_copied_api_key_env(generation: Any, overrides: Sequence[str]) -> None:
    """Keep OpenAI's key from other servers, unless the user asks on the command line.

    A copy of the 0.1.0 config, which has no `top_k`, names that key for every server.
    """
    is_copy = isinstance(generation, dict) and "top_k" not in generation
    is_named = any("generation.api_key_env=" in override for override in overrides)
    if is_copy and not is_named and generation.get("api_key_env") == "OPENAI_API_KEY":
        generation["api_key_env"] = None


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


def _without_credentials(arguments: list[str]) -> list[str]:
    """Move credentials to the environment, since Hydra logs and stores its overrides."""
    numbers = count()

    def hide(secret: str) -> str:
        os.environ[variable := f"COTSTATES_CREDENTIAL_{next(numbers)}"] = secret
        return f"${{oc.env:{variable}}}"

    return [a if "${" in a else credentials.substitute(a, hide) for a in arguments]


def _error_message(error: Exception) -> str:
    if str(error).startswith("Unable to configure handler") and isinstance(
        error.__cause__, OSError
    ):
        error = error.__cause__  # the log cannot be opened
    if isinstance(error, OverrideParseException):
        text = f"cannot parse {error.override!r}. Quote such a value twice: key=\"'the value'\"."
    elif isinstance(error, _EXPECTED_ERRORS):
        text = str(error).partition("\nConfig search path:")[0].strip()
    else:
        text = "".join(traceback.format_exception(error))
    return credentials.redact(f"Error: {text}")


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise Terminated


def _quoted(arguments: list[str]) -> list[str]:
    if not any("dataset.where=" in argument for argument in arguments):
        return arguments
    from cotstates.presets import with_quoted_condition  # slow, and `--help` does not need it

    return list(map(with_quoted_condition, arguments))


def _merge_dictionaries(arguments: list[str]) -> list[str]:
    """Make overrides mean the same in a sweep as in a single run.

    A run merges two `key={...}` and a sweep keeps the last, so each entry gets its own key.
    """
    keys = [match[1] if (match := _DICTIONARY.match(text)) else None for text in arguments]
    counts, swept, merged = Counter(keys), set(), []
    for key, argument in zip(keys, arguments, strict=True):
        if key is None or counts[key] == 1:
            merged.append(argument)
        elif (
            override := OverridesParser.create().parse_overrides([argument])[0]
        ).is_sweep_override():
            require(
                key not in swept, f"{key} is swept twice. Sweep its keys, as in {key}.name=a,b."
            )
            swept.add(key)
            merged.append(argument)
        else:
            # Unlike a dictionary, a single key is not added with one `+` where it is there already.
            merged += _single_key_overrides(override, re.sub(r"^\++", "++", key), override._value)
    return merged


def _single_key_overrides(override: Override, key: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _single_key_overrides(override, f"{key}.{name}", item)
    else:
        yield f"{key}={replace(override, _value=value).get_value_element_as_str()}"


OmegaConf.register_new_resolver("live_if_server", _live_if_server, replace=True)

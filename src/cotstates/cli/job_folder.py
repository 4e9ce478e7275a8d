"""What a job leaves in its folder besides the run: Hydra's configs, its log and why it failed.

Hydra would write its configs over whatever is there before a job can look, so the job writes them.
"""

import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from cotstates.cli.console_log import ONLY_IN_THE_FILE
from cotstates.errors import CotstatesError
from cotstates.store.output import FileConflict, Output, recover
from cotstates.support.credentials import redact

log = logging.getLogger(__name__)
ERROR_FILE = "error.txt"
_LOG = "cotstates.log"
_LOG_LINE = re.compile(rb"\[\d{4}-\d\d-\d\d [\d:,]+\]\[[A-Z]+\] ")
_CONFIGS = ".hydra"
_TAKEN_OVER = "COTSTATES_WRITES_CONFIGS"


@dataclass(frozen=True)
class JobFolder:
    """The output folder of one job, and the configs that belong in its .hydra/."""

    folder: Path
    configs: dict[str, bytes]

    @classmethod
    def of(cls, composed: DictConfig, job: Any) -> Self:
        return cls(Path(job.runtime.output_dir), _job_configs(composed, job))

    def guard_log(self) -> None:
        """Refuse to append to a file of the user's. Call it before anything is logged."""
        file = self.folder / _LOG
        if (
            self._log_handlers()
            and os.path.lexists(file)
            and not (file.is_file() and _is_our_log(file))
        ):
            self._close_log()
            raise FileConflict(
                f"{file} is not a log of cotstates. Choose another folder, or move it."
            )

    def begin(self) -> None:
        """Clear an earlier job's error.txt, and save the configs."""
        if self._failure.written():
            self._failure.replace({})
        self._save_configs()
        log.debug("Started: %s", self.folder)

    def fail(self, cause: str, *, write_error_file: bool, line: str = "") -> None:
        """Say why at once, since Hydra would wait for the end of the sweep.

        The terminal gets a `line` in place of the cause, if there is one.
        """
        if not write_error_file:
            self._close_log()
        with suppress(OSError):  # if the log cannot be opened, the terminal has it already
            if line:
                log.error(line)
            log.error(cause, extra=ONLY_IN_THE_FILE if line else None)
        if write_error_file:
            with suppress(CotstatesError):  # a user's own error.txt stays
                self._failure.replace({ERROR_FILE: f"{cause}\n".encode()})
            with suppress(CotstatesError):
                self._save_configs()

    @property
    def _failure(self) -> Output:
        return Output(self.folder, "failure")

    def _save_configs(self) -> None:
        """Those of a run that is already here stay until it is replaced."""
        from cotstates.store.run_folder import run_output  # too slow for `--help`
        from cotstates.store.run_format import MANIFEST

        recover(self.folder)
        if self.configs and not (self.folder / MANIFEST).exists():
            run_output(self.folder).update(self.configs)

    def _log_handlers(self) -> list[logging.Handler]:
        file = str(self.folder / _LOG)
        return [h for h in logging.root.handlers if getattr(h, "baseFilename", None) == file]

    def _close_log(self) -> None:
        for handler in self._log_handlers():
            logging.root.removeHandler(handler)
            with suppress(OSError):
                handler.close()


def take_over_configs(config: DictConfig) -> None:
    """Stop Hydra writing .hydra/, which must change with its run and never before it."""
    if config.hydra.output_subdir != _CONFIGS:
        return  # the user chose another place, or none
    with read_write(config.hydra), open_dict(config.hydra):
        config.hydra.output_subdir = None
        config.hydra.job.env_set[_TAKEN_OVER] = "yes"
        # Each job of a sweep is composed anew, perhaps on another machine.
        config.hydra.overrides.hydra.extend(
            ["hydra.output_subdir=null", f"++hydra.job.env_set.{_TAKEN_OVER}=yes"]
        )


def sweeper_file(settings: Any) -> str:
    """The one file that Hydra's sweeper writes."""
    is_grid = settings.sweeper._target_.endswith("BasicSweeper")
    return "multirun.yaml" if is_grid else "optimization_results.yaml"


def written_by_hydra(job: Any) -> list[Path]:
    """The configs that Hydra itself has just written for this job."""
    files = []
    if job.output_subdir is not None:
        folder = Path(job.runtime.output_dir, job.output_subdir)
        files += [folder / f"{name}.yaml" for name in ("config", "hydra", "overrides")]
    if job.mode.name == "MULTIRUN":
        files.append(Path(job.sweep.dir, sweeper_file(job)))
    return [file for file in files if file.is_file()]


def _job_configs(composed: DictConfig, job: Any) -> dict[str, bytes]:
    """What Hydra would have written to .hydra/, without credentials."""
    if _TAKEN_OVER not in job.job.env_set:
        return {}
    own = {"hydra": OmegaConf.to_container(job)}
    parts = {"config": composed, "hydra": own, "overrides": job.overrides.task}
    return {
        f"{_CONFIGS}/{name}.yaml": redact(OmegaConf.to_yaml(part)).encode()
        for name, part in parts.items()
    }


def _is_our_log(file: Path) -> bool:
    """A log grows, so it has no checksum."""
    with file.open("rb") as stream:
        start = stream.read(64)
    return not start or bool(_LOG_LINE.match(start))

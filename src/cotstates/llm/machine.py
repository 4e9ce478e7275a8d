"""What tells one set-up of a machine from another. Importing this loads no torch."""

import os
import platform
from importlib.metadata import version

import psutil


def machine() -> list[object]:
    """Hardware changes only with a restart; which cards torch sees, also with these variables."""
    cards = {k: v for k, v in os.environ.items() if "VISIBLE_DEVICES" in k or k == "SLURM_JOB_ID"}
    return [platform.node(), round(psutil.boot_time() / 60), version("torch"), cards]

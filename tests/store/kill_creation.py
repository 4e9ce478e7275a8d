"""Kill the making of one database again and again, keeping a copy of what each kill leaves.

    python -m tests.store.kill_creation FOLDER

It forks, so that MLflow is imported once. That is not safe in pytest's own process.
"""

import json
import os
import resource
import shutil
import signal
import sys
from functools import partial
from itertools import count, cycle
from pathlib import Path

import mlflow
import mlflow.store.tracking.sqlalchemy_workspace_store
import sqlalchemy

from cotstates.cli.app import interrupt_on_sigterm
from cotstates.store.tracking import TrackingStore

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)


def at_statement(n, number):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupt_on_sigterm()
    seen = count()

    def strike(*_):
        if next(seen) == n:
            os.kill(os.getpid(), number)

    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", strike)


def at_byte(n):
    """The kernel kills a process in the write that would take a file past this size."""
    sys.dont_write_bytecode = True  # or that write might be of a module
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (n, n))


def killed(arm, make, folder):
    """The signal that ended the child, and 0 if none did."""
    folder.mkdir(exist_ok=True)
    if (child := os.fork()) == 0:
        try:
            arm()
            make(f"sqlite:///{folder}/mlflow.db")
        except KeyboardInterrupt:
            os._exit(signal.SIGINT)
        os._exit(0)
    return abs(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    top, ends = Path(sys.argv[1]), []
    # There are some 1,700 statements, and the file comes to 1 MB.
    arms = [partial(at_statement, *at) for at in zip(range(1, 1500, 100), cycle(SIGNALS))]
    arms += [partial(at_byte, n) for n in (100, 5_000, 200_000, 500_000, 800_000)]
    for n, arm in enumerate(arms):
        ends.append(killed(arm, TrackingStore, top / "ours"))
        shutil.copytree(top / "ours", top / f"after{n}")
    killed(partial(at_statement, 700, signal.SIGKILL), mlflow.MlflowClient, top / "plain")
    print(json.dumps(ends))

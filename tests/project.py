"""A user's working folder, in which tests run the command."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import psutil

from tests import shortcuts

BIN = Path(sys.executable).parent


@dataclass
class Project:
    folder: Path
    model: Path
    trace_file: Path

    @property
    def cache(self):
        return self.folder / "cache"

    @property
    def base(self):
        return [f"model.name={self.model}", "model.dtype=float32", f"cache_dir={self.cache}"]

    @property
    def on_traces(self):
        return [*self.base, "dataset=traces", f"dataset.path={self.trace_file}", "figures=false"]

    @property
    def on_questions(self):
        """A random model writes no markers, so a pattern splits what it writes."""
        split = ["segmentation=pattern", "segmentation.pattern='[a-m]{2}'"]
        sizes = ["dataset.limit=8", "generation.max_new_tokens=30", "clustering.k_clu=3"]
        return [*self.base, *split, *sizes, "figures=false"]

    def call(self, *arguments):
        """Run the command in this process, which saves its imports."""
        from cotstates import cli

        shortcuts.fit_each_k_means_once()
        shortcuts.migrate_once()
        argv = ["cotstates", *map(str, arguments)]
        with chdir(self.folder), patch.object(sys, "argv", argv), patch.dict(os.environ):
            cli.main()

    def start(self, *arguments, **options):
        return subprocess.Popen(
            [BIN / "cotstates", *map(str, arguments)],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )

    def run(self, *arguments, status=0, **options):
        """Run the command as a real process, and return all that it printed."""
        process = self.start(*arguments, **options)
        output, _ = process.communicate(timeout=400)
        assert process.returncode == status, output
        return output

    def run_folders(self):
        """The finished ones, oldest first."""
        files = [
            f for top in ("outputs", "multirun") for f in self.folder.glob(f"{top}/**/run.json")
        ]
        return [file.parent for file in sorted(files, key=lambda file: file.stat().st_mtime_ns)]

    def metrics(self):
        return [json.loads((f / "metrics.json").read_text()) for f in self.run_folders()]

    def logged(self, uri=None):
        """The MLflow runs, oldest first."""
        client = self.client(uri)
        ids = [experiment.experiment_id for experiment in client.search_experiments()]
        return client.search_runs(ids, order_by=["start_time ASC"])

    def client(self, uri=None):
        import mlflow

        return mlflow.MlflowClient(uri or f"sqlite:///{self.folder}/mlflow.db")

    def cached_keys(self, kind):
        """With repeats, so that work done twice shows."""
        import numpy as np

        files = self.cache.glob(f"v1/{kind}/*/*.npz")
        return [(file.parent.name, key) for file in files for key in np.load(file)["keys"]]


def verl_dumps(folder, steps=(5, 20, 100)):
    """Eight questions at each step, of which none, half and then all are answered rightly."""
    from tests import tiny

    folder.mkdir(exist_ok=True)
    asked = tiny.text_traces(8)
    for place, step in enumerate(steps):
        rows = [
            {"input": f"user\n{first['question']}\nassistant\n", "output": row["response"]}
            | {"gts": None, "score": 1.0 if number < 4 * place else -1.0, "step": step}
            for number, (first, row) in enumerate(
                zip(asked, tiny.text_traces(8, step), strict=True)
            )
        ]
        (folder / f"{step}.jsonl").write_text("\n".join(map(json.dumps, rows)) + "\n")
    return folder


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def serving(command, folder, **environment):
    """A real server on loopback. Yields its address and its process."""
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(
            [BIN / command[0], *command[1:], "--host", "127.0.0.1", "--port", str(port)],
            cwd=folder,
            env=os.environ | environment,
            stdout=log,
            stderr=log,
        )

    def is_up():
        assert process.poll() is None, (folder / "server.log").read_text()
        with suppress(OSError):
            return urllib.request.urlopen(f"{address}/health", timeout=5).status == 200

    try:
        wait_for(is_up)
        yield address, process
    finally:
        kill_tree(process.pid)
        process.wait()


def mlflow_server(folder, command="server", *options):
    offline = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PATH": str(BIN),  # if it finds `docker`, it calls the daemon to remove old containers
    }
    return serving(["mlflow", command, "--workers", "1", *options], folder, **offline)

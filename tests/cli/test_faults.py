"""Faults, with real processes wherever a signal, a limit or a race is at stake."""

import json
import os
import resource
import shutil
import signal
import socket
import sys
from contextlib import redirect_stderr

import pytest

import cotstates as cs
from tests import tiny
from tests.project import free_port, kill_tree, mlflow_server, wait_for

pytestmark = pytest.mark.slow

SECRET = "hunter2xyzzy"
N_MANY = 400


@pytest.fixture
def many_batches(project, empty_database):
    shutil.copy(empty_database, project.folder)
    file = project.folder / "many.jsonl"
    file.write_text("\n".join(map(json.dumps, tiny.text_traces(N_MANY))))
    return [*project.on_traces, f"dataset.path={file}", "model.batch_tokens=1", "read_ahead=none"]


def statuses(project, uri=None):
    return [run.info.status for run in project.logged(uri)]


def wait_for_batches(project, process, n):
    def has_them():
        assert process.poll() is None, process.communicate()[0]
        return len(list(project.cache.glob("v1/readings/*/*.npz"))) >= n

    wait_for(has_them)


def files_holding(folder, text):
    return [f for f in folder.rglob("*") if f.is_file() and text.encode() in f.read_bytes()]


def test_parallel_jobs_on_an_empty_database_and_cache_do_costly_work_once(project):
    parallel = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=3", "clustering.k_clu=2,3,4"]
    project.run("-m", *project.on_questions, *parallel)
    assert statuses(project) == ["FINISHED"] * 3
    # Each trace is measured for this run, and ahead for the paper's method and for `explain`.
    assert [len(project.cached_keys(kind)) for kind in ("traces", "readings")] == [8, 3 * 8]


@pytest.mark.parametrize(
    ("number", "code", "status"),
    [
        (signal.SIGINT, 130, "KILLED"),
        (signal.SIGTERM, 143, "KILLED"),
        (signal.SIGKILL, -9, "RUNNING"),
    ],
)
def test_an_interrupted_run_resumes(project, many_batches, passes, number, code, status):
    process = project.start(
        *many_batches, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_for_batches(project, process, 3)
    process.send_signal(number)
    output, _ = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in output) == (code, False)
    n_kept = len(project.cached_keys("readings"))
    assert 3 <= n_kept < N_MANY
    project.call(*many_batches)
    assert passes["read"] == N_MANY - n_kept
    assert statuses(project) == [status, "FINISHED"]


def test_a_disk_that_refuses_writes_is_named_and_the_run_resumes(project, passes):
    def no_room():  # as on a full disk, a write fails partway
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    arguments = [*project.on_traces, "tracking.mode=deferred"]
    project.call(*arguments, "dataset.limit=5")
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # Python 3.11 would keep a cut-off .pyc
    output = project.run(*arguments, status=1, preexec_fn=no_room, env=env)
    assert str(project.cache) in output
    assert "Traceback" not in output
    assert not list(project.cache.rglob("*.partial"))
    project.call(*arguments)
    assert passes["read"] == 24


def test_a_damaged_cache_entry_is_computed_again(project, capsys):
    arguments = [*project.on_traces, "tracking.mode=deferred", "model.batch_tokens=500"]
    project.call(*arguments)
    file = next(project.cache.glob("v1/readings/*/*.npz"))
    data = file.read_bytes()
    file.write_bytes(data[:2000] + bytes(500) + data[2500:])
    project.call(*arguments)
    assert "damaged cache file" in "".join(capsys.readouterr())
    first, second = map(cs.load_run, project.run_folders())
    tiny.assert_spectra_match(second.embeddings, first.embeddings)


def test_a_failed_job_says_why_at_once_and_the_others_go_on(project, capsys):
    with redirect_stderr(sys.stdout), pytest.raises(SystemExit) as stop:
        project.call("-m", *project.on_traces, "embedding.layer=99,1.5,1")
    output = capsys.readouterr().out + stop.value.code  # a message, which exits with 1
    assert statuses(project) == ["FAILED", "FAILED", "FINISHED"]
    assert output.index("outside this model's hidden states") < output.index(
        "Job 1, layer=1.5: failed."
    )
    assert "Traceback" not in output
    project.call("compare", "-o", "out")
    assert "still running: layer=99" in (project.folder / "out/comparison.md").read_text()


@pytest.mark.parametrize("is_listening", [False, True])
def test_a_dead_tracking_server_is_reported_before_the_model_runs(project, is_listening):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if is_listening:
            silent.listen()
        uri = f"http://me:{SECRET}@127.0.0.1:{silent.getsockname()[1]}"
        output = project.run("-m", *project.on_traces, f"tracking.uri={uri}", status=1)
    assert "is unreachable" in output
    assert project.cached_keys("readings") == []
    assert SECRET not in output
    assert files_holding(project.folder, SECRET) == []


def test_a_dead_database_is_reported(project):
    uri = f"postgresql://me:{SECRET}@127.0.0.1:{free_port()}/runs"
    with pytest.raises(SystemExit, match=r"postgresql://\*\*\*@127.* is unreachable"):
        project.call("compare", "--uri", uri)


def test_a_real_server_gets_the_run_and_its_death_loses_nothing(project, many_batches):
    (home := project.folder / "server").mkdir()
    with mlflow_server(home) as (address, server):
        uri = address.replace("//", f"//me:{SECRET}@")
        output = project.run(*project.on_traces, "+experiment=quick", f"tracking.uri={uri}")
        (run,) = project.logged(address)
        assert f"{address}/#/experiments/1/runs/{run.info.run_id}" in output
        assert run.info.artifact_uri.startswith("mlflow-artifacts:")  # the server keeps the files
        fetched = project.client(address).download_artifacts(run.info.run_id, "", str(home))
        assert cs.load_run(fetched).metrics == project.metrics()[0]

        process = project.start(*many_batches, f"tracking.uri={uri}")
        wait_for_batches(project, process, 10)
        kill_tree(server.pid)
        output += process.communicate(timeout=300)[0]
    assert process.returncode == 1
    assert "cotstates log" in output
    assert cs.load_run(project.run_folders()[1]).metrics["n_traces"] == N_MANY
    assert SECRET not in output
    assert files_holding(project.folder, SECRET) == []


def test_deferred_runs_open_no_database_and_are_logged_once(project):
    project.call("-m", *project.on_traces, "tracking.mode=deferred", "seed=0,1")
    assert not list(project.folder.glob("mlflow.db*"))
    racing = [project.start("log", "multirun") for _ in range(2)]
    output = "".join(process.communicate(timeout=300)[0] for process in racing)
    assert (output.count("Logged:"), output.count("Already logged:")) == (2, 2)
    runs = project.logged()
    assert statuses(project) == ["FINISHED"] * 2
    assert len({run.data.tags["cotstates.sweep"] for run in runs}) == 1
    assert [run.data.params["seed"] for run in runs] == ["0", "1"]


def test_a_run_that_is_piped_into_head_is_still_logged(project, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        project.call(*project.on_traces)
    assert statuses(project) == ["FINISHED"]


def test_an_interrupted_parallel_sweep_leaves_no_run_running(project, many_batches):
    parallel = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "seed=0,1"]
    process = project.start("-m", *many_batches, *parallel)
    wait_for_batches(project, process, 1)
    process.terminate()
    process.communicate(timeout=120)
    assert (process.returncode, set(statuses(project))) == (143, {"KILLED"})

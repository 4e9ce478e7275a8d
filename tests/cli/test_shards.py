"""Shards on real launchers give the states of the unsharded run, also after a worker dies."""

import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import cotstates as cs
from tests import tiny
from tests.project import kill_tree, wait_for

RAY_ON_LOOPBACK = [
    "+cluster=ray",
    "shard.count=2",
    "hydra.launcher.ray.init.address=local",
    "hydra.launcher.ray.remote.num_gpus=0",
    "+hydra.launcher.ray.remote.max_retries=0",
    "+hydra.launcher.ray.init.include_dashboard=false",
    "+hydra.launcher.ray.init.num_cpus=2",
]


@pytest.fixture
def offline_ray():
    """An environment in which Ray talks to nothing but loopback."""
    with tempfile.TemporaryDirectory() as home:  # short, for the length of a socket's path
        # Without this file Ray asks the clouds' metadata services where it is, opted out or not.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        yield os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: listen on loopback only
        }


def busy_worker(process, cache):
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            if any(file.path.startswith(f"{cache}/v1/locks") for file in child.open_files()):
                return child
    return None


@pytest.mark.parametrize("cluster", [["+cluster=local"], RAY_ON_LOOPBACK], ids=["submitit", "ray"])
def test_two_shards_survive_a_killed_worker(project, offline_ray, cluster, monkeypatch):
    common = [*project.on_questions, "dataset.limit=48", "model.batch_tokens=1", "read_ahead=none"]
    first = project.start(*common, *cluster, env=offline_ray)
    try:
        wait_for(lambda: any(project.cache.glob("v1/traces/*/*.npz")) or first.poll() is not None)
        assert first.poll() is None, first.communicate()[0]
        wait_for(lambda: busy_worker(first, project.cache)).kill()
        first.communicate(timeout=300)
    finally:
        kill_tree(first.pid)
    assert first.returncode != 0
    project.run(*common, *cluster, env=offline_ray)
    assert [len(project.cached_keys(kind)) for kind in ("traces", "readings")] == [48, 48]
    assert not list(project.folder.glob("mlflow.db*"))

    project.call(*common, "cache_only=true", "tracking.mode=deferred")
    project.call(*common, "model.batch_tokens=null", "cache_dir=cold", "tracking.mode=deferred")
    sharded, whole = map(cs.load_run, project.run_folders())
    assert sharded.traces == whole.traces
    assert sharded.steps["state"].equals(whole.steps["state"])
    tiny.assert_spectra_match(sharded.embeddings, whole.embeddings)


def test_cache_only_lists_missing_shards_and_needs_no_weights(project, capsys):
    project.model = tiny.save_model(project.folder / "model")
    common = [*project.on_questions, "shard.count=4", "tracking.mode=deferred"]
    project.call("-m", *common, "shard.index=0,2")
    with pytest.raises(SystemExit):
        project.call(*common, "cache_only=true")
    assert "Missing: shard.count=4 shard.index=1,3" in capsys.readouterr().err
    project.call("-m", *common, "shard.index=1,3")

    project.model.rename(project.folder / "gone")
    project.call(*common, "cache_only=true", "model.dtype=auto", "model.device=cuda")
    assert cs.load_run(project.run_folders()[0]).settings["model"]["dtype"] == "float32"


def test_shards_tell_cut_off_thinking_as_the_whole_run_does(project):
    # Shard 1 gets only the responses with no tag, which alone would look like plain answers.
    closed, cut = (
        "Take {}.\n\nAdd 1.\n</think>\n\nIt is 4.",
        "Take {}.\n\nAdd 2.\n\nThen take 3 and",
    )
    rows = [{"question": "q", "response": (closed, cut)[n % 2].format(n)} for n in range(12)]
    path = project.folder / "prefilled.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    common = [*project.base, "dataset=traces", f"dataset.path={path}", "shard.count=2"]
    common += [
        "segmentation.part=thinking",
        "clustering.k_clu=2",
        "figures=false",
        "tracking.mode=deferred",
    ]
    project.call("-m", *common, "shard.index=0,1")
    project.call(*common, "cache_only=true")
    assert cs.load_run(project.run_folders()[0]).metrics["n_truncated"] == 6

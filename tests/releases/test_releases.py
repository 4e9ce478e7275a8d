"""What each release offered still works, and what it stored still opens with the same states."""

import json
import os
import re
import shutil
import sys
import tarfile
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import hydra
import numpy as np
import pandas as pd
import pytest
import yaml
from omegaconf import OmegaConf

import cotstates as cs
from cotstates.cache.disk import Cache
from tests import manual
from tests.cli.test_config import NEEDS, settings
from tests.project import Project
from tests.releases import use_release
from tests.releases.freeze import READER, thaw, unpack

pytestmark = pytest.mark.slow

CONF = Path(__file__).parents[2] / "conf"
ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
INTERVENTIONS = ("answer", "branch", "steer")
DRAWN = ("paper", "explain", "outcomes", *INTERVENTIONS)
CONTRASTS = {"groups", "contrasts", "differences", "profile_contrasts"}
WITHHELD = {
    "generated": {"places"},
    "steer": {"places"},
    "answer": CONTRASTS | {"settling", "early_exit"},
    "branch": CONTRASTS,
}
"""Tables that need finished traces, or five questions a side, which these runs lack."""
NEW_DEFAULTS = {
    "Answer": {"cue", "max_new_tokens"},
    "Branch": {"temperature"},
    "Steer": {"strength"},
    "Analysis.steer": {"strength", "tsne"},
    "analyse": {"tsne"},
    "LocalGeneration": {"max_new_tokens", "temperature", "top_p"},
    "ServerGeneration": {"max_new_tokens", "temperature", "top_p", "timeout", "api_key_env"},
}
"""Those that CHANGELOG.md announces."""
UPGRADES = {"+experiment=explain": ["embedding=roles"], "+experiment=outcomes": ["embedding=roles"]}
"""What CHANGELOG.md says to add to a command, for the result that it gave."""


def upgraded(command):
    return [*command, *(step for word in command for step in UPGRADES.get(word, []))]


def commit_of(archive):
    return archive.name.partition(".")[0]


def runs_in(archive):
    with tarfile.open(archive) as files:
        return json.load(files.extractfile("./contract.json"))["runs"]


RUNS = pytest.mark.parametrize(
    ("archive", "name"),
    [
        pytest.param(archive, name, id=f"{commit_of(archive)}-{name}")
        for archive in ARCHIVES
        for name in runs_in(archive)
    ],
)


@pytest.fixture(params=ARCHIVES, ids=commit_of)
def archive(request):
    return request.param


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    return cache(lambda archive: unpack(archive, tmp_path_factory.mktemp("release")))


@pytest.fixture
def user(archive, unpacked, tmp_path, monkeypatch):
    """The working folder of someone who used the release."""
    thaw(shutil.copytree(unpacked(archive), tmp_path, dirs_exist_ok=True))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "extending")
    monkeypatch.delitem(sys.modules, "my_parts", raising=False)
    return Project(tmp_path, tmp_path / "model", tmp_path / "traces.jsonl")


def contract(part):
    return json.loads(Path("contract.json").read_text())[part]


def stored_states(name):
    return pd.read_parquet(f"runs/{name}/steps.parquet")["state"].tolist()


def changed_configs(conf):
    """The released options that are not today's, byte for byte, with those built on them."""

    def is_changed(file):
        today = CONF / file.relative_to(conf)
        return file.exists() and not (today.exists() and today.read_bytes() == file.read_bytes())

    files = (file for file in sorted(conf.glob("*/*.yaml")) if file.stem != "base")
    return [file for file in files if is_changed(file) or is_changed(file.with_stem("base"))]


def with_todays_defaults(copied, packaged):
    keys = NEW_DEFAULTS.get(type(packaged).__name__, ())
    return copied and replace(copied, **{key: getattr(packaged, key) for key in keys})


def leaves(config, prefix=""):
    for key, value in config.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"


@RUNS
def test_a_stored_run_opens_whole_labels_alike_and_saves_again(user, name):
    folder = Path("runs", name)
    run, manifest = cs.load_run(folder), json.loads((folder / "run.json").read_text())
    assert (run.name, run.verdict) == (manifest["name"], manifest["verdict"])
    assert run.settings == manifest["settings"]
    assert run.metrics == json.loads((folder / "metrics.json").read_text())
    assert list(run.tables) == manifest["tables"]
    assert len(run.embeddings) == len(run.steps) == run.metrics["n_steps"]
    rows = map(json.loads, (folder / "traces.jsonl").read_text().splitlines())
    for trace, row in zip(run.traces, rows, strict=True):
        held = json.loads(json.dumps(asdict(trace) | trace.extra))
        assert held.items() >= row.items()

    if name == "custom":  # a run's own code is used only once the user has imported it
        import my_parts  # noqa: F401
    assert run.label(run.traces, cache_dir="cold")["state"].tolist() == stored_states(name)
    run.save("copy", figures=name in DRAWN)
    pd.testing.assert_frame_equal(cs.load_run("copy").steps, run.steps)


def test_a_stored_cache_is_never_read_but_is_counted_and_cleared(user, capsys):
    stored = {file: file.stat().st_size for file in user.cache.rglob("*.npz")}
    assert {file.parts[-3] for file in stored} >= {"traces", "readings"}
    assert sum(Cache(user.cache).sizes().values()) == sum(stored.values())
    for name, kind in [("paper", "readings"), ("generated", "traces")]:
        with pytest.raises(SystemExit):
            user.call(*contract("runs")[name], "cache_only=true", f"hydra.run.dir={name}")
        assert re.search(rf"(\d+) of \1 {kind} are not in the cache", capsys.readouterr().err)
    user.call("cache", "clear", "--cache-dir", user.cache)
    assert not any(file.exists() for file in stored)


@RUNS
def test_the_same_command_gives_the_same_run(user, name):
    command = [*upgraded(contract("runs")[name]), "keep_vectors=true"]
    user.call(*command, "tracking.mode=deferred", "hydra.run.dir=again")
    old, new = cs.load_run(f"runs/{name}"), cs.load_run("again")
    assert new.steps["state"].tolist() == stored_states(name)
    assert [t.response for t in new.traces] == [t.response for t in old.traces]
    # The model runs again, and float32 rounds a small eigenvalue by a share of the largest.
    rounding = 1e-5 + 1e-6 * np.abs(old.embeddings).max()
    np.testing.assert_allclose(new.embeddings, old.embeddings, rtol=1e-5, atol=rounding)
    lost = old.metrics.keys() - new.metrics.keys() - new.omitted.keys()
    # A control or an interval goes with its value, and an interval also if it has no width.
    lost -= {f"control_{metric}" for metric in new.omitted}
    assert not {metric for metric in lost if not metric.endswith(("_low", "_high"))}
    for metric in ("silhouette", "clock_kappa"):
        assert old.metrics.get(metric) == pytest.approx(new.metrics.get(metric), abs=1e-6)
    assert old.fitted.keys() <= new.fitted.keys()
    assert set(leaves(old.settings)) <= set(leaves(new.settings))
    assert set(old.steps) <= set(new.steps)
    assert manual.undocumented(new.tables | {"steps": new.steps}) == []
    for table in old.tables.keys() - WITHHELD.get(name, set()):
        assert set(old.tables[table]) <= set(new.tables[table])


def test_a_model_still_writes_the_stored_traces(user):
    user.call(*contract("runs")["generated"], "cache_dir=cold", "hydra.run.dir=again")
    old, new = cs.load_run("runs/generated"), cs.load_run("again")
    assert [t.token_ids for t in new.traces] == [t.token_ids for t in old.traces]


def test_stored_names_are_kept_and_can_be_added_to(user):
    assert cs.load_run("runs/named").states["name"].tolist() == ["Setup", "", "Closing"]
    with Path("runs/named/names.yaml").open("a") as file:
        file.write("1: Work\n")
    user.call("name", "runs/named")
    states = cs.load_run("runs/named").states
    assert states["name"].tolist() == ["Setup", "Work", "Closing"]
    assert states["description"][2] == "Ends."


def test_a_stored_folder_can_be_saved_over(user):
    cs.load_run("runs/roles").save("runs/paper", figures=False)
    assert cs.load_run("runs/paper").steps["state"].tolist() == stored_states("roles")


def test_the_stored_mlflow_runs_are_found_compared_and_added_to(user):
    before = {run.info.run_id for run in user.logged()}
    user.call("compare", "--experiment", "cotstates", "-o", "compared", "--metric", "clock_kappa")
    compared = pd.read_csv("compared/runs.csv")
    assert set(compared["run_id"]) == before
    tracked = [run for run in contract("runs").values() if "tracking.mode=deferred" not in run]
    assert len(before) == len(tracked)
    paper = cs.load_run("runs/paper").metrics["clock_kappa"]
    assert np.isclose(compared["clock_kappa"], paper).any()
    user.call("log", "runs/paper", "runs/deferred")
    kinds = [run.data.tags["cotstates.kind"] for run in user.logged()]
    assert kinds.count("analysis") == len(before) + 1


def test_copies_of_the_released_configs_still_work(user):
    """Each one under a name of the user's own, as the manual advises, and each key by itself."""
    conf = user.folder / "released_conf"
    search = f"hydra.searchpath=['file://{conf}']"
    for file in changed_configs(conf):
        group, option = file.parent.name, f"{file.parent.name}={file.stem}"
        file.with_stem(f"my_{file.stem}").write_bytes(file.read_bytes())
        plus, needs = "+" * (group in ("experiment", "cluster")), NEEDS.get(option, [])
        packaged = settings(*upgraded([plus + option]), "dataset.path=rows.jsonl", *needs)
        copied = settings(
            search, f"{plus}{group}=my_{file.stem}", "dataset.path=rows.jsonl", *needs
        )
        assert copied.generation.sampling() == packaged.generation.sampling()
        assert with_todays_defaults(copied.generation, packaged.generation) == packaged.generation
        made = with_todays_defaults(copied.method.intervention, packaged.method.intervention)
        assert replace(copied.method, intervention=made) == packaged.method

    released = yaml.safe_load((conf / "config.yaml").read_text())
    for callback in released["hydra"]["callbacks"].values():
        assert hydra.utils.get_class(callback["_target_"])


def test_a_copy_of_the_whole_released_conf_still_works(user):
    conf = str(user.folder / "released_conf")
    user.call("--config-path", conf, *contract("runs")["paper"], "hydra.run.dir=again")
    assert cs.load_run("again").steps["state"].tolist() == stored_states("paper")


def test_every_released_key_can_still_be_set(user):
    def keys(initialise, option):
        with initialise:
            return set(leaves(OmegaConf.to_container(hydra.compose("config", option))))

    conf = user.folder / "released_conf"
    for file in [conf / "embedding/spectral.yaml", *changed_configs(conf)]:
        if file.parent.name not in ("experiment", "cluster"):
            option = [f"{file.parent.name}={file.stem}"]
            old = keys(hydra.initialize_config_dir(str(conf), version_base="1.3"), option)
            new = keys(hydra.initialize_config_module("cotstates.conf", version_base="1.3"), option)
            assert old <= new, option


def test_public_names_keep_their_arguments(user):
    today = use_release.public_surface()
    for name, released in contract("api").items():
        assert name in today
        if released is None:
            continue
        for key, (kind, default) in released.items():
            assert today[name][key][0] == kind, (name, key)
            assert today[name][key][1] == default or key in NEW_DEFAULTS.get(name, ()), (name, key)
        positional = [key for key, (kind, _) in released.items() if kind.startswith("POSITIONAL")]
        assert list(today[name])[: len(positional)] == positional, name
        added = [default for key, (_, default) in today[name].items() if key not in released]
        assert "required" not in added, name


def test_commands_keep_their_options(user, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["cotstates"])
    for command, options in contract("commands").items():
        with patch.dict(os.environ):
            assert set(options) <= set(use_release.options_of(command)), command


def test_the_scripts_of_the_api_and_extending_pages_run(user, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(user.folder / "default_cache"))
    script = Path("api_page.py").read_text().replace(READER, str(user.model))
    exec(script, names := {})
    assert names["run"].steps["state"].tolist() == stored_states("paper")
    assert names["run"].states["name"][0] == "Setup"

    import my_parts

    reader = cs.Model(name=str(user.model), dtype="float32")
    parts = {"embedding": my_parts.Drift(layer=0.6), "clustering": my_parts.Ward()}
    run = cs.analyse("traces.jsonl", model=reader, cache_dir="cold", tsne=False, **parts)
    assert run.steps["state"].tolist() == stored_states("custom")


def test_a_stored_folder_is_run_over_and_loses_a_deleted_name_but_no_users_file(user):
    Path("runs/named/names.yaml").write_text("0: Setup\n")
    user.call("name", "runs/named")
    assert cs.load_run("runs/named").states["name"].tolist() == ["Setup", "", ""]
    Path("runs/roles/tables/mine.parquet").write_text("mine")
    user.call(*contract("runs")["deferred"], "hydra.run.dir=runs/roles")
    assert cs.load_run("runs/roles").steps["state"].tolist() == stored_states("deferred")
    assert Path("runs/roles/tables/mine.parquet").read_text() == "mine"

"""The stored runs of earlier releases open in today's form, and stay so when they are saved."""

import json
from dataclasses import replace

import pandas as pd
import pytest

import cotstates as cs
from cotstates.store.migrations import migrate, migrate_params
from tests.releases.freeze import thaw, unpack
from tests.releases.test_releases import ARCHIVES, commit_of
from tests.report.analyses import made_up


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each release's folder of runs, by its commit."""
    folders = {commit_of(a): unpack(a, tmp_path_factory.mktemp("user")) for a in ARCHIVES}
    return {commit: thaw(folder) / "runs" for commit, folder in folders.items()}


def test_a_run_of_today_is_left_as_it_is():
    run = made_up()
    migrated = migrate(run)
    assert migrated.outdated == set()
    assert [(w, w.source) for w in migrated.warnings] == [(w, w.source) for w in run.warnings]
    for name, table in run.tables.items():
        pd.testing.assert_frame_equal(migrated.tables[name], table)


def test_every_stored_value_is_kept_and_every_warning_gets_a_source(runs):
    folders = [folder for release in runs.values() for folder in release.iterdir()]
    assert len(folders) == 20
    for folder in folders:
        run = cs.load_run(folder)
        assert run.warnings == json.loads((folder / "run.json").read_text())["warnings"]
        assert all(warning.source for warning in run.warnings)
        assert run.states["token_share"].sum() == pytest.approx(1)
        for name, table in run.tables.items():
            stored = pd.read_parquet(folder / f"tables/{name}.parquet")
            pd.testing.assert_frame_equal(table[stored.columns], stored)


@pytest.mark.parametrize(
    ("commit", "name", "outdated"),
    [
        ("69bde70", "paper", {"contrasts", "group_p"}),
        ("01383ed", "generated", {"profile", "pooled_grades"}),
        ("01383ed", "branch", {"continuations"}),
    ],
)
def test_what_is_outdated_stays_so_in_a_saved_copy(runs, tmp_path, commit, name, outdated):
    run = cs.load_run(runs[commit] / name)
    assert run.outdated >= outdated
    run.save(tmp_path, figures=False)
    assert cs.load_run(tmp_path).outdated == run.outdated
    assert run.refit(cs.KMeans(k_clu=2)).outdated == set()


def test_a_name_that_was_stored_over_a_label_can_be_taken_back(runs, tmp_path):
    run = cs.load_run(runs["69bde70"] / "probe")
    labels = run.states["name"].tolist()
    covered = run.states.assign(name=["Mine", *labels[1:]])
    replace(run, tables={**run.tables, "states": covered}).save(tmp_path, figures=False)
    assert cs.load_run(tmp_path).with_names({0: ""}).states["name"].tolist() == labels


def test_keys_that_came_later_make_no_difference_between_runs():
    old = {"generation.temperature": "0.0"}
    new = {"generation.temperature": "auto", "risk": "False", "intervention": "none"}
    assert migrate_params(old) == migrate_params(new | {"model.int8": "False"})
    assert migrate_params(old) != migrate_params(new | {"risk": "True"})

"""`cotstates log`, and what a job leaves for it."""

import errno
import io
import json
import os
import shlex
import shutil
from dataclasses import replace
from unittest.mock import patch

import mlflow
import pandas as pd
import pytest
from PIL import Image

import cotstates as cs
from cotstates.cli import job
from cotstates.report import figures, page
from cotstates.store.metadata import UNFINISHED, RunMetadata
from tests.cli.test_config import settings
from tests.faults import before_each_change, contents
from tests.project import free_port

pytestmark = pytest.mark.slow

DEFERRED = "tracking.mode=deferred"
NOTE = "mlflow.note.content"


@pytest.fixture(scope="module")
def analysis(tiny_settings, trace_file):
    return cs.analyse(trace_file, **tiny_settings)


@pytest.fixture
def user(project, analysis, empty_database, monkeypatch):
    """The analysis and the drawing are done once and reused; all the logging is real."""

    def draw(run, formats):
        Image.new("RGB", (1200, 900), "teal").save(png := io.BytesIO(), "png")
        drawn = {"png": png.getvalue(), "pdf": b"%PDF %%EOF"}
        return {f"transitions.{kind}": drawn[kind] for kind in formats}

    monkeypatch.setattr(job, "run_pipeline", lambda *_, **__: analysis)
    monkeypatch.setattr(job, "print_run", lambda *_, **__: None)
    monkeypatch.setattr(figures, "render_figures", draw)
    monkeypatch.setattr(page, "render_page", lambda *_: "<html></html>")
    project.folder /= "project"
    project.folder.mkdir()
    shutil.copy(empty_database, project.folder)
    return project


@pytest.fixture
def say(user, capsys):
    """Runs a command, and returns what it printed."""

    def say(*arguments):
        capsys.readouterr()
        user.call(*arguments)
        return capsys.readouterr().out

    return say


@pytest.fixture
def run(user, say):
    return lambda *more: say(*user.on_traces, "figures=true", "hydra.run.dir=run", *more)


def rename(user, say, *options):
    (user.folder / "names.yaml").write_text("0: Setup")
    return say("name", "run", "names.yaml", *options)


def printed_command(text):
    return shlex.split(text.partition("cotstates log")[2].splitlines()[0])


def files_of(user, run, folder=None):
    return {file.path for file in user.client().list_artifacts(run.info.run_id, folder)}


def test_artifacts_are_laid_out_for_the_ui(user, run, tmp_path):
    run()
    (logged,) = user.logged()
    user.client().download_artifacts(logged.info.run_id, "", str(tmp_path))
    assert (tmp_path / "transitions.png").exists()
    assert [Image.open(file).width for file in tmp_path.glob("images/*.webp")] == [480]
    shown, exact = (pd.read_csv(tmp_path / f / "transitions.csv") for f in (".", "tables"))
    pd.testing.assert_frame_equal(exact, pd.read_csv(user.folder / "run/transitions.csv"))
    pd.testing.assert_frame_equal(shown, exact, rtol=1e-3, atol=0, check_dtype=False)
    longest = [max(len(str(x)) for x in table.to_numpy().flat) for table in (shown, exact)]
    assert longest[0] <= 7 < longest[1]


def test_an_update_sends_what_is_new_and_keeps_what_the_user_did(user, run, say):
    run()
    (before,), client = user.logged(), user.client()
    assert before.data.tags[NOTE]
    client.set_tag(before.info.run_id, NOTE, "My own words")
    client.update_run(before.info.run_id, name="My name")
    assert say("log", "run").startswith("Already logged")
    for options in ([], ["--pdf"]):
        rename(user, say, *options)
        assert say("log", "run").startswith("Logged:")
        assert say("log", "run").startswith("Already logged")
    (after,) = user.logged()
    assert "figures/transitions.pdf" in files_of(user, after, "figures")
    assert len(files_of(user, after, "images")) == 2
    assert (after.data.tags[NOTE], after.info.run_name) == ("My own words", "My name")
    assert (after.info.start_time, after.info.end_time) == (
        before.info.start_time,
        before.info.end_time,
    )
    assert len(client.get_metric_history(after.info.run_id, "n_steps")) == 1


def test_the_figures_of_deleted_names_leave_the_folder_and_mlflow(user, run, say, monkeypatch):
    def draw(named, formats, plain=figures.render_figures):
        drawn = plain(named, formats)
        return drawn | (
            {"profile.png": drawn["transitions.png"]} if all(named.states["name"]) else {}
        )

    def profiles():
        (logged,) = user.logged()
        names = [n for top in (None, "figures", "images") for n in files_of(user, logged, top)]
        return len(
            [*user.folder.glob("run/figures/profile.*"), *(n for n in names if "profile" in n)]
        )

    monkeypatch.setattr(figures, "render_figures", draw)
    run()
    (own := user.folder / "profile.txt").write_text("mine")
    user.client().log_artifact(user.logged()[0].info.run_id, str(own))
    for names, expected in [("".join(f"{n}: Part {n}\n" for n in range(5)), 6), ("0: Part 0", 1)]:
        (user.folder / "run/names.yaml").write_text(names)
        say("name", "run")
        say("log", "run")
        assert profiles() == expected


def test_what_refit_and_python_saved_is_logged_once_and_compared(user, run, say, analysis):
    run()
    say("refit", "run", "--k", "2,3", "--no-figures", "-o", "more")
    assert say("log", "more").count("Logged:") == 2
    analysis.refit(cs.KMeans(k_clu=4)).save(saved := user.folder / "saved", figures=False)
    assert say("log", "saved").startswith("Logged:")
    cs.load_run(saved).with_names({0: "Setup"}).save(saved, figures=False)
    assert say("log", "saved").startswith("Logged:")
    assert say("log", ".").count("Already logged") == 4  # and none of the copies in mlruns/
    logged = user.logged()
    assert [each.data.params["clustering.k_clu"] for each in logged] == ["5", "2", "3", "4"]
    assert {each.info.status for each in logged} == {"FINISHED"}
    compared = " ".join(say("compare", "--experiment", "cotstates", "--no-figures").split())
    assert "4 runs over clustering.k_clu " in compared


def test_a_deleted_run_stays_deleted(user, run, say):
    run()
    user.client().delete_run(run_id := user.logged()[0].info.run_id)
    rename(user, say)
    assert f"mlflow runs restore --run-id {run_id}" in say("log", "run")
    assert user.logged() == []


@pytest.mark.parametrize(("mode", "status"), [("live", "FINISHED"), ("deferred", "FAILED")])
def test_a_failed_upload_spoils_no_finished_run_and_is_made_good(user, run, say, mode, status):
    run(f"tracking.mode={mode}")
    rename(user, say)
    with (
        patch.object(mlflow.MlflowClient, "log_artifact", side_effect=OSError("no room")),
        pytest.raises(SystemExit, match=r"no room\nTry again with: cotstates log"),
    ):
        say("log", "run")
    assert [logged.info.status for logged in user.logged()] == [status]
    assert say("log", "run").startswith("Logged:")
    (logged,) = user.logged()
    assert (logged.info.status, "cotstates.error" in logged.data.tags) == ("FINISHED", False)
    assert "no room" not in logged.data.tags[NOTE]


def test_damaged_folders_are_named_and_the_others_are_logged(user, run, say):
    run(DEFERRED)
    damage = {
        "figures/transitions.png": lambda content: content[:200],
        "report.html": lambda content: content[:5],
        "metrics.json": lambda content: content.replace(b'"n_traces": 24', b'"n_traces": 25'),
        "tables/transitions.parquet": lambda content: content[:-9],
        "tracking.json": lambda content: content.replace(b'"key": "', b'"key": "\' or \''),
    }
    for n, (name, spoil) in enumerate(damage.items()):
        file = shutil.copytree(user.folder / "run", user.folder / str(n)) / name
        file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(SystemExit) as refusal:
        say("log", ".")
    assert [name for name in damage if name not in str(refusal.value)] == []
    assert [logged.data.metrics["n_traces"] for logged in user.logged()] == [24]


def test_a_read_only_folder_is_logged(user, run, say):
    def refuse():
        raise PermissionError(errno.EACCES, "Permission denied")

    run(DEFERRED)
    before = contents(folder := user.folder / "run")
    shutil.rmtree(folder / ".cotstates")
    with before_each_change(folder, refuse):  # the superuser may write anywhere
        assert say("log", "run").startswith("Logged:")
        assert say("log", "run").startswith("Already logged")
    assert (contents(folder), (folder / ".cotstates").exists()) == (before, False)


@pytest.mark.parametrize("as_released", [False, True])
def test_a_run_goes_to_its_own_address_and_experiment(user, run, say, as_released):
    (user.folder / "mlflow.db").rename(user.folder / "our team.db")
    command = printed_command(
        run(DEFERRED, "tracking.uri='sqlite:///our team.db'", "tracking.experiment=mine")
    )
    uri = f"sqlite:///{user.folder}/our team.db"
    assert command[1:] == ["--uri", uri]
    if as_released:
        (user.folder / "run/.cotstates/address.json").unlink()
    assert say("log", "run").startswith("Logged:")
    assert say("log", *command).startswith("Already logged")
    assert printed_command(rename(user, say))[1:] == command[1:]
    (logged,) = user.logged(uri)
    assert user.client(uri).get_experiment(logged.info.experiment_id).name == "mine"
    assert not (user.folder / "mlflow.db").exists()


def test_a_run_logged_to_another_experiment_is_found_there(user, run, say):
    run(DEFERRED)
    metadata = RunMetadata.load(user.folder / "run")
    say("log", "run", "--experiment", "other")
    say("log", *printed_command(rename(user, say)))
    (logged,) = user.logged()
    assert (logged.info.start_time, logged.info.end_time) == (
        metadata.start_time,
        metadata.end_time,
    )


def test_a_folder_cannot_choose_who_gets_the_users_token(run, say):
    run(DEFERRED, f"tracking.uri=http://127.0.0.1:{free_port()}")
    with (
        patch.dict(os.environ, MLFLOW_TRACKING_TOKEN="mine"),
        patch.object(mlflow, "MlflowClient", side_effect=AssertionError("it was contacted")),
        pytest.raises(SystemExit, match="name it with --uri"),
    ):
        say("log", "run")


def test_a_moved_project_goes_on(user, run, say):
    run()
    old, user.folder = user.folder, user.folder.rename(user.folder.with_name("moved"))
    assert say("log", "run").startswith("Already logged")
    run("hydra.run.dir=second", "seed=1")
    assert "Left out" not in say("compare", "--experiment", "cotstates", "--no-figures")
    assert not old.exists()

    shutil.rmtree(user.folder / "mlruns" / (first := user.logged()[0].info.run_id))
    assert first in say("compare", "--experiment", "cotstates", "--no-figures").split("Left out")[1]
    assert say("log", "run").startswith("Logged:")


def test_an_old_file_store_is_left_alone(user, run):
    (old := user.folder / "mlruns/0").mkdir(parents=True)
    (old / "meta.yaml").write_text("name: Default")
    assert f"mlflow ui --backend-store-uri sqlite:///{user.folder}/mlflow.db" in run()
    assert "report.html" in files_of(user, *user.logged())
    assert contents(old.parent) == {"0/meta.yaml": b"name: Default"}


def test_a_deferred_sweeps_failures_reach_mlflow_with_their_causes(user, say, analysis):
    def analyse(pipeline_job):
        if pipeline_job.method.seed == 1:
            raise KeyError("a" * 6000 + " the end")
        return analysis

    (user.folder / "sweep/3").mkdir(parents=True)
    (user.folder / "sweep/3/states.csv").write_text("mine")
    with patch.object(job, "run_pipeline", analyse), pytest.raises(SystemExit):
        say("-m", *user.on_traces, DEFERRED, "hydra.sweep.dir=sweep", "seed=0,1,-1,2")
    assert say("log", "sweep").count("Logged as failed") == 3
    assert say("log", "sweep").count("Already logged") == 4
    whole, crashed, invalid, refused = logged = user.logged()
    assert [r.info.status for r in logged] == ["FINISHED", "FAILED", "FAILED", "FAILED"]
    assert [r.data.params["seed"] for r in logged] == ["0", "1", "-1", "2"]
    assert crashed.data.tags["cotstates.sweep"] == whole.data.tags["cotstates.sweep"]
    assert invalid.data.tags["cotstates.error"].startswith("seed must be")
    assert "states.csv" in refused.data.tags[NOTE]
    text = mlflow.artifacts.load_text(f"{crashed.info.artifact_uri}/error.txt")
    assert (text.startswith("Traceback"), text.endswith("the end'\n")) == (True, True)


def test_a_job_logged_while_it_runs_is_completed_later(user, run, say, analysis):
    def analyse(*_, **__):
        shutil.copytree(user.folder / "run", user.folder / "meanwhile")
        return analysis

    with patch.object(job, "run_pipeline", analyse):
        run(DEFERRED)
    assert say("log", "meanwhile").startswith("Logged as running")
    assert say("log", "run").startswith("Logged:")
    assert [logged.info.status for logged in user.logged()] == ["FINISHED"]
    assert not (user.folder / "run" / UNFINISHED).exists()


def test_a_mistyped_objective_fails_before_the_work(user, say):
    with (
        patch.object(job, "run_pipeline", side_effect=AssertionError("the work began")),
        pytest.raises(SystemExit, match="Did you mean silhouette"),
    ):
        say("-m", *user.on_traces, "objective=silhuette", "seed=0,1")
    assert [logged.info.status for logged in user.logged()] == ["FAILED"] * 2


def test_an_objective_that_the_run_lacks_fails_it_in_mlflow_too(user, run, say):
    with pytest.raises(SystemExit):
        run("objective=step_share/nothing")
    assert say("log", "run").startswith("Already logged")
    (logged,) = user.logged()
    assert (logged.info.status, logged.data.metrics["n_traces"]) == ("FAILED", 24)


def test_every_metric_may_be_the_objective(user, run):
    run(DEFERRED)
    options = settings().options
    for name in json.loads((user.folder / "run/metrics.json").read_text()):
        assert replace(options, objective=name).objective == name

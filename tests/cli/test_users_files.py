"""Every command, and `save`, in a folder full of the user's files and on a disk that fails."""

import json
import os
import shutil
from dataclasses import replace
from functools import partial
from itertools import count
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import pytest
from hydra.core.hydra_config import HydraConfig

import cotstates as cs
from cotstates.cli import app, job
from cotstates.cli.commands import compare, label
from cotstates.report import figures, page
from cotstates.store import tracking
from cotstates.store.run_folder import check_writable
from tests.faults import FullDisk, before_each_change, contents, fill
from tests.project import Project

DEFERRED = "tracking.mode=deferred"
STRANGERS = ("notes.txt", "figures/mine.png", "tables/mine.parquet", ".hydra/mine.yaml")
COMMANDS = ("run", "sweep", "save", "name", "label", "compare")


@pytest.fixture(scope="module")
def home(tmp_path_factory, tiny_model, trace_file):
    """A project with the logged runs `old` and `new`, whose states differ."""
    project = Project(tmp_path_factory.mktemp("home"), tiny_model, trace_file)
    for name, k in [("old", 3), ("new", 4)]:
        project.call(*project.on_traces, f"hydra.run.dir={name}", f"clustering.k_clu={k}")
    return project


@pytest.fixture
def quick(home, monkeypatch):
    """The analysis and the drawing are done once and reused; all the writing is real."""
    new = cs.load_run(home.folder / "new")
    always = ("states", "transitions", "rollouts", "traces")
    new = replace(new, tables={name: new.tables[name] for name in always})
    monkeypatch.setattr(job, "run_pipeline", lambda *_, **__: new)
    monkeypatch.setattr(job, "print_run", lambda *_, **__: None)
    monkeypatch.setattr(label, "label_traces", lambda run, *_, **__: run.steps)
    monkeypatch.setattr(figures, "render_figures", lambda run, _: {"sankey.png": names(run)})
    monkeypatch.setattr(page, "render_page", lambda run, _: names(run).decode())
    return new


def names(run):
    return repr(run.states["name"].tolist()).encode()


@pytest.fixture
def commands(home, quick, tmp_path, monkeypatch):
    """Each takes a folder, and whether to write the second of two different results."""
    (tmp_path / "0.yaml").write_text("0: First")
    (tmp_path / "1.yaml").write_text("0: Second")
    compared = {"comparison.md": b"", "runs.csv": b"", "metrics.csv": b"", "figures/a.png": b""}

    def comparison(runs, metrics, **_):
        return MagicMock(files=lambda _: dict.fromkeys([*compared, *metrics], metrics[0].encode()))

    logged = SimpleNamespace(experiment="e", is_finished=True, tags={}, run_id="1")
    monkeypatch.setattr(
        tracking, "TrackingStore", lambda *_, **__: MagicMock(analyses=lambda: [logged])
    )
    monkeypatch.setattr(compare, "_fetch", lambda *_: None)
    monkeypatch.setattr(compare, "compare_runs", comparison)
    settings = label.compose_dataset(["dataset=traces"], [str(home.trace_file)])
    monkeypatch.setattr(label, "compose_dataset", lambda _, files: replace(settings, path=files[0]))
    run = [*home.on_traces, DEFERRED, "figures=true"]
    sources = [home.folder / "old", home.folder / "new"]
    analyses = [cs.load_run(sources[0]), quick]
    return {
        "run": lambda to, i: home.call(*run, f"hydra.run.dir={to}", f"seed={i}"),
        "sweep": lambda to, i: home.call("-m", *run, f"hydra.sweep.dir={to}", f"seed={i}"),
        "save": lambda to, i: analyses[i].save(to),
        "name": lambda to, i: home.call("name", to, tmp_path / f"{i}.yaml"),
        "label": lambda to, i: home.call("label", sources[i], home.trace_file, "-o", to),
        "compare": lambda to, i: home.call(
            "compare", "--experiment", "e", "--metric", f"table{i}.csv", "-o", to
        ),
    }


def attempt(action, capsys):
    """What the user is told of a failure; None if there is none."""
    capsys.readouterr()
    try:
        action()
    except (SystemExit, cs.CotstatesError, app.JobFailed) as error:
        message = f"{error}\n{capsys.readouterr().err}"
        assert "Traceback" not in message
        return message
    return None


def start(command, home, folder):
    return shutil.copytree(home.folder / "old", folder) if command == "name" else folder


def lasting(files):
    return {
        name: files[name] for name in files if not name.endswith(("cotstates.log", "error.txt"))
    }


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_a_folder_full_of_files_with_our_names_is_left_as_it_is(
    command, commands, home, tmp_path, capsys
):
    ours = start(command, home, tmp_path / "ours")
    before = contents(ours)
    commands[command](ours, 0)
    written = [name for name, content in contents(ours).items() if before.get(name) != content]
    assert len(written) > 1
    groups = [written]
    if command == "sweep":
        groups += [[name for name in written if name.startswith("0/")], ["multirun.yaml"]]
    elif command == "run":
        groups += [[".hydra/config.yaml"], ["cotstates.log"], ["figures/sankey.png"], ["run.json"]]
    else:
        groups += [[name] for name in written]
    for n, group in enumerate(groups):
        folder = start(command, home, tmp_path / str(n))
        theirs = fill(folder, [*group, *STRANGERS, "error.txt", "names.yaml"])
        before = contents(folder)
        message = attempt(partial(commands[command], folder, 0), capsys)
        assert any(name.removeprefix("0/") in message for name in group)
        assert contents(folder).items() >= theirs.items()
        assert contents(folder) == before or command == "sweep"


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_a_second_result_takes_the_place_of_the_first_and_of_nothing_else(
    command, commands, home, tmp_path
):
    folder, fresh = (start(command, home, tmp_path / name) for name in ("folder", "fresh"))
    others = ["error.txt", "names.yaml", ".log.lock", *["multirun.yaml"] * (command != "sweep")]
    theirs = fill(folder, [*STRANGERS, *others])
    commands[command](folder, 0)
    commands[command](folder, 1)
    commands[command](fresh, 1)
    assert contents(folder).items() >= theirs.items()
    assert contents(folder).keys() == contents(fresh).keys() | theirs.keys()


def job_alone(commands, folder):
    """A run's own part, composed once, since Hydra takes far longer than the writing."""
    seen = []

    def task(composed):
        seen.extend([composed, HydraConfig.instance().cfg])

    with patch.object(app, "task", task):
        commands["run"](folder, 1)

    def again():
        with patch.object(HydraConfig.instance(), "cfg", seen[1]), patch.dict(os.environ):
            app.task(seen[0])

    return again


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "save", "name", "label", "compare"])
def test_a_write_that_fails_at_any_point_changes_nothing(command, commands, home, tmp_path, capsys):
    folder = tmp_path / "folder"
    if command in ("run", "save", "name"):
        shutil.copytree(home.folder / "old", folder)
    else:
        commands[command](folder, 0)
    theirs = fill(folder, STRANGERS)
    before = lasting(contents(folder))
    write = partial(commands[command], folder, 1)
    if command == "run":
        write = job_alone(commands, folder)
    pristine, n_failures = shutil.copytree(folder, tmp_path / "pristine"), 0
    for n in count():
        with before_each_change(folder, disk := FullDisk(n)):
            message = attempt(write, capsys)
        after = contents(folder)
        assert after.items() >= theirs.items()
        if message is not None:
            n_failures += 1
            assert "No space left on device" in message
            assert lasting(after) == before
            continue
        assert lasting(after) != before
        assert command in ("label", "compare") or cs.load_run(folder)
        if not disk.struck:
            break
        shutil.rmtree(folder)  # a library tried again, or the step was not needed
        shutil.copytree(pristine, folder)
    assert n_failures > 10


def test_a_sweep_whose_own_writes_fail_starts_no_job(commands, tmp_path, capsys):
    theirs = fill(folder := tmp_path / "folder", STRANGERS)
    for n in (1, 4, 8):
        with before_each_change(folder, FullDisk(n, for_good=True)):
            assert "No space left" in attempt(partial(commands["sweep"], folder, 0), capsys)
        assert contents(folder) == theirs


def test_a_run_that_is_killed_at_any_point_opens_as_the_old_or_the_new(commands, home, tmp_path):
    folder, found = shutil.copytree(home.folder / "old", tmp_path / "folder"), []
    old, seen, marked = contents(folder), set(), []

    def open_a_copy():
        visible = contents(folder)
        if (state := frozenset(visible.items())) not in seen:
            seen.add(state)
            copy = shutil.copytree(folder, tmp_path / f"killed{len(seen)}")
            found.append(len(cs.load_run(copy).states))
            assert contents(copy) == old
            marked.extend([visible] * ("run.json" in visible))

    with before_each_change(folder, open_a_copy):
        commands["save"](folder, 1)
    assert marked == [old, contents(folder)]  # no other program can take a mixture for a run
    assert (len(found) > 20, set(found), len(cs.load_run(folder).states)) == (True, {3}, 4)


def test_a_run_is_refused_before_the_model_and_never_cuts_its_input(project, home, passes, capsys):
    def run(*more):
        arguments = [*project.on_traces, DEFERRED, "dataset.path=traces.jsonl", "hydra.run.dir=."]
        return attempt(partial(project.call, *arguments, *more), capsys)

    shutil.copy(project.trace_file, project.folder / "traces.jsonl")
    assert "traces.jsonl" in run("dataset.limit=20")
    assert contents(project.folder) == {"traces.jsonl": project.trace_file.read_bytes()}

    shutil.copytree(home.folder / "old", project.folder, dirs_exist_ok=True)
    before = lasting(contents(project.folder))
    assert "its own input" in run("dataset.limit=20")
    assert (lasting(contents(project.folder)), passes["read"]) == (before, 0)
    assert run("clustering.k_clu=2") is None
    assert (project.folder / "traces.jsonl").read_bytes() == before["traces.jsonl"]
    assert "k_clu: 2" in (project.folder / ".hydra/config.yaml").read_text()


def test_the_early_check_knows_every_table(home, tmp_path):
    for table in cs.load_run(home.folder / "old").tables:
        fill(tmp_path / table, [name := f"tables/{table}.parquet"])
        with pytest.raises(cs.CotstatesError, match=name):
            check_writable(tmp_path / table, formats=())


def test_a_failed_run_keeps_the_old_configs_and_its_error_goes_with_the_next(
    commands, home, tmp_path, capsys
):
    folder = shutil.copytree(home.folder / "old", tmp_path / "folder")
    before = lasting(contents(folder))
    for to in (folder, tmp_path / "fresh"):
        assert "seed must be" in attempt(partial(commands["run"], to, -1), capsys)
        assert "seed must be" in (to / "error.txt").read_text()
    assert lasting(contents(folder)) == before
    assert "seed=-1" in (tmp_path / "fresh/.hydra/overrides.yaml").read_text()
    commands["run"](folder, 0)
    assert not (folder / "error.txt").exists()


def test_label_never_replaces_its_input(commands, home, tmp_path, capsys):
    commands["label"](tmp_path, 0)
    label_own = partial(home.call, "label", "old", tmp_path / "traces.csv", "-o", tmp_path)
    assert "own input" in attempt(label_own, capsys)


@pytest.mark.parametrize("command", ["run", "save", "label", "compare"])
def test_a_read_only_folder_is_named(command, commands, tmp_path, capsys):
    def refuse():
        raise PermissionError(13, "Permission denied")

    (folder := tmp_path / "folder").mkdir()
    # The superuser may write anywhere, so the refusal is played.
    probe = patch("cotstates.store.output.TemporaryFile", lambda dir: refuse())
    with before_each_change(folder, refuse), probe:
        message = attempt(partial(commands[command], folder, 0), capsys)
    assert f"Cannot write {folder}: Permission denied" in message


def test_only_the_runs_own_files_go_to_mlflow(home, tmp_path):
    folder = shutil.copytree(home.folder / "old", tmp_path / "folder")
    theirs = fill(folder, [*STRANGERS, ".log.lock"])
    metadata = json.loads((folder / "tracking.json").read_text()) | {"key": "another"}
    (folder / "tracking.json").write_text(json.dumps(metadata))
    home.call("log", folder)
    (run,) = [run for run in home.logged() if run.data.tags["cotstates.key"] == "another"]
    logged = home.client().download_artifacts(run.info.run_id, "", str(tmp_path / ""))
    assert not contents(tmp_path).keys() & theirs.keys()
    assert len(cs.load_run(logged).states) == 3
    assert contents(folder).items() >= theirs.items()


def edit_manifest(**changes):
    def edit(folder):
        manifest = json.loads((folder / "run.json").read_text())
        (folder / "run.json").write_text(json.dumps(manifest | changes))

    return edit


def overwrite(name, text):
    return lambda folder: (folder / name).write_text(text)


def keep_one_trace(folder):
    (folder / "traces.jsonl").write_text((folder / "traces.jsonl").read_text().partition("\n")[0])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (edit_manifest(format=2), "later cotstates"),
        (edit_manifest(settings=None), "run.json"),
        (edit_manifest(tables=[]), "lacks the tables"),
        (overwrite("run.json", "{"), "run.json"),
        (overwrite("run.json", "[]"), "run.json"),
        (overwrite("metrics.json", "[1]"), "metrics.json"),
        (overwrite("fitted.npz", ""), "fitted.npz"),
        (overwrite("embeddings.npy", "x"), "embeddings.npy"),
        (lambda folder: (folder / "tables/states.parquet").unlink(), "states.parquet"),
        (keep_one_trace, "traces.jsonl"),
    ],
)
def test_a_damaged_or_newer_run_is_explained(damage, cause, commands, home, tmp_path, capsys):
    damage(folder := shutil.copytree(home.folder / "old", tmp_path / "folder"))
    for arguments in (["log", folder], ["name", folder], ["label", folder, home.trace_file]):
        assert cause in attempt(partial(home.call, *arguments), capsys)


@pytest.mark.parametrize("part", ["model", "segmentation", "embedding", "fitted"])
def test_label_explains_parts_that_it_does_not_know(part, home, tmp_path, capsys):
    folder = shutil.copytree(home.folder / "old", tmp_path / "folder")
    run = cs.load_run(folder)
    if part == "fitted":
        replace(run, fitted={}).save(tmp_path / "empty", figures=False)
        shutil.copy(tmp_path / "empty/fitted.npz", folder)
    else:
        edit_manifest(settings=run.settings | {part: run.settings[part] | {"new": 1}})(folder)
    call = partial(home.call, "label", folder, home.trace_file, "--cache-dir", home.cache)
    assert "from a later" in attempt(call, capsys)

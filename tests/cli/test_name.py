import json
import re
import shutil
from dataclasses import replace

import pytest

import cotstates as cs
from cotstates.report import figures, page
from tests.cli.test_explain import TRACES, explain, taxonomy  # noqa: F401 (fixtures)
from tests.store.test_run_folder import labelled


@pytest.fixture(scope="module")
def runs(tiny_settings):
    clusterings = {"three": cs.KMeans(k_clu=3), "four": cs.KMeans(k_clu=4), "labels": cs.Labels()}
    return {
        k: cs.analyse(labelled(), clustering=c, **tiny_settings) for k, c in clusterings.items()
    }


@pytest.fixture
def name(project, runs, monkeypatch):
    """Runs the command on `run`, first writing a file if one is given, and returns the names."""
    monkeypatch.setattr(figures, "render_figures", lambda *_: {})
    runs["three"].save(project.folder / "run")

    def name(*, own=None, other=None, arguments=()):
        if own is not None:
            (project.folder / "run/names.yaml").write_text(own)
        if other is not None:
            (project.folder / "other.yaml").write_text(other)
        project.call("name", "run", *arguments, *["other.yaml"] * (other is not None))
        return cs.load_run(project.folder / "run").states["name"].tolist()

    return name


def test_names_from_another_file_survive_the_template(name, project):
    name()
    assert name(other="0: Setup") == name() == ["Setup", "", ""]
    assert "Setup" in (project.folder / "run/names.yaml").read_text()


def test_only_the_edits_to_names_yaml_are_applied(name):
    assert name(own="0: A\n1: B") == ["A", "B", ""]
    assert name(other="1: Other\n2: C") == name() == ["A", "Other", "C"]
    assert name(own="1: B") == ["", "Other", "C"]
    assert name(own="1: Again") == ["", "Again", "C"]
    assert name(own="") == ["", "", "C"]


def test_names_given_in_python_survive_too(name, project):
    name()
    cs.load_run(project.folder / "run").with_names({2: "End"}).save(project.folder / "run")
    assert name() == ["", "", "End"]


def test_a_deleted_name_falls_back_to_the_label(name, runs, project):
    runs["labels"].save(project.folder / "run")
    first, *rest = own = runs["labels"].states["name"].tolist()
    assert name(own="0: Mine") == ["Mine", *rest]
    assert (first != "", name(own="# none")) == (True, own)


def test_any_clusterings_own_names_and_descriptions_come_back(runs):
    run = runs["three"]
    states = run.states.assign(name=list("abc"), description=list("xyz"))
    settings = run.settings | {"clustering": {"kind": "taxonomy"}}
    run = replace(run, tables=run.tables | {"states": states}, settings=settings)
    covered = run.with_names({0: {"name": "A", "description": "X"}}).with_names({0: "B", 1: "C"})
    found = covered.with_names({0: {"name": "", "description": ""}}).states
    assert (found["name"].tolist(), found["description"].tolist()) == (list("aCc"), list("xyz"))


@pytest.mark.slow
@pytest.mark.parametrize("has_record", [True, False])
def test_names_never_pass_to_other_states(name, runs, project, has_record):
    folder = project.folder / "run"
    name(own="0: Setup")
    if not has_record:  # as the first release left it
        shutil.rmtree(folder / ".cotstates")
    runs["three"].save(folder)
    assert name() == ["Setup", "", ""]
    for _ in range(2):
        runs["four"].save(folder)
        with pytest.raises(SystemExit, match="earlier run"):
            name()
    assert (folder / "names.yaml").read_text() == "0: Setup"
    assert name(arguments=["run/names.yaml"]) == name() == ["Setup", "", "", ""]


def test_a_bare_template_goes_with_its_run(name, runs, project):
    name()
    runs["four"].save(project.folder / "run")
    assert not (project.folder / "run/names.yaml").exists()


@pytest.fixture(scope="module")
def roles(explain):  # noqa: F811
    return explain(TRACES)


def test_the_summary_follows_names_that_are_swapped_given_and_deleted(roles, name, project):
    def summary():
        return " ".join(json.loads((project.folder / "run/run.json").read_text())["summary"])

    roles.save(project.folder / "run", figures=False)
    before = summary()
    assert " as `sum` (" in before and " as `look` (" in before
    name(own="0: look\n2: sum")
    swapped = re.sub(r"\b(sum|look)\b", lambda m: {"sum": "look", "look": "sum"}[m[0]], before)
    assert summary() == swapped != before
    name(own="2: Checking")
    assert summary() == re.sub(r"\blook\b", "Checking", before)
    name(own="")
    assert summary() == before
    assert "Checking" not in (project.folder / "run/report.html").read_text()


def test_clusters_are_summarised_only_while_all_have_names(runs):
    named = runs["three"].with_names({0: "Setup", 1: "Work", 2: "End"})
    assert "to `Work`" in " ".join(named.summary)
    assert named.with_names({1: ""}).summary == runs["three"].summary


@pytest.mark.parametrize(
    "names", [{0: "A", 1: "A"}, {0: "Set up", 2: "Set  up"}, {0: "look"}, {1: " sum "}]
)
def test_two_states_cannot_share_a_name(roles, names):
    with pytest.raises(cs.CotstatesError, match="would both be called"):
        roles.with_names(names)


def test_nor_can_they_by_a_deletion_or_by_a_number(roles, runs):
    with pytest.raises(cs.CotstatesError, match="would both be called 'look'"):
        roles.with_names({0: "look", 2: "Other"}).with_names({2: ""})
    with pytest.raises(cs.CotstatesError, match="States 0 and 2 would both be called 'state 2'"):
        runs["three"].with_names({0: "state 2"})


def test_a_stored_run_with_a_repeated_name_can_be_named(runs):
    states = runs["three"].states.assign(name=["A", "A", ""])
    stored = replace(runs["three"], tables=runs["three"].tables | {"states": states})
    assert stored.with_names({2: "B"}).states["name"].tolist() == ["A", "A", "B"]


def test_a_probes_verdict_follows_its_weakest_states_name(runs):
    probe = runs["labels"].refit("probe")
    (state,) = [n for n, own in enumerate(probe.states["name"]) if f"is {own}, of" in probe.verdict]
    named = probe.with_names({state: r"New \1"})
    assert r"its weakest label is New \1, of" in named.verdict
    assert named.with_names({state: ""}).verdict == probe.verdict


def test_a_steered_run_keeps_the_labels_behind_the_names_that_it_took_over(
    runs, tiny_settings, tmp_path
):
    probe = runs["labels"].refit("probe")
    options = {"generation": cs.LocalGeneration(max_new_tokens=8), "tsne": False}
    steered = probe.with_names({0: "Given"}).steer(
        ["add them"], "Given", cache_dir=tiny_settings["cache_dir"], **options
    )
    assert steered.with_names({0: ""}).states["name"].tolist() == probe.states["name"].tolist()
    steered.save(tmp_path, figures=False)
    assert list(cs.load_run(tmp_path).states) == list(steered.states)


def test_a_steered_run_follows_the_name_of_its_state(runs, tiny_settings):
    options = {"generation": cs.LocalGeneration(max_new_tokens=8), "tsne": False}
    steered = (
        runs["three"]
        .with_names({1: "Middle"})
        .steer(
            ["add the boxes", "count them"],
            "Middle",
            cache_dir=tiny_settings["cache_dir"],
            **options,
        )
    )
    for new, state in [("Body", "Body"), ("", 1)]:
        named = steered.with_names({1: new})
        assert named.settings["intervention"]["state"] == state
        assert f"steer {state} " in named.name
        assert "Middle" not in page.render_page(named, {})

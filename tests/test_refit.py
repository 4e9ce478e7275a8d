"""Refitting, comparing and presets, from Python and from folders, with no MLflow."""

import json
import shutil
import sys
from dataclasses import replace

import pandas as pd
import pytest

import cotstates as cs
from cotstates.api import arguments
from tests import tiny
from tests.cli.test_config import settings

GROUPS = ("model", "segmentation", "embedding", "clustering", "simulation")


@pytest.fixture(scope="module")
def analyse(tiny_settings):
    traces = []
    for number, row in enumerate(tiny.text_traces()):
        steps = row["response"].split("\n\n")
        fields = {"steps": steps, "step_labels": ["open", *["work"] * (len(steps) - 1)]}
        extra = {"level": number % 3, "state": [len(step) for step in steps]}
        traces.append(row | fields | extra | {"group": "ab"[number < 12]})
    return lambda **parts: cs.analyse(traces, **tiny_settings, **parts)


@pytest.fixture(scope="module")
def run(analyse):
    return analyse(clustering=cs.KMeans(k_clu=6))


def test_a_refit_from_a_folder_is_the_run_that_those_settings_give(analyse, run, tmp_path, passes):
    run.with_names({0: "Old"}).save(tmp_path, figures=False)
    parts = {"clustering": cs.GaussianMixture(k_clu=3), "simulation": "matched", "seed": 2}
    refitted, fresh = cs.load_run(tmp_path).refit(**parts), analyse(**parts)
    assert passes["read"] == 0
    for name in ("name", "settings", "warnings", "omitted", "verdict", "summary"):
        assert getattr(refitted, name) == getattr(fresh, name)
    assert refitted.metrics == {n: x for n, x in fresh.metrics.items() if "seconds_" not in n}
    assert refitted.tables.keys() == fresh.tables.keys() >= {"step_fields"}
    assert refitted.fitted.keys() == fresh.fitted.keys()
    for name, table in {**fresh.tables, "steps": fresh.steps}.items():
        pd.testing.assert_frame_equal({**refitted.tables, "steps": refitted.steps}[name], table)


def test_what_cannot_be_refitted_says_why(run):
    for analysis, clustering, words in [
        (replace(run, embeddings=None), "kmeans", "embeddings.npy"),
        (run, "taxonomy", "needs the model"),
        (run, "k-means", "must be one of gmm, .*kmeans"),
        (run, 3, "not a Clustering"),
    ]:
        with pytest.raises(cs.CotstatesError, match=words):
            analysis.refit(clustering)


def test_a_folder_is_refitted_and_compared_with_no_mlflow(run, project, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cotstates.store.tracking", None)
    run.save(project.folder / "sent", figures=False)
    project.call("refit", "sent", "--k", "2,3", "--no-figures", "-o", "more")
    shutil.copytree(project.folder / "sent", project.folder / "more/broken")
    (project.folder / "more/broken/steps.parquet").write_text("no table")
    (project.folder / "more/failed/.hydra").mkdir(parents=True)
    project.call("compare", "more", "sent", "--no-figures", "-o", "out")
    printed = " ".join(capsys.readouterr().out.split())
    assert "3 runs over clustering.k_clu" in printed
    assert "more/broken is damaged" in printed
    assert "still running: more/failed" in printed
    assert not list(project.folder.glob("mlflow*"))

    comparison = cs.compare([project.folder / "more", run])
    assert comparison.findings[0] in printed
    written = pd.read_csv(project.folder / "out/choice.csv")
    assert written["clustering.k_clu"].tolist() == [2, 3, 6]
    assert written["standing"].tolist() == comparison.tables["choice"]["standing"].tolist()
    for bad, words in [("nowhere", "no folder nowhere"), (project.cache, "no folder"), ([3], "3")]:
        with pytest.raises(cs.CotstatesError, match=words):
            cs.compare(bad)


def test_a_run_from_before_valley_depth_gets_it_from_its_vectors(run):
    new = run.refit(cs.KMeans(k_clu=2))
    old = replace(new, metrics={n: x for n, x in new.metrics.items() if "valley" not in n})
    assert cs.compare([old]).tables["metrics"]["valley_depth"][0] == new.metrics["valley_depth"]


def test_analyse_takes_presets_by_name(monkeypatch, tmp_path, trace_file):
    def method_of(**names):
        monkeypatch.setattr(arguments, "run_pipeline", lambda job: sys.exit(job.method))
        with pytest.raises(SystemExit) as stop:
            cs.analyse(trace_file, **names)
        return stop.value.code

    names = dict(zip(GROUPS, ("qwen3_4b", "lines", "roles", "gmm", "matched"), strict=True))
    assert method_of(**names) == settings(*(f"{g}={name}" for g, name in names.items())).method
    assert method_of(experiment="explain", clustering="kmeans").clustering == cs.KMeans()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "qwen3_4b").mkdir()
    assert method_of(model="qwen3_4b").model.name == "qwen3_4b"
    for bad, words in [({"embedding": "role"}, "roles"), ({"experiment": "sweep_k"}, "is a sweep")]:
        with pytest.raises(cs.CotstatesError, match=words):
            cs.analyse(trace_file, **bad)


@pytest.fixture(scope="module")
def warned(tiny_settings):
    """True warnings that quote the words of later stages, and others that a refit makes false."""
    rows = []
    for number, row in enumerate(tiny.text_traces(12)):
        steps = row["response"].split("\n\n")
        given = {"steps": steps, "risk": [1] * (len(steps) + (number == 2))}
        is_given = number % 2 == 0
        rows.append(row | (given if is_given else {}) | {"group": "intervention" * is_given or "b"})
    rows += [rows[1] | {"id": "again", "correct": False}]
    options = {"clustering": cs.KMeans(k_clu=4), "risk": True, "intervention": cs.Answer(traces=1)}
    run = cs.analyse(rows, **options, **tiny_settings)
    return run, cs.analyse(rows, clustering=cs.KMeans(k_clu=2), **tiny_settings)


@pytest.mark.parametrize("as_released", [False, True])
def test_a_refit_has_the_warnings_of_a_fresh_run(warned, tmp_path, as_released):
    run, fresh = warned
    assert any("'risk'" in text for text in fresh.warnings)
    assert any("samples" in text for text in set(run.warnings) - set(fresh.warnings))
    run.save(tmp_path, figures=False)
    stored = cs.load_run(tmp_path)
    if as_released:
        late = [
            "Choosing among samples needs at least 10 questions with two or more graded traces, "
            "not 1.",
            "With 2 rollouts no step can clear the noise floor; 8 are usual.",
            "Of the forced answers, 50% were cut off in their first line and may be misread.",
            "Under 30 transitions leave states 2, 3, so P is uncertain there.",
        ]
        early = [text for text in run.warnings if text in fresh.warnings and "'risk'" in text]
        early += ["The segmentation differs between the groups intervention and state."]
        manifest = json.loads((tmp_path / "run.json").read_text()) | {"warnings": early + late}
        manifest.pop("warning_stages", None)
        (tmp_path / "run.json").write_text(json.dumps(manifest))
        found = cs.load_run(tmp_path).refit(cs.KMeans(k_clu=2)).warnings
        assert [text for text in found if text not in fresh.warnings or text in early] == early
    else:
        refitted = stored.refit(cs.KMeans(k_clu=3)).refit(cs.KMeans(k_clu=2))
        assert refitted.warnings == fresh.warnings


def test_a_refit_goes_by_a_warnings_stored_stage_and_not_its_words(run, tmp_path):
    run.save(tmp_path, figures=False)
    stages = {"Early.": "writing", "Late.": "intervention"}
    stored = {"warnings": list(stages), "warning_stages": stages}
    manifest = tmp_path / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | stored))
    warnings = cs.load_run(tmp_path).refit(cs.KMeans(k_clu=2)).warnings
    assert "Early." in warnings and "Late." not in warnings


def test_a_refit_is_not_the_run_in_the_old_folder(run, tmp_path, tiny_settings):
    old = replace(run, settings=run.settings | {"version": "0.0.1"})
    old.save(tmp_path, figures=False)
    refitted = cs.load_run(tmp_path).refit(cs.KMeans(k_clu=2))
    options = {"generation": cs.LocalGeneration(max_new_tokens=8), "tsne": False}
    steered = refitted.steer(["add them"], 1, cache_dir=tiny_settings["cache_dir"], **options)
    assert steered.settings["intervention"]["run"] == refitted.name
    assert refitted.settings["version"] == run.settings["version"]


def test_a_refit_of_an_earlier_version_grades_again_but_keeps_given_flags(run):
    false_wrong = {"answer": "6e3", "correct": False, "graded_by": "math"}
    traces = [
        replace(t, response=f"{t.response} The answer is 6000.", **false_wrong) if at < 10 else t
        for at, t in enumerate(run.traces)
    ]
    old = replace(run, traces=traces, settings={**run.settings, "version": "0.1.0"})
    refitted = old.refit(cs.KMeans(k_clu=3))
    assert [t.correct for t in refitted.traces] == [True] * 10 + [t.correct for t in traces[10:]]
    assert refitted.metrics["accuracy"] == 17 / 24

"""Single runs of the command, and its subcommands."""

import json
import os

import pandas as pd
import pytest

import cotstates as cs

pytestmark = pytest.mark.slow

DEFERRED = "tracking.mode=deferred"


def test_a_run_writes_its_folder_and_logs_it(project, capsys):
    project.call(*project.on_traces, "figures=true", "pdf=true")
    (folder,), (run,) = project.run_folders(), project.logged()
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("rho = ", str(folder), run.info.run_id))
    assert len(printed.splitlines()) <= 28 and "silhouette" not in printed
    project.call("show", folder)
    assert capsys.readouterr().out.splitlines()[:-2] == printed.splitlines()[:-4]
    project.call("show", folder, "--verbose")
    assert "silhouette" in capsys.readouterr().out
    assert run.info.run_name == "made_up · tiny · spectral k_eig=64 · kmeans k_clu=5"
    assert run.info.status == "FINISHED"
    mirrored = {"param.embedding.k_eig": 64, "param.clustering.k_clu": 5}
    assert run.data.metrics == project.metrics()[0] | mirrored
    params = run.data.params
    assert (params["embedding"], params["simulation.horizon"]) == ("spectral", "10")
    assert params["model.revision"] == cs.load_run(folder).settings["model"]["revision"]
    assert run.data.tags["cotstates.version"]

    def artifacts(path=None):
        return {file.path for file in project.client().list_artifacts(run.info.run_id, path)}

    assert artifacts() >= {"counts.csv", "transitions.csv", "states.csv", "report.html", "images"}
    assert "embeddings.npy" not in artifacts()
    paper = ("tsne", "sankey", "transitions", "rollouts")
    assert artifacts("figures") >= {f"figures/{n}.{kind}" for n in paper for kind in ("png", "pdf")}


def test_generated_traces_read_back_give_the_same_states(project):
    project.call(*project.on_questions, DEFERRED)
    (generated,) = project.run_folders()
    same = [o for o in project.on_questions if not o.startswith("generation")]
    source = ["dataset=traces", f"dataset.path={generated}/traces.jsonl"]
    project.call(*same, *source, DEFERRED, f"cache_dir={project.folder}/cold")
    first, second = map(cs.load_run, project.run_folders())
    pd.testing.assert_frame_equal(first.steps, second.steps)
    assert first.metrics["n_steps"] > first.metrics["n_traces"]
    assert not second.settings["stand_in"]


@pytest.mark.parametrize(
    ("change", "n_written"),
    [
        (["dataset.limit=11"], 3),
        (["embedding=pooled", "embedding.random_weights=true", "seed=1", "generation.seed=1"], 0),
        (["generation.max_new_tokens=31"], 8),
        (["generation.prefill=So"], 8),
        (["dataset.instruction=Think."], 8),
        (["generation.temperature=1", "generation.samples=2"], 16),
    ],
)
def test_only_what_changed_is_generated(project, passes, change, n_written):
    project.call(*project.on_questions, DEFERRED)
    project.call(*project.on_questions, DEFERRED, *change)
    assert passes["written"] == 8 + n_written


def test_bad_input_is_one_line_and_loads_no_model(project, passes, capsys):
    (project.folder / "bad.jsonl").write_text('{"question": "q", "text": "a"}\n')
    with pytest.raises(SystemExit):
        project.call(*project.on_traces, "dataset.path=bad.jsonl", DEFERRED)
    printed = capsys.readouterr().err
    assert "bad.jsonl" in printed
    assert "Traceback" not in printed
    assert passes["read"] == 0
    with pytest.raises(SystemExit, match="Could not find 'model/gpt9'"):
        project.call("model=gpt9")


def test_label_name_and_cache_commands(project, capsys):
    project.call(*project.on_traces)
    (folder,) = project.run_folders()
    cache = ["--cache-dir", project.cache]
    chats = [
        {
            "messages": [
                {"role": "user", "content": t.question},
                {"role": "assistant", "content": t.response},
            ]
        }
        for t in cs.load_run(folder).traces
    ]
    (project.folder / "chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
    project.call("label", folder, "chats.jsonl", "dataset=chat", "-o", "out", *cache)
    labelled = pd.read_parquet(project.folder / "out/steps.parquet")
    assert labelled["state"].equals(cs.load_run(folder).steps["state"])
    assert pd.read_csv(project.folder / "out/traces.csv")["surprise"].gt(0).all()

    project.call("cache", "clear", *cache)
    assert str(project.cache) in capsys.readouterr().out
    assert project.cached_keys("readings") == []

    project.call("name", folder)
    names = folder / "names.yaml"
    names.write_text(names.read_text().replace("name: ''", "name: =Opening", 1))
    project.call("name", folder)
    assert pd.read_csv(folder / "states.csv")["name"][0] == "'=Opening"
    assert "=Opening" in (folder / "report.html").read_text()
    assert (folder / "figures/sankey.png").exists()

    project.call("log", folder)
    (run,) = project.logged()
    logged = project.client().download_artifacts(run.info.run_id, "")
    assert cs.load_run(logged).states["name"][0] == "=Opening"


@pytest.mark.parametrize("name", ["100% sure?", "résumé #2"])
def test_the_default_database_works_in_an_oddly_named_folder(project, name):
    arguments = [*project.on_traces, "cache_dir=cache"]
    project.folder /= name
    project.folder.mkdir()
    project.call(*arguments)
    assert (project.folder / "mlflow.db").exists()
    assert len(list(project.folder.glob("mlruns/*/artifacts/report.html"))) == 1
    assert [path.name for path in project.folder.parent.iterdir()] == [name]


def test_relative_paths_are_the_users_wherever_the_job_starts(project):
    relative = f"dataset.path={os.path.relpath(project.trace_file, project.folder)}"
    project.call(*project.on_traces, relative, "hydra.job.chdir=true")
    assert len(project.logged()) == len(project.run_folders()) == 1

import pandas as pd
import pytest

from cotstates import CotstatesError
from cotstates.cli.commands.compare import choose
from cotstates.pipeline import tsne as layout
from cotstates.store.tracking import LoggedRun

N_TRACES = 24


@pytest.mark.slow
def test_a_sweep_reads_once_shares_its_layouts_and_compares(project, passes, monkeypatch, capsys):
    layouts = []
    monkeypatch.setattr(layout, "_tsne", lambda x: layouts.append(x) or x[:, :2])
    grid = ["embedding.k_eig=4,16", "clustering.k_clu=3,10"]
    project.call("-m", *project.on_traces, "figures=true", *grid)
    assert (passes["read"], len(layouts)) == (N_TRACES, 2)
    lines = capsys.readouterr().out.splitlines()
    assert lines[2].startswith("Job 1, k_eig=4 · k_clu=10: 24 traces, ") and lines[5] == ""
    assert "number of states" in " ".join(lines[6:]) and len(lines) <= 4 + 25
    runs = project.logged()
    assert len({run.data.tags["cotstates.sweep"] for run in runs}) == 1
    assert runs[1].info.run_name == "k_eig=4 · k_clu=10 · made_up · tiny · spectral · kmeans"
    assert [run.data.metrics["param.clustering.k_clu"] for run in runs] == [3, 10, 3, 10]

    project.call("compare", "-o", "first")
    assert "Use k_clu = " in capsys.readouterr().out
    project.call("compare", "--experiment", "cotstates", "-o", "second", "--no-figures")
    first, second = (sorted(project.folder.glob(f"{n}/*.csv")) for n in ("first", "second"))
    assert [f.read_text() for f in first] == [f.read_text() for f in second] != []
    compared = pd.read_csv(project.folder / "first/runs.csv")
    assert sorted(compared["silhouette"]) == pytest.approx(
        sorted(run.data.metrics["silhouette"] for run in runs)
    )
    assert [run.data.tags["cotstates.kind"] for run in project.logged()[4:]] == ["comparison"] * 2
    sweep = runs[0].data.tags["cotstates.sweep"]
    name = f"compare k_eig, k_clu · 4 runs · made_up · tiny · {sweep}"
    assert project.logged()[4].info.run_name == name


@pytest.mark.slow
def test_an_ablation_writes_once_and_shares_its_passes(project, passes):
    project.call("+experiment=ablation", *project.on_questions, "embedding.k_eig=8")
    assert passes == {"written": 8, "read": 8}  # only the random weights need a pass
    assert len({(f / "traces.jsonl").read_bytes() for f in project.run_folders()}) == 1
    project.call("compare", "-o", "out", "--no-figures")
    table = (project.folder / "out/ablation.csv").read_text()
    variants = [run.data.params["variant"] for run in project.logged()[:-1]]
    assert len(variants) == 11
    assert all(variant in table for variant in variants)
    params = project.logged()[variants.index("token_count")].data.params
    assert (params["embedding"], params.get("embedding.k_eig")) == ("token_count", None)


def test_optuna_maximises_the_objective_and_outlives_an_undefined_one(project):
    search = ["+experiment=optuna", "hydra.sweeper.n_trials=5", "clustering.k_clu=choice(3,2,5)"]
    with pytest.raises(SystemExit, match="of the jobs failed"):  # two states have no rho
        project.call(*project.on_traces, *search, "objective=spearman_p")
    (error, *_) = project.folder.glob("multirun/*/*/*/error.txt")
    assert "objective=spearman_p is undefined" in error.read_text()
    (results,) = project.folder.glob("multirun/*/*/optimization_results.yaml")
    best = max(metrics.get("spearman_p", 0) for metrics in project.metrics())
    assert f"best_value: {best}" in results.read_text()
    assert all(run.info.run_name.startswith("k_clu=") for run in project.logged())


def test_choosing_runs_to_compare():
    def run(run_id, experiment, sweep=None):
        tags = {"cotstates.sweep": sweep} if sweep else {}
        return LoggedRun(
            run_id=run_id, name="", experiment=experiment, is_finished=True, params={}, tags=tags
        )

    runs = [run("a1", "x", "s1"), run("a2", "x", "s1"), run("b1", "y", "s2"), run("c1", "x")]

    def chosen(ids=(), experiment=None, sweeps=()):
        return [run.run_id for run in choose(runs, ids, experiment, sweeps)]

    assert chosen() == ["b1"]
    assert chosen(experiment="x") == ["a1", "a2", "c1"]
    assert chosen(experiment="x", sweeps=["latest"]) == ["a1", "a2"]
    assert chosen(["c", "a2"]) == ["c1", "a2"]
    for bad in [{"ids": ["a"]}, {"ids": ["z"]}, {"experiment": "z"}, {"sweeps": ["s9"]}]:
        with pytest.raises(CotstatesError):
            chosen(**bad)

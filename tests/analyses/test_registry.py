"""An analysis is one file and one line in a list, and no frame knows any by name."""

import re
from pathlib import Path

import pandas as pd
import pytest

import cotstates as cs
from cotstates.analyses import registry
from tests.analyses import longest_step

SOURCE = Path(cs.__file__).parent
FRAMES = [
    file
    for package in ("pipeline", "store", "report")
    for file in sorted((SOURCE / package).rglob("*"))
    if file.suffix in (".py", ".html", ".js", ".css")
]


@pytest.mark.slow
def test_a_new_analysis_appears_in_the_terminal_the_report_mlflow_and_compare(
    project, monkeypatch, capsys
):
    monkeypatch.setattr(registry, "ANALYSERS", [*registry.ANALYSERS, longest_step.LongestStep()])
    project.call("-m", *project.on_traces, "figures=true", "verbose=true", "clustering.k_clu=2,3")
    folder = project.run_folders()[0]
    run, printed = cs.load_run(folder), capsys.readouterr().out
    n = run.steps["n_tokens"].max()
    state = run.steps.loc[run.steps["n_tokens"] == n, "state"].min()
    sentence = f"The longest step is in state {state}: {n} tokens."

    assert sentence in printed
    assert re.search(rf"longest_step +{n}\.00 +tokens in the longest step", printed)

    page = (folder / "report.html").read_text()
    assert sentence in page
    assert 'alt="The longest step of each state"' in page
    assert f"<td>{n}</td>" in page.partition('<section id="longest_step"')[2].split("</section>")[0]

    logged, client = project.logged()[0], project.client()
    assert logged.data.metrics["longest_step"] == n
    for kind, file in [("figures", "longest.png"), ("tables", "longest.parquet")]:
        assert f"{kind}/{file}" in {f.path for f in client.list_artifacts(logged.info.run_id, kind)}

    project.call("compare", folder.parent, "-o", "compared")
    assert pd.read_csv(project.folder / "compared/metrics.csv")["longest_step"].tolist() == [n, n]
    assert (project.folder / "compared/figures/metric_longest_step.png").is_file()
    assert (project.folder / "compared/figures/longest.png").is_file()
    compared = (project.folder / "compared/comparison.html").read_text()
    assert "<h2>The longest step of each state</h2>" in compared

    assert sentence.replace(f"state {state}", "Essay") in run.with_names({state: "Essay"}).summary
    assert run.refit(cs.KMeans(k_clu=1)).tables["longest"]["n_tokens"].tolist() == [n]


def test_the_architecture_page_shows_that_very_file():
    page = (SOURCE.parents[1] / "docs/architecture.md").read_text("utf-8")
    assert Path(longest_step.__file__).read_text("utf-8") in page


def test_the_frames_name_no_analysis():
    analyses = "|".join(type(each).__module__ for each in registry.ANALYSERS)
    pattern = re.compile(rf"risk|steer|{analyses}", re.IGNORECASE)
    assert len(FRAMES) > 20
    found = {str(f.relative_to(SOURCE)): pattern.findall(f.read_text("utf-8")) for f in FRAMES}
    assert {name: words for name, words in found.items() if words} == {}


EVERY_INTERVENTION = "intervened_on_writer"
"""One declaration that they share; a run has at most one of them."""


@pytest.mark.parametrize(
    "declared",
    [
        lambda a: [a.name],
        lambda a: set(a.metrics) - {EVERY_INTERVENTION},
        lambda a: a.tables,
        lambda a: a.figures(),
    ],
    ids=["names", "metrics", "tables", "figures"],
)
def test_no_two_analyses_declare_the_same_thing(declared):
    names = [name for each in registry.ANALYSERS for name in declared(each)]
    assert len(set(names)) == len(names) > 5

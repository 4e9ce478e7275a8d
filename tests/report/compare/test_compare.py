import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

from cotstates.errors import CotstatesError
from cotstates.report.compare import compare_runs
from cotstates.store.comparison import report_urls
from tests.analyses.made_up_sweeps import K_CLU, K_EIG, drawn, run
from tests.report.analyses import made_up, with_every_table, with_roles, with_settings, with_table


def table(runs, name, **options):
    files = compare_runs(runs, formats=(), **options).files()
    return pd.read_csv(io.BytesIO(files[f"{name}.csv"]))


def notes(runs):
    return " ".join(compare_runs(runs).notes)


def metric_figures(runs, **options):
    return compare_runs(runs, **options).figures()[-1].draw()


def written(ax):
    return [text.get_text() for text in ax.texts]


@pytest.fixture(scope="module")
def sweep():
    """Eighteen runs, whose silhouette is k_eig / 1000 + seed / 10."""
    return [
        run(
            {K_EIG: k_eig, K_CLU: 4, "simulation.start": start, "seed": seed},
            silhouette=k_eig / 1000 + seed / 10,
        )
        for k_eig in (128, 16, 64)
        for start in ("common", "uniform")
        for seed in range(3)
    ]


def test_seeds_alone_are_averaged_and_numbers_sort_as_numbers(sweep):
    metrics = table(sweep, "metrics", by=["k_eig"])
    assert metrics[K_EIG].tolist() == [16, 16, 64, 64, 128, 128]
    assert metrics["silhouette"].tolist() == pytest.approx(metrics[K_EIG] / 1000 + 0.1)
    assert metrics["silhouette_sd"].tolist() == pytest.approx([0.1] * 6)
    assert set(metrics["n_seeds"]) == {3}


def test_two_axes_make_a_heatmap_and_a_spare_axis_makes_panels(sweep):
    ((_, frame),) = metric_figures(sweep, metrics=["silhouette"])
    (heatmap,) = frame.child_axes
    assert written(heatmap)[:6:2] == ["0.12\n± 0.10", "0.16\n± 0.10", "0.23\n± 0.10"]

    ((_, frame),) = metric_figures(sweep, metrics=["silhouette"], by=[K_EIG])
    titles = [written(ax)[0] for ax in frame.child_axes]
    assert titles == ["Silhouette: start=common", "Silhouette: start=uniform"]
    assert frame.child_axes[0].lines[0].get_ydata() == pytest.approx([0.116, 0.164, 0.228])


def test_a_metric_brings_its_control(sweep):
    ((_, frame),) = metric_figures(sweep[:6], metrics=["correct_auroc"])
    assert [written(ax)[0] for ax in frame.child_axes] == ["Correct AUROC", "Length AUROC"]


def test_a_group_choice_stands_for_its_own_keys_and_no_others():
    first = {"model": "a", "model.name": "x/a", "clustering": "kmeans", K_CLU: 4, K_EIG: 16}
    second = {"model": "b", "model.name": "x/b", "clustering": "gmm", K_CLU: 2, K_EIG: 32}
    axes = compare_runs([run(first), run(second)]).sweep.axes
    assert axes == ["model", K_EIG, "clustering", K_CLU]


def test_a_repeated_run_is_no_replicate_and_other_steps_are_kept_apart():
    runs = [run({}), run({})]
    assert table(runs, "metrics")["n_seeds"].tolist() == [1]
    assert runs[1].run_id in notes(runs)
    changed = [run({}), run({"seed": 1}, made_up(k=2))]
    assert table(changed, "metrics")["n_seeds"].tolist() == [1, 1]
    assert "kept apart" in notes(changed)


def test_table_2_keeps_real_and_simulated_apart_and_marks_what_rho_left_out():
    big = with_settings(made_up(), writer="lab/Big", stand_in=True)
    states = made_up(k=2).states.assign(ranked=[True, False], simulated_position=[1.5, np.nan])
    small = with_settings(with_table(made_up(k=2), states=states), dataset={"label": "crates"})
    runs = [run({"dataset.path": "a"}, big), run({"dataset.path": "b"}, small)]
    rows = table(runs, "table2")
    assert rows[["data_set", "model_name"]].to_numpy().tolist() == [
        ["boxes", "Big"],
        ["crates", "reader"],
    ]
    for kind in ("real", "simulated"):
        shown = rows.filter(regex=f"^{kind}_").iloc[0]
        assert shown.tolist() == pytest.approx(big.states[f"{kind}_position"].tolist())
    assert rows["control_spearman_rho"][0] == pytest.approx(big.metrics["control_spearman_rho"])
    markdown = compare_runs(runs).tables["table2"].markdown()
    assert "| 1.50 | –‡ |" in markdown
    assert "A stand-in (owner/reader) read the traces in 1 of 2 runs" in markdown


def test_states_are_matched_by_overlap_only_over_the_same_steps():
    analysis = made_up()
    turned = replace(analysis, steps=analysis.steps.assign(state=(analysis.steps.state + 1) % 4))
    other = replace(analysis, steps=analysis.steps.assign(text="other"))
    runs = [run({K_EIG: n}, each) for n, each in enumerate((analysis, turned, other))]
    assert table(runs, "agreement").to_numpy().tolist() == [["k_eig=0", "k_eig=1", 1.0]]
    matches = table(runs, "matches")
    assert matches["reference_state"].tolist() == [3, 0, 1, 2]
    assert set(matches["jaccard"]) == {1.0}
    panel = drawn(compare_runs(runs, metrics=["silhouette"]))["transitions"].child_axes[1]
    assert "ARI 1.00 with k_eig=0, whose states match as 0≈3, 1≈0," in " ".join(
        " ".join(written(panel)).split()
    )


def test_every_panel_keeps_the_order_of_its_states_and_names_them():
    analysis = made_up().with_names({0: "Setup"})
    turned = replace(analysis, steps=analysis.steps.assign(state=(analysis.steps.state + 1) % 4))
    runs = [run({K_EIG: 1}, analysis), run({K_EIG: 2}, turned)]
    frames = drawn(compare_runs(runs, metrics=["silhouette"]))
    for name in ("transitions", "sankey", "tsne"):
        for panel in frames[name].child_axes:
            keys = [text.get_text() for text in panel.get_legend().get_texts()]
            assert (keys[0], keys[1][:7]) == ("0: Setup", "1: plan")
    for panel in frames["transitions"].child_axes:
        assert [text.get_text() for text in panel.texts if text.get_bbox_patch()] == [*"01230123"]


def test_with_more_states_than_the_reference_some_go_unmatched():
    analysis = made_up()
    merged = replace(made_up(k=2), steps=analysis.steps.assign(state=analysis.steps.state // 2))
    runs = [run({K_CLU: 2}, merged), run({K_CLU: 4}, analysis)]
    assert table(runs, "matches")["reference_state"].isna().sum() == 2
    assert "cannot rank values of k_clu" in notes(runs)


def test_an_ablation_is_measured_from_the_paper_with_all_else_equal():
    variants = {
        "count": ({"embedding": "token_count"}, 0.2),
        "paper": ({"embedding": "spectral", "embedding.layer": "last"}, 0.0),
        "layer": ({"embedding": "spectral", "embedding.layer": 3}, -0.1),
    }
    runs = [
        run({"variant": name, "model": model, **params}, silhouette=base + change)
        for name, (params, change) in variants.items()
        for model, base in (("a", 0.3), ("b", 0.6))
    ]
    rows = table(runs, "ablation")
    assert rows["variant"].tolist() == ["paper", "count", "layer"] * 2
    assert rows["changes"].tolist()[1:3] == ["embedding=token_count", "embedding.layer=3"]
    assert rows["silhouette_change"].tolist() == pytest.approx([0, 0.2, -0.1] * 2)
    assert "silhouette cannot rank embeddings" in notes(runs)


def test_an_embedding_swapped_by_its_target_alone_is_seen():
    per_step = with_settings(made_up(), embedding={"kind": "spectral_step"})
    assert compare_runs([run({}), run({}, per_step)]).sweep.axes == ["embedding.kind"]
    rows = table([run({"variant": "paper"}), run({"variant": "per_step"}, per_step)], "ablation")
    assert rows["changes"][1] == "embedding.kind=spectral_step"


def test_a_metric_missing_from_a_seed_is_counted_out():
    runs = [run({"seed": seed}, role_accuracy=0.5) for seed in (0, 1)] + [run({"seed": 2})]
    assert "0.50 ± 0.00 (n=2)" in compare_runs(runs).tables["metrics"].markdown()
    assert "role_accuracy is missing from 1 of 3 runs: only clustering=probe" in notes(runs)


def test_one_run_without_a_tsne_still_compares():
    comparison = compare_runs([run({}, with_table(made_up(), tsne=None))])
    figures = {name for name in comparison.files() if name.startswith("figures/")}
    assert figures == {
        f"figures/{name}.{suffix}"
        for name in ("sankey", "rollouts", "transitions")
        for suffix in ("png", "tex")
    }
    assert "No t-SNE panel" in " ".join(comparison.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": ["k_clu"]}, "Those that differ: embedding.k_eig"),
        ({"by": ["k_eig", "start", "seed"]}, "one or two"),
        ({"metrics": ["rho"]}, "Choose from: .*spearman_rho"),
    ],
)
def test_a_bad_choice_names_the_good_ones(sweep, options, message):
    with pytest.raises(CotstatesError, match=message):
        compare_runs(sweep, **options)


def test_a_narrow_terminal_crops_no_number(sweep):
    comparison = compare_runs(sweep[:6])
    console = Console(file=io.StringIO(), width=60)
    comparison.print(console)
    text = console.file.getvalue()
    assert text.count("±") == 2 * len(comparison.metrics) + 1
    assert "…" not in text


def test_a_part_of_a_split_table_has_no_row_that_is_empty_there():
    positions = compare_runs([run({K_CLU: k}, made_up(k=k)) for k in (2, 4)]).tables["table2"]
    last = [*range(positions.n_keys), positions.shown.shape[1] - 1]
    assert [positions.has_values(row, last) for row in positions.rows()[1:]] == [0, 0, 1, 1]


def test_the_page_links_to_the_reports_of_runs_in_folders(tmp_path):
    (tmp_path / "a #1").mkdir()
    (tmp_path / "a #1/report.html").touch()
    runs = [replace(run({K_CLU: 2}), run_id=str(tmp_path / "a #1")), run({K_CLU: 4})]
    files = compare_runs(runs, formats=()).files(report_urls(runs, tmp_path / "out"))
    links = re.findall(r'<a href="([^#"]+)"[^>]*>([^<]*)', files["comparison.html"].decode())
    assert links == [("../a%20%231/report.html", "k_clu=2")]


def test_table_2_leads_with_rho_and_says_once_what_all_rows_share():
    runs = [run({K_CLU: k}, made_up(k=k)) for k in (2, 4)]
    positions = compare_runs(runs).tables["table2"]
    assert positions.rows()[0] == ["States (k)", "Rho", "Control", "p", "State", *"0123"]
    assert positions.caption.startswith("Data set: boxes. Model: reader.")


@pytest.mark.parametrize("form", ["{}", "['{}', '/data/runs/other.jsonl']"])
def test_files_of_one_name_are_told_apart_by_their_folders(form):
    paths = [form.format(f"/data/runs/step{n}/traces.jsonl") for n in (100, 200)]
    rows = compare_runs([run({"dataset.path": path}) for path in paths]).tables["metrics"].rows()
    assert [row[0] for row in rows[1:]] == [path.replace("/data/runs/", "") for path in paths]


def test_controls_cut_offs_and_a_changed_baseline_are_noted():
    paper = run({"variant": "paper", "embedding": "spectral", K_EIG: 64})
    assert not any(words in notes([paper]) for words in ("random", "cut off", "not Yu et al."))
    assert "method here: embedding=pooled" in notes(
        [run({"variant": "paper", "embedding": "pooled"})]
    )
    assert "random weights in 1 of 2" in notes([paper, run({"embedding.random_weights": True})])
    assert "in the worst 100%" in notes([run({}, n_truncated=len(made_up().traces))])


def test_the_analyses_tables_and_figures_keep_their_order_and_all_are_on_the_page():
    steered = with_every_table()
    steering = steered.settings["intervention"] | {"seed": 0}
    roles = with_roles(with_settings(steered, intervention=steering))
    runs = [run({"variant": "paper", K_CLU: k}, roles) for k in (2, 3)]
    runs.append(run({"variant": "layer", K_CLU: 2}, roles))
    comparison = compare_runs(runs, formats=())
    leading = ["steering", "choice", "effects", "claims", "profile", "table2"]
    assert list(comparison.tables) == [*leading, "metrics", "ablation", "agreement", "matches"]
    page = comparison.files()["comparison.html"].decode()
    assert re.findall(r'<section id="(\w+)"', page) == [
        *("ablation", "steering", "choice", "profile"),
        *("effects", "claims", "table2", "metrics"),
    ]
    assert [figure.title for figure in comparison.figures()] == [
        *("Steering", "How the states split", "Where the tokens go"),
        *("The chains", "States by step", "Step vectors", "Rollouts", "Around a call"),
        "Metrics over the sweep",
    ]

"""Trends as a user meets them: in the summary, the page, the folder, MLflow and `compare`."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import cotstates as cs
from cotstates.analyses import registry
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.trend.sweep import compare
from cotstates.display.canvas import take_caption
from cotstates.report.compare import compare_runs
from cotstates.report.page import render_page
from cotstates.store.run_folder import metadata_of, rewrite
from cotstates.store.tracking import TrackingStore
from tests.analyses import made_up_sweeps
from tests.analyses.audit_runs import filled
from tests.analyses.profile.test_label_error import ROLES, ByCorner
from tests.analyses.synthetic import analysed, blobs, corpus_of
from tests.project import verl_dumps

STEPS = (50, 100, 200, 1000)


@cache
def training(steps=STEPS):
    """From step 200, most computing is marked as checking. A step's text gives its true role."""
    rng = np.random.default_rng(steps)
    at = np.repeat(steps, 16)
    truth = rng.choice(3, 15 * len(at), p=[0.3, 0.6, 0.1])
    is_moved = (np.repeat(at, 15) >= 200) & (truth == 1) & (rng.random(len(truth)) < 0.7)
    corpus = corpus_of(
        [15] * len(at),
        texts=[f"={ROLES[role]} in <b>step</b> {row}\n" for row, role in enumerate(truth)],
        question=np.arange(len(at)) % 16,
        group=[f"step_{step}" for step in at],
        correct=[True, False] * (len(at) // 2),
        response=["text"] * len(at),
    )
    run = analysed(corpus, blobs(rng, np.where(is_moved, 2, truth)), ByCorner())
    settings = {"dataset": {"label": f"ckpt-{steps[-1]}"}, "clustering": {"kind": "taxonomy"}}
    return replace(run, settings=settings, summary=registry.summarise(run))


def test_a_run_says_what_changed_and_gives_steps_of_the_same_questions_to_read():
    run = training()
    (said,) = [
        text for text in run.with_names({2: "check"}).summary if "marked `check` rises" in text
    ]
    assert said.startswith("The token share of steps marked") and "at checkpoint 200: from " in said
    assert "That holds among traces of equal length" in said
    assert "no lasting trend is shown in length, accuracy or any other" in " ".join(run.summary)

    examples = run.tables["trend_examples"].query("measure == 'token_share/verify'")
    assert set(examples.merge(run.steps, on=["trace_id", "step"])["state"]) == {2}
    asked = examples["trace_id"].map({t.trace_id: t.question for t in run.traces})
    before, after = (examples["side"] == side for side in ("before", "after"))
    assert asked[before].tolist() == asked[after].tolist() and asked.nunique() == 3
    assert set(examples["group"][before]) <= {"step_50", "step_100"}
    assert set(examples["group"][after]) <= {"step_200", "step_1000"}

    section = render_page(run, {}).partition('<section id="trend"')[2].partition("</section>")[0]
    assert "Steps to read: verify" in section and "<b>step</b>" not in section
    panels = {ax.texts[0].get_text(): ax for ax in run.draw("trend").child_axes}
    assert panels["verify *"].lines[0].get_xdata().tolist() == list(STEPS)


@pytest.mark.slow
def test_an_audit_corrects_the_trend_its_curve_and_the_stored_steps(tmp_path):
    run = training()
    run.save(tmp_path, figures=False)
    audited = run.audit(filled(run.audit_sheet(400)))
    rewrite(audited, tmp_path)
    assert not (audited.tables["trend"]["p_holm"] <= 0.05).any()
    assert run.metrics["trend/token_share/verify"] > 0.4
    curve = json.loads((tmp_path / "metrics_by_step.json").read_text())["trend/token_share/verify"]
    assert curve[-1] == [1000, audited.metrics["trend/token_share/verify"]] and curve[-1][1] < 0.25


@pytest.mark.slow
def test_compare_follows_a_sweep_over_checkpoints_in_their_order():
    runs = [
        made_up_sweeps.run({"dataset.path": f"ckpt-{step}.jsonl"}, training((step,)))
        for step in (1000, 100, 200, 50)
    ]
    comparison = compare_runs(runs, metrics=["accuracy"], formats=())
    assert comparison.tables["metrics"].values["dataset.path"].tolist() == [
        f"ckpt-{step}" for step in STEPS
    ]
    trend = comparison.tables["trend"].values.set_index("measure")
    assert trend.loc["token_share/verify", "change_at"] == 200
    assert any("marked `verify`" in finding for finding in comparison.findings)
    history = json.loads(comparison.files()["metrics_by_step.json"])
    assert history["trend/accuracy"] == [[step, 0.5] for step in STEPS]
    (line, *_) = made_up_sweeps.drawn(comparison)["metric_accuracy"].child_axes[0].lines
    assert line.get_xdata().tolist() == list(STEPS) and line.get_linestyle() == "-"

    over_a_setting = [replace(run, params={"dataset.limit": str(n)}) for n, run in enumerate(runs)]
    assert "trend" not in compare_runs(over_a_setting, formats=()).tables


def test_compare_follows_the_roles_where_only_later_checkpoints_call_tools():
    def calling(run):
        call = run.states[-1:].assign(state=4, name="call")
        states = pd.concat([run.states, call.assign(own_name="call")[run.states.columns]])
        is_call = np.random.default_rng(0).random(len(run.steps)) < 0.2
        steps = run.steps.assign(state=run.steps["state"].mask(is_call, 4))
        return replace(
            run, tables=run.tables | {"states": states.reset_index(drop=True)}, steps=steps
        )

    results = {step: training((step,)) for step in STEPS}
    results |= {step: calling(results[step]) for step in STEPS[2:]}
    runs = [made_up_sweeps.run({"dataset.path": f"ckpt-{n}"}, run) for n, run in results.items()]
    trend = compare(Sweep.of(runs)).tables["trend"].values.set_index("measure")
    assert trend.loc[["token_share/verify", "token_share/call"], "change_at"].tolist() == [200, 200]
    assert trend.loc["token_share/call", "before"] == pytest.approx(0, abs=1e-9)


def test_an_interval_that_runs_off_its_panel_is_marked():
    run = training()
    points = run.tables["trend_points"]
    is_wide = (points["measure"] == "n_tokens") & (points["number"] == STEPS[1])
    high = points["value"].mask(is_wide, 9 * points["value"])
    wide = replace(run, tables=run.tables | {"trend_points": points.assign(value_high=high)})
    frame = wide.draw("trend")
    arrows = [
        line for ax in frame.child_axes for line in ax.lines if "arrow" in str(line.get_marker())
    ]
    assert [list(line.get_xdata()) for line in arrows] == [[STEPS[1]]]
    assert "An arrow at the top marks an interval" in take_caption(frame)


def test_a_run_tells_of_length_once():
    (said,) = [text for text in training().summary if " in length" in text]
    assert "no lasting trend" in said and "One is not ruled out: length may have changed" in said


@pytest.mark.slow
def test_compare_draws_two_training_runs_together():
    runs = [
        made_up_sweeps.run({"dataset.path": name}, training(steps))
        for name, steps in {"a": STEPS, "b": (10, 20, 30)}.items()
    ]
    comparison = compare_runs(runs, formats=())
    (figure,) = [each for each in comparison.figures() if each.table == "trend"]
    ((_, frame),) = figure.draw()
    lines = {tuple(line.get_xdata()) for line in frame.child_axes[0].lines}
    assert lines == {STEPS, (10, 20, 30)}
    assert comparison.tables["trend"].values["run"].nunique() == 2


@pytest.mark.slow
def test_a_new_checkpoint_is_all_that_is_read_and_mlflow_has_each_at_its_step(project, passes):
    command = [*project.base, "dataset=verl", "dataset.path=dumps", "figures=false"]
    for steps in ((5, 20, 100), (5, 20, 100, 1000)):
        verl_dumps(project.folder / "dumps", steps)
        project.call(*command)
        assert passes["read"] == 8 * len(steps)

    folder, client = project.run_folders()[-1], project.client()
    cs.load_run(folder).with_names({0: "Setup"}).save(folder, figures=False)
    project.call("log", folder)  # which adds no point twice
    history = client.get_metric_history(project.logged()[-1].info.run_id, "trend/accuracy")
    assert sorted((m.step, m.value) for m in history) == [(5, 0), (20, 0.5), (100, 1), (1000, 1)]

    curves = json.loads((folder / "metrics_by_step.json").read_text())
    for last in (0.9, 0.9, 0.8):  # as after an audit, the same again, and a larger audit
        curves["trend/accuracy"][-1][1] = last
        (project.folder / "metrics_by_step.json").write_text(json.dumps(curves))
        logged = TrackingStore(client.tracking_uri).find(metadata_of(folder).key)[0]
        logged.log_files(project.folder, ["metrics_by_step.json"])
    for suffix, last in (("", 1), (" revised", 0.9), (" revised 2", 0.8)):
        history = client.get_metric_history(logged.id, f"trend/accuracy{suffix}")
        assert [m.value for m in sorted(history, key=lambda m: m.step)] == [0, 0.5, 1, last]

    project.call("compare", "--experiment", "cotstates", "--no-figures")
    compared = project.logged()[-1]
    names = [name for name in compared.data.metrics if name.startswith("trend/accuracy ")]
    assert sorted(len(client.get_metric_history(compared.info.run_id, n)) for n in names) == [3, 4]

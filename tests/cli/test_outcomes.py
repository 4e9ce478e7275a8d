"""Risk from end to end. A wrong step is one with the word "half" in it."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from torch import Tensor
from torch.nn.modules.module import register_module_forward_hook

import cotstates as cs
from cotstates.llm.loading import load_network
from tests import tiny
from tests.report.page.conftest import visit  # noqa: F401 (a fixture)

pytestmark = pytest.mark.slow

METHOD = {"embedding": cs.Pooled(layer=0), "clustering": cs.KMeans(k_clu=3), "risk": True}


def rows(n_questions=40, seed=0):
    rng, found = np.random.default_rng(seed), []
    for question in np.repeat(np.arange(n_questions), 3):
        steps = [" ".join(rng.choice(tiny.WORDS[:12], 9)) + "." for _ in range(rng.integers(3, 7))]
        if first := int(rng.integers(1, len(steps) + 1) * rng.integers(2)):
            steps[first - 1] = "half half half " + steps[first - 1].split(" ", 3)[3]
        steps[-1] += f" The answer is {8 + first % 2 if first else 7}."
        row = {"question": f"Question {question}?", "steps": steps, "answer": "7"}
        found.append(row | {"first_error": first or None, "group": "made up"})
    return found


@pytest.fixture(scope="module")
def run(tiny_settings):
    return cs.analyse(rows(), **tiny_settings | METHOD)


def test_the_command_reads_once_and_labels_ungraded_traces(project, passes, capsys):
    ungraded = [{"question": row["question"], "steps": row["steps"]} for row in rows(10, seed=1)]
    for name, traces in {"graded": rows(), "new": ungraded}.items():
        (project.folder / f"{name}.jsonl").write_text("".join(json.dumps(t) + "\n" for t in traces))
    method = ["+experiment=outcomes", "clustering=kmeans", "embedding=roles", "embedding.layer=0"]
    project.call(*project.on_traces, "dataset.path=graded.jsonl", *method)
    assert passes["read"] == 120
    assert "- Risk beats its baseline, and length" in " ".join(capsys.readouterr().out.split())
    assert project.logged()[0].data.metrics["first_error_accuracy"] > 0.9

    (folder,) = project.run_folders()
    project.call("label", folder, "new.jsonl", "-o", "out", "--cache-dir", project.cache)
    risk = pd.read_csv(project.folder / "out/traces.csv")["risk"]
    assert ((risk > 0.5) == [bool(row["first_error"]) for row in rows(10, seed=1)]).mean() > 0.85
    assert passes["read"] == 150


@pytest.mark.parametrize("risk", [False, True])
def test_only_risk_takes_the_tokens_logits(tiny_settings, tmp_path, risk):
    vocabulary, sizes = load_network(tiny_settings["model"]).config.vocab_size, []

    def count(module, _, output):
        # The head is known by its output, since its class depends on the CPU.
        is_layer = isinstance(output, Tensor) and not any(module.children())
        if is_layer and output.shape[-1] == vocabulary:
            sizes.append(output.numel() // vocabulary)

    with register_module_forward_hook(count):
        found = cs.analyse(
            rows(2), **tiny_settings | METHOD | {"risk": risk, "cache_dir": tmp_path}
        )
    for_checks = 40  # a model and its head are tried on a few tokens when they are first used
    assert 0 <= sum(sizes) - risk * found.metrics["n_tokens"] < for_checks


def test_the_tables_need_no_joining(run, tmp_path):
    run.save(tmp_path)
    stored = cs.load_run(tmp_path)
    assert {"failure", "early_warning", "selection"} <= {f.stem for f in tmp_path.glob("figures/*")}
    traces = stored.tables["traces"]
    assert traces["correct"].tolist() == (traces["extracted_answer"] == "7").tolist()
    assert (set(traces["group"]), traces["risk"].between(0, 1).all()) == ({"made up"}, True)
    assert stored.steps["is_first_error"].equals(stored.steps["text"].str.startswith("half"))
    assert (stored.steps["logprob"] < 0).all() and (stored.steps["entropy"] > 0).all()
    assert "risk" not in stored.refit(cs.KMeans(k_clu=2)).steps


def test_the_summary_says_when_nothing_beats_the_baseline(tiny_settings):
    flags = np.random.default_rng(0).random(120) < 0.5
    shuffled = [
        {"question": row["question"], "steps": row["steps"], "correct": bool(flag)}
        for row, flag in zip(rows(), flags, strict=True)
    ]
    run = cs.analyse(shuffled, **tiny_settings | METHOD)
    assert run.summary[0].startswith("Risk is not shown to")


def test_too_few_traces_get_log_probabilities_and_no_risk(tiny_settings, caplog):
    run = cs.analyse(rows(6), **tiny_settings | METHOD)
    assert any("No trace is given a risk" in warning for warning in run.warnings)
    labelled = run.label(rows(2), cache_dir=tiny_settings["cache_dir"])
    for steps in (run.steps, labelled):
        assert ("logprob" in steps, "risk" in steps) == (True, False)
    assert "too few right or wrong traces" in caplog.text


def test_settings_that_flatter_risk_get_a_warning(run, tiny_settings):
    def told(row):
        return row | {"step_labels": [str(step.startswith("half")) for step in row["steps"]]}

    labelled = cs.analyse(map(told, rows()), **tiny_settings | METHOD | {"clustering": cs.Labels()})
    unsplit = [
        {"question": row["question"], "response": " ".join(row["steps"]), "answer": "7"}
        for row in [*rows(), rows()[0] | {"steps": [" "]}]
    ]
    split = cs.analyse(unsplit, **tiny_settings | METHOD)
    for words, warned in (("step labels", labelled), ("steps (1)", split)):
        assert words in " ".join(warned.warnings)
        assert words not in " ".join(run.warnings)


def test_there_is_no_early_warning_where_later_text_chooses_how_an_opening_is_split(tiny_settings):
    def written(row):
        separator = "\n\n" if row["first_error"] else " "
        text = separator.join(step.capitalize() for step in row["steps"])
        return {"question": row["question"], "response": text, "answer": "7"}

    mixed = cs.analyse(map(written, rows()), **tiny_settings | METHOD)
    assert "early_warning" not in mixed.tables
    assert "by later text" in " ".join(mixed.warnings)


def test_a_run_of_several_writers_is_stored_shown_and_labels_new_traces(tiny_settings, tmp_path):
    traces = [
        row | {"group": "ab"[i % 2], "correct": not row["first_error"], "truncated": False}
        for i, row in enumerate(rows())
    ]
    traces[0] |= {"truncated": True, "correct": False, "first_error": "unknown"}
    cs.analyse(traces, **tiny_settings | METHOD).save(tmp_path, figures=False)
    stored = cs.load_run(tmp_path)
    assert pd.isna(stored.tables["traces"]["correct"][0])
    rests_on = f"{len(traces) - 1} of the {len(traces)} traces (1 got cut off), each compared only"
    assert rests_on in " ".join(stored.summary)
    page = (tmp_path / "report.html").read_text()
    assert "Within a writer" in page
    assert page.count('"outcome":"cut","selected"') == 1
    new = [row | {"group": "b"} for row in rows(10, seed=1)]
    labelled = stored.label(new, cache_dir=tiny_settings["cache_dir"])
    risk = labelled.groupby("trace_id", sort=False)["trace_risk"].first()
    assert ((risk > 0.5) == [bool(row["first_error"]) for row in new]).mean() > 0.85


@pytest.mark.parametrize("kind", ["csv", "parquet", "json"])
def test_a_table_can_say_that_a_first_error_is_unknown(tiny_settings, tmp_path, caplog, kind):
    caplog.set_level("INFO", "cotstates")
    table = pd.DataFrame(rows(2)).drop(columns="first_error")
    table["First Error"] = ["2", "1.0", None, "unknown", "Unknown", "unknown"]
    file = tmp_path / f"traces.{kind}"
    getattr(table, f"to_{kind}")(file, **{"orient": "records"} if kind == "json" else {})
    found = cs.analyse(file, **tiny_settings | METHOD)
    assert found.steps.query("is_first_error")["step"].tolist() == [2, 1]
    assert "2 traces have a wrong step, 1 have none (null or blank), and 3 are" in caplog.text


def test_a_bad_first_error_is_refused_before_the_model_runs(tiny_settings, passes, tmp_path):
    bad = [rows(1)[0] | {"first_error": -1}]
    with pytest.raises(cs.CotstatesError, match="Count from 1"):
        cs.analyse(bad, **tiny_settings | METHOD | {"cache_dir": tmp_path})
    assert passes["read"] == 0


def test_the_page_sorts_by_risk_shades_the_steps_and_marks_the_error(run, visit):  # noqa: F811
    page = visit(run, figures=True)
    finding, length = page.locator("#finding"), f"{run.metrics['length_auroc']:.2f}"
    expect(finding).to_contain_text(f"{length} for length")
    expect(finding).to_contain_text(re.compile("(and|it beats) simply taking the longest step"))
    row = page.locator("#outcomes tr", has_text="Length alone").first
    expect(row.locator("td").nth(1)).to_contain_text(length)
    page.get_by_role("button", name="Read the riskiest traces").click()
    traces = run.tables["traces"].round({"risk": 4})
    riskiest = page.locator(".trace").first
    expect(riskiest.locator(".id")).to_have_text(traces["trace_id"][traces["risk"].idxmax()])
    marked = riskiest.locator(".step", has_text="first error, as labelled")
    expect(marked).to_contain_text("half half half")
    shades = riskiest.locator(".step").evaluate_all(
        "s => s.map(n => getComputedStyle(n).background)"
    )
    assert shades.count(marked.evaluate("n => getComputedStyle(n).background")) == 1

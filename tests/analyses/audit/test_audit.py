"""An audit as a user makes it, from Python and by the command."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

import cotstates as cs
from cotstates.analyses.contrasts.pairs import contrasts_of
from cotstates.cli.commands import label
from cotstates.report.page.templates import _compiled
from cotstates.result.steps import stored_corpus
from cotstates.states.base import EmbeddedSteps
from cotstates.states.sheets import review_sheet, step_address
from cotstates.states.training_steps import fingerprints
from tests import manual
from tests.analyses.audit_runs import ROLES, filled, mistaken, true_role
from tests.analyses.profile.test_label_error import Corners
from tests.analyses.synthetic import analysed, blobs, corpus_of
from tests.project import Project
from tests.report.linking import unlinked
from tests.scripted_server import as_judge, data_in, scripted  # noqa: F401


@pytest.fixture(scope="module")
def run():
    return mistaken()


@pytest.fixture(scope="module")
def sheet(run):
    return run.audit_sheet(400)


@pytest.fixture(scope="module")
def audited(run, sheet):
    return run.audit(filled(sheet))


@pytest.fixture
def user(run, tmp_path):
    run.save(tmp_path / "run", figures=False)
    return Project(tmp_path, tmp_path, tmp_path)


def assert_same_numbers(one, other):
    assert one.metrics | {"seconds_saving": 0} == other.metrics | {"seconds_saving": 0}
    for name in ("audit", "profile", "profile_contrasts"):
        pd.testing.assert_frame_equal(one.tables[name], other.tables[name], check_dtype=False)


def test_a_sheet_is_blind_and_holds_no_cut_off_trace(run, sheet):
    assert list(sheet) == ["role", "step", "before", "question", "trace_id", "number"]
    assert set(sheet["role"]) == {""}
    everything = run.audit_sheet(10**6)
    assert len(everything) == 116 * 20
    assert "t119" not in set(everything["trace_id"])


def test_the_labellers_false_difference_goes_and_every_share_is_corrected(run, audited):
    assert unlinked(audited) == []
    assert "Steps marked `verify` take" in " ".join(run.summary)
    assert "no role's share of tokens is shown to differ between the groups" in " ".join(
        audited.summary
    )
    steps = run.steps[: 116 * 20]
    true = np.average(steps["text"].map(true_role) == "verify", weights=steps["n_tokens"])
    row = audited.tables["audit"].set_index("role").loc["verify"]
    assert row["token_share_before"] == pytest.approx(run.metrics["token_share/verify"])
    assert row["token_share_before"] < row["token_share_low"] < true < row["token_share_high"]
    assert audited.metrics["token_share/verify"] == row["token_share"]
    assert audited.states["token_share"][2] == row["token_share"]
    assert audited.states["share"][2] == audited.metrics["step_share/verify"] == row["step_share"]
    assert row["precision"] == 1
    assert row["recall_low"] < 0.75 < row["recall_high"] < 0.9
    assert audited.estimate("audit_accuracy").low < 0.9 < audited.estimate("audit_accuracy").high
    of_b = audited.tables["profile"].query("group == 'b' and state == 2")
    assert (of_b["token_share"] > 0.3).all() and len(of_b) == 3
    assert all(re.search("audit|sample|labeller's marks", each) for each in audited.summary)
    assert manual.undocumented(audited.tables) == []
    before, after = (contrasts_of(each)[-1].conclusion for each in (run, audited))
    assert before.startswith("They differ") and "cannot rule out the labeller's mistakes" in after


def test_the_verdict_gives_the_audits_accuracy_and_not_one_from_elsewhere(run, sheet):
    elsewhere = {"example_accuracy": 0.55, "example_majority_share": 0.3, "n_real_examples": 4000}
    audited = replace(run, metrics=run.metrics | elsewhere).audit(filled(sheet))
    assert run.verdict.partition("(")[0] in audited.verdict and "55%" not in audited.verdict
    assert f"audit's labels {audited.metrics['audit_accuracy']:.0%} of the" in audited.verdict


def test_a_rare_role_is_told_with_the_audits_precision_and_recall(audited):
    (row,) = audited.tables["audit"].query("role == 'backtrack'").itertuples()
    scores = f"recall of {row.recall:.0%} ({row.recall_low:.0%} to"
    assert any("have backtrack" in each and scores in each for each in audited.summary)


def test_a_small_audit_says_what_gap_it_could_not_see(run, sheet, audited):
    small, large = (
        int(re.search(r"known only to ±(\d+) points", " ".join(each.summary))[1])
        for each in (run.audit(filled(sheet, 40)), audited)
    )
    assert small > 2 * large > 0


def test_the_page_writes_a_share_near_0_with_one_decimal():
    page = _compiled(
        '{% from "parts.html" import in_points %}{{ in_points(1e-3, 3e-10, 0.158144, signed) }}'
    )
    assert "[0.0, 15.8]" in page.render(signed=False)
    assert "[0.00000003," in page.render(signed=True)


def test_half_a_sheet_and_a_second_one_make_the_same_audit(run, sheet, audited):
    half = run.audit(filled(sheet, 200))
    assert half.metrics["n_audited_steps"] == 200
    assert_same_numbers(half, run.audit(filled(run.audit_sheet(200))))
    assert_same_numbers(half.audit(filled(half.audit_sheet(200))), audited)
    assert_same_numbers(run.audit([filled(sheet[200:]), filled(sheet[:200])]), audited)
    assert_same_numbers(run.audit(filled(sheet).sort_values("step")), audited)


def test_a_label_given_again_counts_once_and_a_changed_one_is_kept(sheet, audited):
    again = audited.audit(filled(sheet))
    pd.testing.assert_frame_equal(again.tables["audit_labels"], audited.tables["audit_labels"])
    changed = audited.audit(filled(sheet[:1]).assign(role="backtrack"))
    assert changed.metrics["n_audited_steps"] == 400
    assert changed.tables["audit_labels"]["is_replaced"].tolist() == [True] + [False] * 400
    assert changed.metrics["token_share/backtrack"] > audited.metrics["token_share/backtrack"]
    assert_same_numbers(changed.audit(filled(sheet)), audited)


def test_the_sentence_for_a_paper_says_who_labelled(sheet, audited):
    assert "400 steps was labelled blind in a sheet;" in " ".join(audited.summary)
    mixed = audited.audit(filled(sheet, 100), labels_model="big {0}")
    assert "in a sheet (300) and by the model big {0} (100);" in " ".join(mixed.summary)
    assert "person" not in " ".join(audited.audit(filled(sheet), labels_model="m").summary)


def test_steps_that_were_passed_over_are_owned_up_to_until_they_are_labelled(run, sheet):
    gappy = run.audit(filled(sheet)[sheet.index % 4 > 0])
    assert "with 100 more left unlabelled" in " ".join(gappy.summary)
    assert [each for each in gappy.warnings if each.source == "audit"]
    whole = gappy.audit(filled(gappy.audit_sheet(100)))
    assert whole.warnings == run.warnings
    assert whole.metrics["n_passed_over_steps"] == 0


def test_renamed_states_take_either_name(run, sheet, audited):
    named = run.with_names({2: "Checking"})
    for role in ("verify", "checking"):
        assert_same_numbers(named.audit(filled(sheet).replace({"role": {"verify": role}})), audited)
    assert any("to `Checking`" in text for text in audited.with_names({2: "Checking"}).summary)
    with pytest.raises(cs.CotstatesError, match="was another's before"):
        run.with_names({1: "verify", 2: "compute"}).audit(filled(sheet))


@pytest.mark.slow
def test_a_sheet_that_taught_a_labeller_cannot_audit_it(sheet):
    examples = tuple(
        cs.Trace(
            question=row.question,
            steps=(row.step if row.Index % 2 else "spoilt by a spreadsheet",),
            step_labels=(row.role,),
            trace_id=step_address(row.trace_id, row.number),
        )
        for row in filled(sheet).itertuples()
    )
    taught = mistaken(examples)
    with pytest.raises(cs.CotstatesError, match="before the labeller learnt from it"):
        taught.audit(filled(sheet))
    rest = taught.audit_sheet(10**6)
    assert len(rest) == 116 * 20 - 400
    assert set(rest["step"]).isdisjoint(sheet["step"])
    steps = taught.steps[: 116 * 20]
    true = np.mean(steps["text"].map(true_role) == "verify")
    assert taught.audit(filled(rest)).metrics["step_share/verify"] == pytest.approx(true)


def test_an_audit_says_if_shipped_weights_learnt_from_its_steps(run, sheet, monkeypatch):
    corpus = stored_corpus(run)
    corpus = replace(corpus, labels=["plan"] * corpus.n_steps)
    known = fingerprints(EmbeddedSteps.of(corpus, np.empty((corpus.n_steps, 0))))
    monkeypatch.setattr(Corners, "training_fingerprints", lambda _: known)
    assert any("learnt from 50 of the 50" in each for each in run.audit(filled(sheet, 50)).warnings)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda sheet: sheet, "no row with a role"),
        (lambda sheet: filled(sheet, 3), "labelled steps of 5 questions"),
        (lambda sheet: filled(sheet).assign(role="dream"), "row 0: 'dream' is none of the roles"),
        (lambda sheet: filled(sheet).drop(columns="number"), "lacks the columns number"),
        (lambda sheet: filled(sheet.sort_values("step"), 200), "sorted and then filled in part"),
        (lambda sheet: filled(sheet).query("role == 'plan'"), "no random sample"),
        (lambda _: filled(mistaken(seed=1).audit_sheet(100)), "not a sample of this run's"),
    ],
)
def test_labels_that_are_no_sample_are_refused(run, sheet, spoil, cause):
    with pytest.raises(cs.CotstatesError, match=cause):
        run.audit(spoil(sheet))


def test_a_sheet_of_review_and_a_run_of_clusters_are_refused(run):
    unsure = review_sheet(run.steps.assign(confidence=0.5), run.traces, ROLES, 50)
    with pytest.raises(cs.CotstatesError, match="neither random nor blind"):
        run.audit(filled(unsure))
    with pytest.raises(cs.CotstatesError, match="states are clusters"):
        corpus, vectors = corpus_of([5] * 8), blobs(np.random.default_rng(0), np.arange(40) % 2)
        analysed(corpus, vectors, cs.KMeans(k_clu=2)).audit_sheet()


def test_a_group_that_the_audit_hardly_met_has_no_share(run, sheet):
    n = int(np.flatnonzero(sheet["trace_id"].str[1:].astype(int) % 2)[3])
    small = run.audit(filled(sheet, max(n, 6)))
    assert small.tables["profile"].query("group == 'b'")["token_share"].isna().all()
    assert small.tables["profile_contrasts"]["p"].isna().all()


def test_compare_says_which_run_is_audited(run, audited):
    other = replace(run, settings={**run.settings, "dataset": {"label": "other"}})
    found = cs.compare([audited, other])
    assert found.tables["metrics"]["audit_accuracy"].count() == 1
    assert "are corrected by an audit" in found._repr_markdown_()
    assert "are those that the labeller marks" in found._repr_markdown_()


def test_the_terminal_and_the_table_of_metrics_say_which_run_is_audited(user, run, audited, capsys):
    audited.save(user.folder / "audited", figures=False)
    other = replace(run, settings={**run.settings, "dataset": {"label": "other"}})
    other.save(user.folder / "other", figures=False)
    asked = ["--metric", "token_share/verify", "--no-figures", "-o", "both"]
    user.call("compare", "run", "audited", "other", *asked)
    said = " ".join(capsys.readouterr().out.split())
    assert "are corrected by an audit" in said and "seed and steps: run." in said
    assert "corrected by an audit in 1 of 2 runs" in (user.folder / "both/metrics.md").read_text()


def test_label_sets_marks_beside_marks(user, run, audited, capsys, monkeypatch):
    audited.save(user.folder / "audited", figures=False)
    monkeypatch.setattr(label, "label_traces", lambda *_, **__: run.steps)
    user.call("label", "audited", "audited/traces.jsonl")
    lines = re.findall(r"(\w+) +(\d+)% +(\d+)%", capsys.readouterr().out)
    assert [role for role, here, there in lines if here == there] == list(ROLES)


def test_the_command_corrects_the_folder_from_a_workbook(user, audited, capsys):
    user.call("audit", "run", "-n", 400, "-o", "audit.xlsx")
    book = load_workbook(user.folder / "audit.xlsx")
    for role, step, *_ in book.active.iter_rows(min_row=2):
        role.value = true_role(step.value).upper()
    book.active["A7"] = "nonsense"
    book.save(user.folder / "audit.xlsx")
    for arguments, cause in [("--labels", "audit.xlsx, row 7"), ("-o", "changed since")]:
        with pytest.raises(SystemExit, match=cause):
            user.call("audit", "run", arguments, "audit.xlsx")

    book.active["A7"] = true_role(book.active["B7"].value)
    book.save(user.folder / "audit.xlsx")
    user.call("audit", "run", "--labels", "audit.xlsx")
    stored = cs.load_run(user.folder / "run")
    assert_same_numbers(stored, audited)
    assert list(stored.summary) == audited.summary
    assert "Marks that are right" in capsys.readouterr().out
    assert '<section id="audit"' in (user.folder / "run/report.html").read_text()
    states = pd.read_csv(user.folder / "run/states.csv")
    np.testing.assert_allclose(states["token_share"], audited.states["token_share"])


@pytest.mark.slow
def test_the_run_in_mlflow_is_corrected_too(user, sheet, audited):
    user.call("log", "run")
    filled(sheet).to_csv(user.folder / "audit.csv", sep=";", index=False)
    user.call("audit", "run", "--labels", "audit.csv")
    (logged,) = user.logged()
    for name in ("audit_accuracy", "token_share/verify"):
        assert logged.data.metrics[name] == audited.metrics[name]
    files = user.client().list_artifacts(logged.info.run_id, "tables")
    assert "tables/audit.parquet" in {file.path for file in files}

    stored = cs.load_run(user.folder / "run")
    stored.audit(filled(stored.audit_sheet(50))).save(user.folder / "run", figures=False)
    user.call("log", "run")
    assert [each.data.metrics["n_audited_steps"] for each in user.logged()] == [450]


def test_a_judge_draws_labels_and_corrects_and_then_goes_on(user, audited, scripted):  # noqa: F811
    as_judge(scripted, lambda item: true_role(item["step"]))
    judge = ["--judge-url", scripted.url, "--judge-model", "wise", "--cache-dir", "cache"]
    for _ in range(2):
        user.call("audit", "run", "-n", 200, *judge)
    stored = cs.load_run(user.folder / "run")
    assert_same_numbers(stored, audited)
    assert "labelled blind by the model wise;" in " ".join(stored.summary)
    assert sum("id" in line for _, body in scripted.requests for line in data_in(body)) == 400


def test_the_judge_of_an_audit_takes_any_of_its_settings(user, scripted):  # noqa: F811
    as_judge(scripted, lambda item: true_role(item["step"]))
    audit = ["audit", "run", "-n", 40, "--judge-url", scripted.url, "--judge-model", "wise"]
    audit += ["--cache-dir", "cache", "--judge", "+judge.extra_body.seed=3", "--judge"]
    for setting, message in [("budget=0", "40 steps"), ("bugdet=0", "bugdet"), ("a=[", "quote")]:
        with pytest.raises(SystemExit, match=message):
            user.call(*audit, setting)
    assert not scripted.requests
    user.call(*audit, "max_tokens=99")
    assert {(body["seed"], body["max_tokens"]) for _, body in scripted.requests} == {(3, 99)}


def test_a_judge_that_gives_nothing_changes_nothing(run, scripted, tmp_path):  # noqa: F811
    scripted.reply = lambda _: (200, {"content": "I would rather not."})
    judge = cs.Judge(base_url=scripted.url, model="shy", retries=0)
    with pytest.raises(cs.CotstatesError, match="no usable reply"):
        run.audit(judge=judge, n=40, cache_dir=tmp_path)

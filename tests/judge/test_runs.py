"""Whole runs with a judge as the labeller or the grader, on a scripted server."""

import json
import re
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest

import cotstates as cs
from cotstates.traces.grading.grade import regrade
from tests.project import wait_for
from tests.report.linking import unlinked
from tests.scripted_server import as_judge, data_in

TONE = "roles:\n  sure: States something as certain.\n  unsure: Hedges or doubts.\n"


def made_up(n_traces=24, seed=0):
    rng, traces = np.random.default_rng(seed), []
    for n in range(n_traces):
        openings = rng.choice(["Maybe", "Clearly"], 8, p=[0.5, 0.5])
        steps = [f"{word} it is {n} and {s}." for s, word in enumerate(openings)]
        traces.append({"question": f"What is {seed}.{n}?", "steps": steps, "group": "ab"[n % 2]})
    return traces


def tone_of(item):
    return "unsure" if "Maybe" in item["step"] else "sure"


def is_labelled_rightly(steps):
    return steps["state_name"] == [tone_of({"step": text}) for text in steps["text"]]


@pytest.fixture
def tone(tmp_path):
    (tmp_path / "tone.yaml").write_text(TONE)
    return tmp_path / "tone.yaml"


@pytest.fixture
def analyse(scripted, judge, tone, tiny_settings, tmp_path):
    as_judge(scripted, tone_of)

    def analyse(traces=None, sample=None, **options):
        usual = {"clustering": cs.JudgedRoles(taxonomy=tone, sample=sample), "judge": judge}
        options = tiny_settings | {"cache_dir": tmp_path / "cache"} | usual | options
        return cs.analyse(traces or made_up(), experiment="quick", **options)

    return analyse


@pytest.fixture
def command(project, scripted, tone):
    as_judge(scripted, tone_of)
    project.trace_file = project.folder / "made_up.jsonl"
    project.trace_file.write_text("".join(json.dumps(row) + "\n" for row in made_up()))
    return [
        *("+experiment=quick", "clustering=judge", f"clustering.taxonomy={tone}"),
        *(f"judge.base_url={scripted.url}", "judge.model=scripted", "judge.retries=0"),
        *(*project.on_traces, "tracking.mode=deferred"),
    ]


def test_a_judge_gives_every_step_its_role_with_no_pass_of_the_model(
    analyse, scripted, passes, tmp_path
):
    run = analyse()
    assert is_labelled_rightly(run.steps).all() and list(run.states["name"]) == ["sure", "unsure"]
    assert passes["read"] == 0 and len(scripted.requests) == 24
    assert "token_share/unsure" in run.metrics and "unlabelled_share" not in run.metrics
    assert run.settings["judge"]["model"] == "scripted"

    run.save(tmp_path / "run", figures=False)
    stored = cs.load_run(tmp_path / "run").with_names({1: "hedging"})
    assert list(stored.states["name"]) == ["sure", "hedging"]
    assert "judge" not in stored.refit(cs.KMeans(k_clu=2)).settings
    for refused in (
        lambda: stored.label(made_up(seed=1)),
        lambda: stored.steer(["Why?"], "sure"),
        lambda: analyse([{"question": "?", "response": "1", "answer": "1"}], intervention="branch"),
    ):
        with pytest.raises(cs.CotstatesError, match=r"clustering\.sample=N"):
            refused()
    with pytest.raises(cs.CotstatesError, match="A refit asks no judge"):
        stored.refit("judge")
    assert len(scripted.requests) == 24


def test_steps_with_no_usable_reply_get_a_state_of_their_own(analyse, scripted, judge):
    as_judge(scripted, lambda item: "?" if " 3 and " in item["step"] else tone_of(item))
    run = analyse()
    steps, is_missing = run.steps, run.steps["text"].str.contains(" 3 and ")
    assert list(run.states["name"]) == ["sure", "unsure", "unlabelled"]
    assert set(steps["state"][is_missing]) == {2} and is_labelled_rightly(steps[~is_missing]).all()
    share = steps["n_tokens"][is_missing].sum() / steps["n_tokens"].sum()
    assert run.metrics["unlabelled_share"] == pytest.approx(share)
    assert unlinked(run) == []
    assert any("8 of 192 steps" in text and " in b." in text for text in run.warnings)
    assert any("lower bound" in sentence for sentence in run.summary)

    sheet = run.audit_sheet(192)
    audited = run.audit(sheet.assign(role=[tone_of(row) for row in sheet.to_dict("records")]))
    assert audited.states["share"].tolist() == pytest.approx(
        [(is_unsure := steps["text"].str.contains("Maybe")).eq(False).mean(), is_unsure.mean(), 0]
    )
    assert not any("lower bound" in sentence for sentence in audited.summary)
    with pytest.raises(cs.CotstatesError, match=r"none of the roles: sure, unsure$"):
        run.audit(sheet.assign(role="unlabelled"))
    with pytest.raises(cs.CotstatesError, match="would only agree with itself"):
        run.audit(judge=judge)


def test_a_judge_that_labels_under_half_is_an_error(analyse, scripted):
    as_judge(scripted, lambda item: "sure" if " 3 and " in item["step"] else "?")
    with pytest.raises(cs.CotstatesError, match="no usable reply for 184 of 192 steps"):
        analyse()


def test_a_taught_run_labels_the_rest_and_new_traces(analyse, scripted, tiny_settings, tmp_path):
    run = analyse(sample=100)
    asked = [line["step"] for _, b in scripted.requests for line in data_in(b) if "id" in line]
    assert len(asked) == len(set(asked)) == 100
    assert is_labelled_rightly(run.steps).mean() > 0.95
    assert run.metrics["judge_agreement"] > run.metrics["judge_majority_share"]
    assert run.tables["teaching"]["n_judged"].sum() == 30
    assert unlinked(run) == []

    n_requests = len(scripted.requests)
    run.save(tmp_path / "run", figures=False)
    assert "against its judge, scripted" in (tmp_path / "run/report.html").read_text()
    stored, cache = cs.load_run(tmp_path / "run"), {"cache_dir": tiny_settings["cache_dir"]}
    assert is_labelled_rightly(stored.label(made_up(seed=1), **cache)).mean() > 0.9
    assert stored.label(made_up(), **cache)["state"].equals(run.steps["state"])
    assert analyse(sample=100).steps["state"].equals(run.steps["state"])
    assert len(scripted.requests) == n_requests


def test_a_budget_counts_every_round_of_teaching_before_the_first(analyse, scripted, judge):
    with pytest.raises(cs.CotstatesError, match=r"40 steps.*Later rounds will send") as refusal:
        analyse(sample=100, judge=replace(judge, budget=0))
    enough = int(re.search(r"judge\.budget=(\d+)", str(refusal.value))[1])
    with pytest.raises(cs.CotstatesError, match="were not sent"):
        analyse(sample=100, judge=replace(judge, budget=enough // 2))  # the first round would fit
    assert not scripted.requests
    assert "teaching" in analyse(sample=100, judge=replace(judge, budget=enough)).tables


def test_one_name_and_its_description_are_enough(analyse, scripted, tone):
    tone.write_text("roles:\n  unsure: Hedges or doubts.\n")
    as_judge(scripted, lambda item: "unsure" if "Maybe" in item["step"] else "other")
    steps = analyse().steps
    assert (
        steps["state_name"] == np.where(steps["text"].str.contains("Maybe"), "unsure", "other")
    ).all()
    assert "- other: Any step that is not unsure." in json.dumps(scripted.requests[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"judge": None}, "needs a judge"),
        ({"judge": None, "clustering": "kmeans", "dataset": {"grader": "judge"}}, "needs a judge"),
        ({"dataset": {"grader": "judge"}, "intervention": "answer"}, "another dataset.grader"),
        ({"sample": 5}, "100 or more"),
    ],
)
def test_what_cannot_work_is_refused_before_any_request(analyse, scripted, options, message):
    with pytest.raises(cs.CotstatesError, match=message):
        analyse(**options)
    assert not scripted.requests


def test_free_text_is_graded_by_the_judge_and_an_unusable_reply_is_unreadable(analyse, scripted):
    verdicts = {"Her aunt.": "right", "Her niece.": "wrong", "Hm.": "unreadable", "Odd.": "yes"}
    as_judge(scripted, lambda item: verdicts[item["response"]])
    gold = {"question": "Who?", "answer": "her mother's sister", "aliases": ["Ann"]}
    traces = [gold | {"response": f"<think>private</think>{reply}"} for reply in verdicts]
    traces += [
        gold | {"response": "Her aunt.", "correct": False, "graded_by": "text"},
        gold | {"response": "Given.", "correct": True},
        gold | {"response": "Her au", "truncated": True},
        {"question": "Who?", "response": "No gold."},
    ]
    run = analyse(traces, dataset={"grader": "judge"}, clustering=cs.KMeans(k_clu=2))
    assert [t.correct for t in run.traces] == [True, False, None, None, True, True, None, None]
    assert [t.graded_by for t in run.traces] == ["judge"] * 5 + [None] * 3
    assert run.metrics["n_answers_unreadable"] == 2
    assert any("1 of 5 answers, which count as unreadable" in text for text in run.warnings)
    assert len(scripted.requests) == 4 and "private" not in json.dumps(scripted.requests)
    assert data_in(scripted.requests[0][1])[1:3] == [{"gold": gold["answer"]}, {"gold": "Ann"}]
    # A later version's rules replace neither its verdicts nor its doubts.
    doubted = replace(run.traces[2], response="The answer is Ann.")
    assert [t.correct for t in regrade([*run.traces[:2], doubted])] == [True, False, None]


def test_a_grader_that_the_server_lacks_is_an_error(analyse, scripted):
    scripted.reply = lambda n: (400, b'{"error": "no such model"}')
    with pytest.raises(cs.CotstatesError, match=r"took none.*no such model"):
        analyse([{"question": "?", "response": "A", "answer": "B"}], dataset={"grader": "judge"})


@pytest.mark.slow
def test_shards_ask_no_judge_and_compare_tells_two_judges_apart(project, command, scripted):
    project.call("-m", *command, "shard.count=2", "shard.index=0,1")
    with pytest.raises(SystemExit):
        project.call(*command, "cache_only=true")
    assert not scripted.requests
    project.call("-m", *command, "cache_only=true", "judge.budget=99999", "judge.model=one,two")
    runs = project.run_folders()
    assert all(is_labelled_rightly(cs.load_run(run).steps).all() for run in runs)
    for given in (runs, map(cs.load_run, runs)):
        assert "judge.model" in repr(cs.compare(given))


@pytest.mark.slow
def test_no_credential_is_stored(project, command, scripted, monkeypatch, capsys):
    monkeypatch.setenv("JUDGE_KEY", "secret-key")
    address = scripted.url.replace("://", "://me:secret-word@")
    project.call(
        *command, "judge.api_key_env=JUDGE_KEY", f"judge.base_url={address}", "tracking.mode=live"
    )
    assert project.logged()[0].data.params["judge.model"] == "scripted"
    files = [file for file in project.folder.rglob("*") if file.is_file()]
    assert [file for file in files if b"secret-" in file.read_bytes()] == []
    assert "secret-" not in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    "mistake",
    [
        ["judge.api_key_env=sk-{}"],
        ["+judge.api_key={}"],
        ["-m", "judge.api_key_env=MINE,gsk_{}"],
        ["generation=server", "generation.api_key_env='hf_{}'"],
        pytest.param(["-m", "judge.api_key_env=${{oc.env:MINE}}"], marks=pytest.mark.slow),
    ],
)
def test_a_key_in_place_of_its_variable_is_refused_and_not_stored(
    project, command, monkeypatch, capsys, mistake
):
    monkeypatch.setenv("MINE", key := "aB3" * 11)
    with pytest.raises(SystemExit, match="and not the key") as refusal:
        project.call(*(each.format(key) for each in mistake), *command)
    files = [file for file in project.folder.rglob("*") if file.is_file()]
    assert [file for file in files if key.encode() in file.read_bytes()] == []
    assert key not in "".join(capsys.readouterr()) + str(refusal.value)


@pytest.mark.slow
def test_a_killed_run_resumes(project, command, scripted):
    good, killed = scripted.reply, threading.Event()
    scripted.reply = lambda n: (n != 6 or killed.wait(60)) and good(n)
    process = project.start(*command, "judge.concurrency=1")
    wait_for(lambda: len(project.cached_keys("judge")) == 5 and len(scripted.requests) == 6)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    killed.set()
    project.call(*command)
    assert len(scripted.requests) == 24 + 1
    assert is_labelled_rightly(cs.load_run(project.run_folders()[0]).steps).all()

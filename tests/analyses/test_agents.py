"""Agents: their steps, the state `call`, and what a run says of the steps around a call."""

import json
from dataclasses import replace
from itertools import pairwise
from typing import get_args

import numpy as np
import pytest

import cotstates as cs
from cotstates.analyses import registry
from cotstates.analyses.agents import Agents
from cotstates.analyses.agents.findings import agent_findings
from cotstates.analyses.agents.windows import find_windows
from cotstates.analyses.metrics import is_declared
from cotstates.analyses.profile.loops import find_loops
from cotstates.cache.steps import build_corpus
from cotstates.report.summary import what_states_are
from cotstates.states.sheets import review_sheet
from cotstates.traces.calls import has_words, results_after
from cotstates.traces.loading.tool_tags import with_calls
from cotstates.traces.segmentation.split import Rule
from tests import manual
from tests.analyses import agent_trials
from tests.report.linking import unlinked
from tests.scripted_server import as_judge, data_in, scripted  # noqa: F401


def call(query, name="search"):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': {'q': query}})}\n</tool_call>"


def result(text):
    return f"\n<tool_response>\n{text}\n</tool_response>\n"


def rollout(n, found="Lakes."):
    return (
        f"<think>\nThe question asks about lake {n}. {'Lakes are made of water. ' * n}"
        "\n\nMaybe it is big? "
        f"Hmm. It could be small. Let me search for it.\n</think>\n{call(f'Lake {n}. Size.')}"
        f"{result(found)}<think>\nLet me check that. Let me verify the size.\n\nLet me "
        f"double-check it. {n} + 2 = {n + 2}. {'So it is deep. ' * (12 - n)}\n</think>\n<answer>\n"
        f"The answer is {n}.\n</answer>"
    )


def rows_of(found="Lakes."):
    return [{"question": f"Lake {n}?", "response": rollout(n, found)} for n in range(12)]


def corpus_of(*responses, rule="acts", part="all"):
    traces = [with_calls(cs.Trace(question=str(n), response=r)) for n, r in enumerate(responses)]
    splits = list(map(cs.Segmentation(rule=rule, part=part).split, traces))
    return build_corpus(traces, splits, [np.ones(len(split.starts), int) for split in splits])


@pytest.fixture(scope="module")
def quick(tiny_settings):
    return tiny_settings | {"experiment": "quick"}


@pytest.fixture(scope="module")
def run(quick):
    return cs.analyse(rows_of(), **quick, keep_vectors=True)


@pytest.mark.parametrize("rule", get_args(Rule))
def test_a_call_is_one_step_and_markup_is_none_under_every_rule(rule):
    trace = with_calls(cs.Trace(question="q", response=rollout(1)))
    split = cs.Segmentation(rule=rule, pattern=r"\n" if rule == "pattern" else None).split(trace)
    steps = [trace.response[start:end] for start, end in pairwise(split.edges)]
    assert "".join(steps) == trace.response and all(map(has_words, steps))
    at = [step.strip() for step in steps].index(call("Lake 1. Size."))
    assert steps[at - 1].endswith("</think>\n") and steps[at + 1].startswith("<think>\nLet me")


def test_turns_end_at_results_and_windows_stay_within_them():
    parallel = f"A one. A two. A three. A four.\n{call('a')}\n{call('b', 'visit')}{result('x')}"
    bare = f"<think>\n\n</think>\n{call('c')}{result('y')}"
    corpus = corpus_of(f"{parallel}{bare}B one.\n{call('d')}{result('z')}", "No tool. None.")
    assert corpus.tools == [*[None] * 4, "search", "visit", "search", None, "search", None, None]
    assert corpus.turns.tolist() == [1, 1, 1, 1, 1, 1, 2, 3, 3, 1, 1]
    assert results_after(corpus, 0) == [*[None] * 5, "x", "y", None, "z"]
    windows = [np.flatnonzero(window).tolist() for window in find_windows(corpus)]
    assert windows == [[1, 2, 3, 7], [7], [0, 1, 2, 9, 10]]


def test_a_part_of_a_trace_keeps_its_turns():
    assert corpus_of(rollout(1), part="thinking").is_call.sum() == 1
    reply = corpus_of(rollout(1), part="answer")
    assert (reply.turns.tolist(), reply.tools) == ([2], [None])


def test_a_call_loops_only_if_its_result_is_the_same_too():
    turns = [call("run the tests") + result(text) for text in ("red", "green", "green")]
    assert find_loops(corpus_of("".join(turns)))[0].tolist() == [False, False, True]


def test_call_follows_the_ten_roles_and_only_where_there_are_calls(run, quick):
    assert run.states["name"].tolist()[9:] == ["conclude", "call"]
    assert (run.steps["state"] == 10).equals(run.steps["tool"].notna())
    assert (run.metrics["n_calls"], run.metrics["calls_per_trace"]) == (12, 1)
    assert "fixed list of 10" in what_states_are(run)
    tables = {name: run.tables[name] for name in Agents.tables}
    assert manual.undocumented(tables | {"steps": run.steps}) == []
    assert all(is_declared(name, registry.declared_metrics()) for name in run.metrics)

    own = {"steps": ["Add.", "Done."], "turn": [7, 8]}
    plain = cs.analyse([own | {"question": f"Q{n}"} for n in range(6)], **quick)
    assert len(plain.states) == 10 and plain.steps["turn"].tolist() == [7, 8] * 6
    assert not {"tool", "n_calls", "tools"} & {*plain.steps, *plain.metrics, *plain.tables}
    compared = cs.compare([plain, run]).tables["profile"].query("role == 'call'")
    assert sorted(compared["token_share"]) == [0, run.metrics["token_share/call"]]
    labelled = plain.label(rows_of(), cache_dir=quick["cache_dir"])
    columns = ["text", "state", "state_name", "turn", "tool"]
    assert labelled[columns].equals(run.steps[columns])
    assert labelled.loc[labelled["state"] == 10, "surprise"].isna().all()


def test_nothing_counts_a_result(run, quick):
    other = cs.analyse(rows_of("Wait, no. <think> The same again. " * 200), **quick)
    assert other.steps.equals(run.steps) and other.summary == run.summary


def test_the_run_says_what_follows_a_result(run, tmp_path):
    assert unlinked(run) == []
    (sentence,) = [text for text in run.summary if "after a tool's result" in text]
    assert "100% (74% to 100%) are marked verify" in sentence and "(gap " in sentence
    assert len(run.draw("around_calls").child_axes) == 2
    run.save(tmp_path, figures=False)
    assert "Result: Lakes." in (tmp_path / "report.html").read_text("utf-8")
    stored = cs.load_run(tmp_path)
    assert stored.traces == run.traces and list(stored.summary) == list(run.summary)
    assert "marked checking" in " ".join(stored.with_names({6: "checking"}).summary)


def test_the_differences_that_a_sentence_does_not_name_are_counted(run):
    table = run.tables["around_calls"].assign(p_holm=0.0)
    *_, said = agent_findings(replace(run, tables=run.tables | {"around_calls": table}))
    assert said.values["others"][2:] == ["7 more"]


def test_clusters_have_no_call_state_but_know_the_calls(run):
    clusters = run.refit(cs.KMeans(k_clu=3, starts=1))
    assert len(clusters.states) == 3 and clusters.steps["tool"].equals(run.steps["tool"])
    assert clusters.tables["around_calls"]["state"].tolist() == [0, 1, 2] * 2


def test_nobody_is_asked_for_the_role_of_a_call(run):
    roles = run.states["name"].tolist()[:10]
    sheet = run.audit_sheet(10**6)
    for steps in (sheet, review_sheet(run.steps, run.traces, roles, 10**6)):
        assert not steps["step"].str.contains("tool_call").any()
    with pytest.raises(cs.CotstatesError, match="'call' is none of the roles"):
        run.audit(sheet.assign(role="call"))
    audited = run.audit(sheet[:60].assign(role="plan"))
    share = run.metrics["token_share/call"]
    assert audited.metrics["token_share/call"] == pytest.approx(share)
    assert audited.metrics["token_share/plan"] == pytest.approx(1 - share)


@pytest.mark.parametrize("sample", [None, 100])
def test_nor_is_a_judge(quick, scripted, sample):  # noqa: F811
    as_judge(scripted, lambda item: "plan" if "Let me" in item["step"] else "deduce")
    judge = cs.Judge(base_url=scripted.url, model=f"judge-{sample}")
    judged = cs.analyse(rows_of(), **quick, clustering=cs.JudgedRoles(sample=sample), judge=judge)
    asked = [line.get("step", "") for _, body in scripted.requests for line in data_in(body)]
    assert any(asked) and not any("tool_call" in step for step in asked)
    assert (judged.steps["state_name"] == "call").equals(judged.steps["tool"].notna())


@pytest.mark.parametrize(
    "asked", [{"risk": True}, {"intervention": cs.Answer()}, {"intervention": cs.Branch()}]
)
def test_what_needs_the_models_own_context_is_refused(quick, asked):
    with pytest.raises(cs.CotstatesError, match="12 of 12 traces call tools"):
        cs.analyse(rows_of(), **quick | asked)


def test_so_is_steering(run):
    with pytest.raises(cs.CotstatesError, match="12 of 12 traces call tools"):
        run.steer(["Lake?"], "verify")


def test_a_planted_habit_is_found_and_the_place_of_calls_is_none():
    assert all(agent_trials.finds_planted(seed, 100) for seed in range(3))
    corpus, states = agent_trials.agents(np.random.default_rng(0), 200, "early calls")
    table = agent_trials.around_calls(corpus, states)
    overall = np.mean(states[~corpus.is_call] == 0)
    assert table.loc[("after_result", 0), "share_low"] > overall + 0.05
    assert table["p_holm"].min() > 0.05


def test_with_too_few_questions_nothing_is_estimated():
    table = agent_trials.around_calls(*agent_trials.agents(np.random.default_rng(0), 4, "plain"))
    assert table[["share", "expected", "p"]].isna().all(axis=None)

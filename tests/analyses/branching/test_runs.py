"""Branching from end to end."""

import random
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import cotstates as cs
from cotstates.analyses.branching import Branching
from cotstates.store.migrations import migrate
from tests.analyses.interventions.writer import FAULTS, METHOD, rows, script
from tests.report.page.conftest import visit  # noqa: F401 (a fixture)


def test_branching_finds_the_deciding_step(scripted, tiny_settings, visit):  # noqa: F811
    traces = [*rows(5), rows(answer=None)[5]]
    run = cs.analyse(
        traces, **tiny_settings | METHOD, intervention="branch", generation=script(scripted)
    )
    assert run.steps["importance"][:25].tolist() == [0, 0, 1, 0, 0] * 5
    assert run.steps["importance"][25:].isna().all()
    assert run.tables["branches"].query("clears_floor")["step"].tolist() == [3] * 5
    assert run.summary[0].startswith("Some steps change the chance of a right answer. Of 25 ")
    assert "5 raised it and none lowered it beyond noise, in 5 traces" in run.summary[0]
    assert "copying" not in run.summary[0] and "5 of the 6 traces." in " ".join(run.summary)
    stated = replace(run, traces=[replace(t, extracted_answer="we need half") for t in run.traces])
    assert Branching().findings(stated)[0].sentence().startswith("Only steps that state the answer")
    assert Branching().small_table(stated, []).rows[0][2:] == ["5", "0", "5"]
    lines = Branching().annotations(stated).notes[run.traces[0].trace_id].steps
    assert lines[2][1] == "beyond noise, but states the answer"
    # The writer goes on as the trace did, so each continuation has the trace's own next state.
    went = run.tables["continuations"].query("0 < step < 4").assign(step=lambda t: t["step"] + 1)
    went = went.merge(run.steps, on=["trace_id", "step"])
    assert len(went) == 5 * 3 * 8 and (went["next_state"] == went["state"]).all()
    assert run.draw("branches").get_yticklabels()[0].get_text() == run.traces[0].trace_id
    page = visit(run)
    page.locator("#intervention [data-trace]").first.click()
    marked = page.locator(".trace[open] .step", has_text="beyond noise")
    expect(marked).to_contain_text("8 of 8 continuations end right. Before this step it was 0 of 8")
    expect(page.locator(".trace[open] .step", has_text="within noise")).to_have_count(4)


def test_a_long_trace_is_branched_around_some_of_its_steps(scripted, tiny_settings):
    options = {"intervention": cs.Branch(traces=5, steps=1), "generation": script(scripted)}
    run = cs.analyse(rows(), **tiny_settings | METHOD | options)
    assert run.tables["branches"]["step"].tolist() == [0, 2, 3] * 5
    assert run.steps["importance"].dropna().tolist() == [1] * 5
    assert run.steps.dropna(subset="importance")["step"].tolist() == [3] * 5
    assert "Of 5 testable steps, 5" in run.summary[0] and "not be tested" not in str(run.summary)
    lines = next(iter(Branching().annotations(run).notes.values())).steps
    assert [mark for _, mark in lines] == ["", "", "beyond noise"] and "tested" not in lines[1][0]


def test_where_no_step_matters_few_clear_the_floor(scripted, tiny_settings):
    generation = script(scripted, is_decided=lambda _, rng: rng.random() < 0.5)
    run = cs.analyse(
        rows(12), **tiny_settings | METHOD, intervention="branch", generation=generation
    )
    assert run.tables["branches"].query("step < 5")["clears_floor"].mean() < 0.13


@pytest.mark.parametrize("kind", FAULTS)
def test_a_continuation_without_an_answer_is_not_a_wrong_one(scripted, tiny_settings, visit, kind):  # noqa: F811
    """The writer is always right when it finishes, which it mostly fails to before step 2."""

    def fault(start, body):
        return "boxes" not in start and random.Random(body["seed"]).random() < 0.6 and FAULTS[kind]

    generation = script(scripted, is_decided=lambda *_: True, fault=fault)
    run = cs.analyse(rows(), **tiny_settings | METHOD, intervention="branch", generation=generation)
    assert run.metrics["important_step_share"] == 0 and "not shown to change" in run.summary[0]
    went = run.tables["continuations"]
    lost = went[went["correct"].isna()]
    assert len(lost) > 40 and went["correct"].all()
    flags = lost[["truncated", "missing"]].drop_duplicates().to_numpy().tolist()
    assert flags == [[kind == "cut off", kind == "refused"]]
    n_untested = run.steps["importance"].isna().sum()
    assert 0 < n_untested == run.metrics["n_untested_steps"]
    assert f"{n_untested} of 30 steps could not be tested" in " ".join(run.summary)
    if kind == "cut off":
        legend = run.draw("branches").get_legend().get_texts()
        assert "Too few answers to test" in [text.get_text() for text in legend]
        stored = replace(run, tables=run.tables | {"continuations": went.drop(columns="missing")})
        assert (
            "counted cut-off answers as wrong"
            in Branching().findings(migrate(stored))[0].sentence()
        )
        notes = Branching().annotations(run).notes.values()
        lines = [text for each in notes for text, _ in each.steps]
        assert sum("could not be tested" in text for text in lines) == n_untested
        step = run.steps[run.steps["importance"].isna()].iloc[0]
        trace = visit(run).locator(".trace").nth(step.name // 5)
        trace.locator("summary").click()
        n_cut = went.query("trace_id == @step.trace_id and step == 0")["truncated"].sum()
        expect(trace.locator("p.noted").first).to_contain_text(f"{n_cut} cut off)")
        expect(trace.locator(".step").nth(step["step"] - 1)).to_contain_text("could not be tested")


@pytest.mark.parametrize("limit", [20, 400])
def test_a_response_has_the_same_limit_from_every_point(scripted, tiny_settings, limit):
    generation = replace(script(scripted), max_new_tokens=limit)
    options = {"intervention": cs.Branch(rollouts=2), "generation": generation}
    run = cs.analyse(rows(1), **tiny_settings | METHOD | options)
    asked = {body["max_tokens"] for _, body in scripted.requests if body["temperature"]}
    before = run.tables["branches"]["tokens_so_far"]
    assert 20 < 2 * before.max() < 400
    assert set(before + sorted(asked, reverse=True)) == {max(limit, 2 * before.max())}
    assert "with 2 rollouts no step can clear" in run.summary[0]

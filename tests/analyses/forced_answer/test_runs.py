"""Forced answers from end to end."""

import pytest
from playwright.sync_api import expect

import cotstates as cs
from cotstates.analyses.forced_answer.findings import settled_steps
from tests.analyses.interventions.writer import FAULTS, METHOD, STEPS, rows, script
from tests.report.page.conftest import visit  # noqa: F401 (a fixture)


def test_the_answer_settles_at_the_deciding_step(scripted, tiny_settings, tmp_path):
    options = tiny_settings | METHOD | {"intervention": "answer", "generation": script(scripted)}
    run = cs.analyse(rows(), **options)
    steps = run.steps
    assert steps["settled"].tolist() == steps["forced_correct"].tolist() == [0, 0, 1, 1, 1] * 6
    assert steps["forced_text"][2] == " \\boxed{10}.\nSo 5 are left."
    late = steps.loc[steps["step"] > 3, "n_tokens"].sum() / steps["n_tokens"].sum()
    assert run.metrics["settled_token_share"] == pytest.approx(late)
    wanted = {"no_reasoning_accuracy": 0, "reasoning_gain": 1, "control_settled_token_share": 0}
    assert (wanted | {"settled_step": 3, "intervened_on_writer": 1}).items() <= run.metrics.items()

    n_requests = len(scripted.requests)
    run.save(tmp_path / "run")
    assert cs.load_run(tmp_path / "run").steps.equals(cs.analyse(rows(), **options).steps)
    assert len(scripted.requests) == n_requests
    assert (tmp_path / "run/figures/early_exit.png").exists()
    assert "settled" not in run.refit(cs.KMeans(k_clu=2)).steps


def test_the_page_says_what_was_found_where_most_traces_finish(scripted, tiny_settings, visit):  # noqa: F811
    """Before the deciding step the model answers with a long sentence, and then goes on."""
    wordy = " that after all this careful work on the boxes and the price <b>we</b> go to Norwick"

    def fault(start, _):
        return 200, {"content": " Danwick." if "half" in start else f"{wordy}.\nOr so I think."}

    steps = [*STEPS, *(f"Look at map {name} of the coast with care." for name in "ABCDEFGHIJ")]
    ports = [
        row | {"response": "\n".join([*steps, "The answer is Danwick."]), "truncated": n > 6}
        for n, row in enumerate(rows(9, answer="Danwick"))
    ]
    generation = script(scripted, fault=fault)
    run = cs.analyse(ports, **tiny_settings | METHOD, intervention="answer", generation=generation)
    page = visit(run, width=375)
    share = f"{run.metrics['settled_token_share']:.0%}"
    for words in (share, "another question's answer", "The rule of stopping", "7 of the 9 traces"):
        expect(page.locator("#finding")).to_contain_text(words)
    assert f"{share} of the tokens" in run.summary[0] and "largest shares go to" in run.summary[2]
    assert "; 2 more got cut off" in " ".join(run.summary)
    for words in ("Share after, %", "3 answers in a row agree", "whole traces are right in 100%"):
        expect(page.locator("#intervention")).to_contain_text(words)
    expect(page.locator(".trace .step", has_text="settles here")).to_contain_text("We need half")
    line = page.locator(".trace[open] .step p.noted").first
    expect(line.get_by_text("Or so I think.")).to_be_hidden()
    assert "Norwick" in line.inner_text()
    line.get_by_role("button").click()
    expect(line.get_by_text(f"The final answer is{wordy}. Or so I think.")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_sparse_places_are_stated_and_marked_at_their_own_steps(scripted, tiny_settings, visit):  # noqa: F811
    traces = [
        row
        | {"response": row["response"].replace("boxes.", "boxes.\n").replace("again.", "again.\n")}
        for row in rows()
    ]
    options = {"intervention": cs.Answer(places="paragraphs"), "generation": script(scripted)}
    run = cs.analyse(traces, **tiny_settings | METHOD | options)
    assert run.steps["forced_text"].notna().tolist() == [0, 1, 0, 1, 1] * 6
    assert "It was asked about every" in run.summary[0] and "points higher" in run.summary[0]
    assert run.steps["step"][settled_steps().where(run)].tolist() == [5] * 6
    assert run.steps["step"][settled_steps(with_first=True).where(run)].tolist() == [4, 5] * 6
    page = visit(run)
    expect(page.locator("#intervention")).to_contain_text("at 3 places in the median trace")
    expect(page.locator(".trace .step", has_text="has settled by here")).to_contain_text(
        "Check again"
    )
    expect(page.locator(".trace[open] .step p.noted")).to_have_count(3)


def test_a_forced_answer_that_is_refused_changes_no_number(scripted, tiny_settings):
    def fault(start, _):
        return "Check again.\n\n\nThe final" in start and FAULTS["refused"]

    generation = script(scripted, fault=fault)
    run = cs.analyse(rows(), **tiny_settings | METHOD, intervention="answer", generation=generation)
    assert run.tables["forced"].query("missing")["step"].tolist() == [4] * 6
    assert run.steps["forced_correct"].isna().sum() == 6 and run.metrics["settled_step"] == 3


def test_two_wordings_of_one_answer_settle_and_agree(scripted, tiny_settings):
    steps = [*STEPS, *(f"Look at map {name} of the coast with care." for name in "ABCDEF")]
    ports = rows(answer="Danwick")
    ports = [row | {"response": "\n".join([*steps, "The answer is Danwick."])} for row in ports]

    def fault(start, _):
        return 200, {"content": [" Danwick.", " At the port of Danwick."][start.count("\n") % 2]}

    generation = script(scripted, fault=fault)
    run = cs.analyse(ports, **tiny_settings | METHOD, intervention="answer", generation=generation)
    assert run.steps["forced_correct"].all() and run.metrics["settled_step"] == 1
    forced = run.tables["forced"].query("trace_id == @run.traces[0].trace_id")
    spent = forced["tokens_so_far"].iloc[2] + forced["n_tokens"].iloc[1:3].sum()
    saved = run.tables["early_exit"]["tokens_saved"][0]
    assert saved == pytest.approx(1 - spent / forced["tokens_so_far"].max())


def test_one_finished_trace_of_six_gives_no_estimate(scripted, tiny_settings):
    traces = [row | {"truncated": bool(i)} for i, row in enumerate(rows())]
    options = tiny_settings | METHOD | {"intervention": "answer", "generation": script(scripted)}
    run = cs.analyse(traces, **options)
    assert run.summary[0].startswith("When the answer settles is not measured: only 1 of 6")
    assert "%" not in " ".join(run.summary)
    assert "not scored" in " ".join(text.get_text() for text in run.draw("early_exit").texts)

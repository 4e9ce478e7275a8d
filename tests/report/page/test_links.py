"""Every claim leads to its steps, and the browser says truly what it shows."""

import re
from dataclasses import replace
from functools import cache
from itertools import groupby

import numpy as np
import pytest
from playwright.sync_api import expect

from cotstates.analyses import registry
from cotstates.display.trace_states import TraceStates
from cotstates.report import page as report
from cotstates.report.figures import draw
from cotstates.report.page import render_page
from cotstates.report.page.links import Links
from cotstates.result.links import Steps
from tests.analyses.audit_runs import mistaken
from tests.analyses.profile.test_label_error import ROLES, ByCorner
from tests.analyses.synthetic import analysed, blobs, corpus_of
from tests.analyses.trend.test_runs import training
from tests.report.analyses import made_up
from tests.report.linking import unlinked
from tests.report.printing import print_faults

GROUPS = [*(f"model {n}" for n in range(9)), "z&<b>"]
AGAIN = "So let me go through all of that once more."


@cache
def varied():
    """The last group verifies more. Traces circle plan, compute, verify. t7 is stuck in a loop, t8
    says 22 steps twice, and t9 is cut off."""
    rng, paths = np.random.default_rng(0), []
    for trace in range(120):
        repeats = rng.integers(1, [3, 4, 12 if trace % 10 == 9 else 3], (rng.integers(3, 6), 3))
        paths.append(np.tile([0, 1, 2], len(repeats)).repeat(repeats.ravel()))
        paths[-1] = np.where(rng.random(len(paths[-1])) < 0.15, 3, paths[-1])
    paths[7], paths[8] = (rng.choice(3, 44) for _ in range(2))
    texts = [
        [f"Then {ROLES[s]} part {step} of case {trace}." for step, s in enumerate(path)]
        for trace, path in enumerate(paths)
    ]
    texts[7][20:], texts[8][22:] = [AGAIN] * 24, texts[8][:22]
    texts[0][:2] = r"It is \(3 \times 4\).", "Three times four."
    corpus = corpus_of(
        [*map(len, paths)],
        texts=[text + "\n" for each in texts for text in each],
        group=GROUPS * 12,
        question=np.arange(120) // 10,
        correct=[True, True, False] * 40,
        truncated=np.arange(120) == 9,
    )
    run = analysed(corpus, blobs(rng, np.concatenate(paths)), ByCorner())
    return replace(run, settings={"clustering": {"kind": "taxonomy"}, "seed": 0})


@cache
def whole_page():
    return render_page(varied(), {})


def picked(*, state=None, group=None, finished=False):
    steps = varied().steps
    steps = steps if state is None else steps[steps["state"] == state]
    steps = steps if group is None else steps[steps["group"] == group]
    return steps[steps["trace_id"] != "t9"] if finished else steps


def size(steps):
    return f"{len(steps):,} steps in {steps['trace_id'].nunique():,} traces"


def occurrences(path):
    merged = (
        [state for state, _ in groupby(steps["state"])]
        for _, steps in varied().steps.groupby("trace_id")
    )
    return sum(each[at : at + len(path)] == path for each in merged for at in range(len(each)))


def listed(page):
    return page.locator(".trace .id").all_text_contents()


def numbers_of(steps):
    return [int(re.search(r"step (\d+)", text)[1]) for text in steps.all_text_contents()]


def test_a_difference_opens_its_steps_and_survives_back_a_url_and_clearing(visit):
    page, steps = visit(whole_page()), picked(state=2, group=GROUPS[-1], finished=True)
    sentence = page.locator(".summary li", has_text="marked verify take a larger share")
    sentence.get_by_role("link", name=f"verify in {GROUPS[-1]}").click()
    said = f"Showing verify steps in finished traces of {GROUPS[-1]}: {size(steps)}."
    own = steps[steps["trace_id"] == "t19"]["step"].tolist()

    def check():
        expect(page.locator("#shown")).to_have_text(said)
        expect(page.locator("#shown")).to_be_in_viewport()
        assert listed(page) == steps["trace_id"].unique().tolist()
        assert numbers_of(page.locator("#list .step.chosen .about")) == own[:12]
        expect(page.locator("#list .step:not(.chosen)")).to_have_count(0)

    check()
    url = page.url
    page.locator(".gap button").first.click()
    assert numbers_of(page.locator("#list .step .about"))[: own[0]] == [*range(1, own[0] + 1)]
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#matches")).to_have_text("120 of 120 traces")
    expect(page.locator("#showing")).to_be_hidden()
    page.go_back()
    check()
    page.go_back()
    expect(sentence).to_be_in_viewport()
    page.goto("about:blank")
    page.goto(url)
    check()
    page.goto(url.split("#")[0] + "#show=0&group=nobody")
    expect(page.locator("#shown")).to_contain_text("something that this page lacks")


def test_a_motif_opens_each_of_its_occurrences_also_in_a_sandbox(visit):
    page = visit(whole_page(), sandboxed=True)
    row = page.locator("table", has_text="By chance").locator("tbody tr").first
    path = [*map(int, row.locator(".badge").all_text_contents())]
    row.get_by_role("link", name=f"{occurrences(path):,}").click()
    words = " → ".join(ROLES[state] for state in path)
    expect(page.locator("#shown")).to_contain_text(f"{words}: {occurrences(path):,} occurrences")
    marked = map(int, page.locator("#list .step.chosen .badge").all_text_contents())
    assert [state for state, _ in groupby(marked)][: len(path)] == path


def test_a_group_is_a_filter_and_a_search_with_a_state_chosen(visit):
    page, steps = visit(whole_page()), picked(state=3, group="model 4")
    page.locator("#state").select_option("3")
    page.locator("#group").select_option("model 4")
    assert listed(page) == steps["trace_id"].unique().tolist()
    page.locator("#group").select_option("")
    page.locator("#search").fill("model 4")
    expect(page.locator("#shown")).to_contain_text(size(steps))
    page.locator("#search").fill(trace_id := steps["trace_id"].iloc[0])
    assert listed(page) == [trace_id]

    page.locator("#state").select_option("")
    for query, step in {"times": 2, r"\times": 1}.items():
        page.locator("#search").fill(query)
        assert numbers_of(page.locator(".step.chosen .about")) == [step]


def test_loops_are_listed_ordered_and_marked_also_where_no_step_comes_back_often(visit):
    page, run = visit(whole_page()), varied()
    assert "t8" not in set(run.tables["loops"]["trace_id"])
    shares = run.tables["traces"].set_index("trace_id")["loop_share"].nlargest(2)
    expect(page.locator("#loops tbody th")).to_have_text(shares.index.tolist())
    page.locator("#order").select_option("Most looping")
    assert listed(page)[:2] == shares.index.tolist()
    expect(page.locator("summary .loop")).to_have_text([f"↻ loops {x:.0%}" for x in shares])
    page.locator("#loops tr", has_text="t8").get_by_role("link", name="22").click()
    expect(page.locator("#shown")).to_have_text("Showing loops in t8: 22 steps in 1 trace.")
    page.get_by_label("Only the marked steps").uncheck()
    for more in ("earlier steps", "later steps"):
        page.get_by_role("button", name=more).click()
    assert numbers_of(page.locator(".step:has(.loop) .about")) == [*range(23, 45)]


def test_on_a_phone_a_long_name_does_not_cover_its_row(visit):
    page = visit(whole_page().replace(">t7<", f">{'rollouts/step_1000/' * 3}<"), width=375)
    assert page.locator("#loops tbody th").first.bounding_box()["width"] < 375 / 2


def test_a_page_over_its_limit_opens_every_link_and_says_what_it_leaves_out(visit, monkeypatch):
    monkeypatch.setattr(report, "USUAL_BYTES", 400_000)
    run = varied()
    page = visit(replace(run, steps=run.steps.assign(text=run.steps["text"] + "word " * 40)))
    held = page.evaluate("JSON.parse(document.getElementById('data').text).traces.map(t => t.id)")
    assert len(held) < 60
    expect(page.locator("#sample")).to_contain_text(f"holds {len(held)} of 120 traces")
    expect(page.locator("#group option")).to_have_text(["Any", *GROUPS])
    expect(page.locator("#loops caption")).to_contain_text("2 of 120")

    opened = page.locator('a[href^="#"]').evaluate_all(
        """(links) => links.map((link) => {
            link.click();
            const said = document.getElementById("shown").textContent;
            const own = link.querySelector("small")?.textContent;
            const amount = own ?? link.title.match(/.*\\((.*)\\)/)[1];
            return [amount, said, document.querySelectorAll(".trace").length];
        })"""
    )
    assert len(opened) > 60
    for amount, said, n_listed in opened:  # the link's count is the last that the browser gives
        assert n_listed and said.split(": ")[-1].startswith(amount), said

    page.get_by_role("button", name="Clear").click()
    page.locator("#state").select_option("2")
    page.locator("#grade").select_option("Finished")
    steps = picked(state=2, finished=True)
    here = steps[steps["trace_id"].isin(held)]
    said = f"{size(here)} in this page. In the whole run: {size(steps)}."
    expect(page.locator("#shown")).to_contain_text(said)
    page.locator("#search").fill("case")
    expect(page.locator("#shown")).to_contain_text("which holds only part of the run")


@pytest.mark.parametrize("make", [varied, made_up, mistaken, training])
def test_every_finding_leads_to_steps(make):
    """`visit` asks this of every run too, and so do the tests of agents, audits and judges."""
    assert registry.findings_of(make()) and unlinked(make()) == []


def test_a_trend_links_to_each_side_of_its_break():
    run = training()
    (found,) = [
        each
        for each in registry.findings_of(run)
        if "marked `verify` rises" in each.sentence(ROLES)
    ]
    verifies = run.steps[run.steps["state"] == 2]
    n_before = verifies["group"].isin(["step_50", "step_100"]).sum()
    before, after = Links(run, TraceStates.of(run)).of_finding(found.links)
    assert f"verify in checkpoints 50 to 100<small>{n_before} steps" in before
    assert f"verify in checkpoints 200 to 1000<small>{len(verifies) - n_before} steps" in after


@pytest.mark.parametrize("path", [[2, 0], [0, 1, 2], [1, 3, 1], [2, 0, 2, 0]])
def test_a_path_is_counted_as_a_motif_is_and_never_across_traces(path):
    anchor = Links(varied(), TraceStates.of(varied())).link(Steps(path=path))
    assert f"<small>{occurrences(path):,} occurrence" in anchor


def test_a_link_to_no_step_is_only_its_text():
    links = Links(varied(), TraceStates.of(varied()))
    assert links.link(Steps(at=[("t0", 999), ("none", 1)]), "<b>") == "&lt;b&gt;"
    assert "1 step" in links.link(Steps(at=[("t0", 1), ("t1", 0)], called="first steps"))


def test_the_figures_show_the_groups_that_the_summary_is_about():
    run = varied()
    table = run.tables["contrasts"]  # by its transitions alone, it would come last
    table = table.assign(p_holm=table["p_holm"].where(table["a"] != GROUPS[-1], 1.0).fillna(0.5))
    run = replace(run, tables=run.tables | {"contrasts": table})
    ax = draw(run, "differences")
    assert len(ax.child_axes) < 10 and print_faults(ax) == []
    assert f"{GROUPS[-1]} − the rest" in [text.get_text() for text in ax.child_axes[0].texts]
    keys = [text.get_text() for text in draw(run, "profile").get_legend().get_texts()]
    assert GROUPS[-1] in keys

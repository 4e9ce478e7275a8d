import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from cotstates.display.canvas import DPI, export
from cotstates.display.palette import state_colour
from cotstates.result.provenance import PRESETS
from tests.analyses.audit_runs import filled, mistaken
from tests.report.analyses import HOSTILE, made_up, with_roles, with_settings, with_table


def listed(page):
    return page.locator(".trace .id").all_text_contents()


@pytest.mark.parametrize("sandboxed", [False, True])
def test_search_filter_and_sort(visit, sandboxed):
    analysis = made_up()
    steps = analysis.steps
    page = visit(analysis, sandboxed=sandboxed)
    page.get_by_role("button", name="Traces", exact=True).click()
    expect(page.locator("#traces")).to_be_focused()
    expect(page.locator("#matches")).to_have_text("80 of 80 traces")
    page.locator("#more").click()
    assert listed(page) == [f"q{index}" for index in range(30)]

    page.locator("#search").fill("ITEM100.")
    assert listed(page) == [steps["trace_id"][100]]
    expect(page.locator("mark")).to_have_text("item100.")

    page.locator("#search").fill("")
    page.locator("#grade").select_option("Wrong")
    page.locator("#state").select_option("3")
    reach = set(steps[steps["state"] == 3]["trace_id"])
    wrong = [t.trace_id for t in analysis.traces if t.is_right is False and t.trace_id in reach]
    assert wrong
    assert listed(page) == wrong

    page.locator("#order").select_option("surprising")
    surprise = analysis.tables["traces"].set_index("trace_id")["surprise"]
    assert listed(page) == sorted(wrong, key=lambda trace: -surprise[trace])


def test_cards_arcs_and_lists_lead_to_real_steps(visit):
    analysis = made_up()
    page = visit(analysis)
    page.locator('.edge[data-transition="1-2"] .head').click()
    expect(page.locator("#pairs .note")).to_contain_text(f"from {analysis.counts[1, 2]} pairs")
    expect(page.locator(".pair").first.locator("p")).to_contain_text(["plan", "compute"])

    page.get_by_role("link", name="Read its steps").nth(2).click()
    expect(page.locator(".step.chosen").first).to_contain_text("compute")

    third = analysis.tables["traces"].nlargest(3, "surprise")["trace_id"].iloc[-1]
    page.locator("[data-trace]").nth(2).click()
    expect(page.locator(".trace[open] .id")).to_have_text(third)
    expect(page.locator(".trace[open] .answer")).to_contain_text(f"{third[1:]} apples")


def test_the_keyboard_reaches_transitions_and_traces(visit):
    page = visit(made_up())
    page.locator('.matrix button[tabindex="0"]').focus()
    expect(page.locator("#pairs h3")).to_have_text(re.compile("From 0 restate.* to 1 plan"))
    for key, heading in (("ArrowDown", "From 1 plan.* to 1"), ("ArrowRight", "From 1 plan.* to 2")):
        page.keyboard.press(key)
        expect(page.locator("#pairs h3")).to_have_text(re.compile(heading))
    page.locator("#whole").focus()
    for key in ("Tab", "Tab", "Enter"):  # past the open trace
        page.keyboard.press(key)
    expect(page.locator(".trace").nth(1).locator(".question")).to_have_text("What is in box 1?")


def test_hostile_text_stays_text(visit):
    page = visit(made_up(hostile=True))
    expect(page.locator("h1")).to_have_text(HOSTILE[0])
    for text in HOSTILE:
        page.locator("#search").fill(text)
        expect(page.locator("mark").first).to_have_text(text)
    assert page.evaluate("window.hacked") is None
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2


@pytest.mark.parametrize(
    "shape", [{"k": 2}, {"k": 20, "longest": 60}, {"n_traces": 3, "k": 1, "longest": 1}]
)
def test_a_narrow_pane_never_scrolls_sideways(visit, shape):
    page = visit(made_up(**shape), figures=shape["k"] == 2, width=380)
    expect(page.locator(".card")).to_have_count(shape["k"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")


def test_a_run_of_few_questions_offers_no_surprise_and_promises_no_interval(visit):
    page = visit(with_roles(made_up(n_traces=4)))
    page.locator("#checks summary").click()
    assert page.locator(".interval", has_text="[").count() == 0
    assert not re.search("interval|Brackets|[Ss]urpris", page.locator("main").inner_text())
    assert page.locator("#order option").all_text_contents() == ["As given", "Most steps"]
    expect(page.locator("#group")).to_be_hidden()


def test_the_page_leads_with_its_findings_and_explains_each_term_at_its_first_use(visit):
    run = mistaken()
    run = run.audit(filled(run.audit_sheet(200)))
    page = visit(run, width=1366, height=768)
    first = page.locator(".summary li p").first
    expect(first).to_have_text(run.summary[0].replace("`", ""))
    expect(first).to_be_in_viewport(ratio=1)
    for word in ("token", "labeller", "audit", "Holm", "chain", "equal length", "Clustering"):
        is_explained = page.locator("main").evaluate(
            """(main, word) => {
                const walker = document.createTreeWalker(main, NodeFilter.SHOW_TEXT);
                for (let text; (text = walker.nextNode()); ) {
                    const node = text.parentNode;
                    const isRead = node.checkVisibility() && !node.closest("aside, h2");
                    if (isRead && text.data.includes(word)) return node.matches(".term");
                }
            }""",
            word,
        )
        assert is_explained, word
    expect(page.locator("#beside div", has_text="A word or a piece of one")).to_be_in_viewport()
    page.set_viewport_size({"width": 375, "height": 700})
    page.locator('.term[data-term="token"]').first.click()
    expect(page.locator("#term")).to_contain_text("A word or a piece of one")

    card, row = page.locator(".card").nth(2), run.states.iloc[2]
    corrected, marked = (each.inner_text() for each in card.locator(".sizes").all())
    expect(card.locator(".basis")).to_have_text(["Corrected by the audit", re.compile("marks")])
    assert f"{row.share:.0%}" in corrected and f"{row.n_steps:,}" not in corrected
    assert f"{row.n_steps:,}" in marked and "%" not in marked


def test_on_a_phone_the_matrix_keeps_its_row_names_and_steps_their_full_colours(visit):
    page = visit(made_up(k=10, longest=30), width=375)
    page.locator(".matrix button").last.click()
    assert page.locator(".scroll:has(.matrix)").evaluate("(box) => box.scrollLeft") > 100
    name = page.locator(".matrix tbody th").last
    expect(name).to_be_in_viewport(ratio=1)
    assert page.locator(".matrix button").last.bounding_box()["x"] > name.bounding_box()["width"]
    expect(page.get_by_text("Under each is its 95% interval")).to_be_hidden()
    for state in (0, 4, 9):  # restate, compute and conclude
        page.locator("#state").select_option(str(state))
        pill = page.locator(".step.chosen .named").first
        rgb = ", ".join(map(str, bytes.fromhex(state_colour(state)[1:])))
        expect(pill).to_have_css("background-color", f"rgb({rgb})")
        expect(pill).to_have_text(re.compile(rf"{state} \w"))


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("kmeans", "With no labels, k-means made 4 such groups"),
        ("gmm", "a Gaussian mixture made 4"),
        ("mine:Cut", "your own clustering made 4"),
        ("labels", "the 4 step labels in the trace file, as given"),
        ("probe", "A step with no label gets one from a classifier"),
    ],
)
def test_the_finding_says_what_the_states_are(visit, kind, words):
    page = visit(with_settings(made_up(), clustering={"kind": kind}))
    expect(page.locator("#finding .meaning")).to_contain_text(words)


def test_the_finding_explains_each_number(visit):
    page = visit(made_up())
    for card in page.locator(".metrics article").all():
        expect(card.locator("h4")).to_contain_text("?")
    for metric, words in {
        "clock_kappa": ["just a clock", "lower is better", "0 is chance"],
        "stability_ari": ["higher is better", "1 the same states"],
        "correct_auroc": ["higher is better", "0.5 is a coin toss"],
    }.items():
        text = page.locator(".metrics article", has_text=metric).inner_text()
        assert all(word in text for word in words)


def test_roles_are_not_said_to_be_in_order_and_may_be_empty(visit):
    page = visit(with_roles(made_up()))
    text = page.locator("main").inner_text()
    assert "A state is a role" in text
    assert not re.search(r"Numbered by position|later state|moves back|forward|\bnan\b|‡|†", text)
    expect(page.locator(".card.empty h3")).to_have_text(["4 explore", "5 backtrack"])
    for each in (".node", ".matrix tbody tr", ".matrix thead .badge", ".card .link[href]"):
        expect(page.locator(each)).to_have_count(4)
    expect(page.locator("#list .step").first).to_contain_text("87% sure it is ")


@pytest.mark.parametrize("k", [7, 10, 14])
def test_every_label_of_a_full_graph_opens_its_own_transition(visit, k):
    analysis = made_up(k=k, longest=30)
    counts = np.full(k * k, 40)
    table = analysis.tables["transitions"].assign(count=counts, probability=0.1)
    page = visit(with_table(analysis, transitions=table), height=1000)
    page.locator(".graph").scroll_into_view_if_needed()
    opened = page.locator(".edge .head").evaluate_all(
        """(heads) => heads.flatMap((head) => {
            const { x, y, width, height } = head.getBoundingClientRect();
            const points = head.matches(".tip") ? [0.5] : [0.2, 0.5, 0.8];
            const key = (node) => node.closest(".edge")?.dataset.transition;
            const at = (p) => document.elementFromPoint(x + p * width, y + p * height);
            return points.map((p) => [key(head), key(at(p))]);
        })"""
    )
    assert len({own for own, _ in opened}) == k * k
    assert [pair for pair in opened if pair[0] != pair[1]] == []


def test_a_cell_brings_its_pairs_into_sight_and_a_pair_leads_to_its_trace(visit):
    page = visit(made_up(), height=420)
    cell = page.locator('.matrix [data-transition="0-1"]')
    cell.evaluate("(cell) => cell.scrollIntoView({ block: 'end' })")
    cell.click()
    pair = page.locator(".pair").first
    expect(page.locator("#pairs h3")).to_be_in_viewport(ratio=0.9)
    expect(pair).to_be_in_viewport(ratio=0.9)
    pair.get_by_role("button", name="read in").click()
    steps = page.locator(".step.current .prose")
    expect(steps).to_have_text(pair.locator(".prose").all_text_contents())
    expect(steps.first).to_be_in_viewport()
    page.go_back()
    expect(pair).to_be_in_viewport()
    expect(page.locator("#matches")).to_have_text("80 of 80 traces")


def test_names_are_whole_wherever_a_state_is_shown(visit):
    name = "Reads the question again, slowly, and lists what is given"
    analysis = made_up().with_names({0: name})
    page = visit(analysis, width=375)
    places = [".card h3", ".names", ".matrix", "#pairs h3", ".pair", ".paths", "#evidence", "#list"]
    for place in [*places, "#traces .halves"]:
        assert name in page.locator(place).first.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    legend = analysis.draw("sankey").get_legend()
    assert name in legend.get_texts()[0].get_text().replace("\n", " ")


def test_figures_keep_a_size_that_can_be_read_on_a_phone(visit):
    analysis = made_up()
    page = visit(analysis, figures=export_png(analysis, "sankey"), width=375)
    scale = page.locator("figure img").evaluate("(image) => image.width / image.naturalWidth")
    assert scale * 7 / 72 * DPI > 9.5  # pixels, of the smallest type
    expect(page.locator("figure").get_by_text("Scroll sideways")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def export_png(analysis, name):
    return {f"{name}.png": export(analysis.draw(name), ["png"])["png"]}


def test_an_interval_shows_that_it_spans_zero(visit):
    ends = {"chain_gain": 0.008, "chain_gain_low": -0.0014, "chain_gain_high": 0.017}
    page = visit(replace(made_up(), metrics=made_up().metrics | ends))
    expect(page.locator("#evidence")).to_contain_text("0.008 [-0.001, 0.017]")


def test_the_heading_calls_a_preset_by_its_name(visit):
    page = visit(with_settings(made_up(), embedding=PRESETS["roles"]))
    expect(page.locator(".setup div", has_text="Embedding").locator("dd")).to_have_text("roles")


def test_every_section_counts_the_same_wrong_answers(visit):
    page = visit(made_up())
    expect(page.locator("#finding")).to_contain_text("53 right, 24 wrong, 3 cut off")
    expect(page.locator(".contrasts tr", has_text="wrong").locator("td").first).to_have_text("24")
    for grade, n in (("Wrong", 24), ("Cut off", 3)):
        page.locator("#grade").select_option(grade)
        expect(page.locator("#matches")).to_have_text(f"{n} of 80 traces")

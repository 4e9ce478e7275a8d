"""The trace browser, in Chromium."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from playwright.sync_api import expect

from cotstates.traces.corpus import Corpus
from tests.report.analyses import analyse, made_up, with_table

MARKED_UP = (
    "2. **Total:** it costs $5 and $6,\nso \\(\\frac{11}{2}\\) each:\n\\[\n\\boxed{5.5}\n\\]"
)


def with_steps(analysis, texts):
    """`texts` by row."""
    steps = analysis.steps.copy()
    steps.loc[list(texts), "text"] = list(texts.values())
    return replace(analysis, steps=steps)


@cache
def one_long_trace():
    """q0 has 1,171 steps, which alternate between two states."""
    lengths = np.array([1171, 4, 4])
    rows = np.arange(lengths.sum())
    corpus = Corpus(
        traces=made_up().traces[:3],
        lengths=lengths,
        texts=[
            f"Wait, {'check' if row % 400 == 399 else 'add'} \\(x^{{{row}}}\\)." for row in rows
        ],
        n_tokens=np.full(len(rows), 5),
        labels=[None] * len(rows),
    )
    return analyse(corpus, np.eye(2)[rows % 2], 2)


def test_markdown_and_latex_are_set_and_the_source_is_a_click_away(visit):
    analysis = with_steps(made_up(), dict.fromkeys(range(len(made_up().steps)), MARKED_UP))
    states = analysis.states.assign(typical_1=MARKED_UP, typical_2="one line\nand another")
    page = visit(with_table(analysis, states=states))
    for place in (".card blockquote", ".pair .step", "#list .step"):
        step = page.locator(place).first
        expect(step.locator("strong")).to_have_text("Total:")
        above, below = (part.bounding_box()["y"] for part in step.locator("mfrac > *").all())
        assert above < below
        assert "it costs $5 and $6,\nso" in step.inner_text()
        assert "\\" not in step.inner_text()
        step.get_by_role("button", name="source").click()
        assert step.locator(".prose").inner_text() == MARKED_UP
    assert page.locator(".card blockquote").nth(1).inner_text() == "one line\nand another"


def test_a_long_formula_breaks_on_a_phone(visit):
    text = r"\[\text{Total cost} = 1{,}200 + 3400 + 5600 + 7800 + 9000 + 1100 + 2200 = 30300\]"
    step = visit(with_steps(made_up(), {0: text}), width=375).locator("#list .step .prose").first
    assert step.evaluate("(node) => node.scrollWidth <= node.clientWidth")
    assert step.text_content().endswith("+2200=30300")


def test_marked_up_text_stays_inert(visit):
    text = (
        '**a** [link](https://example.org) ![image](x.png) <a href="x">tag</a> '
        r"\(\href{x.html}{y} \style{position:fixed}{z} \class{nav}{w} \text{<img src=x>}\)"
    )
    step = visit(with_steps(made_up(), {0: text})).locator("#list .step .prose").first
    expect(step.locator("math")).to_have_text("yzw<img src=x>")
    expect(step).to_contain_text("[link](https://example.org) ![image](x.png) <a href=")
    assert step.locator("a, img, [href], [style], [src], math [class]").count() == 0


def test_what_the_grader_read_stands_beside_the_reference(visit):
    first, *others = made_up().traces
    first = replace(first, answer=r"\frac{1}{2}", extracted_answer="0.4")
    answer = visit(replace(made_up(), traces=[first, *others])).locator(".answer")
    expect(answer).to_contain_text("The grader read: 0.4")
    expect(answer.locator("mfrac")).to_have_count(1)


def test_the_search_takes_whole_words_and_ids_and_any_apostrophe(visit):
    texts = ["Let’s wait.", "I await 3.5", "**Final** answer", r"So \(\boxed{7}\)", "我们检查一下"]
    page = visit(with_steps(made_up(), dict(enumerate(texts))))
    for query, found in {
        "let's": ["Let’s"],
        "WAIT": ["wait"],
        "5": [],
        "final answer": ["Final** answer"],
        r"\boxed": [r"\boxed"],
        "检查": ["检查"],
        "ite": [],
    }.items():
        page.locator("#search").fill(query)
        assert page.locator(".step mark").all_text_contents() == found
    for query, traces in {"q1": ["q1"], "q": []}.items():
        page.locator("#search").fill(query)
        assert page.locator(".trace .id").all_text_contents() == traces
    page.locator("#search").fill("wait")
    page.get_by_label("Whole words").uncheck()
    expect(page.locator("mark")).to_have_text(["wait", "wait"])


def test_with_a_state_a_trace_opens_on_a_match_in_that_state(visit):
    analysis = one_long_trace()
    page = visit(with_steps(analysis, {0: "A check."}))
    state = str(analysis.steps["state"][399])
    page.locator("#state").select_option(state)
    page.locator("#search").fill("check")
    expect(page.locator(".step.current")).to_contain_text("step 400")
    page.get_by_role("button", name="earlier steps").click()
    expect(page.locator(".step:has(mark) .badge")).to_have_text([state])

    page.get_by_label("Only the marked steps").check()
    assert set(page.locator("#list .step .badge").all_text_contents()) == {state}


def test_next_match_goes_through_every_trace_and_round_again(visit):
    page = visit(with_steps(one_long_trace(), {1176: "A check."}), height=450)
    page.locator("#search").fill("check")
    expect(page.locator("#hit")).to_have_text("1 of 3 steps")
    for step in ("step 800", "step 2 ", "step 400"):
        page.get_by_role("button", name="Next match").click()
        expect(page.locator(".step.current")).to_contain_text(step)
        expect(page.locator(".step.current mark")).to_be_in_viewport()
        expect(page.get_by_role("button", name="Next match")).to_be_in_viewport()
    page.locator("#search").press("Shift+Enter")
    expect(page.locator("#hit")).to_have_text("3 of 3 steps")


def test_a_keystroke_draws_a_few_steps_of_a_long_trace(visit):
    page = visit(one_long_trace())
    page.locator("#search").press_sequentially("wait")
    expect(page.locator("#hit")).to_have_text("1 of 1,179 steps")
    assert page.locator("#list *").count() < 400
    page.get_by_role("button", name="Show 1,159 later steps").click()
    expect(page.locator("#list .step")).to_have_count(1171)


@pytest.mark.parametrize("way", ["back", "reload"])
def test_the_filters_and_the_list_agree_on_coming_back(visit, way):
    page = visit(made_up())
    page.locator("#search").fill("plan")
    page.locator("#state").select_option("1")
    page.locator("#grade").select_option("Wrong")
    before = page.locator(".trace .id").all_text_contents()
    if way == "back":
        page.goto("about:blank")
        page.go_back()
    else:
        page.reload()
    for control, value in {"#search": "plan", "#state": "1", "#grade": "wrong"}.items():
        expect(page.locator(control)).to_have_value(value)
    expect(page.locator(".trace .id")).to_have_text(before)


def test_page_down_skips_no_step_in_a_short_window(visit):
    page = visit(one_long_trace(), height=380)
    page.locator("#search").fill("wait")
    page.get_by_role("button", name="later steps").click()
    page.locator("#list .step").nth(14).click()
    # What lies under the bars that stay at the top is not seen.
    in_sight = """() => {
        const top = document.getElementById("hits").getBoundingClientRect().bottom;
        return [scrollY + top, scrollY + innerHeight];
    }"""
    page.wait_for_timeout(200)  # for the click's own scroll to end
    _, seen_to = page.evaluate(in_sight)
    for _ in range(3):
        page.evaluate(
            "() => { window.scrolled = new Promise((end) => (onscrollend = () => end())) }"
        )
        page.keyboard.press("PageDown")
        page.evaluate("() => window.scrolled")
        top, bottom = page.evaluate(in_sight)
        assert top <= seen_to < bottom
        seen_to = bottom

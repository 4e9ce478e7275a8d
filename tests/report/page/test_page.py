import io
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cotstates.analyses.chain.section import chain_graph
from cotstates.report.page import MOST_BYTES, USUAL_BYTES, notebook_html, render_page
from cotstates.report.page.templates import inline_images
from cotstates.result.findings import Finding, TraceId
from cotstates.result.rank import Rank
from tests.report.analyses import made_up, with_table
from tests.report.test_brief import with_findings


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page, re.DOTALL)[1])


def with_texts(analysis, text):
    return replace(analysis, steps=analysis.steps.assign(text=text))


def test_a_small_run_is_held_whole():
    analysis = made_up()
    traces = data_of(render_page(analysis, {}))["traces"]
    held = [(trace["id"], state, text) for trace in traces for state, text, *_ in trace["steps"]]
    assert held == list(analysis.steps[["trace_id", "state", "text"]].itertuples(index=False))


def test_every_pair_really_made_its_transition():
    analysis = made_up()
    steps = analysis.steps.set_index(["trace_id", "step"])
    transitions = data_of(render_page(analysis, {}))["transitions"]
    assert sum(each["count"] for each in transitions.values()) == analysis.counts.sum()
    for key, transition in transitions.items():
        assert len(transition["pairs"]) == min(transition["count"], 5)
        for pair in transition["pairs"]:
            rows = steps.loc[[(pair["id"], pair["step"] + n) for n in (0, 1)]]
            assert "-".join(map(str, rows["state"])) == key
            assert rows["text"].tolist() == pair["texts"]


@pytest.mark.parametrize("filler", ["word ", "<", "😀"])
def test_a_large_run_is_a_seeded_sample_with_the_least_typical_traces(filler):
    analysis = with_texts(made_up(), filler * 20_000)
    page = render_page(analysis, {})
    assert 0.8 * USUAL_BYTES < len(page.encode()) <= MOST_BYTES
    held = {trace["id"] for trace in data_of(page)["traces"]}
    assert 20 <= len(held) < 80
    assert held >= set(analysis.tables["traces"].nlargest(8, "surprise")["trace_id"])
    assert render_page(analysis, {}) == page


def test_the_page_holds_whole_what_it_cites_links_to_and_what_tops_an_order(monkeypatch):
    analysis = with_texts(made_up(), "word " * 3000)
    table, ids = analysis.tables["traces"], [trace.trace_id for trace in analysis.traces]
    held = {trace["id"] for trace in data_of(render_page(analysis, {}))["traces"]}
    cited, looping, *_ = (each for each in ids if each not in held)
    loops = pd.DataFrame([(looping, 1, "a", 3, 9)], columns=analysis.tables["loops"].columns)
    with_findings(monkeypatch, Rank.DETAIL, Finding("{t}", t=TraceId(cited)))
    table = table.assign(loop_share=0.5 * (table["trace_id"] == looping))
    page = render_page(with_table(analysis, loops=loops, traces=table), {})
    whole = {trace["id"] for trace in data_of(page)["traces"] if not trace.get("shortened")}
    tops = table["surprise"].idxmax(), table["surprise"].idxmin(), table["n_steps"].idxmax()
    assert whole >= {cited, looping, *table["trace_id"][list(tops)]}
    assert len(whole) < len(ids)


def test_many_short_traces_stay_within_the_usual_size():
    page = render_page(with_texts(made_up(), "word " * 3000), {})
    assert 0.8 * USUAL_BYTES < len(page.encode()) <= USUAL_BYTES


def test_pairs_come_from_traces_that_the_page_holds():
    data = data_of(render_page(with_texts(made_up(), "word " * 3000), {}))
    held = {trace["index"]: trace["id"] for trace in data["traces"]}
    assert len(held) < 80
    pairs = data["transitions"]["0-1"]["pairs"]
    assert [held.get(pair["trace"]) for pair in pairs] == [pair["id"] for pair in pairs] != []


def test_formulas_cost_no_trace_its_place_and_keep_the_page_in_size():
    analysis = with_texts(made_up(), r"\(" + "x+" * 900 + r"1\)")
    page = render_page(analysis, {})
    assert len(page.encode()) <= MOST_BYTES
    traces = data_of(page)["traces"]
    assert [len(trace["steps"]) for trace in traces] == [trace["length"] for trace in traces]
    assert len(traces) >= 20
    assert all(trace["rendered"]["steps"][0] for trace in traces)


def test_one_enormous_step_is_shortened_and_costs_no_other_trace():
    analysis = made_up()
    page = render_page(with_texts(analysis, ["x" * 9_000_000, *analysis.steps["text"][1:]]), {})
    first, *others = data_of(page)["traces"]
    assert len(page.encode()) <= USUAL_BYTES
    assert first["shortened"]
    assert first["steps"][0][1].endswith("more characters]")
    assert [trace.get("shortened") for trace in others] == [None] * 79


def test_a_few_huge_traces_all_keep_their_place():
    page = render_page(with_texts(made_up(n_traces=15, longest=3000), "<>" * 200), {})
    assert len(page.encode()) <= MOST_BYTES
    assert len(data_of(page)["traces"]) == 15


def noise(side):
    pixels = np.random.default_rng(0).integers(0, 256, (side, side, 3), dtype=np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png")
    return buffer.getvalue()


def test_images_are_made_smaller_and_only_then_left_out():
    assert "<img" not in render_page(made_up(), {})
    images = inline_images({"tsne.png": noise(300), "sankey.png": noise(100)}, room=20_000)
    assert len(noise(100)) > 20_000
    assert (list(images.sources), images.too_large) == (["sankey"], ["tsne"])


def test_long_traces_show_their_openings_as_they_share_no_whole_path():
    assert "Commonest paths</h3>" in render_page(made_up(), {})
    assert "Commonest paths: first 4 stops" in render_page(made_up(n_traces=15, longest=3000), {})


def test_the_graph_keeps_a_rare_move_that_is_the_only_way_into_a_state():
    counts = np.array([[50, 49, 1, 0], [0, 50, 50, 0], [0, 0, 99, 1], [0, 0, 0, 100]]).ravel()
    table = made_up().tables["transitions"].assign(count=counts, probability=counts / 100)
    edges = chain_graph(with_table(made_up(), transitions=table)).edges
    moves = {(edge.source, edge.target) for edge in edges if edge.source != edge.target}
    assert moves == {(0, 1), (1, 2), (2, 3)}


def test_cards_count_the_traces_that_visit_each_state():
    analysis = made_up()
    shown = re.findall(r"<dt>traces</dt><dd>(\d+)", render_page(analysis, {}))
    assert list(map(int, shown)) == analysis.steps.groupby("state")["trace_id"].nunique().tolist()


def test_the_page_says_why_a_metric_is_left_out():
    analysis = made_up(k=2)
    assert analysis.omitted["spearman_p"] in render_page(analysis, {})


def test_half_an_emoji_does_not_stop_the_page_being_saved():
    analysis = made_up()
    traces = [replace(trace, question="cut \ud83d") for trace in analysis.traces]
    assert b"cut ?" in render_page(replace(analysis, traces=traces), {}).encode()


def test_the_notebook_view_is_inert():
    analysis = made_up(hostile=True)
    html = notebook_html(analysis)
    assert not re.search("<script|<img|<style|<!--", html)
    assert "&lt;/script&gt;" in html
    assert f"{analysis.metrics['control_spearman_rho']:.2f}" in html


def test_the_analyses_sections_diagnostics_and_figures_come_in_order():
    page = render_page(made_up())
    sections = re.findall(r'<section id="(\w+)"', page)
    assert " ".join(sections) == "finding behaviour states chain figures evidence traces details"
    figures, evidence = page.split('<section id="')[5:7]
    assert re.findall('alt="(.*?)"', figures)[:3] == [
        "States by step",
        "Step vectors",
        "Transition matrix",
    ]
    assert re.findall("<h3>(.*?)</h3>", evidence) == [
        "Positions, starts and ends",
        "Is a chain a good model?",
        "One group against another",
    ]

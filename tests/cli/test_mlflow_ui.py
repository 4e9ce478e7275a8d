"""A bare `mlflow ui`, in a real browser."""

import io
import json
import re
import shutil
from urllib.parse import quote

import pandas as pd
import pytest
from PIL import Image

from cotstates.report import figures
from cotstates.report.compare import Comparison
from tests.project import mlflow_server, verl_dumps
from tests.report.compare.test_page_in_browser import HIDDEN

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect

SHOWN = """() => {
  const shown = [...document.images].filter((i) => i.src.startsWith("blob:") && i.naturalWidth);
  const boxes = shown.map((i) => ({ ...i.getBoundingClientRect().toJSON(), own: i.naturalWidth }));
  const visible = boxes.filter((box) => box.width);
  return visible.length > 1 && visible;
}"""
CARDS = """(count) => {
  const cards = [...document.querySelectorAll("[data-testid='experiment-view-compare-runs-card']")];
  const images = [...(cards[0]?.querySelectorAll("img") ?? [])].filter((i) => i.naturalWidth);
  if (images.length < count) return false;
  const cells = images.map((image) => image.closest("[aria-busy]").parentElement);
  return {
    names: cells.map((cell) => cell.innerText.match(/k_eig.*/)[0]),
    tops: cells.map((cell) => cell.getBoundingClientRect().top),
    spare: cards[0].getBoundingClientRect().bottom - cells.at(-1).getBoundingClientRect().bottom,
  };
}"""
LINE = """(metric) => {
  const all = [...document.querySelectorAll("[data-testid='experiment-view-compare-runs-card']")];
  const cards = all.filter((each) => each.querySelector(".js-plotly-plot"));
  const card = cards.length === 1 && cards[0].textContent.includes(metric) && cards[0];
  const path = card && card.querySelector(".scatterlayer path.js-line");
  if (!path) return false;
  const { x, y } = card.querySelector(".js-plotly-plot").data[0];
  const { width, height } = path.getBoundingClientRect();
  return { x, y, width, height };
}"""


def links(text, label):
    return re.findall(rf"{label}[^:]*: +http://127.0.0.1:5000(\S+)", text)


def assert_two_large_images_side_by_side(page):
    left, right = page.wait_for_function(SHOWN).json_value()[:2]
    assert all(box["own"] >= box["width"] >= 450 for box in (left, right))
    assert 0 <= left["left"] < left["right"] <= right["left"]
    assert right["right"] <= page.viewport_size["width"]
    assert max(left["top"], right["top"]) < min(left["bottom"], right["bottom"])


def check_side_by_side(page, views, sweep):
    """MLflow shows ten images a card at most, so twelve runs take two views."""
    names = []
    for view in views:
        page.goto(view)
        page.reload()
        card = page.wait_for_function(CARDS, arg=6).json_value()
        names += card["names"]
        assert len(set(card["tops"])) == 3 and card["spare"] > 0
        assert_two_large_images_side_by_side(page)
        for absent in ("simulation.horizon", "Compare logged images", "No images found"):
            expect(page.get_by_text(absent)).to_have_count(0)
    assert names == [run.info.run_name for run in sweep]


def check_compare_page(page, address, pair):
    """Each figure has its own run's name drawn above it."""
    ids, experiment = [run.info.run_id for run in pair], [pair[0].info.experiment_id]
    ids, experiment = quote(json.dumps(ids)), quote(json.dumps(experiment))
    page.goto(f"{address}/#/compare-runs?runs={ids}&experiments={experiment}")
    sent = []
    page.on("response", lambda r: "path=transitions.png" in r.url and sent.append(r))
    page.get_by_text("transitions.png").click()
    assert_two_large_images_side_by_side(page)
    one, other = (Image.open(io.BytesIO(response.body())) for response in sent[:2])
    band = (0, 0, one.width, one.width // 15)
    assert one.getpixel((0, 0)) == other.getpixel((0, 0)) != (255, 255, 255)
    assert one.crop(band).tobytes() != other.crop(band).tobytes()


def check_comparison(page, link):
    page.goto(link)
    page.frame_locator("iframe").locator("#findings").wait_for()
    frame = page.locator("iframe").element_handle().content_frame()
    assert frame.locator("#findings li").nth(1).inner_text().startswith("Use k_clu = ")
    assert frame.locator("#for-paper blockquote").inner_text().startswith("We used k = ")
    assert frame.locator("#table2 th").all_inner_texts()[:2] == ["Eigenvalues", "States (k)"]
    frame.wait_for_function("document.images[0].naturalWidth > 1000")
    assert frame.evaluate(HIDDEN) == []


def test_the_ui_shows_a_sweep_among_other_runs_its_comparison_a_trend_and_a_report(
    project, browser, capsys, monkeypatch
):
    every_figure, available = Comparison.figures, figures.available_figures
    monkeypatch.setattr(Comparison, "figures", lambda self: every_figure(self)[:1])
    monkeypatch.setattr(
        figures, "available_figures", lambda run: {"transitions"} & {*available(run)}
    )
    drawn = ["figures=true", "tsne=false"]
    project.call(*project.on_traces, *drawn)
    long = shutil.copy(
        project.trace_file, project.folder / "answers_of_a_model_with_a_long_name.jsonl"
    )
    project.call("+experiment=sweep_k", *project.on_traces, *drawn, f"dataset.path={long}")
    views = links(capsys.readouterr().out, "Side by side")
    dumps = f"dataset.path={verl_dumps(project.folder / 'dumps')}"
    project.call(*project.base, "dataset=verl", dumps, *drawn)
    run, *sweep, newest = project.logged()
    assert (len(sweep), len(views)) == (12, 2)

    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.set_default_timeout(90_000)
    # The UI asks for fonts and news; nothing may leave this machine.
    page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda m: m.type == "error" and errors.append(m.location["url"]))

    with mlflow_server(project.folder, "ui") as (address, _):
        runs = f"{address}/#/experiments/{run.info.experiment_id}/runs"
        page.goto(runs)
        page.locator("[data-component-id='mlflow.assistant.chat_panel.close']").click()
        check_side_by_side(page, [address + view for view in views], sweep)
        check_compare_page(page, address, [sweep[0], sweep[4]])

        capsys.readouterr()
        project.call("compare", "-o", "out")
        (comparison,) = links(capsys.readouterr().out, "MLflow")
        project.call("compare", "multirun", "-o", "folders", "--no-figures")
        for name in ("choice", "effects", "claims", "metrics"):
            files = (project.folder / folder / f"{name}.csv" for folder in ("folders", "out"))
            pd.testing.assert_frame_equal(*map(pd.read_csv, files))
        check_comparison(page, address + comparison)

        with pytest.raises(SystemExit):
            project.call("-m", *project.on_traces, "clustering.k_clu=7,6", "dataset.limit=1")
        assert len(links(capsys.readouterr().err, "The failed run")) == 2
        page.goto(f"{runs}?orderByKey=metrics.`param.clustering.k_clu`&orderByAsc=false")
        page.reload()
        listed = page.get_by_role("link", name=re.compile("k_clu=\\d"))
        expect(listed.nth(5)).to_be_visible(timeout=90_000)
        ks = [re.search(r"k_clu=(\d)", text)[1] for text in listed.all_inner_texts()[:6]]
        assert "".join(ks) == "888765"

        page.goto(f"{runs}/{run.info.run_id}")
        page.get_by_text("clock_kappa").first.wait_for()

        page.goto(f"{runs}/{run.info.run_id}/model-metrics")
        page.get_by_placeholder(re.compile("Search metric")).fill("transitions")
        page.get_by_role("heading", name="transitions").wait_for()
        page.wait_for_function(
            "[...document.images].some(i => i.src.startsWith('blob:') && i.naturalWidth > 100)"
        )

        page.goto(f"{runs}/{newest.info.run_id}/model-metrics")
        page.get_by_placeholder(re.compile("Search metric")).fill("trend/accuracy")
        line = page.wait_for_function(LINE, arg="accuracy").json_value()
        assert (line["x"], line["y"]) == ([5, 20, 100], [0, 0.5, 1])
        assert line["width"] > 100 and line["height"] > 50

        page.goto(f"{runs}/{run.info.run_id}/artifacts/report.html")
        report = page.frame_locator("iframe")
        errors.clear()
        expect(report.locator("#matches")).to_have_text("24 of 24 traces", timeout=90_000)
        report.locator("#grade").select_option("Wrong")
        expect(report.locator("#matches")).to_have_text("12 of 24 traces")
        report.locator("#search").fill("Question 10:")
        expect(report.locator("#matches")).to_have_text("1 of 24 traces")
        report.locator(".matrix button", has_text=re.compile(r"\d")).first.click()
        expect(report.locator("#pairs h3")).to_have_text(re.compile(r"^From 0 .* to \d "))
    assert [error for error in errors if not str(error).startswith("http")] == []
    page.close()

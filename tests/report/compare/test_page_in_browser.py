"""comparison.html, in a real browser."""

import pytest

from cotstates.report.compare import Comparison, compare_runs
from tests.analyses.choose_k.test_choose_k import at_k
from tests.analyses.controls.test_ablation import AS_WELL, variant
from tests.analyses.made_up_sweeps import K_EIG, run
from tests.browser import browser  # noqa: F401
from tests.report.analyses import with_every_table, with_settings

pytestmark = pytest.mark.slow

HIDDEN = """() => {
  const width = document.documentElement.clientWidth;
  const isCut = (node) => {
    const range = document.createRange();
    range.selectNodeContents(node);
    const own = (node.tagName === "IMG" ? node : range).getBoundingClientRect();
    const frame = (node.closest(".scroll") ?? document.body).getBoundingClientRect();
    const cell = node.getBoundingClientRect();
    return own.left < 0 || own.right > Math.min(width, frame.right, cell.right) + 1;
  };
  const nodes = [...document.querySelectorAll("h1, h2, th, td, li, img")];
  return nodes.filter(isCut).map((node) => node.textContent || node.alt);
}"""


@pytest.fixture
def opened(browser, monkeypatch):  # noqa: F811
    """Opens the page of some runs, with its first figure alone."""
    every_figure = Comparison.figures
    monkeypatch.setattr(Comparison, "figures", lambda self: every_figure(self)[:1])
    page = browser.new_page(viewport={"width": 1366, "height": 768})

    def open_page(runs, **options):
        page.set_content(compare_runs(runs, **options).files()["comparison.html"].decode())
        return page

    yield open_page
    page.close()


def test_an_ablation_has_its_result_and_its_exception_on_the_first_screen(opened):
    usual = ("paper", "projection_seed", "log1p", "random_weights", "token_count")
    runs = [variant(name, spearman_rho=1, clock_kappa=0.9) for name in usual]
    page = opened([*runs, variant("per_step", spearman_rho=0, clock_kappa=0.1)], formats=())
    findings = page.locator("#findings").inner_text()
    assert findings.startswith(AS_WELL) and "Without the running sum" in findings
    assert "log1p" not in findings
    paper = page.locator("#for-paper").bounding_box()
    assert paper["y"] + paper["height"] < page.locator("#ablation").bounding_box()["y"] < 768
    assert page.evaluate(HIDDEN) == []
    assert page.locator("#ablation table:visible").count() == 1
    page.locator("nav a", has_text="Metrics").first.click()
    assert page.locator("#metrics").bounding_box()["y"] < 768
    page.set_viewport_size({"width": 200, "height": 800})
    assert page.evaluate(HIDDEN), "the check must be able to fail"


def test_a_sweep_of_k_says_what_to_use_and_where_silhouette_peaks_in_every_setting(opened):
    peaks = {8: 2, 16: 3}
    runs = [at_k(k, "flat", {K_EIG: n}, silhouette=k == peaks[n]) for n in peaks for k in (2, 3)]
    page = opened(runs, formats=())
    findings = page.locator("#findings").inner_text()
    assert "Use k_clu = 3, the number of states" in findings and "ilhouette" not in findings
    assert page.locator("#for-paper blockquote").inner_text().startswith("We used k = 3 states")
    caption = page.locator("#choice p.note").inner_text()
    assert "peaks at k = 2 in 1 of 2 settings and k = 3 in 1 of 2 settings" in caption


def test_a_sweep_of_steering_has_its_table_its_figure_and_a_caption_in_text(opened):
    steered = with_every_table()
    settings = [steered.settings["intervention"] | {"seed": 0, "strength": s} for s in (1.0, 2.0)]
    page = opened(
        [
            run(
                {"intervention.strength": each["strength"]},
                with_settings(steered, intervention=each),
            )
            for each in settings
        ]
    )
    assert page.locator("#steering table").first.locator("tbody tr").count() == 2
    assert page.locator("#figure-steering img").bounding_box()["width"] > 600
    assert "The thin line" in page.locator("#figure-steering figcaption").inner_text()

"""A comparison's tables and figures, on a page 6.5 inches wide."""

import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from cotstates.display.canvas import export, fit, take_caption
from cotstates.display.latex import latex_figure
from cotstates.report.compare import Comparison, compare_runs
from tests.analyses.made_up_sweeps import K_CLU, K_EIG, drawn, run
from tests.report.analyses import HOSTILE, made_up, with_roles, with_settings
from tests.report.printing import print_faults

LABELS = (HOSTILE[4], HOSTILE[5], "[1] *~^\\| 好", "checkpoint_WWW/" * 8)


@pytest.fixture(scope="module")
def wide():
    """Awkward names, many states and every metric."""
    analyses = [made_up(hostile=True)] * 2 + [with_roles(made_up()), made_up(k=20, longest=60)]
    runs = [
        run({"tag": text}, with_settings(analysis, dataset={"label": text}))
        for text, analysis in zip(LABELS, analyses, strict=True)
    ]
    return compare_runs(runs, metrics=list(made_up().metrics), formats=())


@pytest.fixture(scope="module")
def long():
    runs = [
        run({K_EIG: k_eig, K_CLU: k, "variant": variant, "seed": seed})
        for k_eig in (16, 32)
        for k in (3, 4, 5)
        for variant in ("paper", "projection_seed")
        for seed in (0, 1)
    ]
    return compare_runs(runs, formats=())


@pytest.fixture(scope="module")
def figures(wide):
    sweep = [run({K_CLU: k, K_EIG: 8}, made_up(k=k)) for k in (2, 4)] + [run({K_CLU: 2, K_EIG: 16})]
    axes = []
    for runs in (wide.sweep.runs[1:], sweep):
        for ax in drawn(compare_runs(runs, metrics=["spearman_rho"])).values():
            fit(ax)
            axes.append(ax)
    return axes


@pytest.mark.slow
def test_every_figure_fits_with_legible_type_and_no_text_covered(figures):
    assert len(figures) >= 11
    assert [fault for ax in figures for fault in print_faults(ax)] == []


def test_tables_have_a_label_and_no_code_names_for_headings(long):
    files = long.files()
    for name, table in long.tables.items():
        assert files[f"{name}.tex"].count(rb"\label{tab:%b}" % name.encode()) == 1
        assert not re.search("_|^[a-z]{2}", "\n".join(table.rows()[0]), re.MULTILINE), name
    assert b"Clock kappa: how well the tokens so far" in files["metrics.tex"]
    assert b"clustering.k_clu" in files["metrics.csv"] and b"clock_kappa" in files["metrics.csv"]


def test_a_caption_is_beside_its_figure_and_explains_lines_that_coincide(monkeypatch):
    grid = [(k_eig, k) for k_eig in (16, 64) for k in (2, 4)]
    comparison = compare_runs([run({K_EIG: n, K_CLU: k}, made_up(k=k)) for n, k in grid])
    (rollouts,) = (figure for figure in comparison.figures() if figure.title == "Rollouts")
    ((_, frame),) = sheets = list(rollouts.draw())
    (panel,) = frame.child_axes
    keys = [text.get_text() for text in panel.get_legend().get_texts()]
    assert keys == ["k_eig=16 / 64, k_clu=2", "k_eig=16 / 64, k_clu=4"] and len(panel.lines) == 2
    monkeypatch.setattr(Comparison, "figures", lambda _: [replace(rollouts, draw=lambda: sheets)])
    files = comparison.files()
    assert not frame.texts
    assert rb"\label{fig:rollouts}" in files["figures/rollouts.tex"]
    for name in ("figures/rollouts.tex", "comparison.html"):
        assert b"Lines that coincide" in files[name]


def test_hostile_labels_stay_text(wide):
    files = wide.files()
    assert b"'=1+1" in files["table2.csv"]
    assert rb"a\_b \& \#1" in files["table2.tex"].replace(rb"\\", b" ")
    runs = [run({"tag": text}, with_settings(made_up(), writer=text)) for text in HOSTILE[:4]]
    page = compare_runs(runs, formats=()).files()["comparison.html"].decode()
    assert "&lt;img src" in page
    assert not re.search("<script|<img|<!--", page)


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftohtml")),
    reason="needs pdflatex and poppler",
)
@pytest.mark.parametrize("packages", ["", r"\usepackage{graphicx,booktabs}"])
def test_the_latex_compiles_within_the_margins_in_type_of_7_pt(
    wide, long, figures, tmp_path, packages
):
    files = [*wide.files().items(), *long.files().items()]
    body = "".join(text.decode() for name, text in files if name.endswith(".tex"))
    (tmp_path / "figures").mkdir()
    for number, ax in enumerate(figures[-6::2] if packages else ()):
        (tmp_path / f"figures/a_{number}.pdf").write_bytes(export(ax, ["pdf"])["pdf"])
        body += r"\clearpage" + latex_figure(f"a_{number}", f"{take_caption(ax)} ≈ ✓ ✗ ◇")
    page = r"\setlength{\textwidth}{6.5in}\setlength{\textheight}{9in}\oddsidemargin0pt"
    document = rf"\documentclass{{article}}{packages}{page}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "all.tex").write_text(document, encoding="utf-8")

    def call(*command):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
        assert result.returncode == 0, result.stdout.decode(errors="replace")[-1000:]
        return result.stdout.decode(errors="replace")

    log = call("pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex")
    assert not re.findall(r".*(?:Overfull|too large).*", log)
    xml = call("pdftohtml", "-xml", "-stdout", "-i", "-zoom", "3", "all.pdf")
    assert min(map(int, re.findall(r'<fontspec id="\d+" size="([1-9]\d*)"', xml))) >= 3 * 7

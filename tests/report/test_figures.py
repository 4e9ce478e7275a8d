import io
from collections import Counter
from itertools import pairwise

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import cotstates as cs
from cotstates.analyses.chain.figures import MOST_COLUMNS, count_flows
from cotstates.analyses.registry import declared_figures
from cotstates.display.canvas import new_axes
from cotstates.display.palette import state_colour
from cotstates.display.trace_states import TraceStates
from cotstates.errors import CotstatesError
from cotstates.report.figures import available_figures, draw, render_figures
from tests.analyses.test_agents import rows_of
from tests.analyses.trend.test_runs import training
from tests.report.analyses import HOSTILE, made_up, with_every_table, with_table
from tests.report.printing import print_faults


def cells(ax):
    """What is written in a heatmap, by (row, column)."""
    written = (text for text in ax.texts if not text.get_in_layout())
    return {tuple(int(x) for x in text.get_position()[::-1]): text.get_text() for text in written}


def paths(analysis):
    return analysis.steps.groupby("trace_id", sort=False)["state"].agg(list).tolist()


@pytest.fixture(scope="module")
def run_with(tiny_settings):
    """A run with hostile names that has the figure. Checkpoints and agents need their own."""
    agent = cs.analyse(rows_of(), experiment="quick", **tiny_settings)
    own = {"trend": training(), "around_calls": agent}
    named = {
        name: with_table(run, states=run.states.assign(name=np.resize(HOSTILE, len(run.states))))
        for name, run in own.items()
    }
    return {name: named.get(name, with_every_table(hostile=True)) for name in declared_figures()}


@pytest.mark.slow
def test_every_figure_renders_uncropped_with_hostile_names_and_changes_no_setting(run_with):
    before, files = dict(mpl.rcParams), {}
    for run in {id(run): run for run in run_with.values()}.values():
        files = render_figures(run, ("png", "pdf")) | files
    assert set(files) == {
        f"{name}.{suffix}" for name in declared_figures() for suffix in ("png", "pdf", "tex")
    }
    assert b"caption{Transition probabilities. From the row" in files["transitions.tex"]
    for name in declared_figures():
        pixels = np.asarray(Image.open(io.BytesIO(files[f"{name}.png"])).convert("L"))
        assert pixels.min() < 100
        assert pixels[[0, -1]].min() == pixels[:, [0, -1]].min() == 255
        assert b"/FontFile2" in files[f"{name}.pdf"]
        assert b"/Type3" not in files[f"{name}.pdf"]
    assert dict(mpl.rcParams) == before


@pytest.mark.parametrize(
    "shape", [{"k": 1}, {"k": 20, "longest": 60}, {"n_traces": 3, "k": 1, "longest": 1}]
)
def test_extreme_runs_have_the_papers_figures(shape):
    files = render_figures(made_up(**shape))
    assert {"tsne.png", "sankey.png", "transitions.png", "rollouts.png"} <= set(files)


@pytest.mark.parametrize("name", declared_figures())
def test_any_figure_draws_on_given_axes_and_leaves_their_neighbours(name, run_with):
    figure = Figure(figsize=(9, 4))
    ax, other = figure.subplots(1, 2)
    assert draw(run_with[name], name, ax) is ax
    assert ax.has_data() or ax.child_axes
    assert not other.has_data()
    assert tuple(figure.get_size_inches()) == (9, 4)


def test_an_unavailable_figure_is_refused_with_the_choices():
    analysis = with_table(made_up(), tsne=None)
    assert "tsne" not in available_figures(analysis)
    for name in ("tsne", "pie"):
        with pytest.raises(CotstatesError, match=f"'{name}'.*sankey"):
            draw(analysis, name)


def test_the_heatmap_runs_from_rows_to_columns_and_marks_thin_rows():
    analysis = made_up()
    ax = draw(analysis, "transitions")
    shown = {cell: float(text) for cell, text in cells(ax).items()}
    seen = {tuple(cell): analysis.transitions[*cell] for cell in np.argwhere(analysis.counts)}
    assert shown == pytest.approx(seen, abs=0.00501)
    assert ax.yaxis_inverted()

    thin = with_table(analysis, states=analysis.states.assign(few_counts=[0, 0, 1, 0]))
    marked = [t.get_text() for t in draw(thin, "transitions").texts if t.get_text().endswith("†")]
    assert marked == [f"{analysis.counts[2].sum()} †"]


def test_differences_star_exactly_the_cells_that_survive_holm():
    analysis = made_up()
    table = analysis.tables["differences"]
    panels = draw(analysis, "differences").child_axes
    found = table[(table.embedding == "run") & (table.p_holm < 0.05)]
    expected = {(r.from_state, r.to_state): r.matched_difference for r in found.itertuples()}
    observed, matched = (
        {cell: float(t[:-1].replace("−", "-")) for cell, t in cells(ax).items() if t.endswith("*")}
        for ax in panels
    )
    assert expected and not observed
    assert matched == pytest.approx(expected, abs=0.00501)
    assert cells(panels[0])[1, 0].startswith("−")  # wrong traces start again
    assert any("wrong: 24 traces" in text.get_text() for text in panels[0].texts)


def test_the_sankey_counts_every_move_and_every_ending():
    analysis = made_up()
    flows = count_flows(TraceStates.of(analysis), 4)
    expected = Counter(
        (step, *move)
        for path, trace in zip(paths(analysis), analysis.traces, strict=True)
        for step, move in enumerate(pairwise([*path, 4 + trace.truncated]))
    )
    assert {tuple(cell): flows.ribbons[*cell] for cell in np.argwhere(flows.ribbons)} == expected


def test_the_sankey_spans_long_traces_and_says_how():
    analysis = made_up(k=20, longest=60)
    flows = count_flows(TraceStates.of(analysis), 20)
    lengths = analysis.tables["traces"]["n_steps"]
    assert len(flows.steps) <= MOST_COLUMNS
    assert flows.steps[-1] > lengths.quantile(0.9)
    assert flows.nodes[:, :20].sum(1).tolist() == [(lengths >= step).sum() for step in flows.steps]
    assert f"spans {flows.steps[1] - 1} transitions" in draw(analysis, "sankey").get_xlabel()


def test_points_take_their_states_colour():
    analysis = made_up()
    sampled = with_table(analysis, tsne=analysis.tables["tsne"].iloc[::-3])
    colours = draw(sampled, "tsne").collections[0].get_facecolors()
    states = analysis.steps["state"].iloc[::-3]
    assert [mpl.colors.to_hex(c).upper() for c in colours] == [state_colour(s) for s in states]
    assert len({state_colour(state) for state in range(20)}) == 20


def test_a_state_goes_by_its_name_or_else_its_words():
    def legend(analysis):
        return [text.get_text() for text in draw(analysis, "tsne").get_legend().get_texts()]

    assert legend(made_up())[1].startswith("1: plan")
    assert legend(made_up(hostile=True))[2] == f"2: {HOSTILE[4]}"


def test_paths_merge_repeats_but_never_across_traces():
    analysis = made_up()
    merged = (tuple(b for a, b in pairwise([None, *path]) if a != b) for path in paths(analysis))
    assert TraceStates.of(analysis).paths() == Counter(merged)


def test_the_check_for_print_sees_each_fault():
    ax = new_axes((7, 1))
    ax.set_axis_off()
    for x, text, size in [(0.1, "one", 8), (0.11, "two", 8), (0.5, "tiny", 6), (0.99, "edge", 8)]:
        ax.text(x, 0.5, text, fontsize=size)
    expected = ["7.00 by 1.00 inches", "6.0 pt: tiny", "cut off: edge", "'one' covers 'two'"]
    assert print_faults(ax) == expected


@pytest.mark.slow
@pytest.mark.parametrize("shape", [{"hostile": True}, {"k": 20, "longest": 60}])
def test_every_figure_fits_a_printed_page_even_with_long_names(shape):
    analysis = with_every_table(**shape).with_names({1: "Works out the quantities in between " * 3})
    faults = {name: print_faults(draw(analysis, name)) for name in available_figures(analysis)}
    assert not any(faults.values()), faults


def test_states_that_lie_on_one_spot_get_labels_apart_and_lines_to_it():
    analysis = made_up()
    heap = analysis.tables["tsne"].assign(x=lambda table: 1.0 * (table["row"] == 0), y=0.0)
    ax = draw(with_table(analysis, tsne=heap), "tsne")
    assert print_faults(ax) == []
    assert [line.get_xydata()[0].tolist() for line in ax.lines] == [pytest.approx([0, 0])] * 3

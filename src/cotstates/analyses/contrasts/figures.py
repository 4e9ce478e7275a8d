"""One group's transition matrix less another's, as observed and at equal length."""

import numpy as np
from matplotlib.axes import Axes

from cotstates.analyses.contrasts.findings import MOST_NAMED
from cotstates.analyses.contrasts.pairs import Contrast, MatrixDifference, contrasts_of
from cotstates.analyses.profile.findings import profile_findings
from cotstates.analyses.profile.links import compared_groups
from cotstates.arrays import Floats
from cotstates.display import matrix
from cotstates.display.canvas import PAGE, TEXT, footnote, inches, inches_of, title, wrapped, write
from cotstates.display.declarations import Figure, Size
from cotstates.display.formats import MISSING
from cotstates.display.naming import LONGEST_NAME, state_titles
from cotstates.display.palette import RULE
from cotstates.display.text import one_line
from cotstates.result.record import Result
from cotstates.stats.estimate import ALPHA

MOST_ROWS = 4
GAP_INCHES = 1.4  # between rows, for the text above and below each
TIGHT_GAP_INCHES, TIGHT_CELL_INCHES = 0.8, 0.168
PANEL_WIDTH = 0.47
MOST_IN_SHARES, MOST_WRITTEN = 6, 10
"""The states for which a cell has room for a share, and for percentage points."""


def draw_differences(run: Result, ax: Axes) -> None:
    """A row of two heatmaps for each pair; with more pairs than that has room for, one each."""
    contrasts, shown, k = contrasts_of(run), _shown(run), len(run.states)
    n_rows, row_inches, gap_inches = _rows(run)
    gap = gap_inches / row_inches
    height = 1 / (n_rows + (n_rows - 1) * gap)
    ax.set_axis_off()
    room = 0.8 if k > MOST_IN_SHARES else 1.35
    titles = [wrapped(t, room, 8, most_lines=1) for t in state_titles(run, int(15 * room))]
    tops = 1 - np.arange(n_rows) * (1 + gap) * height
    if is_crowded := _is_crowded(run):
        _draw_tested(ax, shown, titles, tops, height)
    else:
        for contrast, top in zip(shown, tops, strict=True):
            _draw_pair(ax, contrast, titles, top, height)
    notes = [f"From row to column. Red: likelier in the first group. * Holm p < {ALPHA}."]
    if k <= MOST_WRITTEN:
        least = "Percentage points. Blank: under 1" if k > MOST_IN_SHARES else "Blank: under 0.005"
        notes.append(f"{least} and not significant.")
    else:
        marks = "value" if k <= matrix.MOST_WRITTEN else "value or *"
        notes.append(f"With so many states no {marks} is written; see the differences table.")
    if shown[0].matched:
        notes.append("Grey row: left too seldom by one group, or too seldom at equal length.")
    else:
        notes.append("Grey row: never left by one group. The control's states are its own.")
        notes.append("These stored tests do not allow for length.")
    notes += [f"Right against wrong{each.within}." for each in shown if each.within]
    if len(contrasts) > len(shown):
        notes.append(f"{len(shown)} of {len(contrasts)}: the summary's groups, then by smallest p.")
    footnote(ax, "\n".join(notes), below=8 if is_crowded else 34)


def _size(run: Result) -> Size:
    n_rows, height, gap = _rows(run)
    return 5.2 if len(run.states) > MOST_IN_SHARES else 4.6, n_rows * height + (n_rows - 1) * gap


def _height(k: int) -> float:
    return float(np.interp(k, [2, 5, 10, 20], [0.6, 1.15, 2.0, 3.6]))


def _is_crowded(run: Result) -> bool:
    """Whether a page lacks room for two heatmaps of each pair."""
    room = int((PAGE[1] - 0.75) / (_height(len(run.states)) + GAP_INCHES))
    return len(contrasts_of(run)) > min(room, MOST_ROWS)


def _rows(run: Result) -> tuple[int, float, float]:
    """Their number, and the inches of each and of the gap between two."""
    k, n = len(run.states), len(contrasts_of(run))
    if not _is_crowded(run):
        return n, _height(k), GAP_INCHES
    height = min(_height(k), max(k, MOST_IN_SHARES + 1) * TIGHT_CELL_INCHES)
    room = int((PAGE[1] - 0.95) / (height + TIGHT_GAP_INCHES))
    return min(room, MOST_ROWS, (n + 1) // 2), height, TIGHT_GAP_INCHES


def _shown(run: Result) -> list[Contrast]:
    """Groups that the summary is about come first: by their shares, then by their transitions."""
    contrasts = contrasts_of(run)
    if not _is_crowded(run):
        return contrasts
    named = [one_line(group, LONGEST_NAME) for group in compared_groups(profile_findings(run))]
    of_groups = [each for each in contrasts if each.by == "group"]
    first = [each for name in named for each in of_groups if each.a.name == name]
    first += [each for each in of_groups if each.tested.p_holm <= ALPHA][:MOST_NAMED]
    ordered = {id(each): each for each in [*first, *contrasts]}
    return list(ordered.values())[: 2 * _rows(run)[0]]


def _draw_tested(
    ax: Axes, shown: list[Contrast], titles: list[str], tops: Floats, height: float
) -> None:
    limit = max(0.25, *(np.nan_to_num(np.abs(each.tested.cells)).max() for each in shown))
    for place, contrast in enumerate(shown):
        row, column = divmod(place, 2)
        panel = ax.inset_axes((column * (1 - PANEL_WIDTH), tops[row] - height, PANEL_WIDTH, height))
        name = "At equal length" if contrast.matched else "As observed"
        _draw_panel(panel, contrast.tested, name, limit, [] if column else titles, None)
        room = PANEL_WIDTH * inches_of(ax)[0]
        b = wrapped(contrast.b.name, room / 2, 7, bold=True, most_lines=1)
        a = wrapped(contrast.a.name, room - inches(f"− {b}", 8), 7, bold=True, most_lines=1)
        style = TEXT | {"fontsize": 7, "weight": "bold"}
        write(panel, f"{a} − {b}", (0, 1), (0, 39), va="bottom", **style)


def _draw_pair(ax: Axes, contrast: Contrast, titles: list[str], top: float, height: float) -> None:
    second = contrast.matched or contrast.control
    both = [contrast.observed, *([second] if second else [])]
    # One scale for both panels, and never so narrow that a trifle looks large.
    limit = max(0.25, *(np.nan_to_num(np.abs(each.cells)).max() for each in both))
    left = ax.inset_axes((0, top - height, PANEL_WIDTH, height))
    _draw_panel(left, contrast.observed, "As observed", limit, titles, None)
    a, b = (
        group._replace(name=wrapped(group.name, 1.8, 9, bold=True, most_lines=1))
        for group in (contrast.a, contrast.b)
    )
    title(left, f"P({a.name}) − P({b.name})", above=43)
    footnote(left, f"{a.describe()}\n{b.describe()}", below=6)
    if second:
        right = ax.inset_axes((1 - PANEL_WIDTH, top - height, PANEL_WIDTH, height))
        name, badges = ("At equal length", None) if contrast.matched else ("Token counts", RULE)
        _draw_panel(right, second, name, limit, [], badges)


def _draw_panel(
    ax: Axes,
    shown: MatrixDifference,
    name: str,
    limit: float,
    titles: list[str],
    badges: str | None,
) -> None:
    k = len(shown.cells)

    def text(row: int, column: int) -> str:
        value = shown.cells[row, column]
        star = "*" if shown.cell_p_holm[row, column] < ALPHA else ""
        if k > MOST_WRITTEN:
            return star
        if np.isnan(value):
            return MISSING
        if k > MOST_IN_SHARES:  # a minus sign is too wide here
            return f"{100 * value:z.0f}{star}".replace("-", "–") * bool(star or abs(value) >= 0.01)
        if not (star or abs(value) >= 0.005):
            return ""
        return f"{value:+.2f}{star}".replace("0.", ".").replace("-", "−")

    matrix.heatmap(ax, shown.cells, text, colours="RdBu_r", limits=(-limit, limit))
    matrix.state_rows(ax, range(k), titles, badges)
    matrix.state_columns(ax, range(k), badges)
    distance, *tested = shown.describe().split(", ")
    heading = ": ".join([name, *tested]) + f"\n{distance}"
    write(ax, heading, (0, 1), (0, 20), va="bottom", **TEXT | {"fontsize": 7})


def _caption(run: Result) -> str:
    if (contrasts := contrasts_of(run)) and contrasts[0].matched:
        return (
            "Longer traces move differently for their length alone, so only the difference at "
            "equal length is tested."
        )
    return "This stored test does not allow for length, so a difference may come from that alone."


FIGURES = {
    "differences": Figure(
        "differences",
        draw_differences,
        _size,
        title="Differences between groups",
        caption=_caption,
        is_wide=True,
    ),
}

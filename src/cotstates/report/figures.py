"""A run's figures, drawn from its `Result` alone."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from cotstates.analyses.registry import declared_figures
from cotstates.display.canvas import export, fit, new_axes, take_caption
from cotstates.display.declarations import for_run
from cotstates.display.latex import latex_figure
from cotstates.display.naming import text_of
from cotstates.errors import require
from cotstates.result.record import Result


def available_figures(run: Result) -> list[str]:
    """Those for which this run has the data."""
    return [name for name, figure in declared_figures().items() if figure.is_available(run)]


def draw(run: Result, name: str, ax: Axes | None = None) -> Axes:
    """Draw a figure on `ax`, or on a new Matplotlib figure that pyplot does not track."""
    available, declared = available_figures(run), declared_figures()
    cause = "This run lacks the data for the figure" if name in declared else "There is no figure"
    require(name in available, f"{cause} {name!r}. Choose from: {', '.join(available)}.")
    figure = declared[name]
    if ax is not None:
        figure.draw(run, ax)
        return ax
    ax = new_axes(for_run(figure.size, run))
    figure.draw(run, ax)
    fit(ax)
    return ax


def render_figures(run: Result, formats: Sequence[str] = ("png",)) -> dict[str, bytes]:
    """Every available figure in every format, by file name.

    A PDF is for print, so its title and notes are not drawn: they are the caption in a `.tex` file.
    """
    is_named, files = all(map(text_of, run.states["name"])), dict[str, bytes]()
    for name in available_figures(run):
        if (figure := declared_figures()[name]).needs_names and not is_named:
            continue
        ax = draw(run, name)
        made = export(ax, [suffix for suffix in formats if suffix != "pdf"])
        if "pdf" in formats:
            caption = take_caption(ax) or figure.title or name
            made |= export(ax, ["pdf"])
            made["tex"] = latex_figure(name, caption).encode(errors="replace")
        files |= {f"{name}.{suffix}": content for suffix, content in made.items()}
    return files

"""The Python API for several runs: what differs between them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cotstates.api import Analysis
from cotstates.errors import require
from cotstates.result.record import Result
from cotstates.store.run_folder import figure_formats

if TYPE_CHECKING:
    from cotstates.report.compare import Comparison as RunComparison


class Comparison:
    """What differs between some runs. `compare` makes one.

    Attributes
    ----------
    findings : list of str
        What the runs show, in sentences.
    for_paper : str
        The choice of `k_clu` and `k_eig`, or an ablation's result, as a paper can state it. Empty
        for other sweeps.
    recommended_k : int or None
        The natural number of states, whatever else was swept. None if there is none.
    notes : list of str
        What limits the findings, and which runs were left out.
    tables : dict of str to DataFrame
        The tables, by the names of their files.
    """

    def __init__(self, found: "RunComparison") -> None:
        self._comparison = found
        self.findings = list(found.findings)
        self.for_paper = found.for_paper
        self.recommended_k: int | None = found.recommended.get("clustering.k_clu")
        self.notes = list(found.notes)
        self.tables = {name: table.values for name, table in found.tables.items()}

    def save(self, folder: str | Path, *, figures: bool = True, pdf: bool = False) -> None:
        """Write the page, the tables and the figures, as `cotstates compare` does.

        Parameters
        ----------
        folder : str or Path
            Where to write. An earlier result there is replaced. If a file of yours is in the way,
            nothing is written.
        figures : bool
            Whether to draw the figures, as PNG.
        pdf : bool
            Whether to draw them as PDF too.
        """
        from cotstates.store.comparison import comparison_output, report_urls

        found = replace(self._comparison, formats=figure_formats(figures=figures, pdf=pdf))
        output = comparison_output(Path(folder))
        output.replace(found.files(report_urls(found.sweep.runs, output.folder)))

    def __repr__(self) -> str:
        return "\n".join([f"<Comparison of {self._comparison.heading}>", *self.findings])

    def _repr_markdown_(self) -> str:
        return self._comparison.markdown()


def compare(
    runs: Iterable[Analysis | str | Path] | str | Path,
    *,
    metrics: Sequence[str] | str | None = None,
    by: Sequence[str] | str | None = None,
) -> Comparison:
    """Compare runs over whichever settings differ between them.

    Parameters
    ----------
    runs : path, or iterable of Analysis or path
        Analyses, run folders, or folders with runs anywhere below them, such as a sweep's.
    metrics : str or sequence of str, optional
        The metrics to show, in place of the usual ones.
    by : str or sequence of str, optional
        The one or two settings that the metrics are plotted over, such as `"clustering.k_clu"`.
        The default is chosen from those that differ.

    Returns
    -------
    Comparison
        The findings, the tables and the recommended number of states.
    """
    from cotstates.report.compare import compare_runs  # Matplotlib is slow to import
    from cotstates.store.comparison import RunCollection

    collection = RunCollection()
    for number, run in enumerate([runs] if isinstance(runs, str | Path | Result) else runs):
        if isinstance(run, Result):
            collection.add(f"runs[{number}]", run.name, run)
        else:
            require(isinstance(run, str | Path), f"{run!r:.80} is neither an analysis nor a folder")
            collection.add_folder(Path(run))
    metrics, by = ([given] if isinstance(given, str) else given for given in (metrics, by))
    found = compare_runs(collection.runs(), metrics=metrics, by=by, left_out=collection.left_out)
    return Comparison(found)

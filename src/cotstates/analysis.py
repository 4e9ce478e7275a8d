"""The result of a run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import NDArray

from cotstates.arrays import Arrays, Floats, Ints
from cotstates.traces.records import Trace

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Analysis:
    """States, their chain and the evidence for them. docs/run-folder.md lists the columns."""

    name: str
    traces: Sequence[Trace]
    """All the traces given, also those dropped for having no tokens."""
    steps: pd.DataFrame
    """One row a step, in input order."""
    tables: Mapping[str, pd.DataFrame]
    metrics: Mapping[str, float]
    omitted: Mapping[str, str]
    """Why each undefined metric is left out."""
    verdict: str
    """What the states track, in one sentence derived from the controls."""
    warnings: Sequence[str]
    settings: Mapping[str, Any]
    """The reader, segmentation, embedding, clustering, simulation and seed, as plain values."""
    fitted: Arrays = field(default_factory=dict)
    """What labelling new traces needs."""
    embeddings: Floats | None = None
    """(n_steps, width) the vectors that were clustered; None in a run fetched from MLflow."""

    @property
    def states(self) -> pd.DataFrame:
        """One row a state: the paper's Tables 1 and 2."""
        return self.tables["states"]

    @property
    def counts(self) -> Ints:
        """(k, k) transitions seen from the row's state to the column's."""
        return self._matrix("count")

    @property
    def transitions(self) -> Floats:
        """(k, k) the transition matrix P."""
        return self._matrix("probability")

    # The modules behind these methods take an Analysis, so they are imported on use.

    def draw(self, figure: str, ax: "Axes | None" = None) -> "Axes":
        """Draw a figure, such as `sankey` or `transitions`; docs/report.md lists them."""
        from cotstates.report.figures import draw

        return draw(self, figure, ax)

    def label(
        self,
        traces: Iterable[Trace | Mapping[str, Any]] | str | Path,
        *,
        device: str = "auto",
        cache_dir: str | Path | None = None,
    ) -> pd.DataFrame:
        """Give new traces these states and their surprise: a table like `steps`."""
        from cotstates.api import label

        return label(self, traces, device=device, cache_dir=cache_dir)

    def with_names(self, names: Mapping[int, str | Mapping[str, str]]) -> "Analysis":
        """A copy in which these states have a name, or a `name` and a `description`."""
        from cotstates.names import with_names

        return with_names(self, names)

    def save(self, folder: str | Path, *, figures: bool = True, pdf: bool = False) -> None:
        """Write a run folder, with its report."""
        from cotstates.run_folder import save_run

        save_run(self, Path(folder), figures=figures, pdf=pdf)

    def __repr__(self) -> str:
        return f"<Analysis {self.name}: {len(self.steps)} steps in {len(self.states)} states>"

    def _repr_html_(self) -> str:
        from cotstates.report.page import notebook_html

        return notebook_html(self)

    def _matrix(self, column: str) -> NDArray[Any]:
        k = len(self.states)
        return self.tables["transitions"][column].to_numpy().reshape(k, k)

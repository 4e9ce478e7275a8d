"""The interface of an analysis. docs/architecture.md shows a whole small one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from cotstates.analyses.evidence import Evidence
from cotstates.analyses.inputs import Context, Job, NewSteps, Shard
from cotstates.analyses.metrics import Metric
from cotstates.analyses.sweeps import SweepFigure, SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.display.declarations import Annotations, Figure, Section, SmallTable
from cotstates.embedding.base import Embedding
from cotstates.llm.settings import Generation
from cotstates.result.findings import Finding
from cotstates.result.links import Steps
from cotstates.result.method import Method
from cotstates.result.rank import Rank
from cotstates.result.record import Record, Result
from cotstates.traces.records import Trace

if TYPE_CHECKING:
    from rich.console import RenderableType

MIDDLE_PLACE = 60
"""The place, among the analyses, of the report's Figures and of the terminal's metrics."""


class Analyser:
    """An analysis: it computes evidence from a run's steps and states, and says how that is shown.

    Set `name`, override `analyse`, and add an instance to `ANALYSERS`. All else is optional. What
    is shown is made from the stored run alone, and is asked of every analysis for every run, so
    those methods give nothing where the run lacks their tables.
    """

    name: ClassVar[str]
    """The source of its warnings, and the id of its section in the report."""
    stage: ClassVar[str | None] = None
    """Its time is in the metric `seconds_<stage>`; by default the stage is its name."""
    place: ClassVar[int] = 80
    """Where all that it shows comes: the lower, the earlier. See `MIDDLE_PLACE`."""
    rank: ClassVar[Rank] = Rank.DESCRIPTION
    """That of its findings, unless one has its own. Within a rank, give the main one first."""
    metrics: ClassVar[Mapping[str, Metric]] = {}
    tables: ClassVar[Sequence[str]] = ()
    """Those that it may make, so that a user's file of such a name is refused before the run."""
    step_columns: ClassVar[Sequence[str]] = ()
    """Those that it may add. A user's field of such a name gets a prefix in every run."""
    trace_columns: ClassVar[Sequence[str]] = ()
    files: ClassVar[Mapping[str, Callable[[Result], bytes | None]]] = {}
    """Further files of the run folder, each with what gives its content if the run has any."""

    def analyse(self, context: Context) -> Evidence:
        raise NotImplementedError

    def label(self, run: Result, new: NewSteps) -> Evidence:
        """Columns and warnings for the steps of other traces, from what `analyse` fitted."""
        return Evidence()

    def findings(self, run: Result) -> Iterable[Finding]:
        """For the run's summary. Each may say only what an interval or a test supports."""
        return ()

    def subject(self, run: Result) -> list[Steps]:
        """What its findings link to, where they say nothing of that themselves."""
        return []

    def figures(self) -> Mapping[str, Figure]:
        """A method, so that Matplotlib need not be imported until something is drawn."""
        return {}

    def section(self, run: Result) -> Section | None:
        """Its part of the report; by default its tables as they are."""
        return Section.of_tables(self.name, run.tables, self.tables)

    def diagnostics(self, run: Result) -> Section | None:
        """Its part of the report's Evidence, which the analyses share: `h3` headings and tables."""
        return None

    def annotations(self, run: Result) -> Annotations:
        """What the report's trace browser shows beside traces and steps."""
        return Annotations()

    def terminal(self, run: Result) -> Iterable["RenderableType"]:
        """What a run prints of it with `verbose`, besides its findings and metrics."""
        return ()

    def small_table(self, run: Result, cited: Sequence[int]) -> "SmallTable | None":
        """A run prints the first that any analysis gives. `cited` are the states in its answer."""
        return None

    def compare(self, sweep: Sweep) -> SweepReport:
        """What it says across runs; by default each of its figures, for the runs side by side.

        Its metrics are compared in any case, if they are declared as shown in "compare".
        """
        from cotstates.analyses.sweeps.panels import side_by_side  # imports Matplotlib

        return SweepReport(
            figures=[
                SweepFigure(figure.title or name, partial(side_by_side, sweep, name, figure))
                for name, figure in self.figures().items()
            ]
        )

    def renamed(self, run: Record, old_names: Sequence[str]) -> Record:
        """The run once its states have new names, with whatever else held the old ones."""
        return run

    def refit_warnings(self, run: Result) -> Iterable[str]:
        """What a refit of this run must still say, though it drops the analysis."""
        return ()

    def upgrade(self, run: Result) -> Result:
        """Any run that is opened, with what an earlier release stored of it in today's form."""
        return run

    def backfill(self, run: Result) -> Result:
        """A run that is compared, with those of its metrics that an earlier release lacked."""
        return run


class ModelAnalyser(Analyser):
    """An analysis that needs the model. It runs only on request, after the others, and never in
    a refit. The jobs that it is given have a pinned model."""

    def is_requested(self, settings: Mapping[str, Any]) -> bool:
        """`settings` is the method in its stored form, as in `Result.settings`."""
        raise NotImplementedError

    def inherit_method(
        self, method: Method, earlier: Result, generation: Generation, *, has_questions: bool
    ) -> Method:
        """The method of a job that builds on an earlier run, with what it takes from that run."""
        return method

    def check(self, job: Job, traces: Sequence[Trace]) -> None:
        """Refuse what it cannot analyse, before the model runs.

        If the traces are still to be written, it is called with none first, and again with them.
        """

    def reads_vectors(self, embedding: Embedding) -> bool:
        """Whether it needs the run's vector of every step, which may otherwise be let go."""
        return False

    def embeddings(self, embedding: Embedding) -> Sequence[Embedding]:
        """Other features of the steps that it will ask for, to be taken in the same pass."""
        return ()

    def write_traces(self, job: Job, *, is_shard: bool) -> tuple[list[Trace], Evidence] | None:
        """The job's traces, if this analysis writes them, and the evidence from doing so.

        A shard's job holds its own rows alone, and its evidence is not used.
        """
        return None

    def prefetch(self, shard: Shard) -> None:
        """Put in the cache all else that it will need of the model for these traces."""

    def analyse_with_model(self, context: Context, job: Job) -> Evidence:
        """In place of `analyse`."""
        return Evidence()

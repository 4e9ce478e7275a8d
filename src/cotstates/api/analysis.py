"""A finished run, with all that Python can do with it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from cotstates.analyses import registry
from cotstates.analyses.audit import Audit
from cotstates.analyses.audit.correction import audit_evidence
from cotstates.analyses.audit.labels import UNSTATED, AuditLabels, Sheet
from cotstates.analyses.controls import with_verdict
from cotstates.analyses.steering import Steering
from cotstates.api.arguments import PAPER, Questions, Traces, log_notes, part_of, run_method
from cotstates.cache.disk import Cache
from cotstates.cache.workspace import Workspace
from cotstates.chain import Simulation
from cotstates.errors import require
from cotstates.interventions.settings import Direction, StateChoice, Steer, Strength
from cotstates.llm.judge import Judge
from cotstates.llm.settings import Generation, LocalGeneration, Model
from cotstates.pipeline.analysing import with_evidence
from cotstates.pipeline.label import label_traces
from cotstates.pipeline.names import with_names
from cotstates.pipeline.refit import refit
from cotstates.report.brief import brief_of
from cotstates.result.method import Method, stored_part
from cotstates.result.record import Result
from cotstates.result.selection import select_traces
from cotstates.states.base import Labeller
from cotstates.store.export import export_traces
from cotstates.store.run_folder import save_run
from cotstates.traces.condition import Condition
from cotstates.traces.loading.python_input import DatasetKeys, load_input
from cotstates.traces.loading.settings import INSTRUCTION
from cotstates.traces.records import Trace

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AUDIT_STEPS = 300


class Analysis(Result):
    """States, their chain and the evidence for them.

    `analyse` and `load_run` make one. It is frozen: its methods return new results.

    Attributes
    ----------
    name : str
        The data, the reader and the method, as MLflow shows them.
    traces : sequence of Trace
        All the traces given, also those that were dropped for having no tokens.
    steps : DataFrame
        One row a step, in input order, with its text and its state.
    states : DataFrame
        One row a state: the paper's Tables 1 and 2.
    counts, transitions : ndarray of shape (k, k)
        The transitions seen from the row's state to the column's, and their probabilities.
    tables : mapping of str to DataFrame
        Every table, by name. One that is undefined for this run is absent.
    metrics : mapping of str to float
        Every metric, by name, as it is logged to MLflow.
    omitted : mapping of str to str
        Why each undefined metric is left out.
    verdict : str
        What the states track and how far to trust them, as follows from the controls.
    summary : sequence of str
        What the run found, in sentences, with the answer to its main question first.
    warnings : sequence of str
        What limits those findings, and how the input was interpreted. Each has a `source`.
    n_questions : mapping of str to int
        How many questions each estimate among the metrics rests on.
    outdated : frozenset of str
        What an earlier release stored under a definition that has since been replaced.
    settings : mapping
        The data set, the reader and the method, as plain values.
    fitted : mapping of str to ndarray
        The fitted parameters, which `label` needs.
    embeddings : ndarray of shape (n_steps, width), or None
        The steps' vectors, row for row with `steps`. A run with a taxonomy's roles has them only
        with `keep_vectors`, and MLflow does not hold them.
    folder : Path or None
        The folder that the run was opened from.
    """

    def draw(self, figure: str, ax: "Axes | None" = None) -> "Axes":
        """Draw one of the report's figures.

        Parameters
        ----------
        figure : str
            Its name, such as `"sankey"`, `"transitions"` or `"tsne"`.
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from cotstates.report.figures import draw  # Matplotlib is slow to import

        return draw(self, figure, ax)

    def label(
        self,
        traces: Traces,
        *,
        dataset: DatasetKeys = None,
        device: str = "auto",
        cache_dir: str | Path | None = None,
    ) -> pd.DataFrame:
        """Give the steps of new traces these states. Nothing is fitted again.

        This run's reader reads the traces, whoever wrote them.

        Parameters
        ----------
        traces : path, list of paths, DataFrame, or iterable of Trace or dict
            The traces. Several files become a group each.
        dataset : str or mapping, optional
            How to read the rows: the name of a `dataset` preset, such as `"chat"`, or keys of that
            config with any preset under `name`, such as `{"fields": {"answer": "gold"}}`.
        device : str
            Where the model runs: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`.
        cache_dir : str or Path, optional
            Where the model's work is cached. The default is the user's cache folder, which the
            command uses too.

        Returns
        -------
        DataFrame
            One row a step, like `steps`: its state, its surprise under this chain and, if the run
            learnt one, its risk.
        """
        found = log_notes(load_input(traces, dataset, "traces")).dataset.traces
        return label_traces(self, found, Workspace(cache=Cache(cache_dir)), device=device)

    def refit(
        self,
        clustering: Labeller | str,
        *,
        simulation: Simulation | str | None = None,
        seed: int | None = None,
    ) -> "Analysis":
        """Fit other states to the same vectors, and compute again all that follows.

        No model runs. Names given to the old states, risk and interventions are not kept.

        Parameters
        ----------
        clustering : Clustering, Labels, Probe or str
            Such as `KMeans(k_clu=3)`, or the name of a preset. A taxonomy cannot be refitted.
        simulation : Simulation or str, optional
            How rollouts are drawn from the new chain. The default is this run's.
        seed : int, optional
            Of the clustering, the rollouts and the resampling. The default is this run's.

        Returns
        -------
        Analysis
            The run as it would have been with these settings.
        """
        parts = part_of("clustering", clustering), part_of("simulation", simulation)
        return Analysis(**vars(refit(self, *parts, seed)))

    def steer(
        self,
        questions: Questions,
        state: StateChoice,
        *,
        strength: Strength = "toward",
        direction: Direction = "state",
        seed: int = 0,
        dataset: DatasetKeys = None,
        generation: Generation = LocalGeneration(),
        instruction: str | None = INSTRUCTION,
        device: str = "auto",
        tsne: bool | None = None,
        keep_vectors: bool = False,
        cache_dir: str | Path | None = None,
    ) -> "Analysis":
        """Have this run's model answer questions while it is steered toward a state.

        The steering vector is a difference of means: the state's mean vector less that of all
        steps. The result compares the steered traces with unsteered ones and with a control.

        Parameters
        ----------
        questions : path, DataFrame, or iterable of str or dict
            The questions. Those that have an `answer` are graded.
        state : int, str or list
            The state's number or name, or several, which are taken as one.
        strength : "toward", "away" or float
            A word is the strongest push that way which a pilot finds to leave the text fluent. A
            number is the multiple of the steering vector that is added; below 0 steers away.
        direction : {"state", "random"}
            `"state"` also runs the control, a random vector of the same norm; `"random"` runs that
            alone.
        seed : int
            Of the random vector.
        dataset : str or mapping, optional
            How to read the rows: the name of a `dataset` preset, such as `"chat"`, or keys of that
            config with any preset under `name`, such as `{"fields": {"answer": "gold"}}`.
        generation : LocalGeneration
            How the model generates. A server cannot be steered.
        instruction : str or None
            The text that is put after each question; None adds nothing.
        device : str
            Where the model runs: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`.
        tsne : bool, optional
            Whether to compute the t-SNE layout, which only the `tsne` figure needs.
            By default it is, unless the states are a taxonomy's roles.
        keep_vectors : bool
            As for `analyse`.
        cache_dir : str or Path, optional
            Where the model's work is cached. The default is the user's cache folder, which the
            command uses too.

        Returns
        -------
        Analysis
            Of the steered traces, in this run's states. Its table `steering` has the effects.
        """
        name = str(self.folder or self.name)
        steer = Steer(run=name, state=state, strength=strength, direction=direction, seed=seed)
        simulation = stored_part(Simulation, self.settings, "simulation")
        parts: dict[str, Any] = PAPER | {"simulation": simulation}
        method = Method(model=Model(device=device), seed=0, intervention=steer, **parts)
        method = Steering().inherit_method(method, self, generation, has_questions=True)
        given = load_input(questions, dataset, "questions", instruction=instruction)
        result = run_method(
            given, method, generation, tsne, cache_dir, self, keep_vectors=keep_vectors
        )
        return Analysis(**vars(result))

    def audit_sheet(self, n: int = AUDIT_STEPS) -> pd.DataFrame:
        """Draw steps to label blind, for `audit`.

        The draw is spread over the groups, and is richer in rare roles. Its rows are in random
        order, so the top of the sheet is a sample too. It leaves out what is audited already.

        Parameters
        ----------
        n : int
            How many steps, or all that are left if those are fewer.

        Returns
        -------
        DataFrame
            A row for each step, with its context and an empty `role` to fill in.
        """
        return AuditLabels(self).next_sheet(n)

    def audit(
        self,
        labels: Sheet | Sequence[Sheet] | None = None,
        *,
        labels_model: str | None = None,
        judge: Judge | None = None,
        n: int = AUDIT_STEPS,
        cache_dir: str | Path | None = None,
    ) -> Self:
        """Correct the shares and their differences by blind labels of a random sample of steps.

        The labels are added to those of any earlier audit of this run.

        Parameters
        ----------
        labels : path, DataFrame, or list of them, optional
            Sheets from `audit_sheet` or `cotstates audit`, with `role` filled in from the top.
        labels_model : str, optional
            The name of the model that filled them in. Without it, the summary credits nobody.
        judge : Judge, optional
            In place of `labels`: a model that labels the next `n` steps of the draw.
        n : int
            How many steps the judge labels.
        cache_dir : str or Path, optional
            Where the judge's replies are cached. The default is the user's cache folder.

        Returns
        -------
        Analysis
            A copy with corrected tables, metrics and summary, and with the table `audit`.
        """
        sheets = [labels] if isinstance(labels, Sheet) else list(labels or ())
        require(bool(sheets) != bool(judge), "An audit takes either `labels` or a `judge`")
        found = AuditLabels(self)
        for sheet in sheets:
            found.add_sheet(sheet, UNSTATED if labels_model is None else labels_model.strip())
        if judge:
            found.add_judged(judge, n, Workspace(cache=Cache(cache_dir)))
        warnings = [each for each in self.warnings if each.source != Audit.name]
        run = replace(self, warnings=warnings, outdated=self.outdated - {"profile"})
        run = with_verdict(with_evidence(run, audit_evidence(found), Audit.name))
        return replace(run, summary=registry.summarise(run))

    def select(self, where: str) -> list[Trace]:
        """The traces that meet a condition, with your own fields in their `extra`.

        Parameters
        ----------
        where : str
            Such as `"correct and loop_share < 0.05"`. It reads the columns of the table `traces`
            and each trace's fields, and cannot run code. A trace that lacks a value is left out.

        Returns
        -------
        list of Trace
            In the run's order. `analyse` takes them as they come.
        """
        return select_traces(self, Condition(where, "where")).traces

    def export(self, file: str | Path, *, where: str | None = None) -> int:
        """Write traces as JSON Lines, with your own fields, as `cotstates export` does.

        Parameters
        ----------
        file : str or Path
            A `.jsonl` file. One that is there is replaced only if an export wrote it.
        where : str, optional
            A condition, as for `select`. The default is every trace.

        Returns
        -------
        int
            How many traces were written.
        """
        traces = self.traces if where is None else self.select(where)
        export_traces(traces, Path(file).expanduser())
        return len(traces)

    def with_names(self, names: Mapping[int, str | Mapping[str, str]]) -> Self:
        """Name some of the states.

        Parameters
        ----------
        names : mapping of int to str or mapping
            For a state's number, its name, or a mapping with a `name`, a `description` or both. An
            empty text gives the state back its own, such as its label.

        Returns
        -------
        Analysis
            A copy whose tables, verdict and summary use these names.
        """
        return with_names(self, names)

    def save(self, folder: str | Path, *, figures: bool = True, pdf: bool = False) -> None:
        """Write a run folder, with its report. `load_run` opens it.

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
        save_run(self, Path(folder), figures=figures, pdf=pdf)

    def __str__(self) -> str:
        """What the command prints: the answer, how far to trust it, a table and the warnings."""
        brief = brief_of(self)
        rest = [f"In `summary` and `warnings`: {brief.rest()}."] * bool(brief.rest())
        return "\n".join([*(line.plain for line in brief.lines()), *rest])

    def _repr_html_(self) -> str:
        from cotstates.report.page import notebook_html

        return notebook_html(self)

"""The Python API. docs/api.md shows it in use."""

from pathlib import Path

from cotstates.api.analysis import Analysis as Analysis
from cotstates.api.arguments import (
    PAPER,
    Questions,
    Traces,
    log_notes,
    model_of,
    part_of,
    run_method,
)
from cotstates.cache.disk import Cache
from cotstates.cache.judged_answers import grade_traces
from cotstates.cache.responses import generate_traces
from cotstates.cache.workspace import Workspace
from cotstates.chain import Simulation
from cotstates.embedding.base import Embedding
from cotstates.errors import require
from cotstates.interventions.settings import Answer, Branch
from cotstates.llm.judge import NO_JUDGE, Judge
from cotstates.llm.settings import Generation, LocalGeneration, Model
from cotstates.result.method import Method, experiment_settings
from cotstates.states.base import Labeller
from cotstates.store.run_format import read_run
from cotstates.traces.loading.python_input import DatasetKeys, load_input
from cotstates.traces.loading.settings import INSTRUCTION
from cotstates.traces.records import Trace
from cotstates.traces.segmentation.split import Segmentation


def analyse(
    traces: Traces,
    *,
    dataset: DatasetKeys = None,
    model: Model | str = Model(),
    experiment: str | None = None,
    segmentation: Segmentation | str = PAPER["segmentation"],
    embedding: Embedding | str = PAPER["embedding"],
    clustering: Labeller | str = PAPER["clustering"],
    simulation: Simulation | str = PAPER["simulation"],
    seed: int = 0,
    describe_by: str | Path | None = None,
    risk: bool | None = None,
    judge: Judge | None = None,
    intervention: Answer | Branch | str | None = None,
    generation: Generation = LocalGeneration(),
    tsne: bool | None = None,
    keep_vectors: bool = False,
    cache_dir: str | Path | None = None,
) -> Analysis:
    """Split traces into steps, give each step a state, and fit a Markov chain.

    The defaults are the paper's method. Where a setting may be a `str`, that is the name of its
    preset on the command line, such as `embedding="roles"`.

    Parameters
    ----------
    traces : path, list of paths, DataFrame, or iterable of Trace or dict
        The traces. Several files become a group each.
    dataset : str or mapping, optional
        How to read the rows: the name of a `dataset` preset, such as `"chat"`, or keys of that
        config with any preset under `name`, such as `{"fields": {"answer": "gold"}}`.
    model : Model or str
        The model whose activations are embedded, or that only counts the tokens of `"explain"` and
        `"quick"`. A text is a folder if there is one, else a preset, else a Hub id.
    experiment : {"explain", "quick", "outcomes", "roles"}, optional
        A preset for the four settings below and for `risk`; any that you pass replaces its own.
        `"explain"` gives named roles, `"quick"` the same from the words alone, `"outcomes"` adds
        risk to `"explain"`, and `"roles"` clusters vectors that follow a step's role.
    segmentation : Segmentation or str
        How a response is split into steps.
    embedding : Spectral, SpectralStep, Pooled, FixedReader, Words, TokenCount or str
        How a step becomes a vector. It may also be a `CustomEmbedding`.
    clustering : Clustering, Labels, Probe, Taxonomy, JudgedRoles or str
        How the steps get their states.
    simulation : Simulation or str
        How rollouts are drawn from the chain.
    seed : int
        Of the clustering, the rollouts and the resampling.
    describe_by : str or Path, optional
        `"reasoning"`, or the file of a taxonomy: describe each state by its mix of those roles.
    risk : bool, optional
        Whether to learn from the grades where traces go wrong. The default is the experiment's,
        and else False.
    judge : Judge, optional
        The model that `clustering="judge"` and `dataset={"grader": "judge"}` ask.
    intervention : Answer, Branch or str, optional
        An experiment on `model`, which continues the traces from each step. To steer, call
        `Analysis.steer`.
    generation : LocalGeneration or ServerGeneration
        How and where `model` generates for the intervention.
    tsne : bool, optional
        Whether to compute the t-SNE layout, which only the `tsne` figure needs.
        By default it is, unless the states are a taxonomy's roles.
    keep_vectors : bool
        Whether a run with a taxonomy's roles keeps its `embeddings`, which `refit` needs. They
        take about 4 KB a step. Other runs always keep them.
    cache_dir : str or Path, optional
        Where the model's work is cached. The default is the user's cache folder, which the
        command uses too.

    Returns
    -------
    Analysis
        The states, the chain and the evidence for them.

    Raises
    ------
    CotstatesError
        If the input or a setting is bad. The message names the cause.
    """
    require(intervention != "steer", "To steer, call `steer` on the analysis that has the states")
    chosen = {} if experiment is None else experiment_settings(experiment)
    parts = dict(zip(PAPER, (segmentation, embedding, clustering, simulation), strict=True))
    given = {name: part_of(name, part) for name, part in parts.items() if part is not PAPER[name]}
    given |= {} if risk is None else {"risk": risk}
    method = Method(
        model=model_of(model),
        seed=seed,
        describe_by=None if describe_by is None else str(describe_by),
        intervention=part_of("intervention", intervention),
        **PAPER | chosen | given,
    )
    result = run_method(
        load_input(traces, dataset, "traces"),
        method,
        generation,
        tsne,
        cache_dir,
        judge=judge,
        keep_vectors=keep_vectors,
    )
    return Analysis(**vars(result))


def generate(
    questions: Questions,
    *,
    dataset: DatasetKeys = None,
    model: Model | str = Model(),
    generation: Generation = LocalGeneration(),
    instruction: str | None = INSTRUCTION,
    judge: Judge | None = None,
    cache_dir: str | Path | None = None,
) -> list[Trace]:
    """Have a model answer questions.

    Parameters
    ----------
    questions : path, DataFrame, or iterable of str or dict
        The questions. Those that have an `answer` are graded.
    dataset : str or mapping, optional
        How to read the rows: the name of a `dataset` preset, such as `"chat"`, or keys of that
        config with any preset under `name`, such as `{"fields": {"answer": "gold"}}`.
    model : Model or str
        The model that answers. A text is a folder if there is one, else a preset, else a Hub id.
    generation : LocalGeneration or ServerGeneration
        How and where the model generates.
    instruction : str or None
        The text that is put after each question; None adds nothing.
    judge : Judge, optional
        The model that `dataset={"grader": "judge"}` asks.
    cache_dir : str or Path, optional
        Where the model's work is cached. The default is the user's cache folder, which the
        command uses too.

    Returns
    -------
    list of Trace
        A trace for each question and sample, which `analyse` takes as they come.
    """
    writer = model_of(model)
    given = log_notes(load_input(questions, dataset, "questions", instruction=instruction))
    workspace, grader = Workspace(cache=Cache(cache_dir)), given.settings.grader
    require(grader != "judge" or isinstance(judge, Judge), NO_JUDGE)
    written = generate_traces(given.dataset.questions, writer, generation, workspace)
    return grade_traces(written, grader, judge, workspace)


def load_run(folder: str | Path) -> Analysis:
    """Open a stored run, of this release or an earlier one.

    Parameters
    ----------
    folder : str or Path
        A run folder, or the artifacts of a run that were downloaded from MLflow.

    Returns
    -------
    Analysis
        The run. That of a download has no `embeddings`, so it cannot be refitted.
    """
    return Analysis(**vars(read_run(folder)))

"""What the pipeline gives an analysis: the job, one shard of it, or the steps and their states."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from cotstates.arrays import Floats, Ints
from cotstates.cache.features import FeatureSpec
from cotstates.cache.judged_steps import label_steps
from cotstates.cache.steps import StepFeatures, cache_features, extract_features
from cotstates.cache.workspace import Workspace
from cotstates.chain.sequences import Sequences
from cotstates.chain.simulation import Simulation
from cotstates.embedding.base import Embedding
from cotstates.errors import require
from cotstates.llm.judge import NO_JUDGE, Judge
from cotstates.llm.settings import Generation, Model
from cotstates.result.method import Method
from cotstates.result.record import Result
from cotstates.states.base import AskJudge, Labeller
from cotstates.states.labelling import States, VectorSample
from cotstates.traces.corpus import Corpus
from cotstates.traces.loading.datasets import Dataset
from cotstates.traces.records import Trace
from cotstates.traces.segmentation.split import Segmentation

Shared = TypeVar("Shared")


class Reader(NamedTuple):
    """A run's way from traces to the features of their steps, through the cache."""

    model: Model
    """Pinned to a revision."""
    segmentation: Segmentation
    embedding: Embedding
    workspace: Workspace

    def features(self, traces: Sequence[Trace], embedding: Embedding | None = None) -> StepFeatures:
        """Those of the run's own embedding, or of another."""
        spec = FeatureSpec(self.segmentation, embedding or self.embedding)
        splits = [self.segmentation.split(trace) for trace in traces]
        return extract_features(traces, splits, self.model, spec, self.workspace)

    def prefetch(
        self, traces: Sequence[Trace], embedding: Embedding | None = None
    ) -> Sequence[Ints]:
        """Put them in the cache and hold none. Returns each trace's `step_sizes`."""
        spec = FeatureSpec(self.segmentation, embedding or self.embedding)
        splits = [self.segmentation.split(trace) for trace in traces]
        return cache_features(traces, splits, self.model, spec, self.workspace)


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that one run is made from. The command and the Python API each build one."""

    dataset: Dataset
    """Traces, or questions for the model to answer."""
    dataset_name: str
    label: str
    """What the data is called in the run's name and tables."""
    method: Method
    workspace: Workspace
    generation: Generation
    grader: str = "auto"
    tsne: bool | None = None
    """Whether to lay the steps out by t-SNE. With None, unless the states are fixed roles."""
    keep_vectors: bool = False
    """Keep every step's vector, also where a taxonomy's labeller could let them go."""
    earlier: Result | None = None
    """A run whose fitted states this one uses as they are."""
    judge: Judge | None = None
    """For the labeller or the grader, if either needs one."""

    def __post_init__(self) -> None:
        require(isinstance(self.judge, Judge) or not self.method.needs_judge(self.grader), NO_JUDGE)
        require(
            self.grader != "judge" or self.method.intervention is None,
            "An intervention grades the model's new answers by rule, which could not be set "
            "against a judge's verdicts. Use another dataset.grader.",
        )

    def judge_of(self, corpus: Corpus) -> AskJudge | None:
        """The judge as a labeller takes it: for these steps, and behind the cache."""
        if (judge := self.judge) is None:
            return None
        return lambda rows, roles, n_later: label_steps(
            corpus, rows, roles, judge, self.workspace, n_later=n_later
        )

    @property
    def reader(self) -> Reader:
        method = self.method
        return Reader(method.model, method.segmentation, method.embedding, self.workspace)


@dataclass(frozen=True, kw_only=True)
class Shard:
    """The part of a job that one machine puts in the cache."""

    job: Job
    """The whole of it, with all the rows."""
    rows: slice
    """This shard's, among the job's questions or traces."""
    traces: Sequence[Trace]
    """Those that were given or written for these rows; there may be none."""
    corpus: Corpus | None
    """Their steps; None if they have no text."""

    @property
    def is_first(self) -> bool:
        """The first shard also does the work that all of them have in common."""
        return not self.rows.start


@dataclass(frozen=True, kw_only=True, eq=False)
class Context:
    """The steps of a run, with their vectors and states."""

    corpus: Corpus
    vectors: Floats
    """(n_steps, width); a run with a taxonomy's roles may have let them go, and has no columns."""
    sample: VectorSample | None = None
    """Such a run's analyses read this, whether or not it keeps the rest."""
    labeller: Labeller
    """As it was asked for, which may be with `k_clu=auto`."""
    states: States
    simulation: Simulation
    seed: int
    run: Result
    """With all that the analyses earlier in the list have added."""
    timed: Callable[[str], AbstractContextManager[object]] = nullcontext
    """Adds the time of a block to the metric `seconds_<stage>`."""
    _shared: dict[Any, Any] = field(default_factory=dict)

    @property
    def sequences(self) -> Sequences:
        return self.states.sequences

    def once(self, compute: Callable[["Context"], Shared]) -> Shared:
        """What several analyses need, computed for the first that asks."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        found: Shared = self._shared[compute]
        return found


class NewSteps(NamedTuple):
    """The steps of other traces, in a stored run's states."""

    corpus: Corpus
    vectors: Floats
    states: Ints
    reader: Reader

"""What the Python API is given, as the pipeline takes it."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cotstates.analyses.inputs import Job
from cotstates.cache.disk import Cache
from cotstates.cache.workspace import Workspace
from cotstates.chain import Simulation
from cotstates.embedding.spectral import Spectral
from cotstates.llm.judge import UNUSED_JUDGE, Judge
from cotstates.llm.settings import Generation, Model
from cotstates.pipeline.run import run_pipeline
from cotstates.presets import preset_names
from cotstates.result.method import Method, preset_part
from cotstates.result.record import Result
from cotstates.states.clustering import KMeans
from cotstates.traces.loading.python_input import LoadedInput
from cotstates.traces.records import Trace
from cotstates.traces.segmentation.split import Segmentation

log = logging.getLogger(__name__)

Traces = Iterable[Trace | Mapping[str, Any]] | str | Path | Sequence[str | Path]
Questions = Iterable[str | Mapping[str, Any]] | str | Path

PAPER: dict[str, Any] = {
    "segmentation": Segmentation(),
    "embedding": Spectral(),
    "clustering": KMeans(),
    "simulation": Simulation(),
}


def run_method(
    given: LoadedInput,
    method: Method,
    generation: Generation,
    tsne: bool | None,
    cache_dir: str | Path | None,
    earlier: Result | None = None,
    judge: Judge | None = None,
    keep_vectors: bool = False,
) -> Result:
    if judge is not None and not method.needs_judge(given.settings.grader):
        log.warning(UNUSED_JUDGE)
        judge = None
    job = Job(
        dataset=given.dataset,
        dataset_name=given.settings.name,
        label=given.label,
        method=method,
        workspace=Workspace(cache=Cache(cache_dir)),
        generation=generation,
        grader=given.settings.grader,
        tsne=tsne,
        keep_vectors=keep_vectors,
        earlier=earlier,
        judge=judge,
    )
    return run_pipeline(job)


def part_of(group: str, part: Any) -> Any:
    return preset_part(group, part) if isinstance(part, str) else part


def model_of(model: Model | str) -> Model:
    """A text is a folder if there is one, else a preset if there is one, else a Hub id."""
    if not isinstance(model, str):
        return model
    is_preset = model in preset_names("model") and not Path(model).is_dir()
    return preset_part("model", model) if is_preset else Model(name=model)


def log_notes(given: LoadedInput) -> LoadedInput:
    for note in given.dataset.notes:
        log.warning(note)
    return given

"""The functions behind the Python API. docs/api.md shows them in use."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from cotstates.analysis import Analysis
from cotstates.cache import Cache
from cotstates.chain import Simulation
from cotstates.embedding.base import Embedding
from cotstates.embedding.spectral import Spectral
from cotstates.errors import require
from cotstates.llm.settings import Model
from cotstates.method import Method
from cotstates.pipeline import analyse_traces, label_traces
from cotstates.stages.workspace import Workspace
from cotstates.states.clustering import Clustering, KMeans
from cotstates.traces.io import as_traces, read_traces
from cotstates.traces.records import Trace
from cotstates.traces.segmentation import Segmentation

Traces = Iterable[Trace | Mapping[str, Any]] | str | Path


def analyse(
    traces: Traces,
    *,
    model: Model | str = Model(),
    segmentation: Segmentation = Segmentation(),
    embedding: Embedding = Spectral(),
    clustering: Clustering = KMeans(),
    simulation: Simulation = Simulation(),
    seed: int = 0,
    tsne: bool = True,
    cache_dir: str | Path | None = None,
) -> Analysis:
    """Find the states and the chain of some traces. The defaults are the paper's method.

    `traces` is a trace file, or `Trace` objects or dicts with their fields. `model` is the
    reader; what it reads is cached, in the same place as for the command line.
    """
    method = Method(
        model=Model(name=model) if isinstance(model, str) else model,
        segmentation=segmentation,
        embedding=embedding,
        clustering=clustering,
        simulation=simulation,
        seed=seed,
    )
    label = Path(traces).stem if isinstance(traces, str | Path) else "traces"
    return analyse_traces(
        _traces(traces),
        method,
        Workspace(cache=Cache(cache_dir)),
        dataset={"name": "traces", "label": label},
        tsne=tsne,
    )


def label(
    run: Analysis, traces: Traces, *, device: str, cache_dir: str | Path | None
) -> pd.DataFrame:
    return label_traces(run, _traces(traces), Workspace(cache=Cache(cache_dir)), device=device)


def _traces(traces: Traces) -> list[Trace]:
    if isinstance(traces, pd.DataFrame):
        traces = traces.rename(columns=str).to_dict("records")  # type: ignore[assignment]
    found = read_traces(traces) if isinstance(traces, str | Path) else as_traces(traces)
    require(found, "There are no traces")
    return found

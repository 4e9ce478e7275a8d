"""Split generation and reading into jobs that fill a shared cache."""

from dataclasses import replace

from cotstates.cli.options import Settings
from cotstates.errors import require
from cotstates.llm.revisions import is_fingerprint, known_commit
from cotstates.pipeline.pin import pin
from cotstates.pipeline.reading_plan import View
from cotstates.pipeline.readings import measure_steps
from cotstates.pipeline.responses import traces_of
from cotstates.pipeline.risk import signals_for
from cotstates.pipeline.workspace import NotCached, Workspace
from cotstates.traces.grading.cut_off import with_cut_off_thinking
from cotstates.traces.loading.datasets import Dataset
from cotstates.traces.loading.trace_format import with_trace_ids


def fill(dataset: Dataset, index: int, settings: Settings, workspace: Workspace) -> None:
    """Shard i takes every n-th row from i, so long and short rows spread evenly."""
    rows = slice(index, None, settings.options.shard.count)
    # Segmentation heeds cut-off thinking, and it takes all the traces to tell which is.
    marked = with_cut_off_thinking(dataset.traces)
    part = replace(dataset, questions=dataset.questions[rows], traces=marked[rows])
    method = settings.method
    model = pin(method.model, workspace)
    is_pinned = is_fingerprint(model.revision) or known_commit(model.name, method.model.revision)
    require(
        workspace.cache_only or is_pinned,
        "A branch could move between shards, so pin the model: "
        f"model.revision=\"'{model.revision}'\"",
    )
    view = View(method.segmentation, method.embedding)
    traces = with_trace_ids(traces_of(part, method.model, settings.generation, workspace, view))
    splits = list(map(view.segmentation.split, traces))
    for embedding in [view.embedding, *(signals_for(view.embedding) if method.risk else [])]:
        measure_steps(traces, splits, model, view._replace(embedding=embedding), workspace)


def missing(dataset: Dataset, settings: Settings, workspace: Workspace) -> str:
    """A sentence on which shards a `cache_only` run lacks."""
    count = settings.options.shard.count
    if count == 1:
        return "Check the model, dtype and embedding, or give shard.count to list missing shards."
    lacking = []
    for index in range(count):
        try:
            fill(dataset, index, settings, workspace)
        except NotCached:
            lacking.append(str(index))
    return f"Missing: shard.count={count} shard.index={','.join(lacking)}"

"""What a run says about itself: its name, its settings, and who wrote and who read its traces."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from cotstates.embedding.pooled import ROLE_LAYER
from cotstates.llm.checkpoints import last_part, names_one_model
from cotstates.llm.judge import Judge
from cotstates.result.method import BUILT_IN, Method
from cotstates.result.record import Result
from cotstates.support.notes import Note
from cotstates.traces.corpus import Corpus
from cotstates.traces.partial_thinking import partial_thinking_warnings
from cotstates.traces.records import Trace

MOST_WRITERS = 3
WELL_SHORT = 0.7
"""Of the token limit. The reader's tokenizer may count fewer tokens than a server's."""
MANY_CUT_OFF = 0.2

# The files of conf/embedding that only set the options of another. Python has no such names.
PRESETS: dict[str, dict[str, Any]] = {
    "roles": {
        "kind": "pooled",
        "layer": 0.55,
        "opening_weight": 0.5,
        "last_weight": 0.7,
        "standardise": True,
    },
}


def run_name(label: str, method: Method) -> str:
    """Such as `starter · SmolLM2-360M-Instruct · spectral k_eig=64 · kmeans k_clu=5`."""
    name = name_from(label, method.stored())
    return f"{name} · {method.intervention.title}" if method.intervention else name


def name_from(label: str, stored: Mapping[str, Any]) -> str:
    """The name of a run with no intervention, from its method in the stored form."""
    parts = [label, last_part(stored["model"]["name"])]
    for part, key in [(stored["embedding"], "k_eig"), (stored["clustering"], "k_clu")]:
        size = f" {key}={part[key]}" if part.get(key) and "taxonomy" not in part else ""
        parts.append(part_name(part).rpartition(":")[2] + size)
    if stored["embedding"].get("random_weights"):
        parts.append("random weights")
    return " · ".join(parts)


def part_name(stored: Mapping[str, Any]) -> str:
    """An embedding or a clustering by the name that a user chooses it by."""
    if "taxonomy" in stored:
        return f"{stored.get('kind', 'taxonomy')} {last_part(str(stored['taxonomy']))}"
    presets = (name for name, preset in PRESETS.items() if preset.items() <= stored.items())
    return next(presets, str(stored.get("kind", "")))


def settings(
    traces: Sequence[Trace], method: Method, dataset: Mapping[str, str], judge: Judge | None = None
) -> dict[str, Any]:
    judging = judge and judge.identity() | {"steps_per_request": judge.steps_per_request}
    return {
        "dataset": dict(dataset),
        "writer": ", ".join(_writers(traces)) or None,
        "stand_in": _is_stand_in(traces, method),
        **method.stored(),
        **({"judge": judging} if judging else {}),
        "version": version("cotstates"),
    }


def cautions(
    corpus: Corpus, traces: Sequence[Trace], method: Method, token_limit: int | None
) -> list[str]:
    """`token_limit` is `max_new_tokens`, if this run wrote the traces and did not load them."""
    found = partial_thinking_warnings(traces)
    reader = last_part(method.model.name)
    embedding = method.embedding
    reads_model = embedding.extractor() or (method.risk and embedding.own_activations())
    if embedding.random_weights and (reads_model or embedding.reader):
        reader = last_part(embedding.reader or reader)
        found.append(f"The reader, {reader}, has random weights: this run is a control.")
    elif reads_model and _is_stand_in(traces, method):
        writers = ", ".join(_writers(traces)[:MOST_WRITERS])
        if (n_more := len(_writers(traces)) - MOST_WRITERS) > 0:
            writers += f" and {n_more} more"
        what = "states come" if embedding.extractor() else "risk comes"
        found.append(
            Note(
                f"{reader} read these traces as a stand-in, so the {what} from its hidden "
                f"states and not the writer's ({writers or 'the traces name none'})."
            )
        )
    if embedding.own_activations() and embedding.layer != ROLE_LAYER:
        found.append(
            "embedding.layer is only the layer of steering and risk here, and moves no state. "
            "With embedding=roles the states come from it."
        )
    n_cut_off = sum(bool(trace.truncated) for trace in traces)
    if n_cut_off > MANY_CUT_OFF * len(traces):
        advice = _on_cut_offs(corpus, method, token_limit)
        found.append(f"{n_cut_off} of {len(traces)} traces were cut off before their end. {advice}")
    return found


def _on_cut_offs(corpus: Corpus, method: Method, token_limit: int | None) -> str:
    if token_limit is None:
        return "They count as neither right nor wrong."
    lengths = corpus.sum_by_trace(corpus.n_tokens)[corpus.cut_off]
    is_whole = method.segmentation.part == "all" and len(lengths)
    if is_whole and np.median(lengths) < WELL_SHORT * token_limit:
        return (
            f"Most end well short of generation.max_new_tokens={token_limit}, so raising it will "
            "not help: the model's context, or a server's own limit, ended them."
        )
    return (
        f"Raise generation.max_new_tokens from {token_limit}, if the model's context has room and "
        "it is not repeating itself."
    )


def stand_in_of(run: Result) -> str | None:
    """The model whose hidden states were taken in place of the writer's, if any were."""
    has_none = run.settings.get("embedding", {}).get("kind") == "token_count"
    if has_none or not run.settings.get("stand_in"):
        return None
    return last_part(run.settings["model"]["name"])


def roles_reader(run: Result) -> str | None:
    """The model that read the steps in place of the run's own, if one did."""
    return getattr(BUILT_IN.get(run.settings.get("embedding", {}).get("kind")), "reader", None)


def stand_in_note(run: Result) -> str:
    """If an intervention ran on a model other than the writer. Goes wherever its numbers show."""
    intervention = run.settings.get("intervention") or {}
    if intervention.get("is_writer", True):
        return ""
    return f"This describes {intervention['model']}, which is not known to have written the traces."


def _writers(traces: Sequence[Trace]) -> list[str]:
    return sorted(map(last_part, {trace.model for trace in traces if trace.model}))


def _is_stand_in(traces: Sequence[Trace], method: Method) -> bool:
    if method.embedding.own_activations() and not method.risk:
        return False  # the model only counts tokens
    if not (method.clustering.reads_vectors() or method.risk):
        return False
    named = {trace.model or "" for trace in traces}
    return not all(names_one_model(writer, method.model.name) for writer in named)

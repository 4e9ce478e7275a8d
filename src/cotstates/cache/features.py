"""Which features a pass of the model extracts, and where in the cache they go.

A pass of the model is costly and an extra extractor is cheap, so a pass also stores the features
that later runs are likely to want: see `targets`.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from cotstates.cache.disk import Namespace, digest
from cotstates.cache.workspace import Workspace
from cotstates.embedding.base import Embedding, Extractor
from cotstates.embedding.pooled import Pooled
from cotstates.embedding.spectral import Spectral
from cotstates.errors import CotstatesError
from cotstates.llm.architectures import max_batched_length
from cotstates.llm.checkpoints import names_one_model
from cotstates.llm.settings import Model
from cotstates.traces.records import Trace
from cotstates.traces.segmentation.split import Segmentation


class FeatureSpec(NamedTuple):
    """How traces are split into steps, and which features are extracted for each."""

    segmentation: Segmentation
    embedding: Embedding


PAPER = FeatureSpec(Segmentation(), Spectral())
OWN_ROLES = FeatureSpec(Segmentation(rule="acts"), Pooled.for_roles())
"""What steering and risk read of the model after `explain`."""


class FeatureTarget(NamedTuple):
    """Features for a pass of the model to extract, and where they are stored."""

    segmentation: Segmentation
    namespace: Namespace
    layer: int
    extractor: Extractor


def targets(
    spec: FeatureSpec, model: Model, workspace: Workspace, *, is_generating: bool
) -> list[FeatureTarget]:
    """What one pass extracts: the spec's features, those of its sweep, then `read_ahead`'s."""
    from cotstates.llm.activations import layer_index
    from cotstates.llm.loading import load_config

    def target(segmentation: Segmentation, embedding: Embedding) -> list[FeatureTarget]:
        extractor = embedding.extractor()
        if extractor is None or embedding.random_weights != is_random:
            return []
        layer = layer_index(embedding.layer, load_config(model))
        return [
            FeatureTarget(
                segmentation, feature_namespace(model, embedding, workspace), layer, extractor
            )
        ]

    is_random = spec.embedding.random_weights and not is_generating
    found = target(*spec)
    for embedding in workspace.upcoming:
        with suppress(CotstatesError):  # a bad layer is for that job to report
            found += target(spec.segmentation, embedding)
    if workspace.read_ahead != "none" and not is_random:
        depth = max((t.layer for t in found), default=0)
        has_every_layer = max_batched_length(load_config(model).to_dict(), "extraction") > 0
        for segmentation, embedding in (PAPER, OWN_ROLES):
            (ahead,) = target(replace(segmentation, part=spec.segmentation.part), embedding)
            is_cheap = is_generating or workspace.read_ahead == "all" or ahead.layer <= depth
            if is_cheap and (has_every_layer or ahead.layer == depth):
                found.append(ahead)
    return list({(t.segmentation, t.namespace): t for t in found}.values())


def is_read_whole(trace: Trace, model: Model) -> bool:
    """A model reads its own trace as it wrote it, in its full context, unless a window is set."""
    return model.window is None and names_one_model(trace.model or "?", model.name)


def feature_key(trace: Trace, edges: Sequence[int], model: Model) -> str:
    """The key of a trace that is split at these character offsets."""
    whole = ["whole"] if is_read_whole(trace, model) else []
    return digest(trace.user_message, trace.response, trace.token_ids, edges, *whole)


def feature_namespace(model: Model, embedding: Embedding, workspace: Workspace) -> Namespace:
    """Where a pinned model's features for an embedding are stored."""
    definition: dict[str, Any] = model.identity()
    if extractor := embedding.extractor():
        definition |= {
            "window": model.window,
            "layer": embedding.layer,
            "random_weights": embedding.random_weights,
            "extractor": extractor.key,
        }
    return workspace.cache.namespace("readings", definition)

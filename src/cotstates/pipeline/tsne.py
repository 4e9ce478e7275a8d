"""Step vectors -> points in the plane, for the paper's Figure 2."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from cotstates.arrays import Floats, Ints
from cotstates.cache.disk import digest
from cotstates.cache.workspace import Workspace
from cotstates.support.heartbeat import doing

SAMPLE = 2000
PERPLEXITY = 30.0


def tsne_rows(n_steps: int) -> Ints:
    """A fixed sample, so that runs which differ only in their states share a picture."""
    return np.sort(np.random.default_rng(0).permutation(n_steps)[:SAMPLE])


def tsne_layout(rows: Ints, vectors: Floats, workspace: Workspace) -> pd.DataFrame | None:
    """t-SNE of the steps in `rows`, which have these vectors."""
    sample = np.ascontiguousarray(vectors, np.float32)
    if len(np.unique(sample, axis=0)) < 4:
        return None
    namespace = workspace.cache.namespace("tsne", {"perplexity": PERPLEXITY})
    key = digest(hashlib.sha256(sample.data).hexdigest(), sample.shape)

    def compute(_: Mapping[str, int]) -> None:
        with doing(f"Laying out {len(sample):,} steps by t-SNE"):
            namespace.put({key: {"points": _tsne(sample)}})

    # This needs no model, so `cache_only` does not forbid it.
    free = replace(workspace, cache_only=False)
    (row,) = free.fetch(namespace, [key], compute, what="layouts", worker="tsne")
    return pd.DataFrame({"row": rows, "x": row["points"][:, 0], "y": row["points"][:, 1]})


def _tsne(sample: Floats) -> Floats:
    from sklearn.manifold import TSNE

    centred = sample - sample.mean(axis=0)
    points: Floats = TSNE(
        perplexity=min(PERPLEXITY, (len(sample) - 1) / 3),
        init="pca" if sample.shape[1] > 1 else "random",
        random_state=0,
    ).fit_transform(centred / np.abs(centred).max())
    return points

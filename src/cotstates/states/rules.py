"""Fitted rules that put a step in a cluster. Each is plain arrays, so it is stored as it is.

| `kind`       | Arrays                                  | A step goes to                         |
|--------------|-----------------------------------------|----------------------------------------|
| `centres`    | `centres`                               | the nearest centre                     |
| `mixture`    | `centres`, `variances`, `weights`       | the likeliest Gaussian                 |
| `neighbours` | `vectors`, `clusters`                   | the cluster of the nearest stored step |
| `labels`     | `names`                                 | its label                              |
| `probe`      | `names`, `coefficients`, `intercepts`   | its label, else the top linear score   |
"""

import json
from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_argmin

from cotstates.arrays import Arrays, Floats, Ints
from cotstates.errors import CotstatesError, require

CHUNK = 10_000


def apply_rule(rule: Arrays, vectors: Floats, labels: Sequence[str | None] = ()) -> Ints:
    """(n_steps,) the cluster of each step. Only `labels` and `probe` rules read the labels."""
    match str(rule["kind"]):
        case "centres":
            return _best(_closeness, rule, vectors, rule["centres"])
        case "mixture":
            return _best(_log_density, rule, vectors, rule["centres"])
        case "neighbours":
            return _nearest_stored(rule, vectors)
        case "labels":
            return _given(rule, labels)
        case "probe":
            given = label_numbers(labels, names_of(rule))
            return np.where(given >= 0, given, predict_linear(rule, vectors))
        case kind:
            raise CotstatesError(f"these states were fitted by {kind!r}, unknown to this version")


def without_empty(rule: Arrays, clusters: Ints) -> tuple[Arrays, Ints]:
    """Drop the centres that won no step, so that no new step can go to a missing state."""
    used, renumbered = np.unique(clusters, return_inverse=True)
    kept = {name: rule[name][used] for name in ("centres", "variances", "weights") if name in rule}
    return rule | kept, renumbered


def predict_linear(rule: Arrays, vectors: Floats) -> Ints:
    return _best(_linear_scores, rule, vectors, rule["coefficients"])


def label_numbers(labels: Sequence[str | None], names: Sequence[str]) -> Ints:
    """Each label's place in `names`, or -1."""
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(names)}
    return np.array([numbers.get(label, -1) for label in labels], dtype=int)


def store_names(names: Sequence[str]) -> Arrays:
    # As JSON, because a NumPy string silently loses a trailing NUL.
    return {"names": np.array(json.dumps(list(names)))}


def names_of(rule: Arrays) -> list[str]:
    """The label of each cluster; empty if the rule has none."""
    return list(json.loads(str(rule["names"]))) if "names" in rule else []


def _best(
    score: Callable[[Arrays, Floats], Floats], rule: Arrays, vectors: Floats, like: Floats
) -> Ints:
    _require_width(vectors, like)
    chunks = (vectors[start : start + CHUNK] for start in range(0, len(vectors), CHUNK))
    return np.concatenate([score(rule, chunk.astype(float)).argmax(1) for chunk in chunks])


def _closeness(rule: Arrays, vectors: Floats) -> Floats:
    distances: Floats = cdist(vectors, rule["centres"], "sqeuclidean")
    return -distances


def _log_density(rule: Arrays, vectors: Floats) -> Floats:
    components = zip(rule["centres"], rule["variances"], strict=True)
    distances = np.hstack([cdist(vectors, [c], "sqeuclidean", w=1 / v) for c, v in components])
    scores: Floats = np.log(rule["weights"]) - (distances + np.log(rule["variances"]).sum(1)) / 2
    return scores


def _linear_scores(rule: Arrays, vectors: Floats) -> Floats:
    scores: Floats = vectors @ rule["coefficients"].T + rule["intercepts"]
    return scores


def _nearest_stored(rule: Arrays, vectors: Floats) -> Ints:
    stored = rule["vectors"]
    _require_width(vectors, stored)
    # Steps that were fitted are looked up: exact, and no search over all pairs.
    row_of = {vector.tobytes(): row for row, vector in reversed(list(enumerate(stored)))}
    rows = np.array([row_of.get(v.tobytes(), -1) for v in vectors.astype(stored.dtype, copy=False)])
    if (new := rows < 0).any():
        rows[new] = pairwise_distances_argmin(vectors[new], stored)
    clusters: Ints = rule["clusters"][rows]
    return clusters


def _given(rule: Arrays, labels: Sequence[str | None]) -> Ints:
    numbers = label_numbers(labels, names_of(rule))
    if (numbers < 0).any():
        label = labels[int(numbers.argmin())]
        fault = "has no label" if label is None else f"has the unknown label {label!r}"
        raise CotstatesError(
            f"clustering=labels takes step_labels as the states, but a step {fault}; "
            "clustering=probe learns from the labelled traces and labels the rest"
        )
    return numbers


def _require_width(vectors: Floats, fitted: Floats) -> None:
    require(
        vectors.shape[1] == fitted.shape[1],
        f"the states were fitted on vectors of width {fitted.shape[1]}, not {vectors.shape[1]}",
    )

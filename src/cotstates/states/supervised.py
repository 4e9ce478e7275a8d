"""Clusterings that take their states from `step_labels`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cotstates.arrays import Arrays, Floats, Ints
from cotstates.chain.resampling import REFIT_SAMPLE, question_folds, sample_rows
from cotstates.errors import require
from cotstates.states.base import MAX_STATES, Clustering
from cotstates.states.linear import fit_logistic
from cotstates.states.rules import label_numbers, predict_linear, store_names


@dataclass(frozen=True, kw_only=True)
class Labels(Clustering):
    """The labels are the states. Every step needs one."""

    k_clu: int | Literal["auto"] = "auto"
    """The labels decide this. A number is checked against them."""

    def fit_labels(self, vectors: Floats, labels: Sequence[str | None], seed: int) -> Arrays:
        return {"kind": np.array("labels"), **store_names(self._names(labels))}

    def _names(self, labels: Sequence[str | None]) -> list[str]:
        names, kind = distinct_labels(labels), type(self).__name__.lower()
        require(names, f"clustering={kind} needs traces with step_labels, and none has any")
        require(
            len(names) <= MAX_STATES,
            f"clustering={kind} takes at most {MAX_STATES} distinct step_labels, not {len(names)}",
        )
        require(
            self.k_clu in ("auto", len(names)),
            f"clustering={kind} makes one state for each of the {len(names)} labels, so "
            f"clustering.k_clu cannot be {self.k_clu}; set it to auto",
        )
        return names


@dataclass(frozen=True, kw_only=True)
class Probe(Labels):
    """Labelled steps keep their labels, and a linear probe trained on them labels the rest."""

    prior_variance: float = 3.0
    """scikit-learn's C times the vectors' width; lower regularises more."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            type(self.prior_variance) in (int, float) and 0 < self.prior_variance < np.inf,
            f"clustering.prior_variance must be a number above 0, not {self.prior_variance!r}",
        )

    def fit_labels(self, vectors: Floats, labels: Sequence[str | None], seed: int) -> Arrays:
        names = self._names(labels)
        targets = label_numbers(labels, names)
        probe = self._train(vectors, targets, np.flatnonzero(targets >= 0), seed)
        return {"kind": np.array("probe"), **store_names(names), **probe}

    def predict_held_out(self, vectors: Floats, targets: Ints, questions: Ints, seed: int) -> Ints:
        """For each step with a target from 0, the guess of a probe that never saw its question."""
        rows = np.flatnonzero(targets >= 0)
        folds = question_folds(questions[rows], seed)
        predicted = np.empty(len(rows), dtype=int)
        for fold in np.unique(folds):
            probe = self._train(vectors, targets, rows[folds != fold], seed)
            predicted[folds == fold] = predict_linear(probe, vectors[rows[folds == fold]])
        return predicted

    def _train(self, vectors: Floats, targets: Ints, rows: Ints, seed: int) -> Arrays:
        rows = rows[sample_rows(len(rows), REFIT_SAMPLE, seed)]
        return fit_logistic(
            vectors[rows], targets[rows], targets.max() + 1, prior_variance=self.prior_variance
        )


def distinct_labels(labels: Sequence[str | None]) -> list[str]:
    return sorted(label for label in set(labels) if label is not None)

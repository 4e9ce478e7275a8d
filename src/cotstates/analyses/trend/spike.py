"""One checkpoint whose accuracy is far from that of both its neighbours, as a data fault makes.

Fisher's exact test sets it against each, and the larger p counts (an intersection-union test,
Berger, 1982), so no monotone curve passes. Bonferroni's correction covers the search. A question
counts as one yes or no, which is conservative where it recurs or has several samples.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from cotstates.arrays import Floats, Ints
from cotstates.stats.estimate import ALPHA


class Spike(NamedTuple):
    """A point of the curve, by its place, and its corrected p."""

    at: int
    p: float


def accuracy_spike(points: pd.DataFrame) -> Spike | None:
    """The clearest that is shown, up or down, in the rows of `trend_points` for accuracy."""
    sizes, values = points["n_questions"].to_numpy(int), points["value"].to_numpy(float)
    if len(sizes) < 3:
        return None
    p = np.minimum(_p_above(values, sizes), _p_above(1 - values, sizes))
    spike = Spike(int(p.argmin()) + 1, float(2 * len(p) * p.min()))
    return spike if spike.p <= ALPHA else None


def _p_above(values: Floats, sizes: Ints) -> Floats:
    """(n_points - 2,) for each inner point. Parts of a question are rounded against a spike."""
    counts = np.round(values * sizes, 6)
    own, n = np.floor(counts[1:-1]), sizes[1:-1]
    others, n_others = np.ceil([counts[:-2], counts[2:]]), np.array([sizes[:-2], sizes[2:]])
    return np.asarray(hypergeom.sf(own - 1, n + n_others, own + others, n).max(0))

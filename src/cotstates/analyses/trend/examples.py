"""Steps to read from before and after each change: the table `trend_examples`."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
import pandas as pd

from cotstates.analyses.trend.findings import shown_changes
from cotstates.analyses.trend.links import sides_of
from cotstates.analyses.trend.measures import LOOPS
from cotstates.arrays import Bools
from cotstates.display.declarations import Row
from cotstates.result.record import Result
from cotstates.traces.corpus import Corpus

PER_SIDE = 3
_COLUMNS = {"measure": str, "side": str, "group": str, "trace_id": str, "step": int, "text": str}


def draw_examples(
    run: Result,
    corpus: Corpus,
    tables: Mapping[str, pd.DataFrame],
    numbers: Mapping[str, float],
    seed: int,
) -> pd.DataFrame:
    """At random, so as not to flatter a finding, but of the same questions where those recur."""
    rng = np.random.default_rng(seed)
    at = np.array([numbers.get(trace.group or "", np.nan) for trace in corpus.traces])
    questions = rng.permutation(len(corpus.traces))[corpus.question_index][corpus.trace_index]
    turns = rng.exponential(size=corpus.n_steps) / corpus.n_tokens  # by tokens, as the shares are
    found = []
    for row in shown_changes(tables):
        telling = _telling_steps(run, corpus, row)
        sides = {
            name: telling & side[corpus.trace_index] for name, side in sides_of(row, at).items()
        }
        shared = reduce(
            np.intersect1d, (questions[side] for side in sides.values() if side.any()), questions
        )
        for name, side in sides.items():
            steps = np.flatnonzero(side)
            is_unpaired = ~np.isin(questions[steps], shared)
            steps = steps[np.lexsort((turns[steps], questions[steps], is_unpaired))]
            for step in steps[~pd.Series(questions[steps]).duplicated()][:PER_SIDE]:
                trace, text = corpus.traces[corpus.trace_index[step]], corpus.texts[step].strip()
                where = trace.group, trace.trace_id, corpus.position[step]
                found.append((row["measure"], name, *where, text))
    return pd.DataFrame(found, columns=list(_COLUMNS)).astype(_COLUMNS)


def _telling_steps(run: Result, corpus: Corpus, row: Row) -> Bools:
    """A state's own steps, those that loop, or else each trace's last."""
    if not pd.isna(row["state"]):
        is_finished = ~corpus.cut_off[corpus.trace_index]
        return np.asarray((run.steps["state"].to_numpy() == row["state"]) & is_finished)
    if row["measure"] == LOOPS:
        return run.steps["looping"].to_numpy(bool)
    return np.asarray(corpus.position == corpus.lengths[corpus.trace_index])

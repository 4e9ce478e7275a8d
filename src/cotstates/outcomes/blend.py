"""A trace's risk. Where first errors are known, the model of its steps has half of the say."""

import numpy as np
from scipy.special import logit

from cotstates.arrays import Floats
from cotstates.outcomes.hazard import Hazard
from cotstates.outcomes.probes import ALL_FOLDS, Folds
from cotstates.outcomes.tasks import Tasks
from cotstates.traces.corpus import Corpus


def held_out_risk(tasks: Tasks, model: str) -> Floats:
    if not tasks.learns_from_steps:
        return tasks.of_traces.held_out(model)
    risk = np.empty(len(tasks.folds))
    for fold in ALL_FOLDS:
        scale, x = fit_blend(tasks, model, ALL_FOLDS - {fold})
        test = tasks.folds == fold
        risk[test] = scale.first_error(x, tasks.of_traces.units)[test]
    return risk


def fit_blend(tasks: Tasks, model: str, train: Folds) -> tuple[Hazard, Floats]:
    """A wrong step need not give a wrong answer, so the blend is scaled to the grades."""
    by_trace, by_step = (task.risk(model, train) for task in (tasks.of_traces, tasks.of_steps))
    x, task = blended(by_trace, by_step, tasks.corpus), tasks.of_traces
    priors, rising = np.array([10.0]), np.array([True])
    return Hazard.fit(x, task.units, task.seen(train), priors=priors, rising=rising), x


def blended(by_trace: Floats, by_step: Floats, corpus: Corpus) -> Floats:
    """(n_traces, 1) the mean log-odds of the two."""
    both = np.column_stack([by_trace, corpus.sum_by_trace(by_step)]).clip(1e-6, 1 - 1e-6)
    return np.asarray(logit(both).mean(1, keepdims=True))

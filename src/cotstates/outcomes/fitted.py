"""The risk models as learnt from a whole run, for new traces."""

import numpy as np

from cotstates.arrays import Arrays, Floats, Ragged
from cotstates.outcomes import features
from cotstates.outcomes.blend import blended, fit_scale, scaled
from cotstates.outcomes.choice import Choice
from cotstates.outcomes.features import Inputs
from cotstates.outcomes.hazard import Hazard
from cotstates.outcomes.probes import ALL_FOLDS
from cotstates.outcomes.stacking import Learnt, joined
from cotstates.outcomes.tasks import Tasks, bent, pool_steps, pool_traces
from cotstates.states.taxonomy.likeness import main_directions, strangeness
from cotstates.stats.resampling import PAIRWISE_SAMPLE, sample_rows

MANY_UNLIKE = 0.25
USUAL = 0.025, 0.975


def fit_risk(tasks: Tasks) -> Arrays:
    """Nothing where there was too little to learn from."""
    if tasks.why_not() and not tasks.learns_from_steps:
        return {}
    corpus, vectors = tasks.corpus, tasks.inputs.vectors
    seen = np.flatnonzero(tasks.folds[corpus.trace_index] > 1)
    space = main_directions(vectors[seen[sample_rows(len(seen), PAIRWISE_SAMPLE, 0)]])
    unseen = _looks(tasks.inputs, space)[tasks.folds <= 1]
    of_steps = tasks.of_steps.fit("all", ALL_FOLDS)
    fitted = {
        "centre": tasks.basis.centre,
        "directions": tasks.basis.matrix @ tasks.of_steps.directions(ALL_FOLDS),
        "steps": of_steps.hazard.weights,
        "space": space,
        "usual": np.quantile(unseen, USUAL, axis=0),
    }
    if of_steps.choice:
        fitted["choice"] = of_steps.choice.weights
    if not tasks.why_not():
        of_traces = tasks.of_traces.fit("all", ALL_FOLDS)
        fitted |= {"knots": tasks.knots, "traces": of_traces.hazard.weights}
        fitted["scale"] = fit_scale(tasks, "all", ALL_FOLDS)
    return fitted


def apply_risk(fitted: Arrays, inputs: Inputs) -> tuple[Floats | None, Floats, list[str]]:
    """The risk of each trace, if that was learnt, and of each step; and warnings."""
    corpus, by_trace = inputs.corpus, None
    scores = (inputs.vectors - fitted["centre"]) @ fitted["directions"]
    x = joined(features.of_steps(inputs) | {"vectors": pool_steps(scores, corpus)})
    choice = Choice(fitted["choice"]) if "choice" in fitted else None
    by_step = Learnt(Hazard(fitted["steps"]), choice).risk(x, corpus)
    if "traces" in fitted:
        parts = bent(features.of_traces(inputs), fitted["knots"])
        x = joined(parts | {"vectors": pool_traces(scores, corpus)})
        traces = Ragged(lengths=np.ones(len(x), int))
        alone = Hazard(fitted["traces"]).first_error(x, traces)
        by_trace = scaled(blended(alone, by_step if choice else None, corpus), fitted["scale"])

    looks, (low, high) = _looks(inputs, fitted["space"]), fitted["usual"]
    counts = {
        "their vectors": (looks[:, 0] > high[0] + 1e-6).sum(),
        "their length": ((looks[:, 1] < low[1]) | (looks[:, 1] > high[1])).sum(),
    }
    warnings = [
        f"By {what}, {n} of {len(looks)} traces are unlike those from which risk was learnt. Their "
        "risk is not calibrated, and may not even rank them."
        for what, n in counts.items()
        if n > MANY_UNLIKE * len(looks)
    ]
    return by_trace, by_step, warnings


def _looks(inputs: Inputs, space: Floats) -> Floats:
    """(n_traces, 2) the mean strangeness of the steps, and the tokens."""
    parts = np.split(inputs.vectors, range(4096, len(inputs.vectors), 4096))
    strange = np.concatenate([strangeness(part, space) for part in parts])
    corpus = inputs.corpus
    return np.column_stack([corpus.sum_by_trace(strange) / corpus.lengths, inputs.n_tokens])

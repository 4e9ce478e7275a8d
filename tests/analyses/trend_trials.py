"""One simulated training run each. The tests repeat them a little, and the benchmark a lot."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cotstates.analyses.audit.design import Design
from cotstates.analyses.trend.corrected import AuditedShares
from cotstates.analyses.trend.findings import holds_at_equal_length, shown_changes
from cotstates.analyses.trend.fitting import fit_trends
from cotstates.analyses.trend.measures import TraceValues
from cotstates.analyses.trend.spike import accuracy_spike
from tests.analyses.synthetic import corpus_of

MIX = np.array([0.34, 0.25, 0.15, 0.1, 0.06, 0.04, 0.03, 0.02, 0.007, 0.003])
MOVED, TRUE_SHARE = "token_share/3", MIX[3]
AT = 600
"""The first checkpoint after a planted jump, of 100 to 1000."""


@dataclass(frozen=True)
class Training:
    """Questions differ in length, in their mix of ten roles and in how hard they are."""

    recurs: bool = True
    samples: int = 1
    n_points: int = 10
    drift: float = 0.0
    """Each question's own habits wander from one checkpoint to the next, and on average stay."""
    wobble: float = 0.0
    """Each checkpoint is off by its own amount, for all questions alike."""
    growth: float = 1.0
    """The last checkpoint's length over the first's."""
    frame: int = 0
    """The steps of role 4 that every trace has, however long: their share falls as it grows."""
    runaway: bool = False
    jump: float = 0.0
    rise: float = 0.0
    """With `jump`: the share of all steps that moves to role 3, at `AT` or steadily."""

    def values(self, rng, n_questions):
        shape = self.n_points, n_questions, self.samples
        point, asked, _ = (each.ravel() for each in np.indices(shape))
        numbers = np.arange(1, self.n_points + 1) * 1000 // self.n_points
        question = asked + n_questions * point * (not self.recurs)
        n, progress = question.max() + 1, point / (self.n_points - 1)

        own = rng.normal(size=(n, 12))[question]
        walk = rng.normal(size=(self.n_points, n_questions, 12)).cumsum(0)
        walk /= np.sqrt(np.arange(1, self.n_points + 1))[:, None, None]
        own += self.drift * walk[point, asked]
        own += self.wobble * rng.normal(size=(self.n_points, 12))[point]
        size = 3.2 + 0.6 * own[:, 10] + 0.4 * rng.normal(size=len(point))
        steps = np.ceil(np.exp(size) * self.growth**progress).astype(int)
        mix = MIX * np.exp(0.4 * own[:, :10] + 0.3 * rng.normal(size=(len(point), 10)))
        moved = self.jump * (numbers[point] >= AT) + self.rise * progress
        mix *= ((1 - moved / (1 - TRUE_SHARE)) / mix.sum(1))[:, None]
        mix[:, 3] += moved / (1 - TRUE_SHARE)
        counts = rng.multinomial(steps, mix)
        counts[:, 4] += self.frame
        loops = (rng.random(len(point)) < 0.08) * rng.random(len(point))
        if self.runaway:
            counts[-1, 6], loops[-1] = 3000, 0.99
        tokens = np.ceil(rng.gamma(3 * counts, 6))

        names = [f"token_share/{role}" for role in range(10)]
        measures = pd.DataFrame(tokens / tokens.sum(1, keepdims=True), columns=names).assign(
            n_tokens=tokens.sum(1),
            accuracy=1.0 * (own[:, 11] + rng.normal(size=len(point)) > 0),
            cut_off_share=0.0,
            loop_share=loops,
        )
        traces = pd.DataFrame({"group": numbers[point].astype(str), "question": question}).assign(
            n_tokens=tokens.sum(1), n_steps=counts.sum(1), cut_off=False
        )
        values = TraceValues(traces=traces, measures=measures, no_headings=measures[[]])
        return values, {str(number): float(number) for number in numbers}

    def tables(self, seed, n_questions):
        return fit_trends(*self.values(np.random.default_rng([seed, n_questions]), n_questions))


NO_TREND = {
    "new questions": Training(recurs=False),
    "the same questions": Training(),
    "the same questions, four samples": Training(samples=4),
    "the same questions, each drifting": Training(drift=1.0),
    "three checkpoints": Training(n_points=3),
    "forty checkpoints, new questions": Training(n_points=40, recurs=False),
    "one runaway trace": Training(runaway=True),
    "checkpoints that wobble": Training(wobble=0.3),
}
ONLY_LENGTH = {
    "new questions": Training(recurs=False, growth=3, frame=2),
    "the same questions": Training(growth=3, frame=2),
}


def claims(training, seed, n_questions):
    """Whether any of the 13 measures has a trend; and whether any has that or a transient."""
    changes = shown_changes(training.tables(seed, n_questions))
    return any("first" not in row for row in changes), bool(changes)


def has_spike(training, seed, n_questions):
    points = training.tables(seed, n_questions)["trend_points"]
    return accuracy_spike(points.query("measure == 'accuracy'")) is not None


def beyond_length(training, seed, n_questions):
    """Whether any share is said to change at equal length; and whether any changes as it is."""
    changes = shown_changes(training.tables(seed, n_questions))
    changes = [row for row in changes if row["measure"] != "n_tokens"]
    return any(map(holds_at_equal_length, changes)), bool(changes)


def planted(training, seed, n_questions):
    """The row of the role that was moved."""
    return training.tables(seed, n_questions)["trend"].set_index("measure").loc[MOVED]


def audited(seed, n_questions, n, *, true_rise=0.0):
    """Whether any share has a trend, before an audit of n steps and after it.

    From the sixth checkpoint on, the labeller takes a third of role 0 for role 1.
    """
    rng = np.random.default_rng([seed, n_questions, n])
    point, question = (each.ravel() for each in np.indices((10, n_questions)))
    corpus = corpus_of([15] * len(point), question=question, group=point.astype(str).tolist())
    is_late = point[corpus.trace_index] >= 5
    truth = rng.choice(4, corpus.n_steps, p=[0.45, 0.3, 0.2, 0.05])
    truth[is_late & (rng.random(len(truth)) < true_rise)] = 2
    marks = np.where(is_late & (truth == 0) & (rng.random(len(truth)) < 1 / 3), 1, truth)
    tokens = np.zeros((len(point), 4))
    np.add.at(tokens, (corpus.trace_index, marks), corpus.n_tokens)

    values, _ = Training().values(rng, n_questions)
    shares = pd.DataFrame(tokens / tokens.sum(1, keepdims=True)).add_prefix("token_share/")
    traces = values.traces.assign(group=point.astype(str), n_tokens=tokens.sum(1), n_steps=15)
    values = replace(values, traces=traces, measures=shares.assign(cut_off_share=0.0))
    design, numbers = Design.of(corpus, marks, 4), {str(x): float(x) for x in range(10)}
    sample = design.sample(design.order[:n], truth[design.order[:n]])
    audits = None, AuditedShares(corpus.traces, corpus, sample)
    return [(fit_trends(values, numbers, each)["trend"]["p_holm"] <= 0.05).any() for each in audits]

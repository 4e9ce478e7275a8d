"""What is learnt: a trace's grade, its first wrong step, or its grade from its opening."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cotstates.arrays import Bools, Floats, Ints, Ragged
from cotstates.outcomes import features
from cotstates.outcomes.features import Inputs, Parts, within_trace
from cotstates.outcomes.hazard import Truth
from cotstates.outcomes.probes import Basis, Probe
from cotstates.outcomes.stacking import Task
from cotstates.stats.resampling import question_folds
from cotstates.traces.corpus import Corpus
from cotstates.traces.first_error import NO_ERROR, UNKNOWN, first_errors

LEAST = 15
"""Questions of each kind, such as those with a wrong answer, from which anything is learnt."""
N_BENDS = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class Tasks:
    inputs: Inputs
    seed: int

    @property
    def corpus(self) -> Corpus:
        return self.inputs.corpus

    @cached_property
    def right(self) -> Bools:
        return np.array([trace.correct is True for trace in self.corpus.traces])

    @cached_property
    def wrong(self) -> Bools:
        return np.array([trace.correct is False for trace in self.corpus.traces])

    @cached_property
    def first_errors(self) -> Ints:
        return first_errors(self.corpus)

    @cached_property
    def learns_from_steps(self) -> bool:
        return self.n_questions(self.first_errors > 0) >= LEAST

    @cached_property
    def folds(self) -> Ints:
        """(n_traces,)"""
        balance = (self.wrong | (self.first_errors > 0)) - self.right.astype(float)
        return question_folds(self.corpus.question_index, self.seed, balance)

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self.inputs.vectors)

    @cached_property
    def knots(self) -> Floats:
        return knots_of(features.of_traces(self.inputs)["length"])

    def n_questions(self, traces: Bools | Ints) -> int:
        return len(np.unique(self.corpus.question_index[traces]))

    def why_not(self, among: Bools | bool = True) -> str | None:
        """The reason for which these traces' grades are too few to learn from."""
        for outcome, traces in (("right", self.right), ("wrong", self.wrong)):
            if (found := self.n_questions(traces & among)) < LEAST:
                return f"it needs at least {LEAST} questions with a {outcome} answer, not {found}"
        return None

    @cached_property
    def of_traces(self) -> Task:
        everyone = np.arange(len(self.folds))
        return Task(
            **self._graded(everyone),
            parts=bent(features.of_traces(self.inputs), self.knots),
            probes=self._probes,
            pool=lambda directions: pool_traces(self._reduced @ directions, self.corpus),
        )

    @cached_property
    def of_steps(self) -> Task:
        return Task(
            units=self.corpus,
            truth=self._step_truth,
            folds=self.folds[self.corpus.trace_index],
            parts=features.of_steps(self.inputs),
            probes=self._probes,
            pool=lambda directions: pool_steps(self._reduced @ directions, self.corpus),
            knows_places=self.learns_from_steps,
        )

    def of_openings(self, traces: Ints, mark: int, n_tokens: int) -> Task:
        """`mark` counts from 1. With 0, the task knows the question alone."""
        vectors = self.inputs.openings[self.inputs.first_opening[traces] + mark]
        reduced = Basis.of(vectors).reduce(vectors)
        parts = {"length": self.inputs.question_length[traces, None]}
        if mark:
            parts = features.of_openings(self.inputs, traces, n_tokens)
        probes = self._grade_probes(reduced, traces)
        return Task(**self._graded(traces), parts=parts, probes=probes, pool=reduced.__matmul__)

    def _graded(self, traces: Ints) -> dict[str, Any]:
        return {
            "units": Ragged(lengths=np.ones(len(traces), int)),
            "truth": Truth(is_right=self.right[traces], is_suspect=self.wrong[traces]),
            "folds": self.folds[traces],
        }

    @cached_property
    def _reduced(self) -> Floats:
        return self.basis.reduce(self.inputs.vectors)

    @cached_property
    def _step_truth(self) -> Truth:
        trace, position = self.corpus.trace_index, self.corpus.position
        if not self.learns_from_steps:
            return Truth(is_right=self.right[trace], is_suspect=self.wrong[trace])
        is_clean = self.right & (self.first_errors == UNKNOWN)  # often only wrong ones are labelled
        first = np.where(is_clean, NO_ERROR, self.first_errors)[trace]
        return Truth(
            is_right=(first == NO_ERROR) | (position < first), is_suspect=position == first
        )

    @cached_property
    def _probes(self) -> list[Probe]:
        """Each gives every step a score, and serves both the traces' risk and the steps'."""
        corpus, probes = self.corpus, []
        if not self.why_not():
            means = corpus.sum_by_trace(self._reduced) / corpus.lengths[:, None]
            probes = self._grade_probes(means, np.arange(len(means)))
        if self.learns_from_steps:
            truth, folds = self._step_truth, self.folds[corpus.trace_index]
            rows = truth.is_right | truth.is_suspect
            probes.append(Probe(self._reduced[rows], truth.is_suspect[rows] * 1.0, folds[rows]))
        return probes

    def _grade_probes(self, x: Floats, traces: Ints) -> list[Probe]:
        """One for the grade, and one for what parts the right and wrong samples of a question."""
        graded = (self.right | self.wrong)[traces]
        wrong, folds = self.wrong[traces][graded] * 1.0, self.folds[traces][graded]
        questions = self.corpus.question_index[traces][graded]
        unusual = _within_question(wrong[:, None], questions)[:, 0]
        x, mixed = x[graded], np.abs(unusual) > 1e-9
        probes = [Probe(x, wrong, folds)]
        if len(np.unique(questions[mixed])) >= LEAST:
            probes.append(
                Probe(_within_question(x, questions)[mixed], unusual[mixed], folds[mixed])
            )
        return probes


def pool_traces(scores: Floats, corpus: Corpus) -> Floats:
    """(n_steps, n_probes) -> each trace's mean, highest and last."""
    means = corpus.sum_by_trace(scores) / corpus.lengths[:, None]
    last = scores[corpus.first_row + corpus.lengths - 1]
    return np.hstack([means, np.maximum.reduceat(scores, corpus.first_row), last])


def pool_steps(scores: Floats, corpus: Corpus) -> Floats:
    return np.hstack([scores, within_trace(scores, corpus)])


def knots_of(lengths: Floats) -> Floats:
    return np.quantile(lengths[:, :2], np.arange(1, N_BENDS + 1) / (N_BENDS + 1), axis=0)


def bent(parts: Parts, knots: Floats) -> Parts:
    """Let the baseline bend with length, or vectors that are a clock would do that for it."""
    lengths = parts["length"]
    bends = [(lengths[:, :2] - knot).clip(min=0) for knot in knots]
    return parts | {"length": np.hstack([lengths, *bends])}


def _within_question(values: Floats, questions: Ints) -> Floats:
    _, question, sizes = np.unique(questions, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), values.shape[1]))
    np.add.at(sums, question, values)
    return np.asarray(values - (sums / sizes[:, None])[question])

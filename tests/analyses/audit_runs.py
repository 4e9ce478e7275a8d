"""A run whose labeller errs in one of two equal groups, and someone who knows the true roles."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cotstates.analyses import registry
from cotstates.states.base import TrainingSet
from tests.analyses.profile.test_label_error import ROLES, ByCorner
from tests.analyses.synthetic import analysed, blobs, corpus_of


@dataclass(frozen=True, kw_only=True)
class Taught(ByCorner):
    examples: tuple = ()

    def training_set(self):
        return TrainingSet(list(self.examples), None)


@cache
def mistaken(examples=(), seed=0):
    """In group b it takes half of the checks for computing. A step's text gives its true role."""
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 2400, p=[0.2, 0.38, 0.4, 0.02])
    corpus = corpus_of(
        [20] * 120,
        texts=[f"={ROLES[role]} in step {row}\n" for row, role in enumerate(truth)],
        group=["a", "b"] * 60,
        correct=[True, True, False] * 40,
        truncated=[False] * 116 + [True] * 4,
        response=["text"] * 120,
    )
    is_missed = (corpus.trace_index % 2 == 1) & (truth == 2)
    marks = np.where(is_missed & (np.random.default_rng([seed, 1]).random(2400) < 0.5), 1, truth)
    run = analysed(corpus, blobs(rng, marks), Taught(examples=examples))
    settings = {"dataset": {"label": "made up"}, "clustering": {"kind": "taxonomy"}, "seed": 0}
    run = replace(run, settings=settings)
    return replace(run, summary=registry.summarise(run))


def true_role(text):
    return text.lstrip("'=").split()[0]


def filled(sheet, n=None):
    """With the true roles in its first n rows."""
    roles = sheet["step"].map(true_role)
    return sheet.assign(role=roles.where(np.arange(len(sheet)) < (n or len(sheet)), ""))

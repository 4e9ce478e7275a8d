"""How likely the unsteered model finds the opening of a trace."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cotstates.arrays import Floats, Ints
from cotstates.cache.features import FeatureSpec
from cotstates.cache.steps import extract_features
from cotstates.cache.workspace import Workspace
from cotstates.embedding.auxiliary import LOGPROB, TokenScores
from cotstates.llm.settings import Model
from cotstates.traces.records import Trace
from cotstates.traces.segmentation.split import Segmentation

SCORED_CHARACTERS = 1000
"""About 250 tokens. The vector is added at every token, so what garbles the text shows early."""


def opening_logprobs(
    traces: Sequence[Trace], model: Model, workspace: Workspace
) -> tuple[Floats, Ints]:
    """For each trace, the summed log-probability of its first tokens, and how many those are."""
    openings, spec = list(map(_opening, traces)), FeatureSpec(Segmentation(), TokenScores())
    splits = list(map(spec.segmentation.split, openings))
    # No later run wants other features of these.
    alone = replace(workspace, upcoming=(), read_ahead="none")
    with workspace.timed("reading"):
        scores = extract_features(openings, splits, model, spec, alone)
    workspace.device = alone.device
    sizes = np.array([each.sum() for each in scores.step_sizes], int)
    logprobs = scores.features[:, LOGPROB] if sizes.any() else np.zeros(0)
    sums = np.bincount(np.repeat(np.arange(len(sizes)), sizes), logprobs, len(sizes))
    return sums.astype(float), sizes


def _opening(trace: Trace) -> Trace:
    text, ids = trace.response, trace.token_ids
    if len(text) > SCORED_CHARACTERS:
        text, ids = text[:SCORED_CHARACTERS], None
        if (space := text.rfind(" ")) > SCORED_CHARACTERS // 2:  # half a word would be unlikely
            text = text[:space]
    return Trace(
        question=trace.question, prompt=trace.prompt, response=text, steps=(text,), token_ids=ids
    )

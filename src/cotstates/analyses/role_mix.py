"""Describe any states by the named roles of their tokens."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from rich.text import Text

from cotstates.analyses.base import ModelAnalyser
from cotstates.analyses.evidence import Evidence
from cotstates.analyses.inputs import Context, Job, Shard
from cotstates.cache.batch_labelling import label_in_batches
from cotstates.cache.pretraining import load_pretrained
from cotstates.cache.steps import read_steps
from cotstates.cache.workspace import Workspace
from cotstates.display.declarations import Section
from cotstates.display.text import one_line
from cotstates.result.method import Method, experiment_settings
from cotstates.result.record import Result
from cotstates.states.calls import assign_calls
from cotstates.states.clustering import Taxonomy
from cotstates.stats.blocks import ratio

MOST_NAMED = 3
LEAST_SHARE = 0.1


class RoleMix(ModelAnalyser):
    """`describe_by`: the `role_mix` table, and a description of each state that has none."""

    name = "role_mix"
    stage = "describing"
    place = 45
    tables = ("role_mix",)

    def is_requested(self, settings: Mapping[str, Any]) -> bool:
        return settings.get("describe_by") is not None

    def prefetch(self, shard: Shard) -> None:
        job, explain = shard.job, _role_method(shard.job.method)
        if shard.is_first:
            load_pretrained(explain, job.workspace)
        replace(job, method=explain).reader.prefetch(shard.traces)

    def analyse_with_model(self, context: Context, job: Job) -> Evidence:
        return _role_mix(context, _role_method(job.method), job.workspace)

    def section(self, run: Result) -> Section | None:
        return None  # the states' descriptions tell it

    def terminal(self, run: Result) -> Iterator[Text]:
        if "role_mix" in run.tables:
            lines = [
                one_line(f"{row['name'] or 'State ' + str(row['state'])}: {row['description']}")
                for row in run.states.to_dict("records")
            ]
            yield Text("\n".join([*lines, ""]))


def _role_mix(context: Context, explain: Method, workspace: Workspace) -> Evidence:
    """The traces are split and read as for `explain`, as a step of the run may hold many acts."""
    corpus = context.corpus
    pretrained = load_pretrained(explain, workspace)
    assert pretrained, "a taxonomy has examples"
    acts = read_steps(
        corpus.traces,
        explain.model,
        explain.segmentation,
        explain.embedding,
        workspace,
        in_batches=True,
    )
    labelled = label_in_batches(acts, explain.embedding, pretrained, workspace)
    names = pretrained.states.cluster_names()

    # Both splits partition the same tokens, so every token has a state and a role.
    ends, act_ends = np.cumsum(corpus.n_tokens), np.cumsum(acts.corpus.n_tokens)
    cuts, states = np.union1d(ends, act_ends), context.run.states
    assigned, names = assign_calls(labelled.assignment, names, pretrained.states, acts.corpus)
    tokens = np.zeros((len(states), len(names)))
    roles = assigned.clusters[np.searchsorted(act_ends, cuts)]
    np.add.at(
        tokens,
        (context.sequences.states[np.searchsorted(ends, cuts)], roles),
        np.diff(cuts, prepend=0),
    )
    mix = pd.DataFrame(
        {
            "state": np.repeat(states["state"].to_numpy(), len(names)),
            "role": names * len(states),
            "token_share": ratio(tokens, tokens.sum(1, keepdims=True)).ravel(),
            "overall_share": np.tile(tokens.sum(0) / tokens.sum(), len(states)),
        }
    )
    mixes = [_in_words(rows) for _, rows in mix.groupby("state")]
    described = [own or text for own, text in zip(states["description"], mixes, strict=True)]
    return Evidence(
        tables={"role_mix": mix, "states": states.assign(description=described)},
        warnings=labelled.caveats,
    )


def _role_method(method: Method) -> Method:
    """The method that gives the roles."""
    explain = replace(method, **experiment_settings("explain"))
    return replace(
        explain,
        segmentation=replace(explain.segmentation, part=method.segmentation.part),
        clustering=Taxonomy(taxonomy=str(method.describe_by)),
    )


def _in_words(mix: pd.DataFrame) -> str:
    main = mix[mix["token_share"] >= LEAST_SHARE].nlargest(MOST_NAMED, "token_share")
    parts = [
        f"{row['token_share']:.0%} {row['role']} (overall {row['overall_share']:.0%})"
        for row in main.to_dict("records")
    ]
    return f"{', '.join(parts)}, by tokens." if parts else ""

"""All that the stored runs of earlier releases need, done as a run is opened.

A migration adds what can be derived exactly, and never changes a stored value. What was stored
under an earlier definition is named in `Result.outdated`. So no other code asks for a version or
for a missing column. Each analysis migrates its own tables, in its `upgrade`.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from cotstates.analyses import registry
from cotstates.analyses.upgrades import UNKNOWN_SOURCE, claim_warnings, with_columns
from cotstates.llm.settings import PAPER_SAMPLING
from cotstates.pipeline.names import own_names
from cotstates.result.method import Method
from cotstates.result.record import Result
from cotstates.result.steps import state_totals
from cotstates.support.mappings import prefixed

# Version 0.1.0 stored no sources. This is how each of its warnings on the states begins.
_WARNINGS_ON_STATES = (
    "The clustering gave # states",
    "k_clu=auto chose #",
    "# of # traces are unlike the taxonomy's examples",
    "The probe gets only #%",
    "The median trace has # steps",
    "Most traces are a single step",
    "With fewer than # questions there are no intervals",
    "Under # (transitions leave|questions reach) state",
    "The rollouts expect under # visits",
    "Only cut-off traces reach state",
    "Of # states, state",
    "# steps keep their labels",
    "Only # of the # groups are compared",
    r"By `\w+`, the questions and ",
    "Right against wrong, and the AUROCs, leave out",
    "The groups differ in how often they are right",
    "# ids have a different question text",
    "The groups' steps differ in size",
    "State # may be ",
    "Only # of # step fields are shown",
    "The questions of # labelled traces are among",
)
_ADDED_PARAMS = {
    "model.int8": "False",
    "model.system_prompt": "None",
    "generation.top_k": "0",
    "dataset.where": "None",
}
"""Keys that earlier runs lack, and the value that they amount to there."""


def migrate_manifest(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """A run.json with every key that is read today."""
    sources = dict.fromkeys(map(str, manifest["warnings"]), UNKNOWN_SOURCE)
    return {
        "summary": [],
        "n_questions": {},
        "outdated": [],
        "warning_notes": [],
        "warning_parts": {},
        **manifest,
        "warning_stages": sources | manifest.get("warning_stages", {}),
    }


def migrate(run: Result) -> Result:
    """A stored run in today's form. One that is in it already comes back equal."""
    run = with_columns(
        run, "states", token_share=_token_shares, n_counted_steps=lambda states: states["n_steps"]
    )
    run = with_columns(run, "traces", **state_totals(run, own_names(run)["name"]))
    for analyser in registry.ANALYSERS:
        run = analyser.upgrade(run)
    run = claim_warnings(run, "states", _WARNINGS_ON_STATES)
    return claim_warnings(run, "reading", [".*"])


def backfill(run: Result) -> Result:
    """Add the metrics that came after the run. They take time, so only a comparison asks."""
    for analyser in registry.ANALYSERS:
        run = analyser.backfill(run)
    return run


def migrate_params(params: Mapping[str, str]) -> dict[str, str]:
    """A command's params in a form in which those of every release can be compared."""
    # A config group that asks for nothing is logged by its option's name.
    unrequested = {key: str(off) for key, off in Method.unrequested().items()}
    unrequested["intervention"] = "none"
    # A run that wrote nothing leaves these `auto`, where earlier runs have the numbers.
    sampling = prefixed("generation", PAPER_SAMPLING._asdict())
    resolved = {key: str(value) for key, value in sampling.items() if params.get(key) == "auto"}
    return unrequested | _ADDED_PARAMS | dict(params) | resolved


def _token_shares(states: pd.DataFrame) -> "pd.Series[float]":
    tokens = (states["n_steps"] * states["mean_tokens"]).fillna(0)
    return pd.Series(tokens / tokens.sum())

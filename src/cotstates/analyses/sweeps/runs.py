"""One run as a comparison sees it, and the caveats that go wherever several are shown."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cotstates.analyses.upgrades import POOLED_GRADES
from cotstates.arrays import Ints
from cotstates.chain.sequences import Sequences
from cotstates.display.formats import counted
from cotstates.display.naming import dataset_of, numbered_by_position, reader_of
from cotstates.result.provenance import stand_in_note
from cotstates.result.record import Result
from cotstates.result.steps import stored_corpus
from cotstates.states.calls import CALL
from cotstates.traces.corpus import Corpus


@dataclass(frozen=True, eq=False)
class ComparedRun:
    """A run's result, with the parameters that tell it from the other runs."""

    run_id: str
    name: str
    params: Mapping[str, str]
    """The group choices and the flattened config, without keys that cannot change a result."""
    metrics: Mapping[str, float]
    result: Result

    @cached_property
    def config(self) -> dict[str, str]:
        """The params, and the kinds that ran: overriding a `_target_` changes no param."""
        settings = self.result.settings
        kinds = {part: settings.get(part, {}).get("kind") for part in ("embedding", "clustering")}
        return {f"{part}.kind": kind for part, kind in kinds.items() if kind} | dict(self.params)

    @property
    def dataset(self) -> str:
        return dataset_of(self.result)

    @property
    def model(self) -> str:
        """The writer where it is known, else the reader; without its owner or folder."""
        name = self.result.settings.get("writer") or reader_of(self.result)
        return str(name).rstrip("/").rpartition("/")[2]

    @property
    def source(self) -> tuple[str, str]:
        """Where its traces come from: the data set and the model."""
        return self.dataset, self.model

    @property
    def is_untrained(self) -> bool:
        """Whether the reader has random weights."""
        return bool(self.result.settings.get("embedding", {}).get("random_weights"))

    @property
    def control(self) -> str | None:
        """What stands in for the trained reader, in a run that is a control."""
        if self.result.settings.get("embedding", {}).get("kind") == "token_count":
            return "a count of tokens"
        return "an untrained model" if self.is_untrained else None

    @property
    def seed(self) -> str | None:
        return self.params.get("seed")

    @property
    def k(self) -> int:
        return len(self.result.states)

    @property
    def roles(self) -> tuple[str, ...]:
        """A taxonomy's names, which mean the same in any run; empty for a run's own states."""
        return () if numbered_by_position(self.result) else tuple(self.result.states["name"])

    @cached_property
    def states(self) -> Ints:
        """(n_steps,)"""
        return self.result.steps["state"].to_numpy(np.int64)

    @cached_property
    def corpus(self) -> Corpus:
        return stored_corpus(self.result)

    @property
    def sequences(self) -> Sequences:
        return Sequences(states=self.states, lengths=self.corpus.lengths, k=self.k)

    @cached_property
    def steps_digest(self) -> str:
        """Equal in two runs when their states can be compared row for row."""
        steps = self.result.steps[["trace_id", "step", "text"]].astype({"step": "int64"})
        rows = pd.util.hash_pandas_object(steps, index=False, categorize=False)
        return hashlib.sha256(rows.to_numpy().tobytes()).hexdigest()

    @property
    def has_pooled_grades(self) -> bool:
        """Whether right was set against wrong across writers, or with the cut-off traces."""
        return POOLED_GRADES in self.result.outdated


def share_roles(runs: Sequence[ComparedRun]) -> bool:
    """Whether all have one taxonomy's roles, so that a state means the same in each."""
    return bool(runs[0].roles) and len({run.roles for run in runs}) == 1


def common_roles(runs: Sequence[ComparedRun]) -> tuple[str, ...]:
    """The same, where only some runs may have `call` after them. Empty if they differ otherwise."""
    roles = max((run.roles for run in runs), key=len)
    return roles if all(roles in (run.roles, (*run.roles, CALL)) for run in runs) else ()


def stand_in_notes(runs: Sequence[ComparedRun]) -> list[str]:
    """Where a model other than the traces' writer was used. For every table and figure."""
    notes = []
    if read := [run.result for run in runs if run.result.settings.get("stand_in")]:
        readers = ", ".join(sorted({reader_of(result) for result in read}))
        which = "" if len(read) == len(runs) else f" in {len(read)} of {len(runs)} runs"
        notes.append(
            f"A stand-in ({readers}) read the traces{which}: the states describe the texts, not "
            "their writers' own representations."
        )
    if any(not result.settings.get("writer") for result in read):
        notes.append("Where the writer is unknown, the model named is the reader.")
    of_interventions = {stand_in_note(run.result) for run in runs} - {""}
    notes += [f"On the intervention: {note}" for note in sorted(of_interventions)]
    if untrained := [run for run in runs if run.config.get("embedding.random_weights") == "True"]:
        notes.append(
            f"The reader has random weights in {len(untrained)} of {counted(len(runs), 'run')}, "
            "as a control."
        )
    return notes


def pooled_grade_cautions(runs: Sequence[ComparedRun], metric: str) -> Iterator[str]:
    """For a metric of right against wrong traces; see `ComparedRun.has_pooled_grades`."""
    if n_pooled := sum(metric in run.metrics and run.has_pooled_grades for run in runs):
        yield (
            f"Version 0.1.0 stored {metric} in {counted(n_pooled, 'run')} across writers or with "
            "cut-off traces, so no finding rests on it. Analyse their traces.jsonl again."
        )

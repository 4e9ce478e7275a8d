"""The fixed reader's vectors of steps, through the cache."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from cotstates.arrays import Floats
from cotstates.cache.disk import Namespace, digest
from cotstates.cache.progress import progress_bar
from cotstates.cache.workspace import Workspace
from cotstates.embedding.base import Embedding
from cotstates.llm.checkpoints import known_commit
from cotstates.llm.settings import Model

READING_VERSION = 1
"""Part of the cache's key. Raise it with any change to the windows or the pooling, and rebuild the
shipped weights."""
CHARACTERS_A_FILE = 100_000
"""Traces are stored once so much has been read, so that a kill loses little."""


class Passage(NamedTuple):
    """Consecutive steps of a trace, with what the reader may see beside them."""

    question: str
    before: str
    steps: Sequence[str]


def reader_vectors(
    passages: Sequence[Passage], model: Model, embedding: Embedding, workspace: Workspace
) -> list[Floats]:
    """For each passage, (n_steps, width)."""
    found = dict(stream_reader_vectors(passages, model, embedding, workspace))
    return [found[index] for index in range(len(passages))]


def stream_reader_vectors(
    passages: Sequence[Passage], model: Model, embedding: Embedding, workspace: Workspace
) -> Iterator[tuple[int, Floats]]:
    """Each passage's index and vectors. `model` lends its device, and bfloat16 if it has it."""
    assert embedding.reader
    reader = Model(
        name=embedding.reader,
        revision=known_commit(embedding.reader, None),
        dtype="bfloat16" if model.dtype == "bfloat16" else "float32",
        device=model.device,
        batch_tokens=model.batch_tokens,
    )
    definition = {"reading": READING_VERSION, "random_weights": embedding.random_weights}
    namespace = workspace.cache.namespace("readings", reader.identity() | definition)

    def compute(missing: Mapping[str, int]) -> None:
        wanted = {key: passages[index] for key, index in missing.items()}
        _read(wanted, reader, embedding.random_weights, namespace, workspace)

    keys = [digest(*passage) for passage in passages]
    worker = digest(reader.identity())
    for index, row in workspace.stream(namespace, keys, compute, what="readings", worker=worker):
        yield index, row["features"]


def _read(
    passages: Mapping[str, Passage],
    reader: Model,
    random_weights: bool,
    namespace: Namespace,
    workspace: Workspace,
) -> None:
    from cotstates.llm.kernels import pack_weights
    from cotstates.llm.loading import devices_of, load_network, load_tokenizer
    from cotstates.llm.step_reader import read_windows
    from cotstates.llm.step_windows import step_windows

    tokenizer = load_tokenizer(reader)
    windows = {key: list(step_windows(tokenizer, *passage)) for key, passage in passages.items()}
    network = load_network(reader, random_weights=random_weights)
    workspace.device = devices_of(network)
    total = sum(int(window.sizes.sum()) for each in windows.values() for window in each)
    with progress_bar("Reading", total) as advance:
        pack_weights(network, total)
        for keys in _in_files(passages):
            some = [window for key in keys for window in windows[key]]
            found = iter(read_windows(network, some, reader.batch_tokens, advance))
            namespace.put(
                {key: {"features": np.vstack([*islice(found, len(windows[key]))])} for key in keys}
            )


def _in_files(passages: Mapping[str, Passage]) -> Iterator[list[str]]:
    keys, size = list[str](), 0
    for key, passage in passages.items():
        keys.append(key)
        if (size := size + sum(map(len, passage.steps))) >= CHARACTERS_A_FILE:
            yield keys
            keys, size = [], 0
    if keys:
        yield keys

"""The interface to whatever generates responses: what it is asked, and what it answers."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from cotstates.arrays import Floats
from cotstates.embedding.base import Layer
from cotstates.traces.records import PartialThinking, Trace

if TYPE_CHECKING:
    from torch import Tensor

WantedLayers = Callable[[], Collection[int]]
"""Says at which layers activations are wanted. Only a local backend asks."""


class Advance(Protocol):
    """Is told how many more requests have finished, and by a local model about its tokens."""

    def __call__(self, n_finished: int, tokens: tuple[int, int] | None = None, /) -> None:
        """`tokens` are those that it has read and written so far, and an estimate of them all."""


class TracePrefix(NamedTuple):
    """The beginning of a trace, for the model to continue."""

    trace: Trace
    end: int
    """How many characters of its response are kept."""
    cue: str = ""
    """Put after them, and tokenised apart."""


class SteeringVector(NamedTuple):
    """A vector that is added to one layer's activation of every generated token.

    This is activation addition (Turner et al., 2023).
    """

    layer: Layer
    vector: Floats


@dataclass(frozen=True)
class Request:
    """One response to generate."""

    prompt: str
    seed: int
    """Its own random stream, so that a sampled response does not depend on its batch."""
    start: str = ""
    """The response's opening, which the model continues. The completion's text includes it."""
    prefix: TracePrefix | None = None
    """In place of `start`. The completion then holds only what is new."""
    max_new_tokens: int | None = None
    """In place of the settings' limit."""
    steering: SteeringVector | None = None
    """In place of a local backend's own, so that several vectors can share a batch."""
    until: Callable[[str], bool] | None = None
    """Is given the completion's text so far. A local model stops, cut off, once it is true."""
    written: Sequence[int] = ()
    """The tokens of an `Unfinished` reply to this request, to go on from."""


class CapturedActivations(NamedTuple):
    """The activations that a local model computed as it generated, which save a second pass."""

    ids: Sequence[int]
    """The prompt's and the response's."""
    activations: Mapping[int, "Tensor"]
    """Layer -> (len(ids), d)."""


@dataclass(frozen=True, kw_only=True)
class Completion:
    """The response to one request."""

    text: str
    truncated: bool
    token_ids: tuple[int, ...] = ()
    resumed_at: int = 0
    """The characters of the prefix that the model was given, which end at a token's edge."""
    partial_thinking: PartialThinking | None = None
    """Whether the server hid the model's thinking, or gave a summary of it."""
    captured: CapturedActivations | None = field(default=None, compare=False)


@dataclass(frozen=True)
class FailedRequest:
    """One request got no response, though others may."""

    cause: str


class Unfinished(NamedTuple):
    """What a local model has written of a long response, which is worth keeping from a kill."""

    written: Sequence[int]


Reply = Completion | FailedRequest | Unfinished


class Backend(Protocol):
    """A local model or a server."""

    @property
    def name(self) -> str:
        """The model, as its traces name it."""

    def key(self) -> Mapping[str, Any]:
        """All that defines a response, beside the request and the sampling settings."""

    def generate(
        self, requests: Sequence[Request], advance: Advance, layers: WantedLayers = tuple
    ) -> Iterator[Mapping[int, Reply]]:
        """Yield finished completions by request index, so that a later failure loses none."""

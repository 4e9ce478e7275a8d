"""The settings of the `intervention` config group: forced answers, branching and steering."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

from cotstates.errors import require, require_choice, require_number, require_whole

Direction = Literal["state", "random"]
Places = Literal["auto", "steps", "paragraphs"] | int


@dataclass(frozen=True, kw_only=True)
class Intervention:
    """The settings of an experiment on the model that wrote the traces.

    A subclass may live anywhere: a file in conf/intervention names it as its `_target_`.
    """

    kind: ClassVar[str]
    """Its name on the command line. Stored runs have it, so it never changes."""
    continues_traces: ClassVar[bool] = False
    """Whether the model goes on from points in the traces, which must then be split whole."""

    @property
    def title(self) -> str:
        """How it shows in a run's name."""
        return self.kind

    @property
    def earlier_run(self) -> str | None:
        """The folder of a run whose method and states it takes, if there is one."""
        return None


@dataclass(frozen=True, kw_only=True)
class Answer(Intervention):
    """Force the model to answer before its first step, and at places along its reasoning.

    Parameters
    ----------
    cue : str
        The text that is put after the steps so far, for the model to complete with its answer.
    max_new_tokens : int
        The most tokens of a forced answer. It ends sooner if its line or its box closes.
    traces : int or None
        How many traces to use, spread over as many questions as possible. None is all.
    places : {"auto", "steps", "paragraphs"} or int
        Where in the thinking, or in a trace that has none. `"auto"` is after every step of a short
        trace, and ever further apart in a long one. A number is at most so many, evenly spread.
    """

    kind = "answer"
    continues_traces = True

    cue: str = "\n\nThe final answer is"
    max_new_tokens: int = 256
    traces: int | None = None
    places: Places = "auto"

    def __post_init__(self) -> None:
        require(
            isinstance(self.cue, str) and self.cue.strip(),
            f"intervention.cue must be the words that lead to the answer, not {self.cue!r}",
        )
        require_whole("intervention.max_new_tokens", self.max_new_tokens, 1)
        require_whole(
            "intervention.places", self.places, 1, or_else=["auto", "steps", "paragraphs"]
        )
        require_whole("intervention.traces", self.traces, 1, or_else=[None])


@dataclass(frozen=True, kw_only=True)
class Branch(Intervention):
    """Sample continuations from before the first step, and after each.

    Parameters
    ----------
    rollouts : int
        How many continuations to sample from each point; at least 2.
    traces : int or None
        How many traces to use, spread over as many questions as possible. None is all. Only
        traces with a gold `answer` are used.
    temperature : float or "auto"
        Of the continuations. `"auto"` is 0.7 or, for a model that thinks, that of its traces.
    steps : int or None
        A trace with more steps is branched only around so many, evenly spread. None is all.
    """

    kind = "branch"
    continues_traces = True

    rollouts: int = 8
    traces: int | None = 12
    temperature: float | Literal["auto"] = "auto"
    steps: int | None = 40

    def __post_init__(self) -> None:
        require_whole("intervention.rollouts", self.rollouts, 2)
        require_whole("intervention.steps", self.steps, 1, or_else=[None])
        require_whole("intervention.traces", self.traces, 1, or_else=[None])
        if self.temperature != "auto":
            require_number("intervention.temperature", self.temperature)


@dataclass(frozen=True, kw_only=True)
class Steer(Intervention):
    """Generate new traces while steering toward a state of an earlier run, or away from it.

    Parameters
    ----------
    run : str
        The folder of the earlier run, whose model, segmentation, embedding and states are used.
    state : int or str
        The number or the name of one of its states.
    strength : float
        The multiple of the steering vector that is added to the activations. Below 0 steers away
        from the state.
    direction : {"state", "random"}
        `"state"` steers along the state's mean activation less that of all steps, and also runs
        the control: a random direction of the same norm. `"random"` runs the control alone.
    seed : int
        Of the random direction.
    """

    kind = "steer"

    run: str | None
    state: int | str | None
    strength: float = 1.0
    direction: Direction = "state"
    seed: int = 0

    def __post_init__(self) -> None:
        require(self.run, "intervention=steer needs intervention.run, an earlier run's folder")
        require(
            type(self.state) in (int, str),
            "intervention=steer needs intervention.state, a state's number or name",
        )
        require(
            type(self.strength) in (int, float) and math.isfinite(self.strength),
            f"intervention.strength must be a number, not {self.strength!r}",
        )
        require_choice("intervention.direction", self.direction, get_args(Direction))
        require_whole("intervention.seed", self.seed, 0)

    @property
    def title(self) -> str:
        title = f"{self.kind} {self.state} strength={self.strength:g}"
        return f"{title} random" if self.direction == "random" else title

    @property
    def earlier_run(self) -> str:
        return str(self.run)

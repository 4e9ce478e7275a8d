"""The settings of the `intervention` config group: forced answers, branching and steering."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, Literal, get_args

from cotstates.errors import require, require_choice, require_number, require_whole

Direction = Literal["state", "random"]
StateChoice = int | str | list[int | str]
Strength = float | Literal["toward", "away"]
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
        `"auto"` is "The final answer is", with an open box where that is a number or a formula.
    max_new_tokens : int
        The most tokens of a forced answer. It ends sooner if its line or its box closes.
    traces : int or None
        How many traces to use, spread over the groups and questions by the run's seed. None is all.
    places : {"auto", "steps", "paragraphs"} or int
        Where in the thinking, or in a trace that has none. `"auto"` is after every step of a short
        trace, and ever further apart in a long one. A number is at most so many, evenly spread.
    """

    kind = "answer"
    continues_traces = True

    cue: str = "auto"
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
        How many traces to use, spread over the groups and questions by the run's seed. None is all.
        Only traces with a gold `answer` are used.
    temperature : float or "auto"
        Of the continuations. `"auto"` is 0.7 or, for a model that thinks, that of its traces.
    steps : int or None
        A trace with more steps is branched only around so many, evenly spread. That also tests
        any single step between two of them. None is all.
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
    state : int, str or list
        The number or the name of one of its states, or several, which are taken as one.
    strength : "toward", "away" or float
        A word is the strongest push that way which a pilot finds to leave the text fluent. A number
        is the multiple of the steering vector that is added; below 0 steers away from the state.
    direction : {"state", "random"}
        `"state"` steers along the state's mean activation less that of all steps, and also runs
        the control: a random direction of the same norm. `"random"` runs the control alone.
    seed : int
        Of the random direction.
    """

    kind = "steer"

    run: str | None
    state: StateChoice | None = field(hash=False)
    strength: Strength = "toward"
    direction: Direction = "state"
    seed: int = 0

    def __post_init__(self) -> None:
        require(self.run, "intervention=steer needs intervention.run, an earlier run's folder")
        require(
            self.states and all(type(each) in (int, str) for each in self.states),
            "intervention=steer needs intervention.state, a state's number or name, or a list",
        )
        require(
            self.strength in ("toward", "away")
            if isinstance(self.strength, str)
            else type(self.strength) in (int, float) and math.isfinite(self.strength),
            f"intervention.strength must be toward, away or a number, not {self.strength!r}",
        )
        require_choice("intervention.direction", self.direction, get_args(Direction))
        require_whole("intervention.seed", self.seed, 0)

    @property
    def states(self) -> list[int | str]:
        """`state`, as a list."""
        return [] if self.state is None else as_list(self.state)

    @property
    def title(self) -> str:
        push = self.strength if isinstance(self.strength, str) else f"strength={self.strength:g}"
        title = f"{self.kind} {'+'.join(map(str, self.states))} {push}"
        return f"{title} random" if self.direction == "random" else title

    @property
    def earlier_run(self) -> str:
        return str(self.run)


def as_list(state: StateChoice) -> list[int | str]:
    """One state or several."""
    return state if isinstance(state, list) else [state]

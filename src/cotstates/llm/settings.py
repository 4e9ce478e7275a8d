"""Which model to use, and how it generates."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args
from urllib.parse import urlsplit

from cotstates.errors import CotstatesError, require, require_choice, require_number, require_whole
from cotstates.llm.checkpoints import is_fingerprint
from cotstates.support.credentials import require_variable

Auto = Literal["auto"]
DType = Literal["auto", "float32", "bfloat16", "float16"]
TEMPLATE_DATE = "26 Jul 2024"
"""Given to chat templates, many of which would otherwise write today's date."""
_OUR_FIELDS = ("model", "messages", "n", "stream")
_MIN_TOKENS_PER_SECOND = 2
"""The slowest that a busy server may be, with the wait in its queue."""


@dataclass(frozen=True)
class Chat:
    """What the chat template is given beside the user's message."""

    system_prompt: str | None = None
    template_options: Mapping[str, Any] = field(default_factory=dict)

    def messages(self, prompt: str) -> list[dict[str, str]]:
        """The conversation that asks `prompt`."""
        system = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        return [*system, {"role": "user", "content": prompt}]

    def key(self) -> dict[str, Any]:
        """The fields that are set, as part of a cache key."""
        return {name: value for name, value in vars(self).items() if value}


@dataclass(frozen=True, kw_only=True)
class Model:
    """The model that reads the traces and, given questions, generates them.

    Parameters
    ----------
    name : str
        A Hugging Face Hub id, or a folder that holds a model or a LoRA adapter.
    revision : str or None
        A commit, tag or branch. None is the pinned commit of a packaged model, else `main`.
    device : str
        "auto", "cpu", "cuda", "cuda:N" or "mps". "auto" takes a GPU if there is one.
    dtype : {"auto", "float32", "bfloat16", "float16"}
        "auto" is bfloat16 where the device computes it natively, else float32.
    int8 : bool
        Round the matrix products to 8 bits. This is less exact, and for a large model faster than
        float32. It needs a CPU with AVX-512 VNNI.
    window : int or None
        The most tokens read at once; a longer trace is read in overlapping windows. None is the
        model's context for its own traces, and at most 8192 for others'.
    batch_tokens : int or None
        The tokens of all rows that are written at once, and the most that are read at once. None
        suits the device.
    system_prompt : str or None
        Put before every question, both to generate and to read.
    template_options : dict
        Variables of the chat template, such as `enable_thinking`.
    """

    name: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    revision: str | None = None
    device: str = "auto"
    dtype: DType = "auto"
    int8: bool = False
    window: int | None = None
    batch_tokens: int | None = None
    system_prompt: str | None = None
    template_options: dict[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        require(self.name, "model.name is empty; give a Hub id or a folder")
        require(
            re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device),
            f"model.device must be auto, cpu, cuda, cuda:N or mps, not {self.device!r}",
        )
        require_choice("model.dtype", self.dtype, get_args(DType))
        require_choice("model.int8", self.int8, (True, False))
        require_whole("model.window", self.window, 16, or_else=[None])
        require_whole("model.batch_tokens", self.batch_tokens, 1, or_else=[None])
        require(isinstance(self.system_prompt, str | None), "model.system_prompt must be text")
        require_plain_mapping("model.template_options", self.template_options)

    @property
    def chat(self) -> Chat:
        """What the chat template is given beside the question."""
        return Chat(self.system_prompt, self.template_options)

    def identity(self) -> dict[str, Any]:
        """What defines a pinned model's output. A folder is known by its content alone."""
        name = None if is_fingerprint(self.revision) else self.name
        weights = {"name": name, "revision": self.revision, "dtype": self.dtype}
        return weights | self.chat.key() | ({"int8": "rotated"} if self.int8 else {})


class Sampling(NamedTuple):
    """The decoding settings that may be `auto`, as numbers. The defaults are the paper's."""

    max_new_tokens: int = 512
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0


PAPER_SAMPLING = Sampling()


@dataclass(frozen=True, kw_only=True)
class Generation:
    """The settings that `LocalGeneration` and `ServerGeneration` share, and document.

    `auto` is the paper's 512 greedy tokens or, for a model that thinks, what its makers recommend.
    """

    max_new_tokens: int | Auto = "auto"
    temperature: float | Auto = "auto"
    top_p: float | Auto = "auto"
    top_k: int | Auto | None = "auto"
    samples: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        require_whole("generation.max_new_tokens", self.max_new_tokens, 1, or_else=["auto"])
        require_whole("generation.top_k", self.top_k, 0, or_else=["auto", None])
        require_whole("generation.samples", self.samples, 1)
        require_whole("generation.seed", self.seed, 0)
        if self.temperature != "auto":
            require_number("generation.temperature", self.temperature, may_be_zero=True)
        require(
            self.top_p == "auto" or (isinstance(self.top_p, Real) and 0 < self.top_p <= 1),
            f"generation.top_p must be in (0, 1], not {self.top_p}",
        )
        require(
            self.samples == 1 or self.temperature != 0,
            f"generation.samples={self.samples} would repeat one greedy trace; "
            "set generation.temperature above 0",
        )

    def sampling(self, defaults: Sampling = PAPER_SAMPLING) -> Sampling:
        """What is set, and the defaults for the rest."""
        if self.temperature == 0:  # greedy decoding has no use for the others
            defaults = Sampling(defaults.max_new_tokens)
        given = {name: getattr(self, name) for name in Sampling._fields} | {
            "top_k": self.top_k or 0
        }
        return defaults._replace(**{k: v for k, v in given.items() if v != "auto"})

    def with_defaults(self, defaults: Sampling) -> Self:
        """A copy in which `defaults` replace each `auto` of the sampling."""
        return replace(self, **self.sampling(defaults)._asdict())

    def greedy(self, max_new_tokens: int) -> Self:
        """A copy that gives one response, by taking the likeliest token each time."""
        return replace(self, **Sampling(max_new_tokens)._asdict(), samples=1)


@dataclass(frozen=True, kw_only=True)
class LocalGeneration(Generation):
    """Generate the traces on this machine, with the model that also reads them.

    Parameters
    ----------
    max_new_tokens : int or "auto"
        The most tokens in a response. "auto" is the paper's 512 or, for a model that thinks, 32,768
        (less if its context is shorter).
    temperature : float or "auto"
        0 is greedy decoding. "auto" is 0 or, for a model that thinks, what its makers recommend.
    top_p : float or "auto"
        Sample among the likeliest tokens that together have this probability, in (0, 1]. "auto" is
        1 or, for a model that thinks, what its makers recommend.
    top_k : int, None or "auto"
        Sample among this many of the likeliest tokens; 0 or None is all. "auto" is all or, for a
        model that thinks, what its makers recommend.
    samples : int
        Traces for each question. More than 1 needs a temperature above 0.
    seed : int
        Seeds the sampling. Each response has its own random stream, whatever batch it is in.
    prefill : str, None or "auto"
        The start of every response. "auto" is "Step 1:" for SmolLM2 and nothing for the rest.
    repetition_penalty : float or "auto"
        As in transformers; 1 is none. "auto" is 1, but 1.1 for SmolLM2-135M, which otherwise loops.
    """

    prefill: str | None = "auto"
    repetition_penalty: float | Auto = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.repetition_penalty != "auto":
            require_number("generation.repetition_penalty", self.repetition_penalty)

    def greedy(self, max_new_tokens: int) -> Self:
        return replace(super().greedy(max_new_tokens), repetition_penalty=1.0)

    def penalty_for(self, model: Model) -> float:
        """The repetition penalty, with `auto` resolved for this model."""
        if self.repetition_penalty == "auto":
            return 1.1 if "smollm2-135m" in model.name.lower() else 1.0
        return float(self.repetition_penalty)

    def prefill_for(self, model: Model) -> str:
        """The start of every response, with `auto` resolved for this model."""
        if self.prefill == "auto":
            return "Step 1:" if "smollm2" in model.name.lower() else ""
        return self.prefill or ""


@dataclass(frozen=True, kw_only=True)
class ServerGeneration(Generation):
    """Generate the traces on an OpenAI-compatible server.

    Parameters
    ----------
    max_new_tokens : int or "auto"
        The most tokens in a response. "auto" is the paper's 512 or, for a model that thinks, 32,768
        (less if its context is shorter).
    temperature : float or "auto"
        0 is greedy decoding. "auto" is 0 or, for a model that thinks, what its makers recommend.
    top_p : float or "auto"
        Sample among the likeliest tokens that together have this probability, in (0, 1]. "auto" is
        1 or, for a model that thinks, what its makers recommend.
    top_k : int, None or "auto"
        Sample among this many of the likeliest tokens; 0 or None is all. "auto" is all or, for a
        model that thinks, what its makers recommend.
    samples : int
        Traces for each question. More than 1 needs a temperature above 0.
    seed : int
        Each request is sent a seed that is derived from this one.
    base_url : str
        The server's address, such as "http://localhost:8000/v1". Required.
    model : str or None
        The model's name on the server. None is the `name` of the `Model`.
    tokenizer : str or None
        The served model's Hub id or folder, whose tokenizer and chat template render the prompts of
        an intervention. None tries that of the `Model`, and then the name on the server.
    api_key_env : str or None
        The environment variable that holds the key. With None, only OpenAI gets OPENAI_API_KEY.
    concurrency : int
        The most requests in flight at once.
    retries : int
        How many times a failed request is sent again.
    timeout : float or "auto"
        Seconds for each request. "auto" is 600, or half of `max_new_tokens` if that is more.
    partial_thinking : bool
        Accept replies whose thinking is hidden, or only a summary.
    extra_body : dict
        Fields to add to each request, or to replace. A value of None leaves that field out.
    """

    base_url: str | None = None
    model: str | None = None
    tokenizer: str | None = None
    api_key_env: str | None = None
    concurrency: int = 16
    retries: int = 5
    timeout: float | Auto = "auto"
    partial_thinking: bool = False
    extra_body: dict[str, Any] = field(default_factory=dict, hash=False)

    group: ClassVar[str] = "generation"

    def __post_init__(self) -> None:
        super().__post_init__()
        address = urlsplit(self.base_url or "")
        require(
            address.scheme in ("http", "https") and address.hostname,
            "generation=server needs the server's address, such as "
            "generation.base_url=http://localhost:8000/v1",
        )
        require_variable(self.group, self.api_key_env)
        require(
            isinstance(self.tokenizer, str | None),
            f"generation.tokenizer must be a Hub id or a folder, not {self.tokenizer!r}",
        )
        require(self.concurrency >= 1, "generation.concurrency must be 1 or more")
        require(self.retries >= 0, "generation.retries must be 0 or more")
        if self.timeout != "auto":
            require_number("generation.timeout", self.timeout)
        require_choice("generation.partial_thinking", self.partial_thinking, (True, False))
        require_plain_mapping("generation.extra_body", self.extra_body)
        for name in _OUR_FIELDS:
            require(name not in self.extra_body, f"generation.extra_body cannot set {name}")

    def seconds_for(self, n_tokens: int) -> float:
        """The timeout of a request for so many new tokens."""
        if self.timeout != "auto":
            return self.timeout
        given = map(self.extra_body.get, ("max_tokens", "max_completion_tokens"))
        most = max([n_tokens, *(n for n in given if isinstance(n, int))])
        return max(600.0, most / _MIN_TOKENS_PER_SECOND)


def require_plain_mapping(key: str, value: Any) -> None:
    """Require that the setting `key` maps names to JSON values."""
    message = f"{key} must map names to plain values, not {value!r}"
    require(isinstance(value, dict) and all(isinstance(name, str) for name in value), message)
    try:
        json.dumps(value)
    except TypeError:
        raise CotstatesError(message) from None

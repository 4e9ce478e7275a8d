"""Which model to use and how it writes. Importing this loads neither torch nor transformers."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, get_args
from urllib.parse import urlsplit

from cotstates.errors import CotstatesError, require, require_choice, require_number, require_whole
from cotstates.llm.revisions import is_fingerprint

DType = Literal["auto", "float32", "bfloat16", "float16"]
_OUR_FIELDS = ("model", "messages", "n", "stream")


@dataclass(frozen=True)
class Chat:
    """What the chat template is given beside the user's message."""

    system_prompt: str | None = None
    template_options: Mapping[str, Any] = field(default_factory=dict)

    def messages(self, prompt: str) -> list[dict[str, str]]:
        system = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        return [*system, {"role": "user", "content": prompt}]

    def key(self) -> dict[str, Any]:
        """Only what is set, so that the cache's keys are otherwise those of before."""
        return {name: value for name, value in vars(self).items() if value}


@dataclass(frozen=True, kw_only=True)
class Model:
    """The model that reads the traces and, given questions, writes them."""

    name: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    """A Hub id or a folder."""
    revision: str | None = None
    """A commit, tag or branch; None is the pinned commit of a packaged model, else `main`."""
    device: str = "auto"
    dtype: DType = "auto"
    """`auto` is bfloat16 where the device computes it natively, else float32."""
    int8: bool = False
    """Round the matrix products to 8 bits, which is faster on a CPU and less exact."""
    window: int | None = None
    """Tokens read at once; None is the model's context, at most 8192."""
    batch_tokens: int | None = None
    """The most tokens in a batch; None suits the device."""
    system_prompt: str | None = None
    """Put before every question, in writing and in reading."""
    template_options: dict[str, Any] = field(default_factory=dict, hash=False)
    """Variables of the chat template, such as `enable_thinking`."""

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
        _require_plain_mapping("model.template_options", self.template_options)

    @property
    def chat(self) -> Chat:
        return Chat(self.system_prompt, self.template_options)

    def identity(self) -> dict[str, Any]:
        """What defines a pinned model's output. A folder is known by its content alone."""
        name = None if is_fingerprint(self.revision) else self.name
        weights = {"name": name, "revision": self.revision, "dtype": self.dtype}
        return weights | self.chat.key() | ({"int8": True} if self.int8 else {})


@dataclass(frozen=True, kw_only=True)
class Generation:
    """How responses are drawn, wherever the model runs."""

    max_new_tokens: int = 512
    temperature: float = 0.0
    """0 is greedy."""
    top_p: float = 1.0
    samples: int = 1
    """Traces a question."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in [("max_new_tokens", 1), ("samples", 1), ("seed", 0)]:
            require_whole(f"generation.{name}", getattr(self, name), least)
        require_number("generation.temperature", self.temperature, may_be_zero=True)
        require(0 < self.top_p <= 1, f"generation.top_p must be in (0, 1], not {self.top_p}")
        require(
            self.samples == 1 or self.temperature > 0,
            f"generation.samples={self.samples} would repeat one greedy trace; "
            "set generation.temperature above 0",
        )

    def greedy(self, max_new_tokens: int) -> Self:
        """The same writer, which takes the likeliest token each time."""
        return replace(self, max_new_tokens=max_new_tokens, temperature=0.0, top_p=1.0, samples=1)


@dataclass(frozen=True, kw_only=True)
class LocalGeneration(Generation):
    """The reader writes the traces itself."""

    prefill: str | None = "auto"
    """The start of every response; `auto` is "Step 1:" for SmolLM2 and nothing for the rest."""
    repetition_penalty: float | Literal["auto"] = "auto"
    """As in transformers; 1 is none. `auto` is 1 but for SmolLM2-135M, which otherwise loops."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.repetition_penalty != "auto":
            require_number("generation.repetition_penalty", self.repetition_penalty)

    def greedy(self, max_new_tokens: int) -> Self:
        return replace(super().greedy(max_new_tokens), repetition_penalty=1.0)

    def penalty_for(self, model: Model) -> float:
        if self.repetition_penalty == "auto":
            return 1.1 if "smollm2-135m" in model.name.lower() else 1.0
        return float(self.repetition_penalty)

    def prefill_for(self, model: Model) -> str:
        if self.prefill == "auto":
            return "Step 1:" if "smollm2" in model.name.lower() else ""
        return self.prefill or ""


@dataclass(frozen=True, kw_only=True)
class ServerGeneration(Generation):
    """An OpenAI-compatible server writes the traces."""

    base_url: str | None = None
    model: str | None = None
    """The model's name on the server; None is `model.name`."""
    api_key_env: str = "OPENAI_API_KEY"
    """The environment variable that holds the key."""
    concurrency: int = 16
    retries: int = 5
    timeout: float = 600.0
    """Seconds a request."""
    extra_body: dict[str, Any] = field(default_factory=dict, hash=False)
    """Fields to add to each request, or to replace; None leaves one out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        address = urlsplit(self.base_url or "")
        require(
            address.scheme in ("http", "https") and address.hostname,
            "generation=server needs the server's address, such as "
            "generation.base_url=http://localhost:8000/v1",
        )
        require(self.concurrency >= 1, "generation.concurrency must be 1 or more")
        require(self.retries >= 0, "generation.retries must be 0 or more")
        require(self.timeout > 0, "generation.timeout must be above 0")
        _require_plain_mapping("generation.extra_body", self.extra_body)
        for name in _OUR_FIELDS:
            require(name not in self.extra_body, f"generation.extra_body cannot set {name}")


def _require_plain_mapping(key: str, value: Any) -> None:
    message = f"{key} must map names to plain values, not {value!r}"
    require(isinstance(value, dict) and all(isinstance(name, str) for name in value), message)
    try:
        json.dumps(value)
    except TypeError:
        raise CotstatesError(message) from None

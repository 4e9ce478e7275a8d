"""Generate responses on an OpenAI-compatible server."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from cotstates.errors import CotstatesError
from cotstates.llm.backend import Advance, Completion, Request, WantedLayers
from cotstates.llm.client import connect, prompt_tokens_in, response_in, text_in
from cotstates.llm.dialects import Dialect, dialect_of
from cotstates.llm.dispatch import (
    REQUEST_ERRORS,
    Reply,
    attempts,
    cause_of,
    send_all,
    server_failure,
    status_of,
)
from cotstates.llm.settings import PAPER_SAMPLING, Model, ServerGeneration
from cotstates.support.credentials import redact

if TYPE_CHECKING:
    from openai import OpenAI

PROTOCOL = 2
"""Part of the cache's key. Raise it when the same settings make other requests."""
PLAIN_QUESTION = "Explain how to add 17 and 25."
CHECK_TOKENS = 32
MIN_NEW_TOKENS = 64
TEMPLATE_FIELDS = ("reasoning_effort", "enable_thinking")
"""Options of the chat template that some servers take among a request's own fields."""
_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
_LIMITS = ("max_tokens", "max_completion_tokens")
_ABOUT_LENGTH = re.compile(r"token|context|length|max_model_len", re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)|\d{1,9}")


@dataclass(frozen=True)
class ServerBackend:
    """Generates on a server. `model` supplies only the default name and the chat settings."""

    model: Model
    settings: ServerGeneration

    @property
    def name(self) -> str:
        return self.settings.model or self.model.name

    def key(self) -> Mapping[str, Any]:
        fields = {"extra_body": self.settings.extra_body} if self.settings.extra_body else {}
        server = redact(str(self.settings.base_url)).rstrip("/")
        named = {"server": server, "name": self.name, "protocol": PROTOCOL}
        return {**named, **self.model.chat.key(), **fields}

    def generate(
        self, requests: Sequence[Request], advance: Advance, layers: WantedLayers = tuple
    ) -> Iterator[dict[int, Reply]]:
        from openai import OpenAIError

        settings = self.settings
        with connect(settings) as client:
            try:
                dialect = dialect_of(client, settings, self.name)
                session = Session(self.name, self.model, settings, client, dialect)
                ask = self.responder(session, requests)
            except (OpenAIError, CotstatesError) as error:
                raise CotstatesError(server_failure(settings, error)) from None

            arrived: dict[int, Reply] = {}
            replies = send_all(settings, lambda i: ask(requests[i]), len(requests), session.ping)
            try:
                with closing(replies):
                    for index, reply in replies:
                        arrived[index] = reply
                        advance(1)
                        if len(arrived) >= settings.concurrency:
                            batch, arrived = arrived, {}
                            yield batch
            finally:
                if arrived:
                    yield arrived

    def responder(
        self, session: "Session", requests: Sequence[Request]
    ) -> Callable[[Request], Reply]:
        """What answers each of these requests."""
        return session.chat


@dataclass(frozen=True)
class Session:
    """An open connection to a server, and the two ways to ask it."""

    name: str
    model: Model
    settings: ServerGeneration
    client: "OpenAI"
    dialect: Dialect

    def greedy(self, n_tokens: int) -> Self:
        """The same connection for a check, whose replies `extra_body` must not lengthen or vary."""
        fields = self.settings.extra_body
        fixed = {**dict.fromkeys(_LIMITS, n_tokens), "temperature": 0.0}
        fields = fields | {name: fixed[name] for name in fixed if fields.get(name) is not None}
        return replace(self, settings=replace(self.settings.greedy(n_tokens), extra_body=fields))

    def ping(self) -> bytes:
        return self.post_chat(Request(PLAIN_QUESTION, 0), CHECK_TOKENS)

    def chat(self, request: Request) -> Reply:
        """The response to a question, which the server puts in its own chat template."""
        return self._ask(
            request,
            lambda limit: self.post_chat(request, limit),
            lambda body: response_in(body, request.start, self.name),
        )

    def complete(self, request: Request, ids: Sequence[int], fields: Mapping[str, Any]) -> Reply:
        """The text that follows these tokens, with no template and no reasoning parser between."""
        extra = self.settings.extra_body
        fixed = next(filter(None, map(extra.get, _LIMITS)), None)
        for_chat = (*_LIMITS, *TEMPLATE_FIELDS, "chat_template_kwargs")
        extra = {name: value for name, value in extra.items() if name not in for_chat}

        def post(limit: int) -> bytes:
            ours = {"prompt": ids, "max_tokens": fixed or limit}
            return self._post("/completions", request, limit, {**fields, **extra, **ours})

        return self._ask(request, post, lambda body: text_in(body, len(ids)))

    def post_chat(self, request: Request, limit: int) -> bytes:
        messages = self.model.chat.messages(request.prompt)
        if request.start:
            messages.append({"role": "assistant", "content": request.start})
        fields = {
            "messages": messages,
            "chat_template_kwargs": self.model.template_options or None,
            **(_CONTINUE if request.start else {}),
            **self.settings.extra_body,
        }
        return self._post("/chat/completions", request, limit, fields)

    def _ask(
        self, request: Request, post: Callable[[int], bytes], read: Callable[[bytes], Reply]
    ) -> Reply:
        """The client retries on an error's status. A reply that broke off has that of success."""
        for _ in attempts(self.settings.retries):
            if isinstance(found := read(self._within_context(request, post)), Completion):
                break
        return found

    def _within_context(self, request: Request, post: Callable[[int], bytes]) -> bytes:
        """A server may refuse a limit that passes its context, where a local model stops there."""
        from openai import APIStatusError

        limit = request.max_new_tokens or self.settings.sampling().max_new_tokens
        is_ours = (
            limit > PAPER_SAMPLING.max_new_tokens and "max_tokens" not in self.settings.extra_body
        )
        try:
            return post(limit)
        except APIStatusError as error:
            refusal = error
        if not (is_ours and _is_too_long(refusal)):
            raise refusal
        try:
            n_prompt = prompt_tokens_in(post(1))
        except APIStatusError as error:
            raise refusal if status_of(error) in REQUEST_ERRORS else error from None
        n_prompt = n_prompt or len((request.prompt + request.start).encode()) // 2 + 64
        for lower in lower_limits(limit, cause_of(refusal), n_prompt):
            try:
                return post(lower)
            except APIStatusError as error:
                if not _is_too_long(error):
                    raise
        raise refusal

    def _post(self, path: str, request: Request, limit: int, more: Mapping[str, Any]) -> bytes:
        """The body as it came, since the client's parsing assumes that it is well formed."""
        sampling = self.settings.sampling()
        fields = {
            "model": self.name,
            "max_tokens": limit,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": request.seed,
            **self.dialect.sampling,
            **({"top_k": sampling.top_k} if sampling.top_k else {}),
            **more,
        }
        return self.client.post(
            path,
            body={name: value for name, value in fields.items() if value is not None},
            cast_to=bytes,
            options={"timeout": self.settings.seconds_for(limit)},
        )


def lower_limits(refused: int, refusal: str, prompt_tokens: int) -> list[int]:
    """The token limits to try once a server has refused a request as too long, highest first.

    Servers word a refusal in many ways, so none is parsed. Any number in it may be the context,
    or the most that a reply may have. The halves are for a refusal that gives neither, and keep a
    stray number from costing more than half the room.
    """
    numbers = {int(number.replace(",", "")) for number in _NUMBER.findall(refusal)}
    limits = {n - taken for n in numbers for taken in (0, prompt_tokens, prompt_tokens + 1)}
    halves = {refused >> n for n in range(1, refused.bit_length())}
    return sorted((n for n in limits | halves if MIN_NEW_TOKENS <= n < refused), reverse=True)


def _is_too_long(error: Exception) -> bool:
    return status_of(error) in REQUEST_ERRORS and bool(_ABOUT_LENGTH.search(cause_of(error)))

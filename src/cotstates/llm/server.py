"""Write responses with an OpenAI-compatible server."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from typing import TYPE_CHECKING, Any

from cotstates.errors import CotstatesError, require
from cotstates.llm.continuing import PROBE_TOKENS, require_continuing
from cotstates.llm.replies import completion_of
from cotstates.llm.settings import Model, ServerGeneration
from cotstates.llm.writer import Advance, Completion, Failure, Layers, Request
from cotstates.support.credentials import redact

if TYPE_CHECKING:
    from openai import OpenAI

_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
_ABOUT_ONE_REQUEST = (400, 413, 422)
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0  # seconds


@dataclass(frozen=True)
class ServerWriter:
    reader: Model
    settings: ServerGeneration

    @property
    def name(self) -> str:
        return self.settings.model or self.reader.name

    def key(self) -> Mapping[str, Any]:
        fields = {"extra_body": self.settings.extra_body} if self.settings.extra_body else {}
        server = redact(str(self.settings.base_url)).rstrip("/")
        return {"server": server, "name": self.name, **self.reader.chat.key(), **fields}

    def write(
        self, requests: Sequence[Request], advance: Advance, layers: Layers = tuple
    ) -> Iterator[dict[int, Completion | Failure]]:
        import openai

        settings, key = self.settings, os.environ.get(self.settings.api_key_env)
        client = openai.OpenAI(
            base_url=settings.base_url,
            api_key=key or "none",  # the client insists on one
            max_retries=settings.retries,
            timeout=settings.timeout,
        )
        fatal: list[Exception] = []

        def without_secrets(text: str) -> str:
            return redact(text.replace(key, "***") if key else text)

        def ask(index: int) -> dict[int, Completion | Failure]:
            if fatal:  # after one, only the requests in flight finish
                return {}
            try:
                reply = self._resume(client, requests[index])
            except (openai.OpenAIError, CotstatesError) as error:
                if getattr(error, "status_code", None) not in _ABOUT_ONE_REQUEST:
                    fatal.append(error)
                    return {}
                reply = Failure(_cause(error))
            if isinstance(reply, Failure):
                return {index: Failure(without_secrets(reply.cause))}
            return {index: reply}

        if resumed := next((request for request in requests if request.resume), None):
            try:
                self._require_continuing(client, resumed.prompt)
            except (openai.OpenAIError, CotstatesError) as error:
                client.close()
                text = f"The server at {settings.base_url} failed: {_cause(error)}"
                raise CotstatesError(without_secrets(text)) from None

        arrived: dict[int, Completion | Failure] = {}
        try:
            # Unlike an executor's threads, these do not hold up an interrupted run.
            with client, ThreadPool(settings.concurrency) as pool:
                for reply in pool.imap_unordered(ask, range(len(requests))):
                    arrived |= reply
                    advance(len(reply))
                    if len(arrived) >= settings.concurrency:
                        batch, arrived = arrived, {}
                        yield batch
        finally:
            if arrived:
                yield arrived
        if fatal:
            raise CotstatesError(
                without_secrets(f"The server at {settings.base_url} failed: {_cause(fatal[0])}")
                + "\nFinished traces are cached, and the same command resumes."
            )

    def _require_continuing(self, client: "OpenAI", prompt: str) -> None:
        from openai import APIStatusError

        brief = replace(self, settings=self.settings.greedy(PROBE_TOKENS))

        def ask(start: str) -> Completion | Failure:
            try:
                return brief._ask(client, Request(prompt, 0, start))
            except APIStatusError as error:
                if error.status_code not in _ABOUT_ONE_REQUEST:
                    raise
                return Failure(_cause(error))

        require_continuing(ask)

    def _resume(self, client: "OpenAI", request: Request) -> Completion | Failure:
        if request.resume is None:
            return self._ask(client, request)
        trace, end, cue = request.resume
        given = trace.response[:end].rstrip(" ")  # a space is part of the token after it
        reply = self._ask(client, replace(request, start=given + cue))
        if isinstance(reply, Failure):
            return reply
        return replace(reply, text=reply.text[len(given + cue) :], resumed_at=len(given))

    def _ask(self, client: "OpenAI", request: Request) -> Completion | Failure:
        """The client retries on an error's status. A reply that broke off has that of success."""
        messages: Any = self.reader.chat.messages(request.prompt)
        if request.start:
            messages.append({"role": "assistant", "content": request.start})
        for attempt in range(self.settings.retries + 1):
            if attempt:
                time.sleep(min(FIRST_PAUSE * 2 ** min(attempt - 1, 10), LONGEST_PAUSE))
            reply = client.chat.completions.create(
                model=self.name, messages=messages, extra_body=self._fields(request)
            )
            if error := getattr(reply, "error", None):
                found: Completion | Failure = Failure(f"the reply is an error: {error}")
                continue
            require(
                getattr(reply, "choices", None),
                "The server's reply holds no completion; generation.base_url usually ends in /v1",
            )
            found = completion_of(reply.choices[0].to_dict(warnings=False), request.start)
            if isinstance(found, Completion):
                break
        return found

    def _fields(self, request: Request) -> dict[str, Any]:
        fields = {
            "max_tokens": self.settings.max_new_tokens,
            "temperature": self.settings.temperature,
            "top_p": self.settings.top_p,
            "seed": request.seed,
            "chat_template_kwargs": self.reader.template_options or None,
            **(_CONTINUE if request.start else {}),
            **self.settings.extra_body,
        }
        return {name: value for name, value in fields.items() if value is not None}


def _cause(error: Exception) -> str:
    """The client's own text leaves out a body that is not shaped as OpenAI's."""
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    return f"status {status}, {body}" if status and body else str(error)

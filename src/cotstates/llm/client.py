"""The OpenAI client, and the parsing of what compatible servers send back.

The client is kept from sending the environment's keys and headers to a host that they are not
for. A reply amounts to a whole response, a cut-off one, or none.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol
from urllib.parse import urlsplit

from cotstates.llm.backend import Completion, FailedRequest
from cotstates.traces.partial_thinking import partial_thinking
from cotstates.traces.thinking import with_thinking

if TYPE_CHECKING:
    from openai import OpenAI

OPENAI_KEY = "OPENAI_API_KEY"
# Only these go to another host: any other may come from OPENAI_ORG_ID, OPENAI_PROJECT_ID or
# OPENAI_CUSTOM_HEADERS.
_PLAIN_HEADERS = {"host", "content-length", "authorization"}
_OWN_HEADERS = {
    "accept": "application/json",
    "accept-encoding": "gzip, deflate",
    "content-type": "application/json",
    "user-agent": "cotstates",
}
_FINISHED = {
    *("", "stop", "stopped", "eos", "eos_token", "end", "end_turn", "stop_sequence", "stop_string"),
    *("stop_token", "complete", "completed", "finished", "done"),
}
_BROKEN_OFF = {"abort", "aborted", "error", "cancelled", "canceled", "insufficient_system_resource"}
"""The server gave up. Any reason in neither set, such as `model_length`, means cut off."""
_THINKING = ("reasoning_content", "reasoning", "thinking")
_USUAL_ADDRESS = "If all are so, check {group}.base_url, which usually ends in /v1"
NO_CONTENT = "the reply has no content"


class Server(Protocol):
    """The settings that say how a server is reached."""

    group: ClassVar[str]
    """Their config group, for messages."""

    @property
    def base_url(self) -> str | None: ...
    @property
    def api_key_env(self) -> str | None: ...
    @property
    def concurrency(self) -> int: ...
    @property
    def retries(self) -> int: ...


def is_openai_host(address: str) -> bool:
    """Whether the OPENAI_ variables are for it: OPENAI_BASE_URL's host if set, else OpenAI's."""
    scheme, host, port = origin = _origin(address)
    if declared := os.environ.get("OPENAI_BASE_URL"):
        return origin == _origin(declared)
    return (scheme, port) == ("https", 443) and f".{host}".endswith(".api.openai.com")


def api_key(settings: Server) -> str | None:
    """The key that this server may be sent, if there is one."""
    name = settings.api_key_env or (OPENAI_KEY if is_openai_host(str(settings.base_url)) else None)
    return (os.environ.get(name, "").strip() or None) if name else None


def key_advice(settings: Server) -> str:
    """What to do about a server that refuses the caller."""
    if api_key(settings):
        return f"Check the key in {settings.api_key_env or OPENAI_KEY}."
    if settings.api_key_env or is_openai_host(str(settings.base_url)):
        return f"No key was sent, since {settings.api_key_env or OPENAI_KEY} is not set."
    return (
        "No key was sent. Name the environment variable that holds this server's key, with "
        f"{settings.group}.api_key_env=NAME. Unless it is so named, {OPENAI_KEY} goes only to "
        "OpenAI."
    )


def connect(settings: Server) -> "OpenAI":
    """A client for the server."""
    import openai

    key = api_key(settings) or "none"  # the client insists on one
    return openai.OpenAI(
        base_url=settings.base_url,
        api_key=key,
        default_headers={"Authorization": f"Bearer {key}"},  # over one in OPENAI_CUSTOM_HEADERS
        max_retries=settings.retries,
        http_client=openai.DefaultHttpxClient(event_hooks={"request": [_without_ambient_headers]}),
    )


def json_of(body: bytes, group: str = "generation") -> dict[str, Any] | FailedRequest:
    """A reply's body as a JSON object."""
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        reply = None
    if isinstance(reply, dict):
        return reply
    shown = body[:200].decode(errors="replace")
    advice = _USUAL_ADDRESS.format(group=group)
    return FailedRequest(f"the reply is not a JSON object: {shown!r}. {advice}")


def response_in(
    body: bytes, start: str, model: str, group: str = "generation"
) -> Completion | FailedRequest:
    """The response in a body that came with the status of success."""
    if isinstance(reply := _with_choice(body, group), FailedRequest):
        return reply
    if isinstance(found := completion_of(reply["choices"][0], start), FailedRequest):
        return found
    served = reply["model"] if isinstance(reply.get("model"), str) else model
    return replace(found, partial_thinking=partial_thinking(reply, found.text, served or model))


def text_in(body: bytes, n_sent: int) -> Completion | FailedRequest:
    """The text in a body from `/completions`, whose prompt was `n_sent` token ids."""
    if isinstance(reply := _with_choice(body, "generation"), FailedRequest):
        return reply
    choice = reply["choices"][0]
    if isinstance(is_finished := _is_finished(choice), FailedRequest):
        return is_finished
    if not isinstance(text := choice.get("text"), str):
        return FailedRequest(f"the reply has no text: {choice!r:.200}")
    if (n_read := prompt_tokens_in(body)) and n_read != n_sent:
        return FailedRequest(f"it read {n_read} tokens of a prompt of {n_sent} token ids")
    return Completion(text=_whole_characters(text), truncated=not is_finished)


def prompt_tokens_in(body: bytes) -> int | None:
    """The length of the prompt, if the reply's `usage` gives it."""
    usage = None if isinstance(reply := json_of(body), FailedRequest) else reply.get("usage")
    count = usage.get("prompt_tokens") if isinstance(usage, dict) else None
    return count if isinstance(count, int) else None


def completion_of(choice: Mapping[str, Any], start: str) -> Completion | FailedRequest:
    """One of a reply's `choices`, with any separate thinking put back before the answer.

    `start` is the text that the server was asked to continue.
    """
    if isinstance(is_finished := _is_finished(choice), FailedRequest):
        return is_finished
    message = choice.get("message") or {}
    if not isinstance(message, Mapping):
        return FailedRequest(f"the reply's message is {message!r:.200}")
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    thoughts = [
        part for part in parts if isinstance(part, Mapping) and part.get("type") in _THINKING
    ]
    text = _text([part for part in parts if part not in thoughts])
    fields = map(message.get, (*_THINKING, "reasoning_details", "thinking_blocks"))
    reasoning = _text(thoughts) or next(filter(None, map(_text, fields)), "")
    if is_finished and content != "" and not (text or reasoning or start):
        return FailedRequest(f"{NO_CONTENT}: {message.get('refusal') or content!r}")
    if reasoning.strip() and start:  # its template may have done anything to the start
        return FailedRequest("it took the rest of a response for thinking")
    if reasoning.strip():
        is_finished &= bool(text.strip())  # it never came to an answer
        text = with_thinking(reasoning, text.lstrip())
    # Some servers repeat the start in their reply, and some do not.
    text = start + _whole_characters(text).removeprefix(start)
    return Completion(text=text, truncated=not is_finished)


def _with_choice(body: bytes, group: str) -> dict[str, Any] | FailedRequest:
    if isinstance(reply := json_of(body, group), FailedRequest):
        return reply
    if error := reply.get("error"):
        return FailedRequest(f"the reply is an error: {error}")
    choices = reply.get("choices")
    if not (isinstance(choices, list) and choices and isinstance(choices[0], dict)):
        return FailedRequest(f"the reply holds no completion. {_USUAL_ADDRESS.format(group=group)}")
    return reply


def _is_finished(choice: Mapping[str, Any]) -> bool | FailedRequest:
    given = choice.get("finish_reason")
    reason = str((given.get("type", given) if isinstance(given, Mapping) else given) or "").lower()
    if reason in _BROKEN_OFF or choice.get("error"):
        return FailedRequest(f"the reply ended in {choice.get('error') or reason!r}")
    return reason in _FINISHED


def _whole_characters(text: str) -> str:
    """JSON can hold half a surrogate pair, which tokenizers refuse."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _without_ambient_headers(request: Any) -> None:
    """Drop the environment's headers, on redirects too. The HTTP client drops the key."""
    if not is_openai_host(str(request.url)):
        for name in set(request.headers) - _PLAIN_HEADERS:
            del request.headers[name]
        request.headers.update(_OWN_HEADERS)


def _origin(address: str) -> tuple[str, str, int | None]:
    try:
        parts = urlsplit(address)
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:  # no host has such an address
        return "", address, None
    return parts.scheme, parts.hostname or "", port


def _text(part: Any) -> str:
    if isinstance(part, list):
        return "".join(map(_text, part))
    if isinstance(part, Mapping):
        return _text([part.get(key) for key in ("text", "summary", *_THINKING)])
    return part if isinstance(part, str) else ""

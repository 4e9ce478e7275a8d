"""Continue the prefixes of traces on a server, once it has shown that it can.

The prompt is rendered here, with the served model's tokenizer. Where that is not at hand, a
response with no thinking can still go back as a message, for the server's template to continue.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from cotstates.errors import CotstatesError
from cotstates.llm.backend import Completion, FailedRequest, Request
from cotstates.llm.checkpoints import known_commit, last_part, names_one_model
from cotstates.llm.dispatch import REQUEST_ERRORS, Reply, cause_of, is_request_error, status_of
from cotstates.llm.server import CHECK_TOKENS, PLAIN_QUESTION, ServerBackend, Session
from cotstates.llm.settings import Model
from cotstates.traces.thinking import find_thinking

Responder = Callable[[Request], Reply]

_CANNOT_COMPLETE = (*REQUEST_ERRORS, 404, 405, 500, 501)
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_ODD_START = "Zebras and"
_COMPARED = 8  # characters; further on, rounding may part two greedy responses
_BETWEEN_WORDS = re.compile(r"(?<=\S)[ ](?=\S)")


@dataclass(frozen=True)
class ContinuingBackend(ServerBackend):
    """A server whose requests each have a prefix."""

    thinks: bool
    """Whether the served model is known to. A trace that was cut off may have no tag to show it."""

    def key(self) -> Mapping[str, Any]:
        return {**super().key(), "tokenizer": self.settings.tokenizer}

    def responder(self, session: Session, requests: Sequence[Request]) -> Responder:
        from openai import APIStatusError

        responses = {request.prefix.trace.response for request in requests if request.prefix}
        needs_ids = self.settings.tokenizer or self.thinks or any(map(find_thinking, responses))
        causes = []
        if needs_ids or names_one_model(self.name, self.model.name):
            for model in self._tokenizers():
                try:
                    return _from_ids(session, model)
                except (APIStatusError, CotstatesError) as error:
                    if status_of(error) not in (None, *_CANNOT_COMPLETE):
                        raise
                    causes.append(
                        f"With the tokenizer of {last_part(model.name)}: {cause_of(error)}"
                    )
        if needs_ids:
            raise CotstatesError(
                f"it cannot resume {self.name} from a prompt that is rendered here.\n"
                + "\n".join(causes)
                + "\nGive the served model's Hub id or folder as generation.tokenizer. The server "
                "must use that chat template and take token ids at /completions, as vLLM and "
                "llama.cpp do. Or use generation=local."
            )
        _require_continuing(session, requests[0].prompt)
        return partial(_from_message, session)

    def _tokenizers(self) -> Iterator[Model]:
        """The models whose tokenizer may be the server's."""
        if named := self.settings.tokenizer:
            yield _model_at(named)
            return
        yield self.model
        is_source = _HUB_ID.fullmatch(self.name) or Path(self.name, "config.json").is_file()
        if is_source and self.name != self.model.name:
            yield _model_at(self.name)


def _model_at(name: str) -> Model:
    folder = Path(name).expanduser()
    return Model(name=str(folder) if folder.is_dir() else name, revision=known_commit(name, None))


def _from_ids(session: Session, model: Model) -> Responder:
    from cotstates.llm.loading import load_tokenizer
    from cotstates.llm.rendered import RenderedPrompts

    return RenderedPrompts(session, load_tokenizer(model)).checked().resume


def _from_message(session: Session, request: Request) -> Reply:
    assert request.prefix
    trace, end, cue = request.prefix
    given = trace.response[:end].rstrip(" ")  # a space is part of the token after it
    reply = session.chat(replace(request, start=given + cue))
    if isinstance(reply, FailedRequest):
        return reply
    return replace(reply, text=reply.text[len(given + cue) :], resumed_at=len(given))


def _require_continuing(session: Session, prompt: str) -> None:
    from openai import OpenAIError

    brief = session.greedy(CHECK_TOKENS)
    failures: list[FailedRequest] = []

    def ask(question: str, start: str) -> Reply:
        try:
            reply = brief.chat(Request(question, 0, start))
        except OpenAIError as error:
            if not is_request_error(error, session.ping):
                raise
            reply = FailedRequest(cause_of(error))
        if isinstance(reply, FailedRequest):
            failures.append(reply)
        return reply

    try:
        _check_continuing(partial(ask, prompt))
    except CotstatesError:
        if not failures:
            raise
        _check_continuing(partial(ask, PLAIN_QUESTION))  # it may refuse just that prompt


def _check_continuing(ask: Callable[[str], Reply]) -> None:
    """Check that a server continues a message, since one that cannot may answer all the same.

    `ask` gives the greedy response to one prompt, from a given start.
    """

    def after(start: str) -> str:
        if isinstance(reply := ask(start), Completion):
            return reply.text[len(start) :].strip()
        raise _cannot_continue(reply.cause) if start else CotstatesError(reply.cause)

    own = after("")
    if find_thinking(own):
        raise _cannot_continue("its model thinks, and a chat template would rewrite the start")
    if own and after(_ODD_START) == own:
        raise _cannot_continue("it ignores the start that it is given")
    gaps = [gap.start() for gap in _BETWEEN_WORDS.finditer(own)]
    cuts = sorted({gaps[len(gaps) * quarter // 4] for quarter in (1, 2, 3)} if gaps else ())
    if cuts and not any(after(own[:cut]).startswith(own[cut + 1 :][:_COMPARED]) for cut in cuts):
        raise _cannot_continue(
            "given the start of its own answer, it does not go on as it did before"
        )


def _cannot_continue(cause: str) -> CotstatesError:
    return CotstatesError(
        f"it cannot continue a response ({cause}). An intervention needs one that can, such as "
        "llama.cpp or vLLM with the served model's Hub id or folder as generation.tokenizer, or "
        "generation=local."
    )

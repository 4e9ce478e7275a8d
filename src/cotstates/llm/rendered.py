"""Resume a trace on a server from token ids, rendered here as for a local model.

Sent back as a message, thinking would not reach the model as it was written: Qwen3's template
rewrites it, R1's drops it and gpt-oss's moves it to the final channel. Ids also leave the server no
chance to add a second BOS.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock
from typing import Any

from transformers import TokenizersBackend

from cotstates.errors import CotstatesError, require
from cotstates.llm.backend import Completion, FailedRequest, Request, TracePrefix
from cotstates.llm.checkpoints import names_one_model
from cotstates.llm.client import json_of, prompt_tokens_in, response_in
from cotstates.llm.dispatch import Reply
from cotstates.llm.generate import ends_of_turn, model_inputs
from cotstates.llm.server import PLAIN_QUESTION, TEMPLATE_FIELDS, Session
from cotstates.llm.settings import Chat
from cotstates.llm.tokens import encode, render_prompt
from cotstates.traces.records import Trace
from cotstates.traces.retagging import after_empty_thinking, closer_of, kind_of, retagged
from cotstates.traces.thinking import (
    DELIMITERS,
    OPEN,
    TAGS,
    begins_thinking,
    ends_while_thinking,
    find_thinking,
    opener_length,
)

_PROBES = (
    PLAIN_QUESTION,
    # Tokenizers split this in many ways.
    "Is 1234567.89 × 3 ≥ 2024?\n\n    Réponds vite, 谢谢你, спасибо: $\\frac{a_1}{x^{2}}$ 🙂!",
)
_PROBE_TOKENS = 12
_COMPARED = 8  # letters; further on, rounding may part two greedy responses
_DATE_TOKENS = 3
"""How much longer or shorter the server's date may be than the fixed one in our prompt."""
_HARMONY_TOKENS = 6
"""vLLM builds gpt-oss's header without the template, and some versions word it otherwise."""
_DATED = re.compile(r"strftime_now|date_string")
_KEEP_THEM = "If it has a field that keeps special tokens, add that to generation.extra_body"


@dataclass(frozen=True)
class RenderedPrompts:
    """Continues prefixes through `/completions`. Get one from `checked`."""

    session: Session
    tokenizer: TokenizersBackend
    opener: str = ""
    """What the model's thinking begins with; empty if it has none."""
    is_parsed: bool = False
    """Whether the model thinks, and the server's chat returns that in a field of its own."""
    lock: Lock = field(default_factory=Lock)

    def resume(self, request: Request) -> Reply:
        """What the model writes after the request's prefix."""
        assert request.prefix
        trace, end, cue = request.prefix
        restore = after_empty_thinking if self._lost_its_block(trace) else retagged
        response = restore(trace.response, self.opener)
        if response.swaps:
            trace = replace(trace, response=response.text, steps=None, step_labels=None)
        prefix = TracePrefix(trace, response.forward(end), response.cue(cue, end))
        with self.lock:  # a tokenizer cannot be shared by threads
            (given,) = model_inputs(self.tokenizer, [replace(request, prefix=prefix)], self._chat)
        start = trace.response[: given.resumed_at] + prefix.cue
        reply = self._complete(replace(request, start=start), given.ids)
        if isinstance(reply, FailedRequest):
            return reply
        if self._special_closer and not reply.truncated and ends_while_thinking(start + reply.text):
            return FailedRequest(f"the reply ended without {self._special_closer}. {_KEEP_THEM}")
        text = response.continuation(reply.text)
        return replace(reply, text=text, resumed_at=response.back(given.resumed_at))

    def checked(self) -> "RenderedPrompts":
        """Refuse a server whose prompts are not ours, and learn how its model opens thinking."""
        least = self.session.greedy(1)
        _completed(least.complete(Request("", 0), encode(self.tokenizer, "a"), {}))
        rendered = [render_prompt(self.tokenizer, question, self._chat) for question in _PROBES]
        ours = [encode(self.tokenizer, prompt + opener) for prompt, opener in rendered]
        # Before our prompts are sent, since an id from another vocabulary may be out of range.
        theirs = [prompt_tokens_in(least.post_chat(Request(q, 0), 1)) for q in _PROBES]
        self._require_counts(list(map(len, ours)), theirs)

        brief = replace(self, session=self.session.greedy(_PROBE_TOKENS))
        for question, ids in zip(_PROBES, ours, strict=True):  # another date may part one pair
            body = brief.session.post_chat(Request(question, 0), _PROBE_TOKENS)
            as_chat = _completed(response_in(body, "", self.session.name))
            as_ids = _completed(brief._complete(Request("", 0), ids))
            if _letters(as_chat)[:_COMPARED] in _letters(as_ids):
                break
        else:
            raise CotstatesError(
                f"its vocabulary or chat template is another: to a question it begins {as_chat!r}, "
                f"but to our tokens for that {as_ids!r}"
            )
        prompt, opener = rendered[0]
        if not opener and self._is_whole(written := as_ids[: opener_length(as_ids)]):
            opener = written
        require(
            opener or not begins_thinking(as_chat),
            f"it strips the delimiters of the thinking from a completion. {_KEEP_THEM}",
        )
        is_parsed = as_chat.startswith(OPEN) and OPEN not in str(json_of(body))
        return replace(self, opener=opener or self._opener_in_template(prompt), is_parsed=is_parsed)

    def _lost_its_block(self, trace: Trace) -> bool:
        """Where the model closed its thinking at once, a parser leaves no sign of that."""
        is_served = names_one_model(trace.model or "?", self.session.name) and not trace.token_ids
        return self.is_parsed and is_served and not find_thinking(trace.response)

    def _require_counts(self, ours: Sequence[int], theirs: Sequence[int | None]) -> None:
        """The same text must add as many tokens, and only a date may differ around it."""
        pairs = [(own, other) for own, other in zip(ours, theirs, strict=True) if other]
        gaps = {other - own for own, other in pairs}
        slack = _DATE_TOKENS if _DATED.search(self._template) else 0
        slack = _HARMONY_TOKENS if "<|channel|>" in self._template else slack
        require(
            len(gaps) <= 1 and all(abs(gap) <= slack for gap in gaps),
            f"its {'chat template' if len(gaps) == 1 else 'tokenizer'} is another: its prompts for "
            f"two questions have {' and '.join(map(str, theirs))} tokens, and ours "
            f"{' and '.join(map(str, ours))}",
        )

    def _complete(self, request: Request, ids: Sequence[int]) -> Reply:
        reply = self.session.complete(request, ids, self._fields)
        if isinstance(reply, FailedRequest):
            return reply
        ends = [reply.text.index(stop) for stop in self._stops if stop in reply.text]
        return Completion(text=reply.text[: min(ends)], truncated=False) if ends else reply

    def _is_whole(self, opener: str) -> bool:
        """Stripped of its special tokens, gpt-oss's opener is a bare word."""
        return bool(kind_of(opener)) and not opener.strip().isalpha()

    def _opener_in_template(self, prompt: str) -> str:
        """For a model that did not think about the probe."""
        found = (re.search(kind.opener, self._template) for kind in DELIMITERS)
        opener = next((match[0] for match in found if match and self._is_whole(match[0])), "")
        overlap = max(n for n in range(len(opener) + 1) if prompt.endswith(opener[:n]))
        return opener[overlap:]

    @cached_property
    def _template(self) -> str:
        return self.tokenizer.get_chat_template() if self.tokenizer.chat_template else ""

    @cached_property
    def _chat(self) -> Chat:
        """What the server's template is given. It ignores the options that it does not have."""
        model, fields = self.session.model, self.session.settings.extra_body
        given = fields.get("chat_template_kwargs", model.template_options)
        options = {name: fields[name] for name in TEMPLATE_FIELDS if fields.get(name) is not None}
        options |= given if isinstance(given, dict) else {}
        words = set(re.findall(r"\w+", self._template))
        return Chat(model.system_prompt, {k: v for k, v in options.items() if k in words})

    @cached_property
    def _special(self) -> list[str]:
        return [t.content for t in self.tokenizer.added_tokens_decoder.values() if t.special]

    @cached_property
    def _special_closer(self) -> str:
        """The model's closer, if a server would strip it unless told not to."""
        closer = closer_of(self.opener).strip()
        return closer if any(token in closer for token in self._special) else ""

    @cached_property
    def _stops(self) -> list[str]:
        """A checkpoint may list only the end of the text, and not that of the turn."""
        ends = {*ends_of_turn(self._special, ""), self.tokenizer.eos_token}
        return sorted(str(token) for token in ends if token)

    @cached_property
    def _fields(self) -> Mapping[str, Any]:
        dialect = self.session.dialect
        fields = {**dialect.verbatim, "stop": self._stops[:4] or None}  # OpenAI's most
        if dialect.kept_tokens:
            used = [t for t in self._special if t in self._template or TAGS.fullmatch(t)]
            fields[dialect.kept_tokens] = sorted({*used, *self._stops})
        return fields


def _completed(reply: Reply) -> str:
    if isinstance(reply, FailedRequest):
        raise CotstatesError(reply.cause)
    return reply.text


def _letters(text: str) -> str:
    """A reasoning parser changes the tags and the white space."""
    return re.sub(r"\W", "", TAGS.sub("", text))

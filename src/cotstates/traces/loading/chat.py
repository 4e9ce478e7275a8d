"""Chats as one question and one response, from a list of messages or from templated text.

The model that reads a trace applies its own chat template, so the writer's is taken off.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from cotstates.support.notes import Note
from cotstates.traces.loading import coerce, tool_messages
from cotstates.traces.loading.fields import Record
from cotstates.traces.loading.tool_tags import TEMPLATE_TOKEN, awaits_a_result
from cotstates.traces.partial_thinking import THINKING_FIELDS
from cotstates.traces.records import Trace
from cotstates.traces.thinking import find_thinking, opener_after, trailing_opener, with_thinking

_ROLE_NAMES = {
    "human": "user",
    **dict.fromkeys(["gpt", "ai", "model", "bot", "chatbot"], "assistant"),
    **dict.fromkeys(["thinking", "reasoning", "thought"], "thinking"),
}
_MODELS_ROLES = ("assistant", "thinking", *tool_messages.CALL_ROLES)
_CONTENT_FIELDS = ("content", "value", "parts", "text", "prompt")
_THINKING_TYPES = {
    *("reasoning", "thinking", "think", "thought", "reasoning_text", "reasoning_content"),
    *("summary_text", "reasoning.text", "reasoning.summary"),
}
_WORDS_OF_PROSE = 4

# What chat templates put between turns
_OPENS_WITH_A_ROLE = re.compile(r"\s*(?:system|user)\n")
_ANY_TOKEN = re.compile(TEMPLATE_TOKEN)
_END_OF_TURN = re.compile(rf"(?:{TEMPLATE_TOKEN})(?:\s*(?:{TEMPLATE_TOKEN})){{0,3}}\s*\Z")


@dataclass(frozen=True, kw_only=True)
class Conversation:
    """What is kept of a list of messages."""

    question: str
    """The first user message."""
    response: str
    """The assistant turns after it, joined by blank lines, with calls and results in tags."""
    left_out: Counter[str]
    """How many of each other kind of thing there were."""


class _Passage(NamedTuple):
    """A stretch of one message's text."""

    is_thinking: bool
    text: str
    is_result: bool = False


class _Turns(NamedTuple):
    """Regular expressions for what comes before a user's message, and before the model's."""

    user: str
    assistant: str


def _turns_by_role(header: str) -> _Turns:
    return _Turns(header.format("user"), header.format("(?:assistant|model)"))


_TEMPLATES = (
    _turns_by_role(r"<\|im_start\|>{}(?:<\|im_sep\|>)?"),  # ChatML: Qwen, SmolLM, Phi-4
    _turns_by_role(r"<\|(?:start_header_id|header_start)\|>{}<\|(?:end_header_id|header_end)\|>"),
    _turns_by_role(r"(?:<start_of_turn>|<\|turn>){}"),  # Gemma
    _turns_by_role(r"<\|start\|>{}(?:<\|message\|>)?"),  # gpt-oss
    _turns_by_role(r"<\|start_of_role\|>{}<\|end_of_role\|>"),  # Granite
    _turns_by_role(r"<\|im_\w+\|>{}<\|im_middle\|>"),  # Kimi
    _turns_by_role(r"(?i:[<\[][|\uff5c]{}[|\uff5c][>\]])"),  # DeepSeek, Phi-3, GLM, Tulu, EXAONE
    _turns_by_role(r"<seed:bos>{}"),
    _Turns(r"<\|USER_TOKEN\|>", r"<\|CHATBOT_TOKEN\|>"),  # Cohere
    _Turns(r"\[INST\](?:\s*<<SYS>>(?s:.*?)<</SYS>>)?", r"\[/INST\]"),  # Mistral, Llama 2
)
# Decoding without special tokens leaves the roles as lines of their own, as in verl's dumps.
# Llama's come straight after the last turn's text, with a blank line.
_ROLE_WORDS = _Turns(
    r"(?m:^user\n)|(?<=\S)user\n\n",
    r"(?:(?<=\n)|(?<=[.?!]))(?:assistant|model)(?:\n|\Z)|(?<=\S)assistant\n\n",
)
# A base model's prompt, as in R1-Zero's training.
_PLAIN_CHAT = re.compile(r"\s*A conversation between (?:the )?User and (?:the )?Assistant")
_PLAIN_ROLES = _Turns(r"(?<=\s)User: ", r"(?<=[\s.?!])Assistant:")


def read_conversation(value: Any) -> Conversation:
    """Read messages as OpenAI, Anthropic, Gemini, Mistral, Inspect or ShareGPT write them."""
    messages = coerce.to_list(value)
    if not all(isinstance(message, Mapping) for message in messages):
        raise ValueError("is not a list of messages with a role and content")
    first = _after_examples(messages)
    left_out = Counter({"messages of few-shot examples": first})
    question, turns = None, []
    for message in messages[first:]:
        role = _role(message)
        if role == "user" and question is None:
            question = messages_text([message], left_out)
        elif question is not None and (role in _MODELS_ROLES or _result_of(message)):
            turns.append(message)
        elif question is None and role not in ("system", "developer", "assistant"):
            raise ValueError(f"begins with the unknown role {role!r}")
        else:
            left_out["later user messages" if role == "user" else f"{role} messages"] += 1
    if question is None or not question.strip():
        raise ValueError("has no user message with text")
    response = turns_text(turns, left_out)
    return Conversation(question=question, response=response, left_out=+left_out)


def response_of(record: Record) -> Any:
    """The assistant's text if the row is a conversation, and else its response field."""
    conversation = record.get("messages", read_conversation)
    return conversation.response if conversation else record.peek("response")


def has_role(value: Any) -> bool:
    """Whether a value is a chat message."""
    return isinstance(value, Mapping) and isinstance(value.get("role") or value.get("from"), str)


def _last_question(messages: Sequence[Any], left_out: Counter[str]) -> str:
    """What a request asks. Earlier turns are examples, or an earlier exchange."""
    asked = [message for message in messages if _role(message) == "user"]
    if not asked:
        raise ValueError("has no user message with text")
    left_out.update(f"other {_role(m)} messages" for m in messages if m is not asked[-1])
    return messages_text(asked[-1:], left_out)


def assistant_turns(messages: Sequence[Any]) -> list[Any]:
    """The messages that the model wrote, with those that hold its thinking."""
    return [message for message in messages if _role(message) in ("assistant", "thinking")]


def turns_text(messages: Sequence[Any], left_out: Counter[str]) -> str:
    """The model's messages among these, and the results of its calls."""
    passages: list[_Passage] = []
    for message in messages:
        if _role(message) in _MODELS_ROLES:
            passages += _passages(message, left_out)
        elif result := _result_of(message):
            passages.append(_Passage(False, result, is_result=True))
    return _joined(passages, left_out)


def messages_text(messages: Sequence[Any], left_out: Counter[str]) -> str:
    """One speaker's messages, with each stretch of thinking in a block."""
    return _joined([p for message in messages for p in _passages(message, left_out)], left_out)


def _joined(passages: Sequence[_Passage], left_out: Counter[str]) -> str:
    """A result that answers no call is left out: it would pass for the model's text."""
    kept: list[_Passage] = []
    answered = 0  # passages up to the last result
    for passage in passages:
        if passage.is_result:
            turn = "\n\n".join(each.text for each in kept[answered:] if not each.is_thinking)
            if not (awaits_a_result(turn) or 0 < answered == len(kept)):
                left_out["tool messages that answer no call"] += 1
                continue
            answered = len(kept) + 1
        if passage.text:
            kept.append(passage)
    turns, thought = [], ""
    for is_thinking, stretch in groupby(kept, key=lambda passage: passage.is_thinking):
        text = "\n\n".join(passage.text for passage in stretch)
        if not is_thinking:
            turns.append(with_thinking(thought, text))
        thought = text if is_thinking else ""
    return "\n\n".join(filter(None, [*turns, with_thinking(thought, "")]))


def thinking_text(value: Any) -> str:
    """Thinking that may come in chunks, nested in any way; else its summary."""
    value = coerce.from_numpy(value)
    if isinstance(value, list | tuple):
        return "\n\n".join(filter(None, map(thinking_text, value)))
    if not isinstance(value, Mapping):
        return "" if coerce.is_blank(value) or isinstance(value, bool) else coerce.to_text(value)
    readable = () if value.get("redacted") else (*THINKING_FIELDS, "text", "content")
    return next(filter(None, (thinking_text(value.get(n)) for n in (*readable, "summary"))), "")


def extract_user_messages(records: list[Record], left_out: Counter[str]) -> None:
    """Replace a question or prompt that is a list of messages with what the user asks in them."""

    def asked(value: Any) -> str:
        messages = _messages(value) or []
        if coerce.are_parts(messages) and not any(map(has_role, messages)):
            messages = [{"role": "user", "content": messages}]
        return _last_question(messages, left_out)

    for record in records:
        for field in ("question", "prompt"):
            is_used = field == "prompt" or not record.fields.messages
            if is_used and _messages(record.peek(field)):
                record.set(field, record.get(field, asked))


def has_chat_template(trace: Trace) -> bool:
    """Whether the prompt still begins with a token of a chat template."""
    return bool(_ANY_TOKEN.match((trace.prompt or "").lstrip()))


def strip_chat_templates(records: Sequence[Record], notes: list[str]) -> None:
    """Leave the last user message in each question and prompt, and note what opens the thinking."""
    n_rendered = 0
    for record in records:
        is_rendered = False
        for field in ("prompt",) if record.fields.messages else ("question", "prompt"):
            if not isinstance(text := record.peek(field), str):
                continue
            message, start = _last_exchange(text)
            is_rendered |= start is not None
            if start is None and (opener := opener_after(text)):
                message, start = text.removesuffix(opener).rstrip(), opener
            if start is not None and message:
                record.set(field, message)
                record.opener = trailing_opener(start) or record.opener
                record.has_closed_thinking |= bool((t := find_thinking(start)) and t.is_closed)
        n_rendered += is_rendered
    if n_rendered:
        notes.append(
            Note(
                f"{n_rendered} prompts have a chat template, and are read as their last user "
                "message."
            )
        )


def with_openers(records: Sequence[Record], traces: Sequence[Trace]) -> list[Trace]:
    """A response with no tag is all thinking if its prompt opened the block, so it gets the tag."""
    return [
        replace(trace, response=record.opener + trace.response)
        if record.opener
        and trace.response.strip()
        and trace.truncated is not False
        and not trace.agent_calls
        and not trace.partial_thinking
        and not find_thinking(trace.response)
        else trace
        for record, trace in zip(records, traces, strict=True)
    ]


def _role(message: Any) -> str:
    if has_role(message):
        role = str(message.get("role") or message.get("from")).strip().lower()
        return _ROLE_NAMES.get(role, role)
    if isinstance(message, Mapping) and isinstance(kind := message.get("type"), str):
        return _ROLE_NAMES.get(kind, kind)  # LangChain's messages, and the Responses API's items
    raise ValueError("has a message with no role")


def _after_examples(messages: list[Any]) -> int:
    """Inspect marks the assistant turns that were part of the prompt, not written by the model."""
    given = (
        number
        for number, message in enumerate(messages, 1)
        if _role(message) == "assistant" and message.get("source") == "input"
    )
    return max(given, default=0)


def _result_of(message: Mapping[str, Any]) -> str | None:
    """In its tags, if the message is a tool's."""
    role = _role(message)
    if role in tool_messages.RESULT_ROLES or (role == "user" and message.get("tool_call_id")):
        return tool_messages.result_text(message)
    if role != "user":
        return None
    content = _content(message)
    parts = content if isinstance(content, list | tuple) else [content]
    if results := list(filter(tool_messages.is_result, parts)):
        return tool_messages.result_text(results)
    texts = (part.get("text") if isinstance(part, Mapping) else part for part in parts)
    return tool_messages.result_in_user_message("\n".join(t for t in texts if isinstance(t, str)))


def _content(message: Mapping[str, Any]) -> Any:
    contents = (coerce.from_numpy(message.get(name)) for name in _CONTENT_FIELDS)
    return next((content for content in contents if content or content == 0), "")


def _calls(calls: Sequence[Any], left_out: Counter[str]) -> list[_Passage]:
    texts = list(map(tool_messages.call_text, calls))
    if n_unread := texts.count(""):
        left_out["tool calls that name no tool"] += n_unread
    return [_Passage(False, text) for text in texts]


def _passages(message: Mapping[str, Any], left_out: Counter[str]) -> list[_Passage]:
    if _role(message) == "thinking" or message.get("channel") == "analysis":
        return [_Passage(True, thinking_text([message, message.get("value")]))]
    if _role(message) in tool_messages.CALL_ROLES:
        return _calls([_content(message) or message], left_out)
    if not message.keys() & {*_CONTENT_FIELDS, *THINKING_FIELDS, "tool_calls", "function_call"}:
        raise ValueError("has a message with no content")
    passages = list(_parts(_content(message), left_out))
    if not any(passage.is_thinking and passage.text for passage in passages):
        parents = (message, message.get("additional_kwargs") or {})
        fields = (parent.get(name) for parent in parents for name in THINKING_FIELDS)
        thought = next(filter(None, map(thinking_text, fields)), "")
        passages.insert(0, _Passage(True, thought))
    said = [passage.text.rstrip() for passage in passages if not passage.is_thinking]
    if not (said and said[-1].endswith("</tool_call>")):  # or the content has the calls already
        passages += _calls(tool_messages.calls_of(message), left_out)
    for name, value in message.items():
        is_prose = isinstance(value, str) and len(value.split()) >= _WORDS_OF_PROSE
        if is_prose and name not in (*_CONTENT_FIELDS, *THINKING_FIELDS, "tool_calls"):
            left_out[f"{name!r} fields of messages"] += 1
    if any(passage.is_result for passage in passages):  # it thinks again after each result
        return passages
    return sorted(passages, key=lambda passage: not passage.is_thinking)


def _parts(content: Any, left_out: Counter[str]) -> Iterator[_Passage]:
    for part in content if isinstance(content, list | tuple) else [content]:
        if not isinstance(part, Mapping):
            yield _Passage(False, "" if part is None else coerce.to_text(part))
        elif _is_thinking(part):
            yield _Passage(True, thinking_text(part))
        elif tool_messages.is_call(part):
            yield from _calls([part], left_out)
            if part.get("tool_type"):  # Inspect's record of a tool that the provider ran
                result = tool_messages.result_text(part.get("error") or part.get("result"))
                yield _Passage(False, result, is_result=True)
        elif tool_messages.is_result(part):
            yield _Passage(False, tool_messages.result_text(part), is_result=True)
        elif part.get("text") is not None:
            yield _Passage(False, coerce.to_text(part["text"]))
        elif part.get("type") in (None, "message") and (
            inner := part.get("content") or part.get("parts")
        ):
            yield from _parts(coerce.from_numpy(inner), left_out)
        else:
            left_out[f"{part.get('type') or 'other'} parts"] += 1


def _is_thinking(part: Mapping[str, Any]) -> bool:
    if kind := part.get("type"):
        return str(kind) in _THINKING_TYPES
    return any(map(part.get, THINKING_FIELDS))  # Gemini's `thought: true`, and Bedrock's blocks


def _messages(value: Any) -> list[Any] | None:
    value = coerce.from_numpy(value)
    if isinstance(value, list | tuple) and len(value) == 1 and isinstance(value[0], str):
        spelt = coerce.unpack(value[0])  # as lm_eval logs a chat: its JSON, in a list of one
        return spelt if coerce.is_list_of_records(spelt) and has_role(spelt[0]) else None
    return list(value) if coerce.is_list_of_records(value) else None


def _last_exchange(text: str) -> tuple[str, str | None]:
    """The last user message, and how the model's turn begins; None if the text is not rendered."""
    is_plain = bool(_PLAIN_CHAT.match(text))
    has_role_words = is_plain or bool(_OPENS_WITH_A_ROLE.match(text))
    if not has_role_words and not _ANY_TOKEN.search(text):
        return text, None
    for turns in (*_TEMPLATES, *[_PLAIN_ROLES if is_plain else _ROLE_WORDS] * has_role_words):
        *_, asked = None, *re.finditer(turns.user, text)
        if not asked:
            continue
        *_, reply = None, *re.compile(turns.assistant).finditer(text, asked.end())
        start = text[reply.end() :] if reply else ""
        # A question about a template has words of its own on both sides of it.
        is_whole = has_role_words or _ANY_TOKEN.match(text.lstrip())
        if is_whole or (reply and not start.removesuffix(trailing_opener(start)).strip()):
            message = text[asked.end() : reply.start() if reply else None]
            if reply or not has_role_words:
                return _END_OF_TURN.sub("", message).strip(), start
    return text, None

"""What a server's reply amounts to: a whole response, a cut-off one, or none."""

from collections.abc import Mapping
from typing import Any

from cotstates.llm.writer import Completion, Failure
from cotstates.traces.thinking import CLOSE, with_thinking

_FINISHED = {"", "stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "completed"}
_BROKEN_OFF = {"abort", "aborted", "error", "cancelled", "canceled", "insufficient_system_resource"}
"""The server gave up. Any reason in neither set, such as `model_length`, means cut off."""
_THINKING = ("reasoning_content", "reasoning", "thinking")


def completion_of(choice: Mapping[str, Any], start: str) -> Completion | Failure:
    """`choice` is one of a reply's `choices`, and `start` what it was asked to continue."""
    reason = str(choice.get("finish_reason") or "").lower()
    if reason in _BROKEN_OFF or choice.get("error"):
        return Failure(f"the reply ended in {choice.get('error') or reason!r}")
    message = choice.get("message") or {}
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    thoughts = [
        part for part in parts if isinstance(part, Mapping) and part.get("type") in _THINKING
    ]
    text = _text([part for part in parts if part not in thoughts])
    reasoning = _text(thoughts) or next(filter(None, map(_text, map(message.get, _THINKING))), "")
    is_finished = reason in _FINISHED
    if is_finished and content != "" and not (text or reasoning or start):
        return Failure(f"the reply has no content: {message.get('refusal') or content!r}")
    if reasoning.strip() and start:  # it went on with the thinking that it was given
        is_finished &= bool(text.strip())
        text = reasoning + (f"\n{CLOSE}\n\n{text.lstrip()}" if text.strip() else "")
    elif reasoning.strip():
        is_finished &= bool(text.strip())  # it never came to an answer
        text = with_thinking(reasoning, text.lstrip())
    # Some servers repeat the start in their reply, and some do not.
    return Completion(text=start + text.removeprefix(start), truncated=not is_finished)


def _text(part: Any) -> str:
    if isinstance(part, list):
        return "".join(map(_text, part))
    if isinstance(part, Mapping):
        return _text([part.get(key) for key in ("text", "summary", *_THINKING)])
    return part if isinstance(part, str) else ""

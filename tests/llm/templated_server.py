"""A scripted vLLM or llama.cpp, with a chat template, a tokenizer and a reasoning parser.

Its model knows one response. It goes on only from a prompt that spells the start of that response
exactly, after its own template, and babbles after any other.
"""

import json
import re
from datetime import datetime
from functools import cache
from typing import NamedTuple

import transformers
from jinja2 import Environment
from tokenizers import AddedToken

from tests import tiny

STEPS = ["First find the price.", "Then count the boxes.", "We need half.", "Check again."]
THOUGHT, REPLY, CUE = "\n\n".join(STEPS), "The answer is 12.", "The final answer is"
BABBLE = "so so so so so so"
BOS = "<s>"


class Family(NamedTuple):
    """Each template treats a message of the assistant's as the real one does."""

    template: str
    opener: str
    closer: str
    end: str
    special: tuple[str, ...]
    plain: tuple[str, ...] = ("<think>", "</think>")


def _turns(user, assistant):
    return (
        "{% for m in messages %}{% set parts = m.content.split('</think>') %}"
        "{% set thought = parts[0].split('<think>')[-1].strip() if parts[1:] else '' %}"
        f"{{% if m.role == 'assistant' %}}{assistant}{{% else %}}{user}{{% endif %}}{{% endfor %}}"
    )


_CHATML = "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
_PROMPT = "{% if add_generation_prompt %}<|im_start|>assistant\n{% if enable_thinking is false %}"
_CHANNELS = ("<|start|>", "<|end|>", "<|channel|>", "<|message|>", "<|return|>")
FAMILIES = {
    # It tidies a closed block, and puts an empty one before an open block.
    "qwen3": Family(
        _turns(
            _CHATML,
            "<|im_start|>assistant\n<think>\n{{ thought }}\n</think>\n\n"
            "{{ parts[-1].lstrip() }}<|im_end|>\n",
        )
        + _PROMPT
        + "<think>\n\n</think>\n\n{% endif %}{% endif %}",
        *("<think>\n", "\n</think>\n\n", "<|im_end|>", ()),
    ),
    # It writes the BOS, opens the thinking itself, and drops it from a message.
    "r1": Family(
        BOS
        + _turns("<|user|>{{ m.content }}", "<|bot|>{{ parts[-1] }}<|done|>")
        + "{% if add_generation_prompt %}<|bot|><think>\n{% endif %}",
        *("<think>\n", "\n</think>\n\n", "<|done|>", ("<|user|>", "<|bot|>", "<|done|>")),
    ),
    # Its delimiters are special tokens, and a message's content goes to the final channel.
    "gpt-oss": Family(
        "<|start|>system<|message|>It is {{ strftime_now('%Y-%m-%d') }}. Effort: "
        "{{ reasoning_effort | default('medium') }}<|end|>"
        + _turns(
            "<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>",
            "{% if m.thinking %}<|start|>assistant<|channel|>analysis<|message|>{{ m.thinking }}"
            "<|end|>{% endif %}<|start|>assistant<|channel|>final<|message|>{{ m.content }}"
            "<|return|>",
        ).replace(".split('<think>')[-1]", "")
        + "{% if add_generation_prompt %}<|start|>assistant{% endif %}",
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
        *("<|return|>", _CHANNELS, ()),
    ),
    # It writes the day's date, and leaves it to the model to open the thinking.
    "smollm3": Family(
        "<|im_start|>system\nIt is {{ strftime_now('%d %B %Y') }}.\n"
        + _turns(_CHATML, _CHATML)
        + _PROMPT
        + "<think>\n\n</think>\n{% endif %}{% endif %}",
        *("<think>\n", "\n</think>\n\n", "<|im_end|>", ()),
    ),
}


@cache
def tokenizer_of(family):
    tokenizer = tiny.make_tokenizer(family.template)
    tokenizer.add_tokens([AddedToken(t, special=True) for t in (BOS, *family.special)], True)
    tokenizer.add_tokens([AddedToken(t, special=False) for t in family.plain])
    tokenizer.eos_token = family.end
    return tokenizer


def save_tokenizer(family, folder):
    tokenizer_of(family).save_pretrained(folder)
    transformers.LlamaConfig().save_pretrained(folder)
    return str(folder)


@cache
def _compiled(template):
    return Environment().from_string(template)


def render(family, messages, day=datetime(2031, 6, 1), **options):
    options = {"add_generation_prompt": True, "strftime_now": day.strftime} | options
    return _compiled(family.template).render(messages=messages, **options)


def written_after(family, prompt):
    """What the model writes next."""
    turn = "<|bot|>" if "<|bot|>" in prompt else "assistant" + "\n" * bool(family.plain)
    _, is_turn, start = prompt.partition(turn)
    whole = family.opener + THOUGHT + family.closer + REPLY
    if not is_turn or prompt.count(BOS) != family.template.count(BOS):
        return BABBLE
    if whole.startswith(start):
        return whole[len(start) :]
    if start.rstrip("\n") == "<think>\n\n</think>":  # its thinking is turned off
        return REPLY
    thought, is_closed, _ = start.partition(family.closer)
    is_cued = start.removesuffix(" \\boxed").endswith(CUE)
    if is_closed and is_cued and whole.startswith(thought.rstrip()):
        answer = 12 if "half" in thought else 1
        return f" {answer}." if start.endswith(CUE) else f"{{{answer}}}."
    return BABBLE


def serve(server, family, owner="vllm", *, tokenizer=None, parses=True, counts=True):
    """Keeps the prompts as text in `server.prompts`."""
    tokenizer = tokenizer or tokenizer_of(family)
    backend = tokenizer.backend_tokenizer
    special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    server.owner, server.completes, server.prompts = owner, True, []

    def encode(text):
        return backend.encode(text, add_special_tokens=False).ids

    def prompt_of(body):
        if "prompt" in body:
            return encode(BOS + text) if isinstance(text := body["prompt"], str) else text
        options = {name: body[name] for name in ("reasoning_effort",) if name in body}
        options |= body.get("chat_template_kwargs", {})
        if not body.get("continue_final_message"):
            return encode(render(family, body["messages"], **options))
        text = render(family, body["messages"], add_generation_prompt=False, **options)
        return encode(text[: text.rindex(family.end)])

    def message_of(text):
        thought, _, reply = text.removeprefix(family.opener).partition(family.closer)
        if parses and text != REPLY:
            return {"reasoning": thought, "content": reply or None}
        return {"content": text}

    def reply(n):
        body = server.requests[n - 1][1]
        server.prompts.append(prompt := backend.decode(ids := prompt_of(body), False))
        # As from a checkpoint that does not list the end of its turn, unless it is a chat.
        overrun = "" if "messages" in body else f"{family.end} {BABBLE}"
        new = encode(written_after(family, prompt) + overrun)
        text = backend.decode(new[: body["max_tokens"]], False)
        choice = {"finish_reason": "length" if len(new) > body["max_tokens"] else "stop"}
        if "messages" in body:
            choice["message"] = message_of(text)
        else:
            kept = special if body.get("skip_special_tokens") is False else ()
            kept = body.get("preserved_tokens", ()) if owner == "llamacpp" else kept
            if family.end in text and (family.end not in kept or family.end in body["stop"]):
                text, choice = text.partition(family.end)[0], {"finish_reason": "stop"}
            choice["text"] = re.sub(r"<\|\w+\|>|</think>", lambda t: shown(t[0], kept), text)
        usage = {"usage": {"prompt_tokens": len(ids)}} if counts else {}
        return 200, json.dumps({"choices": [choice], **usage}).encode()

    def shown(token, kept):
        return token if token in kept or token not in special else ""

    server.reply = reply
    return reply

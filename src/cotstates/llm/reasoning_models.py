"""Whether a model thinks before it answers, and the sampling that its makers recommend.

Its chat template is the best evidence. Its name is used where there is no template to read, as
for a model on a server.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from jinja2.sandbox import ImmutableSandboxedEnvironment

from cotstates.llm.checkpoints import PINNED, FileLocator, read_chat_template, read_json
from cotstates.llm.settings import (
    PAPER_SAMPLING,
    TEMPLATE_DATE,
    Chat,
    Generation,
    LocalGeneration,
    Model,
    Sampling,
)
from cotstates.traces.thinking import DELIMITERS, OPENERS, TAGS, find_thinking, trailing_opener

THINKING_TOKENS = 32_768
"""The new tokens that DeepSeek and Qwen recommend."""
# From the model cards. The first match counts, and any other model that thinks gets R1's.
_R1 = Sampling(THINKING_TOKENS, 0.6, 0.95)
_RECOMMENDED = {
    r"deepseek.?r1|r1.distill|smollm3": _R1,
    r"qwen3[._][56](?!b)": Sampling(THINKING_TOKENS, 1.0, 0.95, 20),
    r"qwen3|qwq": Sampling(THINKING_TOKENS, 0.6, 0.95, 20),
    r"gpt.?oss": Sampling(THINKING_TOKENS, 1.0, 1.0),
    r"magistral": Sampling(THINKING_TOKENS, 0.7, 0.95),
    r"phi.?4.reasoning": Sampling(THINKING_TOKENS, 0.8, 0.95, 50),
}
_THINKS = re.compile(
    r"deepseek.?r1|r1.distill|qwq|smollm3|gpt.?oss|magistral|(?<!no)(?<!no.)(?<!non.)"
    r"(?:think(?:ing|er)?|reason(?:ing|er))\b"
    r"|qwen3[-:_ ](?:0.6|1.7|4|8|14|30|32|235)b(?!.*instruct)"
)
_SWITCHES = ("enable_thinking", "thinking", "think", "reasoning")
_CLOSERS = "|".join(kind.closer for kind in DELIMITERS)
_ENDS_CLOSED = re.compile(rf"(?:{_CLOSERS})\s*\Z")


class ThinkingProfile(NamedTuple):
    """What is known of a model's thinking before it generates."""

    thinks: bool | None
    """None if only its replies can tell."""
    recommended: Sampling
    """The sampling to use if it thinks."""


def profile_from_name(name: str, chat: Chat) -> ThinkingProfile:
    """Judge by the name, for a model whose files are not at hand."""
    name = name.lower()
    is_known = _THINKS.search(name) and not name.endswith("-base")
    is_off = any(chat.template_options.get(key) is False for key in _SWITCHES)
    if "smollm3" in name and "/think" in (chat.system_prompt or ""):
        is_off = False  # its template puts the system prompt before the switch
    if is_off or _has_no_think(chat):
        return ThinkingProfile(False, _recommended_sampling(name))
    return ThinkingProfile(True if is_known else None, _recommended_sampling(name))


def profile_from_files(name: str, chat: Chat, find: FileLocator) -> ThinkingProfile:
    """Judge by the model's chat template and configs, and by its name where those do not tell."""
    config = read_json(find, "config.json")
    text_config = config.get("text_config") or config
    template = read_chat_template(find) or read_json(find, "chat_template.json").get(
        "chat_template"
    )
    thinks = template_thinks(template, chat) if template else False
    if thinks is None:
        thinks = profile_from_name(name, chat).thinks
    recommended = _recommended_sampling(f"{name.lower()} {config.get('model_type')}")
    recommended = _checkpoint_sampling(read_json(find, "generation_config.json"), recommended)
    context = text_config.get("max_position_embeddings") or THINKING_TOKENS
    return ThinkingProfile(
        thinks, recommended._replace(max_new_tokens=min(THINKING_TOKENS, context))
    )


def template_thinks(template: str, chat: Chat) -> bool | None:
    """Whether a chat template makes the model think.

    None if it has the tags only for past turns, as Qwen3-Instruct's does, or cannot be rendered.
    """
    if (prompt := render_template(template, chat)) is None:
        return None
    if trailing_opener(prompt):
        return True
    if _ENDS_CLOSED.search(prompt) or _has_no_think(chat):
        return False
    for switch in _SWITCHES:
        on, off = (
            render_template(
                template, replace(chat, template_options={**chat.template_options, switch: v})
            )
            for v in (True, False)
        )
        if on != off and prompt in (on, off):
            return prompt == on
    if re.search(OPENERS, prompt.replace(chat.system_prompt or "", "")):
        return True  # its own system prompt asks for thinking
    opens, closes = re.search(OPENERS, template), re.search(_CLOSERS, template)
    if "<|channel|>analysis" in template or (closes and not opens):
        return True  # it takes the thinking out of past turns
    return None if opens else False


def shows_thinking(response: str, given: str) -> bool:
    """Whether a model thought of its own accord, and not because `given` asked for such tags."""
    thinking = find_thinking(response)
    if thinking is None or re.search(OPENERS, given):
        return False
    return bool(TAGS.sub("", response[thinking.start : thinking.end]).strip())


def check_sampling(generation: Generation, model: Model) -> None:
    """Fail early on settings that need a reasoning model, if a packaged model is not one."""
    is_packaged = isinstance(generation, LocalGeneration) and model.name in PINNED
    if is_packaged and not profile_from_name(model.name, model.chat).thinks:
        generation.with_defaults(PAPER_SAMPLING)


def render_template(template: str, chat: Chat = Chat()) -> str | None:
    """The prompt for the question "?"; None if the template fails."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    variables = {
        "messages": chat.messages("?"),
        "add_generation_prompt": True,
        "tools": None,
        "documents": None,
        "bos_token": "",
        "eos_token": "",
        "date_string": TEMPLATE_DATE,
        "strftime_now": lambda _: TEMPLATE_DATE,
    }
    try:
        prompt = environment.from_string(re.sub(r"{%-?\s*(end)?generation\s*-?%}", "", template))
        return prompt.render({**variables, **chat.template_options})
    except Exception:  # a template may raise anything
        return None


def _has_no_think(chat: Chat) -> bool:
    return "/no_think" in (chat.system_prompt or "")


def _recommended_sampling(name: str) -> Sampling:
    return next(
        (recommended for key, recommended in _RECOMMENDED.items() if re.search(key, name)), _R1
    )


def _checkpoint_sampling(config: Mapping[str, Any], recommended: Sampling) -> Sampling:
    """The checkpoint's own settings, if they sample. Many have none, or greedy ones."""
    if (
        config.get("do_sample") is False
        or not config.get("temperature")
        or config.get("top_k") == 1
    ):
        return recommended
    return recommended._replace(
        temperature=float(config["temperature"]),
        top_p=float(config.get("top_p") or recommended.top_p),
        top_k=max(0, int(config.get("top_k", recommended.top_k) or 0)),
    )

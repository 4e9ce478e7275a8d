"""Where a reasoning model's thinking lies in its response, by the delimiters of each family."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple


class Delimiters(NamedTuple):
    """What opens and closes thinking: two regular expressions with no capturing groups."""

    opener: str
    closer: str
    closing: str = ""
    """The closer as a model writes it; empty if it is the opener with a slash."""


def _literal(opener: str, closer: str) -> Delimiters:
    return Delimiters(re.escape(opener), re.escape(closer), closer)


def _element(name: str) -> Delimiters:
    return Delimiters(f"<(?i:{name})>", f"</(?i:{name})>")


THINK = _literal("<think>", "</think>")


# To read the thinking of another family of models, add a line here.
DELIMITERS = (
    THINK,  # DeepSeek, Qwen, GLM, Phi and most others
    _element("thinking"),
    _element("reasoning"),
    _element("thoughts?"),  # EXAONE Deep, Marco-o1
    _element("scratch_?pad|inner_monologue|thought_process|reason"),
    _element("[a-z]{1,12}[:_]think"),  # Seed, LongCat
    Delimiters("<(?:Think|THINK)>", "</(?:Think|THINK)>"),
    _literal("[THINK]", "[/THINK]"),  # Magistral
    _literal("◁think▷", "◁/think▷"),  # Kimi
    _literal("<|START_THINKING|>", "<|END_THINKING|>"),  # Cohere
    _literal("<|begin_of_thought|>", "<|end_of_thought|>"),  # Sky-T1, OpenThinker
    _literal("<|inner_prefix|>", "<|inner_suffix|>"),  # Apertus
    _literal("<|channel>thought", "<channel|>"),  # Gemma 4
    _literal("<unused94>thought", "<unused95>"),  # MedGemma
    _literal("<|im_start|>think", "<|im_start|>answer"),  # s1
    _literal("<start_working_out>", "<end_working_out>"),
    # gpt-oss, and the same decoded without its special tokens
    Delimiters(
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>",
        r"(?:<\|end\|>\s*)?(?:<\|start\|>assistant)?<\|channel\|>final"
        r"(?:[ ]?<\|constrain\|>\w{1,20})?<\|message\|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
    ),
    Delimiters(r"\A(?:assistant)?analysis(?![a-z\s:,.])", "assistantfinal", "assistantfinal"),
)

# Plain words, which other models write too: they count only in a response that begins with them.
PHRASE_DELIMITERS = (
    Delimiters(  # Granite 3.2
        "Here(?: is|'s) my thought process:", "Here(?: is|'s) my response:", "Here is my response:"
    ),
    _literal("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"),  # Apriel
)

# What the same models put around the reply.
REPLY_WRAPPERS = (
    r"<\|(?:begin|end)_of_solution\|>",
    r"<\|(?:START|END)_(?:RESPONSE|TEXT)\|>",
    r"<\|(?:return|end|im_end|eot_id|endoftext|end_of_text|END_OF_TURN_TOKEN)\|>",
    r"</s>|<eos>|<turn\|>|<end_of_turn>|<seed:eos>|<\uff5cend\u2581of\u2581sentence\uff5c>",
    r"\[END FINAL RESPONSE\]",
)

# Any other model's end or padding, in a response that was decoded with its special tokens.
SPECIAL_TOKEN = (
    r"<[|\uff5c](?!(?:begin|end)_of_box)[\w\u2581]{1,40}[|\uff5c]>|\[\|\w{1,20}\|\]"
    r"|<(?:pad|s|bos|EOS|EOT|eot|SPECIAL_\d+|extra_id_\d+)>|\[(?:PAD|EOS|SEP)\]"
)


OPEN, CLOSE = "<think>", "</think>"
"""What we write around thinking that came in a field of its own."""

OPENERS = "|".join(kind.opener for kind in DELIMITERS + PHRASE_DELIMITERS)
_CLOSERS = "|".join(kind.closer for kind in DELIMITERS + PHRASE_DELIMITERS)
# The look-ahead is for speed: it holds the first character of every delimiter.
TAGS = re.compile(rf"(?=[<\[◁aH])(?:{OPENERS}|{_CLOSERS}|{'|'.join(REPLY_WRAPPERS)})")
"""Any delimiter of thinking, or of the reply that follows it. It has no capturing groups."""

_LEADING_OPENER = re.compile(rf"\s*(?:{OPENERS})")
_TRAILING_OPENER = re.compile(rf"(?:{'|'.join(kind.opener for kind in DELIMITERS)})\s*\Z")

# Signs that a text only talks about a tag.
_AFTER_A_WORD = re.compile(r"(?:\w|(?<!Assistant)(?<!assistant)[:,]|[\"'`])[ ]?\Z")
_QUOTES = {"`": "`", '"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}
_NAMED_AS_A_TAG = re.compile(
    r"[ ]?(?:(?:tags?|tokens?|blocks?|sections?|markers?|delimiters?)\b|标签|标记|タグ)"
)
_WORDS_BEFORE = re.compile(r"(?:[\w,][ ]|[(\u3040-\u9fff])\Z")
_WORDS_AFTER = re.compile(r"[ ]{0,2}(?:[,;)\u3002\uff0c]|\.(?!\d))|[ ](?:[a-z]|[\u3040-\u9fff])")
# Between two tags that a sentence names together: "<think> and </think>", "<think>...</think>".
_LINK = re.compile(r"[ ]?(?:and|or|to|/|和|与|\.{3}|…)?[ ]?")
_LOOK_BACK = 2


class Thinking(NamedTuple):
    """The span of the thinking in a response."""

    start: int
    """The offset of the first opening tag, or 0 if that was in the prompt."""
    end: int
    """The offset just past the last closing tag, or the response's length if it is still open."""
    is_closed: bool
    has_opener: bool


class _Tag(NamedTuple):
    """One delimiter in a response."""

    start: int
    end: int
    opens: bool
    in_sentence: bool
    """Whether words run up to it and on from it."""


def with_thinking(reasoning: str, reply: str) -> str:
    """One response from the two fields that servers return. No reply leaves the block open."""
    reasoning = reasoning.strip().removeprefix(OPEN).removesuffix(CLOSE).strip()
    if not reasoning or (reasoning in reply[: thinking_end(reply)]):
        return reply
    return f"{OPEN}\n{reasoning}" + (f"\n{CLOSE}\n\n{reply}" if reply.strip() else "")


def begins_thinking(response: str) -> bool:
    """Whether the response begins with an opening delimiter."""
    return bool(_LEADING_OPENER.match(response))


def opener_length(response: str) -> int:
    """How many characters a leading delimiter and the white space around it take."""
    opener = _LEADING_OPENER.match(response)
    return len(response) - len(response[opener.end() :].lstrip()) if opener else 0


def closed_before(cue: str, response: str, offset: int) -> str:
    """The cue, after whatever closes the thinking at `offset`, which ends in a blank line."""
    closing = closing_at(response, offset)
    return closing + cue.lstrip("\n") if closing else cue


def closing_at(response: str, offset: int) -> str:
    """The text that would close the thinking which is open at `offset`; empty if none is."""
    whole, so_far = find_thinking(response), find_thinking(response[:offset])
    if so_far and not so_far.is_closed:
        opener = TAGS.search(response, so_far.start)
        assert opener, "an open block has an opener"
        kind = next(
            k
            for k in DELIMITERS + PHRASE_DELIMITERS
            if re.match(k.opener, response[opener.start() :])
        )
        return f"\n{kind.closing or opener[0].replace('<', '</', 1)}\n\n"
    if whole and not whole.has_opener and not so_far:  # the prompt opened it
        *_, closer = TAGS.finditer(response, 0, whole.end)
        return f"\n{closer[0]}\n\n"
    return ""


def trailing_opener(prompt: str) -> str:
    """The opening delimiter that a rendered prompt ends in, with the white space after it."""
    opener = _TRAILING_OPENER.search(prompt, max(0, len(prompt) - 200))
    return opener[0] if opener else ""


def opener_after(question: str) -> str:
    """As `trailing_opener`, but not a tag that the question's last sentence is about."""
    opener = trailing_opener(question)
    return "" if _AFTER_A_WORD.search(question.removesuffix(opener)[-20:]) else opener


def ends_while_thinking(response: str) -> bool:
    """Whether the response has a thinking block that is never closed."""
    thinking = find_thinking(response)
    return thinking is not None and not thinking.is_closed


def has_thinking(response: str) -> bool:
    """Whether any text is in it. A model whose thinking is turned off may write an empty block."""
    return bool(TAGS.sub("", response[: thinking_end(response)]).strip())


def thinking_end(response: str) -> int:
    """The offset just past the thinking, or 0 if there is none.

    The opening tag is not needed, because many chat templates put it in the prompt.
    """
    thinking = find_thinking(response)
    return thinking.end if thinking else 0


def find_thinking(response: str) -> Thinking | None:
    """The span of the response's thinking, or None if it has no delimiter.

    One kind of delimiter counts: `<think>` where there is one, else the first to appear.
    """
    # Loading, grading and splitting all ask. Keyed by the text, this would keep it alive.
    found = _remembered(len(response), hash(response))
    if not found:
        found.append(_search(response))
    return found[0]


@lru_cache(maxsize=20_000)
def _remembered(length: int, hashed: int) -> list[Thinking | None]:
    return []


def _search(response: str) -> Thinking | None:
    if not TAGS.search(response):
        return None
    if block := _block(list(_tags(response, THINK)), response):
        return block
    phrases = tuple(kind for kind in PHRASE_DELIMITERS if re.match(rf"\s*{kind.opener}", response))
    found = {kind: list(_tags(response, kind)) for kind in DELIMITERS + phrases}
    blocks = {kind: block for kind, tags in found.items() if (block := _block(tags, response))}
    if not blocks:
        return None
    block = min(blocks.values(), key=lambda block: (block.start, -block.end))
    if not block.is_closed and response.rstrip().endswith("</answer>") and "<answer>" in response:
        # A model that was only asked for such tags may forget to close the first.
        return block._replace(end=response.rfind("<answer>"), is_closed=True)
    return block


def _block(tags: list[_Tag], response: str) -> Thinking | None:
    """A tag within a sentence counts only as the one way to close a block."""
    firm = [tag for tag in tags if not tag.in_sentence]
    if not firm or firm[-1].opens:
        after = firm[-1].end if firm else 0
        firm += [tag for tag in tags if not tag.opens and tag.start >= after][:1]
    if not firm:
        return None
    first, last = firm[0], firm[-1]
    return Thinking(
        start=first.start if first.opens else 0,
        end=len(response) if last.opens else last.end,
        is_closed=not last.opens,
        has_opener=any(tag.opens for tag in firm),
    )


def _tags(response: str, kind: Delimiters) -> Iterator[_Tag]:
    """The delimiters of one kind, less those that the text only talks about."""
    named_until = None
    for match in re.finditer(f"({kind.opener})|{kind.closer}", response):
        start, end = match.span()
        opens = match[1] is not None
        follows_words = bool(_WORDS_BEFORE.search(response, max(0, start - _LOOK_BACK), start))
        in_sentence = follows_words and bool(_WORDS_AFTER.match(response, end))
        is_named = (
            _QUOTES.get(response[start - 1 : start]) == response[end : end + 1]
            or (_NAMED_AS_A_TAG.match(response, end) and (follows_words or response[end] == " "))
            or (opens and follows_words and response[end : end + 1] != "\n")
            or (not opens and named_until and _LINK.fullmatch(response, named_until, start))
        )
        named_until = end if is_named and opens else None
        if not is_named:
            yield _Tag(start, end, opens, in_sentence)

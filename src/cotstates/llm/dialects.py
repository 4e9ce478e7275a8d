"""The fields that a server has beyond OpenAI's, by the name that it gives itself.

A server fills in what a request leaves out: vLLM and SGLang from the checkpoint's own config, and
llama.cpp from that or its defaults. Others, such as OpenAI's, refuse a field that they do not know.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from cotstates.llm.client import Server, json_of
from cotstates.llm.dispatch import attempts, status_of

if TYPE_CHECKING:
    from openai import OpenAI

_BUSY = (None, 408, 429, 502, 503, 504)  # None is no reply at all
_SECONDS = 120


class Dialect(NamedTuple):
    """What to add to a request, so that the server does as a local model would."""

    sampling: Mapping[str, Any] = {}
    """Turns off every sampler and penalty that the request does not set."""
    verbatim: Mapping[str, Any] = {}
    """Keeps the special tokens in a completion's text."""
    kept_tokens: str | None = None
    """The field that lists those tokens, where they must be named."""


_PLAIN = {"min_p": 0.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
_VLLM_SAMPLING = {**_PLAIN, "top_k": -1, "repetition_penalty": 1.0}  # older ones refuse top_k=0
_LLAMA_CPP_SAMPLING = {
    **_PLAIN,
    "top_k": 0,
    "repeat_penalty": 1.0,
    "typical_p": 1.0,
    "top_n_sigma": -1.0,
    "xtc_probability": 0.0,
    "dry_multiplier": 0.0,
    "dynatemp_range": 0.0,
    "mirostat": 0,
    # Its own order puts the temperature last, which makes top_p keep other tokens.
    "samplers": [
        *("penalties", "dry", "top_n_sigma", "temperature"),
        *("top_k", "typ_p", "top_p", "min_p", "xtc"),
    ],
}
DIALECTS = {
    "vllm": Dialect(
        _VLLM_SAMPLING, {"skip_special_tokens": False, "spaces_between_special_tokens": False}
    ),
    "sglang": Dialect(_VLLM_SAMPLING, {"skip_special_tokens": False}),
    "llamacpp": Dialect(_LLAMA_CPP_SAMPLING, kept_tokens="preserved_tokens"),
}
"""By `owned_by` in the server's list of models."""


def dialect_of(client: "OpenAI", server: Server, model: str) -> Dialect:
    """Ask the server what it is. One that does not say gets only OpenAI's fields."""
    listing = json_of(_list_models(client, server))
    cards = listing.get("data") if isinstance(listing, dict) else None
    cards = [card for card in cards if isinstance(card, dict)] if isinstance(cards, list) else []
    own = [card for card in cards if card.get("id") == model]
    owners = {str(card.get("owned_by")) for card in own or cards}
    return DIALECTS.get(owners.pop(), Dialect()) if len(owners) == 1 else Dialect()


def _list_models(client: "OpenAI", server: Server) -> bytes:
    """A busy server is not taken for one without a list, or one cache would mix two samplings."""
    from openai import APIError

    for _ in attempts(server.retries):
        try:
            return client.get(
                "/models", cast_to=bytes, options={"timeout": _SECONDS, "max_retries": 0}
            )
        except APIError as error:
            if status_of(failure := error) not in _BUSY:
                return b""
    raise failure

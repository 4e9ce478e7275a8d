"""Logits from states that are already known, with whatever scaling the model's own head has."""

from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from transformers import PreTrainedModel

from cotstates.errors import require
from cotstates.llm.attention import without_cudnn
from cotstates.llm.layers import hidden_states, layer_index

_checked: WeakSet[PreTrainedModel] = WeakSet()


def logits_of(network: PreTrainedModel, states: Tensor) -> Tensor:
    """(n, d) states of the last layer -> (n, vocabulary)."""
    if network not in _checked:
        _check(network)
        _checked.add(network)
    return _through_head(network, states)


def _through_head(network: PreTrainedModel, states: Tensor) -> Tensor:
    """Run the model on one token, and swap in the states between its body and its head."""

    def swap(_: Any, __: Any, output: Any) -> None:
        output["last_hidden_state"] = states[None]

    token = torch.zeros(1, 1, dtype=torch.long, device=network.device)
    with network.get_decoder().register_forward_hook(swap), without_cudnn():
        logits: Tensor = network(input_ids=token, use_cache=False).logits[0]
    return logits


def _check(network: PreTrainedModel) -> None:
    middle, last = (
        network.config.get_text_config().vocab_size // 2,
        layer_index("last", network.config),
    )
    ids = torch.arange(middle, middle + 8, device=network.device)[None]
    with without_cudnn():
        plain = network(input_ids=ids, use_cache=False).logits[0].float()
    found = _through_head(network, hidden_states(network, ids, [last])[last][0]).float()
    require(
        found.shape == plain.shape and (found - plain).abs().mean() < 0.02 * plain.std(),
        f"The log-probabilities of a {network.config.model_type} model cannot be had from its last "
        "layer. Use another reader, or set risk=false.",
    )

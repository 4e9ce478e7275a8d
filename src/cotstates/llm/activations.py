"""Get at a model's activations (its hidden states): capture them, steer them, unembed them.

Forward hooks let a pass stop at the deepest layer that is wanted.
"""

import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers import PreTrainedConfig, PreTrainedModel

from cotstates.embedding.base import Layer
from cotstates.errors import CotstatesError, require
from cotstates.llm.architectures import max_batched_length
from cotstates.llm.backend import SteeringVector
from cotstates.llm.kernels import without_cudnn

_has_plain_head: WeakKeyDictionary[PreTrainedModel, bool] = WeakKeyDictionary()


def layer_index(layer: Layer, config: PreTrainedConfig) -> int:
    """The index into `hidden_states`: 0 is the embeddings, the last follows the final norm."""
    depth: int = config.get_text_config().num_hidden_layers
    if layer == "last":
        return depth
    if isinstance(layer, float):
        return round(layer * depth)
    require(
        -depth - 1 <= layer <= depth,
        f"embedding.layer={layer} is outside this model's hidden states, 0 to {depth}",
    )
    return layer % (depth + 1)


def hidden_states(
    network: PreTrainedModel, ids: Tensor, layers: Collection[int]
) -> dict[int, Tensor]:
    """(batch, length) ids -> layer -> (batch, length, d). Padding must be on the right."""
    if ids.shape[1] <= max_batched_length(network.config.to_dict(), "extraction"):
        return from_hooks(network, ids, layers)
    return from_model_output(network, ids, layers)


def from_model_output(
    network: PreTrainedModel, ids: Tensor, layers: Collection[int]
) -> dict[int, Tensor]:
    """`hidden_states` from a whole pass with `output_hidden_states`, for any architecture."""
    accepted = inspect.signature(network.forward).parameters
    options = {"logits_to_keep": 1} if "logits_to_keep" in accepted else {}
    with without_cudnn():
        output = network(input_ids=ids, output_hidden_states=True, use_cache=False, **options)
    require(output.get("hidden_states"), f"{network.config.model_type} gives no hidden states")
    return {layer: _one_stream(network, output.hidden_states, layer, ids) for layer in layers}


def from_hooks(
    network: PreTrainedModel, ids: Tensor, layers: Collection[int], **options: Any
) -> dict[int, Tensor]:
    """`hidden_states` with no logits, deeper layer or mask: causal attention hides the padding."""
    with capture_activations(network, layers, stop=True) as found, without_cudnn():
        _body(network)(input_ids=ids, use_cache=False, **options)
    return found


@contextmanager
def capture_activations(
    network: PreTrainedModel, layers: Collection[int], *, stop: bool = False
) -> Iterator[dict[int, Tensor]]:
    """Collect these layers' activations from a pass inside the block; `stop` ends it there."""
    found: dict[int, Tensor] = {}

    def keep(layer: int, activations: Tensor) -> None:
        found[layer] = activations
        if stop and layer == max(layers):
            raise _DeepEnough

    with ExitStack() as hooks, suppress(_DeepEnough):
        for layer in set(layers):
            hooks.enter_context(hook_layer(network, layer, partial(keep, layer)))
        yield found


@contextmanager
def steered(
    network: PreTrainedModel, steering: SteeringVector | None, where: Tensor | None = None
) -> Iterator[None]:
    """Add the steering vector to its layer's activations in each pass inside the block.

    `where` (batch, length) restricts it to some tokens.
    """
    if steering is None:
        yield
        return

    def add(activations: Tensor) -> None:
        vector = torch.as_tensor(steering.vector, device=activations.device)
        activations += vector if where is None else where.to(activations.device)[..., None] * vector

    with hook_layer(network, layer_index(steering.layer, network.config), add):
        yield


def hook_layer(
    network: PreTrainedModel, layer: int, hook: Callable[[Tensor], None]
) -> RemovableHandle:
    """Call `hook` with the layer's (batch, length, d) activations until the handle is removed."""
    depth = network.config.get_text_config().num_hidden_layers
    if layer == depth:
        return _body(network).register_forward_hook(lambda _, __, out: hook(out.last_hidden_state))
    return _blocks(network, depth)[layer].register_forward_pre_hook(
        lambda _, args, kwargs: hook(args[0] if args else kwargs["hidden_states"]), with_kwargs=True
    )


def logits_of(network: PreTrainedModel, activations: Tensor) -> Tensor:
    """(n, d) last-layer activations -> (n, vocabulary), with any scaling that the head has."""
    if network not in _has_plain_head:
        _has_plain_head[network] = _check_head(network)
    if _has_plain_head[network]:
        logits: Tensor = network.get_output_embeddings()(activations[None])[0]
        return logits
    return _through_head(network, activations)


class _DeepEnough(Exception):
    """Ends a forward pass once the last wanted layer has been captured."""


def _one_stream(
    network: PreTrainedModel, activations: tuple[Tensor, ...], layer: int, ids: Tensor
) -> Tensor:
    kind, config = network.config.model_type, network.config.get_text_config()
    is_last = layer == config.num_hidden_layers
    advice = "Choose another model." if is_last else "Use embedding.layer=last."
    require(
        is_last or len(activations) == config.num_hidden_layers + 1,
        f"{kind} reports {len(activations)} hidden states for {config.num_hidden_layers} layers, "
        f"so layer {layer} is ambiguous. {advice}",
    )
    found = activations[-1 if is_last else layer]
    if found.ndim == 4 and is_last:  # several streams, which the model has yet to merge
        found = from_hooks(network, ids, [layer])[layer]
    elif found.ndim == 4 and hasattr(config, "altup_active_idx"):
        found = found[config.altup_active_idx]  # the stream that Gemma 3n's layers work on
    require(
        found.shape[:-1] == ids.shape,
        f"{kind} does not have one vector for each token at layer {layer}. {advice}",
    )
    return found


def _body(network: PreTrainedModel) -> nn.Module:
    """The model without its head."""
    if network.base_model is not network:
        return network.base_model
    return next(part for part in network.children() if isinstance(part, PreTrainedModel))


def _blocks(network: PreTrainedModel, depth: int) -> nn.ModuleList:
    for module in network.get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == depth:
            return module
    raise CotstatesError(f"Cannot find the layers of {type(network).__name__}; use layer=last")


def _through_head(network: PreTrainedModel, activations: Tensor) -> Tensor:
    """Run the model on one token, and swap in the activations between its body and its head."""

    def swap(_: Any, __: Any, output: Any) -> None:
        output["last_hidden_state"] = activations[None]

    token = torch.zeros(1, 1, dtype=torch.long, device=network.device)
    with network.get_decoder().register_forward_hook(swap), without_cudnn():
        logits: Tensor = network(input_ids=token, use_cache=False).logits[0]
    return logits


def _check_head(network: PreTrainedModel) -> bool:
    """Check that `_through_head` gives a plain pass's logits. Is the head one linear layer?"""
    middle = network.config.get_text_config().vocab_size // 2
    last = layer_index("last", network.config)
    ids = torch.arange(middle, middle + 8, device=network.device)[None]
    with without_cudnn():
        plain = network(input_ids=ids, use_cache=False).logits[0].float()
    activations = hidden_states(network, ids, [last])[last][0]
    found = _through_head(network, activations).float()
    require(
        found.shape == plain.shape and (found - plain).abs().mean() < 0.02 * plain.std(),
        f"The log-probabilities of a {network.config.model_type} model cannot be had from its last "
        "layer. Use another reader, or turn off the analysis that needs them.",
    )
    head, large = network.get_output_embeddings(), 16 * activations  # so that a soft cap shows
    if head is None or getattr(head, "in_features", large.shape[1]) != large.shape[1]:
        return False
    whole = _through_head(network, large)
    return torch.equal(head(large[None])[0].to(whole), whole)

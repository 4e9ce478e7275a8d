"""Load a model's tokenizer, config and weights, and refuse a model that is not causal."""

import gc
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    TokenizersBackend,
)
from transformers.quantizers.auto import AutoHfQuantizer
from transformers.utils.hub import cached_file
from transformers.utils.logging import set_tqdm_hook

from cotstates.errors import CotstatesError, require
from cotstates.llm.activations import from_model_output, layer_index
from cotstates.llm.architectures import BATCHED, max_batched_length, why_not_causal
from cotstates.llm.checkpoints import adapter_base, commit_of, loading_errors
from cotstates.llm.devices import device_name, resolve_device, resolve_dtype
from cotstates.llm.kernels import attention_implementation, quantise
from cotstates.llm.settings import Model
from cotstates.support.heartbeat import doing

log = logging.getLogger(__name__)

_loaded: dict[tuple[Model, bool], PreTrainedModel] = {}
_n_loads = count()
_N_SHARED, _N_DIFFERENT = 6, 10  # tokens of the two texts that `require_causal` compares


@lru_cache(maxsize=2)
def load_tokenizer(model: Model) -> TokenizersBackend:
    """The model's fast tokenizer, with its chat template."""
    has_own = any(Path(model.name).glob("tokenizer*.json"))  # an adapter need not
    source = _source(model.name, None) if has_own else _base_source(model)
    config = load_config(model)
    with loading_errors(model.name):
        tokenizer = AutoTokenizer.from_pretrained(
            **source, config=config, mistral_format=False, trust_remote_code=False
        )
        if not tokenizer.chat_template and "text_config" in config.sub_configs:
            tokenizer.chat_template = _processors_template(*source.values())
    if not isinstance(tokenizer, TokenizersBackend):
        raise CotstatesError(f"{model.name} needs a fast tokenizer, to map tokens to steps")
    return tokenizer


@lru_cache(maxsize=2)
def load_config(model: Model) -> PreTrainedConfig:
    """The model's config; for an adapter, that of its base model."""
    source = _base_source(model)
    with loading_errors(model.name):
        config = AutoConfig.from_pretrained(**source, trust_remote_code=False)
    if config.model_type == "gemma3n":  # its vision tower would need timm, and is never used
        if scheme := getattr(config, "quantization_config", None):
            config.text_config.quantization_config = scheme
        config = config.text_config
    return cast(PreTrainedConfig, config)


def load_network(model: Model, *, random_weights: bool = False) -> PreTrainedModel:
    """The causal language model. The last one loaded is kept, and no other, to bound memory."""
    key = replace(model, system_prompt=None, template_options={}), random_weights
    if key not in _loaded:
        if next(_n_loads):  # the first has nothing to free, and a collection takes half a second
            _loaded.clear()
            gc.collect()
            torch.cuda.empty_cache()
        with doing(f"Loading {model.name}"):
            network = (_random if random_weights else _pretrained)(model).eval()
        require_causal(model.name, network)
        if model.int8:
            quantise(network)
        precision = resolve_dtype(model) + " with 8-bit products" * model.int8
        log.info("%s runs on %s, in %s.", model.name, devices_of(network), precision)
        if alone := [t for t in BATCHED if not max_batched_length(network.config.to_dict(), t)]:
            log.info("Its %s is done a trace at a time, which is slower.", " and ".join(alone))
        _loaded[key] = network
    return _loaded[key]


def context_length(config: PreTrainedConfig) -> int | None:
    """The most tokens that the model takes, if its config says."""
    return getattr(config.get_text_config(), "max_position_embeddings", None)


def devices_of(network: PreTrainedModel) -> str:
    """Where its weights are. Those that accelerate keeps off the cards show as `meta`."""
    devices = dict.fromkeys(weights.device for weights in network.parameters())
    return ", ".join("cpu or disk" if d.type == "meta" else device_name(d) for d in devices)


@torch.inference_mode()
def require_causal(name: str, network: PreTrainedModel) -> None:
    """Check that later tokens change no activation. Encoders such as BERT load as causal models."""
    vocabulary = network.config.get_text_config().vocab_size
    # The middle of the vocabulary, where no token is special.
    ids = (
        torch.arange(2 * (_N_SHARED + _N_DIFFERENT)).view(2, -1) % (vocabulary // 4)
        + vocabulary // 2
    )
    ids[1, :_N_SHARED] = ids[0, :_N_SHARED]
    last = layer_index("last", network.config)
    one, other = from_model_output(network, ids.to(network.device), [last])[last][
        :, :_N_SHARED
    ].float()
    change = ((one - other).norm(dim=-1) / one.norm(dim=-1)).median()
    # Two rows of a batch may be rounded differently.
    if change > (1e-4 if network.dtype == torch.float32 else 0.05):
        raise not_causal(name, network.config.model_type, "lets a token see those after it")


def not_causal(name: str, model_type: str, reason: str) -> CotstatesError:
    """The error for a model in which a token can see those after it."""
    return CotstatesError(
        f"{name} ({model_type}) {reason}, so it is no causal language model: a step's state "
        "must not depend on later steps. Choose a decoder, such as model=smollm2_360m."
    )


def _source(name: str, revision: str | None) -> dict[str, Any]:
    revision = None if Path(name).is_dir() else revision
    return {"pretrained_model_name_or_path": name, "revision": revision}


def _base_source(model: Model) -> dict[str, Any]:
    """The model itself or, for an adapter, the one beneath it."""
    if base := adapter_base(model.name):
        return _source(base, None if Path(base).is_dir() else commit_of(base, None))
    return _source(model.name, model.revision)


def _processors_template(name: str, revision: str | None) -> str | None:
    """Some models that also take images keep their template where the tokenizer does not look."""
    file = cached_file(
        name, "chat_template.json", revision=revision, _raise_exceptions_for_missing_entries=False
    )
    return json.loads(Path(file).read_bytes())["chat_template"] if file else None


def _auto_class(model: Model) -> Any:
    """A model that also takes images is given text alone."""
    config = load_config(model)
    if reason := why_not_causal(config.to_dict()):
        raise not_causal(model.name, config.model_type, reason)
    if type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", True):
        raise not_causal(model.name, config.model_type, "is an encoder")
    if type(config) in MODEL_FOR_CAUSAL_LM_MAPPING:
        return AutoModelForCausalLM
    if type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return AutoModelForImageTextToText
    raise not_causal(
        model.name, config.model_type, "has no head in transformers that continues a text"
    )


def _options(model: Model) -> dict[str, Any]:
    dtype = getattr(torch, resolve_dtype(model))
    return {
        "dtype": dtype,
        "attn_implementation": attention_implementation(
            load_config(model), resolve_device(model), dtype
        ),
        "trust_remote_code": False,
    }


def _pretrained(model: Model) -> PreTrainedModel:
    auto, source, device_map = _auto_class(model), _base_source(model), _placement(model)
    if (config := load_config(model)).model_type == "gemma3n_text":
        source["config"] = config
    with (
        loading_errors(model.name),
        _quantisation_explained(model),
        _no_progress_bar_once_downloaded(),
    ):
        network, report = auto.from_pretrained(
            **source,
            **_options(model),
            device_map=device_map,
            output_loading_info=True,
            use_kernels=False,  # on a GPU it would fetch code from the Hub, and fail offline
        )
        missing = set(report["missing_keys"])  # transformers would fill these at random
        if adapter_base(model.name):
            missing |= set(network.load_adapter(model.name).missing_keys)
    require(
        not missing, f"{model.name} lacks {len(missing)} weights, such as {sorted(missing)[:3]}"
    )
    return cast(PreTrainedModel, network)


@contextmanager
def _quantisation_explained(model: Model) -> Iterator[None]:
    config = load_config(model)
    found = (
        getattr(part, "quantization_config", None) for part in (config, config.get_text_config())
    )
    if not (scheme := next(filter(None, found), None)):
        yield
        return
    try:
        # transformers would only warn, and take the packed numbers for weights.
        require(AutoHfQuantizer.supports_quant_method(scheme), "transformers has no such method")
        yield
    except (ImportError, ValueError, RuntimeError) as error:
        raise CotstatesError(
            f"{model.name} is quantised ({scheme.get('quant_method', 'by an unnamed method')}) and "
            "cannot be loaded here. Use the unquantised model or, to write traces, serve this one "
            f"(generation=server). The cause: {error}"
        ) from error


def _placement(model: Model) -> torch.device | str:
    """The model's device or, when it would crowd that card, accelerate's spread over all."""
    device = resolve_device(model)
    if device.type != "cuda" or device.index is not None:
        return device
    with torch.device("meta"):
        outline = _auto_class(model).from_config(load_config(model), **_options(model))
    fits = outline.get_memory_footprint() < 0.8 * torch.cuda.mem_get_info(device)[0]
    return device if fits else "auto"


def _random(model: Model) -> PreTrainedModel:
    """Untrained weights from NumPy, so the same on every device and version of torch."""
    config = load_config(model)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = _auto_class(model).from_config(config, **_options(model))
    rng = np.random.default_rng(0)
    scale = getattr(config.get_text_config(), "initializer_range", 0.02)
    for _, weights in sorted(network.named_parameters()):
        if weights.ndim > 1:
            drawn = scale * rng.standard_normal(weights.shape, dtype=np.float32)
            weights.data.copy_(torch.from_numpy(drawn))
    return cast(PreTrainedModel, network.to(resolve_device(model)))


@contextmanager
def _no_progress_bar_once_downloaded() -> Iterator[None]:
    """Hide the bar for loading weights. Downloads keep theirs, which are the Hub's own."""
    previous = set_tqdm_hook(
        lambda factory, args, options: factory(*args, **{**options, "disable": True})
    )
    try:
        yield
    finally:
        set_tqdm_hook(previous)

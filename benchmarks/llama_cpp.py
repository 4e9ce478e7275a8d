"""Serve SmolLM2 or SmolLM3 with llama.cpp on loopback, with the same weights in Q8_0.

To write only the file: python -m benchmarks.llama_cpp HuggingFaceTB/SmolLM3-3B model.gguf
"""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import Request, urlopen

import gguf
import numpy as np
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from cotstates.llm.checkpoints import PINNED
from cotstates.llm.loading import load_config, load_tokenizer
from cotstates.llm.settings import Model, Sampling

TOKENS_A_SLOT = 768
F32, Q8_0 = gguf.GGMLQuantizationType.F32, gguf.GGMLQuantizationType.Q8_0
KINDS = {
    "llama": (gguf.MODEL_ARCH.LLAMA, "smollm"),
    "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "llama-bpe"),
}
"""A model's type -> llama.cpp's names for its architecture and its pre-tokenizer."""


def write_gguf(config: Any, tokenizer: Any, tensors: Mapping[str, Any], file: Path) -> None:
    """One tensor is converted at a time, so those of a memory-mapped checkpoint take little."""
    architecture, splitter = KINDS[config.model_type]
    writer = gguf.GGUFWriter(file, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    kinds = [gguf.TokenType.NORMAL] * config.vocab_size
    for index, token in tokenizer.added_tokens_decoder.items():
        kinds[index] = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for name, weights in tensors.items():
        kind = F32 if weights.ndim == 1 else Q8_0
        shape = gguf.quant_shape_to_byte_shape(weights.shape, kind)
        target = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor_info(target, shape, np.dtype(np.uint8), prod(shape), kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    head_dim = config.hidden_size // config.num_attention_heads
    for name, parameter in tensors.items():
        weights = parameter.detach()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves
            halves = weights.view(-1, 2, head_dim // 2, config.hidden_size)
            weights = halves.transpose(1, 2).flatten(0, 2)
        values = weights.float().contiguous().numpy()
        writer.write_tensor_data(gguf.quants.quantize(values, F32 if values.ndim == 1 else Q8_0))
    writer.close()


def convert(name: str, file: Path) -> None:
    """Write a packaged model's GGUF file from its checkpoint, without loading the model."""
    model = Model(name=name, revision=PINNED[name])
    folder = snapshot_download(name, revision=model.revision, allow_patterns="model*.safetensors")
    parts = map(load_file, sorted(Path(folder).glob("model*.safetensors")))
    tensors = {key: weights for part in parts for key, weights in part.items()}
    write_gguf(load_config(model), load_tokenizer(model), tensors, file)


@contextmanager
def serving(
    server: Path,
    network: Any,
    tokenizer: Any,
    slots: int,
    flags: Sequence[str] = (),
    tokens_a_slot: int = TOKENS_A_SLOT,
) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    with TemporaryDirectory() as folder:
        model = Path(folder, "model.gguf")
        write_gguf(network.config, tokenizer, dict(network.named_parameters()), model)
        options = {"model": model, "host": "127.0.0.1", "port": port, "parallel": slots}
        options |= {"ctx-size": slots * tokens_a_slot, "threads": torch.get_num_threads()}
        usual = [str(part) for name, value in options.items() for part in (f"--{name}", value)]
        with subprocess.Popen([server, *usual, *flags, "--log-disable"]) as process:
            try:
                while not _answers(address):
                    if process.poll() is not None:
                        raise SystemExit(f"{server} did not start")
                    time.sleep(0.2)
                yield address
            finally:
                process.kill()


def _answers(address: str) -> bool:
    with suppress(OSError), urlopen(f"{address}/health"):
        return True
    return False


def complete(address: str, prompts: list[list[int]], sampling: Sampling) -> int:
    """Answers to all the prompts at once. Returns the useful tokens."""
    limit, temperature, top_p, _ = sampling
    # The usual first cut to the likeliest tokens spares it a sort of the whole vocabulary.
    sampled = {"temperature": temperature, "top_p": top_p, "top_k": 128}
    options = {"samplers": ["top_k", "temperature", "top_p"], **sampled}
    options = options if temperature else {"samplers": ["top_k"], "top_k": 1}

    def ask(prompt: list[int]) -> int:
        body = {"prompt": prompt, "n_predict": limit, **options}
        with urlopen(Request(f"{address}/completion", json.dumps(body).encode())) as response:
            reply = json.load(response)
        return reply["tokens_predicted"] - (reply["stop_type"] == "eos")

    with ThreadPoolExecutor(len(prompts)) as pool:
        return sum(pool.map(ask, prompts))


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))

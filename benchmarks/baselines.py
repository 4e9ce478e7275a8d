"""The plain ways to do the product's work."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, ContinuousBatchingConfig, GenerationConfig

from cotstates.llm.settings import Model, Sampling
from cotstates.llm.tokens import TokenisedTrace


def stock_network(model: Model) -> Any:
    """A pinned model as transformers loads it, with none of the product's choices."""
    revision = None if Path(model.name).is_dir() else model.revision
    return AutoModelForCausalLM.from_pretrained(model.name, revision=revision, dtype=model.dtype)


@torch.inference_mode()
def read_one(network: Any, trace: TokenisedTrace) -> torch.Tensor:
    """The full model on one trace: its response's last-layer states."""
    ids = torch.as_tensor(np.concatenate([trace.prompt, trace.response]), device=network.device)
    output = network(ids[None].long(), output_hidden_states=True)
    return output.hidden_states[-1][0, len(trace.prompt) :]


@torch.inference_mode()
def generate_and_read(
    network: Any, prompts: Sequence[list[int]], sampling: Sampling, stop_ids: list[int]
) -> list[list[int]]:
    """`generate` in batches of 32, then a pass on each batch. Returns the answers."""
    answers = []
    for first in range(0, len(prompts), 32):
        batch = prompts[first : first + 32]
        width = max(map(len, batch))
        ids = torch.tensor([[0] * (width - len(p)) + p for p in batch], device=network.device)
        mask = torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in batch]).to(ids)
        output = network.generate(ids, attention_mask=mask, **_options(sampling, stop_ids))
        is_useful = ~torch.isin(output[:, width:], ids.new_tensor(stop_ids))
        mask = torch.cat([mask, is_useful], 1)
        network(output, attention_mask=mask, output_hidden_states=True, logits_to_keep=1)
        answers += [
            row[own].tolist() for row, own in zip(output[:, width:], is_useful, strict=True)
        ]
    return answers


@torch.inference_mode()
def generate_and_read_long(network: Any, prompts: Sequence[list[int]], limits: list[int]) -> None:
    """One batch of prompts of one length, then a pass a trace, since all would fill the memory."""
    ids = torch.tensor(prompts, device=network.device)
    output = network.generate(ids, max_new_tokens=max(limits), do_sample=False, eos_token_id=None)
    for row, limit in zip(output, limits, strict=True):
        network(row[None, : ids.shape[1] + limit], output_hidden_states=True, logits_to_keep=1)


def generate_continuously(
    network: Any, prompts: Sequence[list[int]], sampling: Sampling, stop_ids: list[int], rows: int
) -> int:
    """transformers' continuous batching, so many rows at a time. Returns the useful tokens."""
    page = 64
    n_pages = rows * ((max(map(len, prompts)) + sampling.max_new_tokens) // page + 1)
    batching = ContinuousBatchingConfig(
        page_size=page, num_blocks=n_pages, max_batch_tokens=256, max_requests_per_batch=rows
    )
    settings = GenerationConfig(**_options(sampling, stop_ids))
    replies = network.generate_batch(list(prompts), settings, batching).values()
    if len(replies) < len(prompts) or any(reply.error for reply in replies):  # it only logs them
        raise SystemExit("generate_batch failed")
    return sum(token not in stop_ids for reply in replies for token in reply.generated_tokens)


def _options(sampling: Sampling, stop_ids: list[int]) -> dict[str, Any]:
    limit, temperature, top_p, top_k = sampling
    sampled = {"temperature": temperature, "top_p": top_p, "top_k": top_k} if temperature else {}
    ends = {"max_new_tokens": limit, "eos_token_id": stop_ids, "pad_token_id": stop_ids[0]}
    return {"do_sample": bool(temperature), **sampled, **ends}


def projection(d: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((d, 128)) / np.sqrt(128)


def numpy_spectra(traces: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """float64, a step at a time."""
    matrix, spectra = projection(traces[0][0].shape[1]), []
    for steps in traces:
        gram = np.zeros((128, 128))
        for step in steps:
            x = step @ matrix
            gram += x.T @ x
            spectra.append(np.linalg.eigvalsh(gram)[::-1])
    return np.array(spectra)


def torch_spectra(traces: Sequence[Sequence[torch.Tensor]]) -> torch.Tensor:
    """float32 on the states' device, a step at a time."""
    first = traces[0][0]
    matrix, spectra = torch.tensor(projection(first.shape[1]), device=first.device).float(), []
    for steps in traces:
        gram = torch.zeros(128, 128, device=first.device)
        for step in steps:
            x = step.float() @ matrix
            gram += x.T @ x
            spectra.append(torch.linalg.eigvalsh(gram).flip(0))
    return torch.stack(spectra).cpu()

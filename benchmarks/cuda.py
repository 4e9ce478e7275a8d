"""Spectra, reading and generation on a GPU, with a random model of Qwen2.5-7B's shape.

Needs only torch, transformers and numpy:  PYTHONPATH=src python -m benchmarks.cuda
"""

from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from transformers import AutoModelForCausalLM, Qwen2Config

from benchmarks import baselines
from benchmarks.blocks import as_blocks, product_spectra, worst_error
from benchmarks.timing import hardware, timed
from cotstates import Pooled, Spectral
from cotstates.embedding.auxiliary import PrefixActivations, TokenScores
from cotstates.llm import decode
from cotstates.llm.activations import layer_index
from cotstates.llm.backend import CapturedActivations
from cotstates.llm.batches import Row, batch_for
from cotstates.llm.decode import Decoder
from cotstates.llm.extraction import extract, extract_captured
from cotstates.llm.kernels import without_cudnn
from cotstates.llm.kv_cache import tokens_that_fit
from cotstates.llm.sampling import Sampler
from cotstates.llm.settings import Sampling
from cotstates.llm.tokens import TokenisedTrace

QWEN_7B = Qwen2Config(
    vocab_size=152064,
    hidden_size=3584,
    intermediate_size=18944,
    num_hidden_layers=28,
    num_attention_heads=28,
    num_key_value_heads=4,
)
NEW_TOKENS = 128
N_LONG = 8


def random_traces(n: int) -> list[TokenisedTrace]:
    """Shaped like GSM8K answers: about 8 steps of 40 tokens, after a prompt of 100."""
    rng = np.random.default_rng(0)
    return [
        TokenisedTrace(
            prompt=rng.integers(1, 150_000, rng.integers(60, 140)),
            response=rng.integers(1, 150_000, sizes.sum()),
            step_sizes=sizes,
        )
        for sizes in (rng.integers(10, 70, rng.integers(4, 13)) for _ in range(n))
    ]


def read_all(network: Any, traces: list[TokenisedTrace]) -> None:
    list(extract(network, traces, [(28, Spectral().extractor())], window=8192))


def reading_and_spectra(network: Any, traces: list[TokenisedTrace]) -> None:
    read_all(network, traces[:64])
    plain, states = timed(lambda: [baselines.read_one(network, t).clone() for t in traces])
    seconds, _ = timed(lambda: read_all(network, traces))
    rate = sum(len(trace.response) for trace in traces) / seconds
    print(f"Reading, spectra included: {rate:,.0f} response tokens/s, {plain / seconds:.2f} times")

    steps = [x.split(trace.step_sizes.tolist()) for x, trace in zip(states, traces, strict=True)]
    blocks = as_blocks(steps)
    baselines.torch_spectra(steps[:5])
    plain, _ = timed(lambda: baselines.torch_spectra(steps))
    seconds, found = timed(lambda: product_spectra(blocks), repeats=7)
    exact = baselines.numpy_spectra([[x.double().cpu().numpy() for x in t] for t in steps[:100]])
    print(
        f"Spectra of {len(found)} steps: {len(found) / seconds:,.0f} steps/s against "
        f"{len(found) / plain:,.0f}, {plain / seconds:.0f} times; "
        f"worst error {worst_error(found[: len(exact)], exact):.1e}"
    )


def reading_for_outcomes(network: Any, n_tokens: int) -> None:
    rng, sizes = np.random.default_rng(0), np.full(n_tokens // 25, 25)
    traces = [
        TokenisedTrace(prompt=ids[:100], response=ids[100:], step_sizes=sizes)
        for ids in rng.integers(1, 150_000, (4, 100 + sizes.sum()))
    ]
    wanted = [TokenScores(), PrefixActivations(), Pooled.for_roles()]
    extractors = [(layer_index(e.layer, network.config), e.extractor()) for e in wanted]
    plain, _ = timed(lambda: [baselines.read_one(network, trace) for trace in traces], repeats=3)
    seconds, _ = timed(lambda: list(extract(network, traces, extractors, window=2 * n_tokens)), 3)
    rate = 4 * n_tokens / seconds
    print(f"Reading long traces for outcomes: {rate:,.0f} tokens/s, {plain / seconds:.2f} times")


def write_and_read(network: Any, prompts: list[list[int]], limits: list[int]) -> None:
    """A random model never ends an answer, so each row is given its length."""
    last = network.config.num_hidden_layers
    rows = [
        Row(ids=np.array(prompt), n_prompt=len(prompt), limit=limit)
        for prompt, limit in zip(prompts, limits, strict=True)
    ]
    sampler, budget = Sampler(Sampling(), network.config.vocab_size), tokens_that_fit(network)
    batch = batch_for(network, [last])
    decoder = Decoder(network, batch, rows, sampler=sampler, stop_ids=(), budget=budget)
    # Greedy text of random weights loops, which would flatter the drafts.
    with patch.object(decode, "spare_tokens", lambda *_: 0):
        while decoder.running or decoder.waiting:
            decoder.step()
    captured = [CapturedActivations(row.ids.tolist(), row.activations) for row in rows]
    traces = [
        TokenisedTrace(
            prompt=row.ids[: row.n_prompt], response=row.written, step_sizes=np.array([row.limit])
        )
        for row in rows
    ]
    list(extract_captured(network, captured, traces, [(last, Spectral().extractor())]))


def generation(
    network: Any, prompts: list[list[int]], limits: list[int], baseline: Callable[[], object]
) -> None:
    rate = sum(limits) / timed(lambda: write_and_read(network, prompts, limits))[0]
    what = f"{len(prompts)} answers of {min(limits):,} to {max(limits):,} tokens"
    print(f"Write and read {what}: {rate:,.0f} tokens/s", end="", flush=True)
    plain = sum(limits) / timed(baseline)[0]
    print(f" against {plain:,.0f}, {rate / plain:.1f} times", flush=True)


def short_answers(network: Any) -> None:
    traces, sampling = random_traces(600), Sampling(NEW_TOKENS)
    reading_and_spectra(network, traces)
    prompts = [trace.prompt.tolist() for trace in traces[:256]]
    baselines.generate_and_read(network, prompts[:32], Sampling(4), [0])
    baseline = partial(baselines.generate_and_read, network, prompts, sampling, [0])
    generation(network, prompts, [NEW_TOKENS] * 256, baseline)


def long_traces(network: Any, longest: int) -> None:
    """Prompts of one length spare `generate` a mask, so that it has its fastest attention."""
    reading_for_outcomes(network, longest)
    prompts = np.random.default_rng(0).integers(1, 150_000, (N_LONG, 100)).tolist()
    limits = np.geomspace(longest / 10, longest, N_LONG).round().astype(int).tolist()
    baselines.generate_and_read_long(network, prompts, [4] * N_LONG)
    baseline = partial(baselines.generate_and_read_long, network, prompts, limits)
    generation(network, prompts, limits, baseline)


def random_network() -> Any:
    torch.manual_seed(0)
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(QWEN_7B, dtype=torch.bfloat16).eval()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--longest", type=int, help="time traces of up to so many tokens instead")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA device.")
    print(hardware())
    network = random_network()
    with without_cudnn():  # the baselines get this too; it is several times faster for them
        write_and_read(network, [[1, 2]], [4])  # the first pass sets the card up
        long_traces(network, arguments.longest) if arguments.longest else short_answers(network)


if __name__ == "__main__":
    main()

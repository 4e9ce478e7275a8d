"""Reading, spectra and the 12-point sweep on a trace file.

python -m benchmarks.reading TRACES.jsonl
"""

import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from benchmarks import baselines
from benchmarks.blocks import as_blocks, product_spectra, worst_error
from benchmarks.timing import hardware, timed
from cotstates import Model, Pooled, Segmentation, Spectral
from cotstates.analyses.risk import Risk
from cotstates.cache.disk import Cache
from cotstates.cache.resolve import pin
from cotstates.cache.steps import read_steps
from cotstates.cache.workspace import Workspace
from cotstates.embedding.reader import FixedReader
from cotstates.llm.loading import load_network, load_tokenizer
from cotstates.llm.tokens import TokenisedTrace, tokenise
from cotstates.traces.loading.trace_format import load_traces

ROUNDS = 4  # the contenders take turns, so that a machine's slow spell falls on all of them


def matrix_product_rate(dtype: torch.dtype) -> float:
    """FLOP/s on one large product."""
    matrix = torch.randn(4096, 4096, dtype=dtype)
    return 2 * 4096**3 / timed(lambda: matrix @ matrix, repeats=7)[0]


def needed_flops(network: Any, traces: Sequence[TokenisedTrace]) -> float:
    """In the layers' matrix products and in causal attention, with no padding."""
    config = network.config
    weights = sum(p.numel() for p in network.base_model.layers.parameters() if p.ndim == 2)
    lengths = np.array([len(trace.prompt) + len(trace.response) for trace in traces], float)
    attention = 2 * config.num_hidden_layers * config.hidden_size * lengths**2
    return float((2 * weights * lengths + attention).sum())


def reading(file: Path, model: Model, workspace: Workspace) -> tuple[float, list[Any]]:
    """Returns the plain loop's seconds, and the token states of each trace's steps."""
    traces, tokenizer, rule = load_traces(file), load_tokenizer(model), Segmentation()
    tokenised = [tokenise(tokenizer, trace, rule.split(trace).edges) for trace in traces]
    stock = baselines.stock_network(model)
    load_network(model)
    baselines.read_one(stock, tokenised[0])
    seconds = {"plain": 0.0, "spectral": 0.0, "pooled": 0.0, "risk": 0.0, "outcomes": 0.0}
    steps = []
    for turn in range(ROUNDS):
        for trace in tokenised[turn::ROUNDS]:
            spent, states = timed(partial(baselines.read_one, stock, trace))
            seconds["plain"] += spent
            steps.append(states.split(trace.step_sizes[trace.step_sizes > 0].tolist()))
        for name, embedding in [("spectral", Spectral()), ("pooled", Pooled())]:
            work = partial(read_steps, traces[turn::ROUNDS], model, rule, embedding, workspace)
            seconds[name] += timed(work)[0]
        with TemporaryDirectory() as empty:
            for_risk = Workspace(cache=Cache(Path(empty)))
            for_risk.upcoming = Risk().embeddings(FixedReader())
            work = partial(read_steps, traces[turn::ROUNDS], model, rule, workspace=for_risk)
            seconds["risk"] += (spent := timed(partial(work, for_risk.upcoming[-1]))[0])
            seconds["outcomes"] += spent + timed(partial(work, FixedReader()))[0]  # the roles too

    n_tokens = sum(len(trace.response) for trace in tokenised)
    print(f"Reading {len(traces)} traces, {n_tokens:,} response tokens:")
    for name, spent in seconds.items():
        print(f"  {name:<9}{spent:7.1f} s {seconds['plain'] / spent:5.2f} times")
    rate, peak = (
        needed_flops(stock, tokenised) / seconds["spectral"],
        matrix_product_rate(stock.dtype),
    )
    print(f"  {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of a large product's {peak / 1e9:.0f}")
    return seconds["plain"], steps


def spectra(steps: Sequence[Sequence[torch.Tensor]]) -> None:
    in_float64 = [[step.double().numpy() for step in trace] for trace in steps]
    blocks = as_blocks(steps)
    plain, exact = timed(lambda: baselines.numpy_spectra(in_float64), repeats=3)
    seconds, found = timed(lambda: product_spectra(blocks), repeats=3)
    print(
        f"Spectra of {len(found)} steps: {seconds:.2f} s against {plain:.2f} s, "
        f"{plain / seconds:.2f} times; worst error {worst_error(found, exact):.1e}"
    )


def sweep(file: Path, model: Model, cache: Cache, plain_seconds: float) -> None:
    command = [sys.executable, "-m", "cotstates", "+experiment=sweep_k", "dataset=traces"]
    command += [f"dataset.path='{file}'", f"model.name={model.name}", f"model.dtype={model.dtype}"]
    command += [f"cache_dir='{cache.folder}'", "cache_only=true"]
    cache.clear(["tsne"])
    for figures in ("true", "false"):
        with TemporaryDirectory() as folder:
            arguments = [*command, f"figures={figures}", "tracking.uri=sqlite:///mlflow.db"]
            run = partial(subprocess.run, arguments, cwd=folder, check=True, capture_output=True)
            seconds, done = timed(run)
        print(
            f"Sweep of 12, figures={figures}: {seconds:.1f} s, {seconds / 12:.1f} s a point, "
            f"{seconds / plain_seconds:.2f} of the plain loop; "
            f"t-SNE ran {done.stderr.count(b't-SNE')} times"
        )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--keep-cache", type=Path, help="a new folder, to reuse the readings")
    parser.add_argument("--no-sweep", action="store_true")
    arguments = parser.parse_args()
    if arguments.keep_cache and arguments.keep_cache.exists():
        parser.error("--keep-cache must be new, or the product would have nothing to read")
    print(hardware())
    with TemporaryDirectory() as scratch:
        workspace = Workspace(cache=Cache((arguments.keep_cache or Path(scratch)).resolve()))
        model = pin(replace(Model(), name=arguments.model, device="cpu"), workspace)
        plain_seconds, steps = reading(arguments.traces, model, workspace)
        spectra(steps)
        if not arguments.no_sweep:
            sweep(arguments.traces.resolve(), model, workspace.cache, plain_seconds)


if __name__ == "__main__":
    main()

"""Generate and read answers, beside `generate`, transformers' continuous batching or llama.cpp.

python -m benchmarks.generation GSM8K.jsonl            64 greedy answers
python -m benchmarks.generation GSM8K.jsonl --uneven   96 sampled ones, of very different lengths
python -m benchmarks.generation HOTPOTQA.json --samples   8 samples of 8 long questions
... --writing-only [--llama-server PATH --llama-flags="..."]
"""

import shlex
from argparse import ArgumentParser
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks import baselines
from benchmarks.timing import hardware, timed
from cotstates import LocalGeneration, Model, TokenCount
from cotstates.cache.disk import Cache
from cotstates.cache.features import PAPER
from cotstates.cache.resolve import pin
from cotstates.cache.responses import traces_of
from cotstates.cache.steps import read_steps
from cotstates.cache.workspace import Workspace
from cotstates.cli.config import compose_dataset
from cotstates.llm.generate import stop_tokens
from cotstates.llm.loading import load_network, load_tokenizer
from cotstates.llm.tokens import encode, render_prompt
from cotstates.traces.loading.datasets import Dataset, load_dataset

PREFILL = "Step 1:"
GREEDY = LocalGeneration(max_new_tokens=384, prefill=PREFILL, repetition_penalty=1.0)
SAMPLED = replace(GREEDY, max_new_tokens=128, temperature=0.7, samples=8)
UNEVEN = replace(GREEDY, max_new_tokens=1024, temperature=0.8, top_p=0.95)


def write_and_read(
    dataset: Dataset, model: Model, generation: LocalGeneration, *, read: bool = True
) -> list[list[int]]:
    """From an empty cache. Returns the answers."""
    spec = PAPER if read else PAPER._replace(embedding=TokenCount())
    with TemporaryDirectory() as scratch:
        workspace = Workspace(cache=Cache(scratch), read_ahead="auto" if read else "none")
        traces = traces_of(dataset, model, generation, workspace, spec)
        read_steps(traces, model, *spec, workspace)
    n_opening = len(encode(load_tokenizer(model), PREFILL))
    return [list(trace.token_ids or ())[n_opening:] for trace in traces]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("questions")
    parser.add_argument("--samples", action="store_true", help="the file is HotpotQA")
    parser.add_argument("--uneven", action="store_true")
    parser.add_argument("--writing-only", action="store_true", help="beside continuous batching")
    parser.add_argument("--rows", type=int, action="append", help="of that; repeat to compare")
    parser.add_argument("--answers", type=int, help="how many, in all")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--llama-server", type=Path, help="llama.cpp's server; needs `gguf` too")
    parser.add_argument("--llama-flags", action="append", help="for that server; repeat to compare")
    arguments = parser.parse_args()
    print(hardware())
    name, generation = ("hotpotqa", SAMPLED) if arguments.samples else ("gsm8k", GREEDY)
    generation, n_answers = (UNEVEN, 96) if arguments.uneven else (generation, 64)
    n_questions = (arguments.answers or n_answers) // generation.samples
    overrides = [f"dataset={name}", f"dataset.limit={n_questions}"]
    dataset = load_dataset(compose_dataset(overrides, [arguments.questions]))
    model = Model(name="HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu", dtype=arguments.dtype)
    model = pin(model, Workspace(cache=Cache()))
    tokenizer, stock = load_tokenizer(model), baselines.stock_network(model)
    stop_ids = sorted(stop_tokens(stock, tokenizer))[::-1]
    prompts = [
        encode(tokenizer, render_prompt(tokenizer, question.prompt)[0]) + encode(tokenizer, PREFILL)
        for question in dataset.questions
        for _ in range(generation.samples)
    ]
    sampling, reads = generation.sampling(), not (arguments.writing_only or arguments.llama_server)
    load_network(model)
    own_seconds, answers = timed(lambda: write_and_read(dataset, model, generation, read=reads))
    lengths = list(map(len, answers))

    def report(name: str, seconds: float, n_tokens: int) -> None:
        rate = n_tokens / seconds
        ratio = sum(lengths) / own_seconds / rate
        line = f"{name:<40}{n_tokens:7} tokens {rate:5.0f}/s; the product is {ratio:.2f} times"
        print(line, flush=True)

    print(f"{model.dtype}; the mean prompt has {sum(map(len, prompts)) / len(prompts):.0f} tokens")
    print("Shortest, median and longest answer:", *np.percentile(lengths, [0, 50, 100]))
    report(f"The product, writing{' and reading' * reads}", own_seconds, sum(lengths))
    torch.manual_seed(0)
    plain = stock, prompts, sampling, stop_ids
    if reads:
        seconds, theirs = timed(lambda: baselines.generate_and_read(*plain))
        report("generate, then a pass", seconds, sum(map(len, theirs)))
        if not sampling.temperature:
            n_same = sum(own == other for own, other in zip(answers, theirs, strict=True))
            print(f"{n_same} of {len(answers)} answers are the same, token for token")
    if arguments.llama_server:
        from benchmarks import llama_cpp

        room = max(map(len, prompts)) + sampling.max_new_tokens + 1
        for flags in arguments.llama_flags or [""]:
            server = arguments.llama_server, stock, tokenizer, 64, shlex.split(flags), room
            with llama_cpp.serving(*server) as address:
                served = timed(partial(llama_cpp.complete, address, prompts, sampling))
            report(f"llama.cpp Q8_0 {flags} ", *served)
    if arguments.writing_only:
        for rows in arguments.rows or [8, 16, 32, 64]:
            batched = timed(partial(baselines.generate_continuously, *plain, rows))
            report(f"generate_batch, {rows} rows at a time", *batched)


if __name__ == "__main__":
    main()

"""Force an answer after every step of 32 traces, beside batched `generate` on each prefix.

python -m benchmarks.forcing TRACES.jsonl [--dtype float32]
"""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

import cotstates as cs
from benchmarks import baselines
from benchmarks.timing import hardware, timed
from cotstates.analyses.forced_answer.forcing import AUTO_CUE, force_answers
from cotstates.analyses.interventions.points import Points
from cotstates.cache.disk import Cache
from cotstates.cache.resolve import pin
from cotstates.cache.steps import read_steps
from cotstates.cache.workspace import Workspace
from cotstates.llm.backend import Request, TracePrefix
from cotstates.llm.generate import model_inputs, stop_tokens, text_after
from cotstates.llm.loading import load_network, load_tokenizer
from cotstates.traces.loading.trace_format import load_traces, with_trace_ids

ANSWER = cs.Answer(cue=AUTO_CUE, max_new_tokens=16)  # the baseline cannot stop at a line's end
BATCH = 32


@torch.inference_mode()
def generate_each(network: Any, prefixes: list[list[int]], stops: list[int]) -> list[list[int]]:
    """In batches of like length, so that little is padding."""
    order, written = sorted(range(len(prefixes)), key=lambda i: len(prefixes[i])), {}
    for first in range(0, len(order), BATCH):
        batch = [prefixes[i] for i in order[first : first + BATCH]]
        width = len(batch[-1])
        output = network.generate(
            torch.tensor([[0] * (width - len(p)) + p for p in batch]),
            attention_mask=torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in batch]),
            max_new_tokens=ANSWER.max_new_tokens,
            do_sample=False,
            eos_token_id=stops,
            pad_token_id=stops[0],
        )
        written |= dict(zip(order[first:], output[:, width:].tolist(), strict=False))
    return [[token for token in written[i] if token not in stops] for i in range(len(prefixes))]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--dtype", default="auto")
    arguments = parser.parse_args()
    traces = with_trace_ids(load_traces(arguments.traces)[:32])
    with TemporaryDirectory() as folder:
        workspace = Workspace(cache=Cache(folder))
        small = cs.Model(name="HuggingFaceTB/SmolLM2-135M-Instruct", dtype=arguments.dtype)
        model = pin(small, workspace)
        corpus = read_steps(traces, model, cs.Segmentation(), cs.TokenCount(), workspace).corpus
        points = Points.of(corpus, {trace.trace_id for trace in traces})
        tokenizer = load_tokenizer(model)
        stops = sorted(stop_tokens(load_network(model), tokenizer))
        ours, forced = timed(
            lambda: force_answers(points, ANSWER, model, cs.LocalGeneration(), workspace, "auto")
        )
    requests = [
        Request(trace.user_message, 0, prefix=TracePrefix(trace, end, ANSWER.cue))
        for trace, end in zip(points.traces, points.offsets, strict=True)
    ]
    prefixes = [start.ids for start in model_inputs(tokenizer, requests, model.chat)]
    stock = baselines.stock_network(model)
    theirs, written = timed(lambda: generate_each(stock, prefixes, stops))
    texts = [text_after(tokenizer, *pair) for pair in zip(prefixes, written, strict=True)]
    n_same = sum(a == b for a, b in zip(texts, forced.texts, strict=True))
    print(f"{hardware()}; {model.dtype}")
    print(f"{len(texts)} forced answers, of which {n_same} are the baseline's to the letter")
    print(f"baseline {theirs:.1f} s, product {ours:.1f} s, ratio {theirs / ours:.2f}")


if __name__ == "__main__":
    main()

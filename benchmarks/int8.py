"""What `model.int8=true` gains in speed, and what it does to the tokens and the token states.

python -m benchmarks.int8 GSM8K.jsonl [--model NAME] [--limit N]
"""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.generation import GREEDY, write_and_read
from benchmarks.timing import hardware, timed
from cotstates import Model
from cotstates.cache.disk import Cache
from cotstates.cache.resolve import pin
from cotstates.cache.workspace import Workspace
from cotstates.cli.config import compose_dataset
from cotstates.llm.kernels import pack_weights
from cotstates.llm.loading import load_network, load_tokenizer
from cotstates.llm.tokens import encode
from cotstates.traces.loading.datasets import load_dataset
from cotstates.traces.loading.file_formats import read_rows

N_TEXTS = 8
SETTINGS = {"float32": ("float32", False), "auto": ("auto", False), "int8": ("auto", True)}


@torch.inference_mode()
def logprobs_and_states(model: Model, texts: list[str]) -> tuple[Tensor, Tensor]:
    ids = (torch.tensor([encode(load_tokenizer(model), text)]) for text in texts)
    outputs = [load_network(model)(row, output_hidden_states=True) for row in ids]
    logprobs = torch.cat([output.logits[0].float().log_softmax(-1) for output in outputs])
    return logprobs, torch.cat([output.hidden_states[-1][0].float() for output in outputs])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--limit", type=int, default=32)
    arguments = parser.parse_args()
    print(hardware())
    overrides = ["dataset=gsm8k", f"dataset.limit={arguments.limit}"]
    dataset = load_dataset(compose_dataset(overrides, [str(arguments.questions)]))
    rows = [row.data for row in read_rows(arguments.questions)][:N_TEXTS]
    texts = [f"{row['question']}\n{row['answer']}" for row in rows]
    exact = None
    for name, (dtype, int8) in SETTINGS.items():
        model = Model(name=arguments.model, device="cpu", dtype=dtype, int8=int8)
        model = pin(model, Workspace(cache=Cache()))
        if name == "auto" and model.dtype == "float32":
            continue
        pack_weights(load_network(model), writing=True)  # as the rounding was, before the clock
        logprobs, states = logprobs_and_states(model, texts)
        exact = exact or (logprobs, states)
        is_same = logprobs.argmax(-1) == exact[0].argmax(-1)
        divergence = (exact[0].exp() * (exact[0] - logprobs)).sum(-1).mean()
        seconds, answers = timed(partial(write_and_read, dataset, model, GREEDY))
        useful = sum(map(len, answers))
        print(
            f"{name} ({model.dtype}): {useful:,} tokens, {useful / seconds:.1f}/s; float32's best "
            f"token at {is_same.float().mean():.1%} of {len(is_same)}, KL {divergence:.4f}; mean "
            f"cosine {torch.cosine_similarity(states, exact[1]).mean():.4f}"
        )


if __name__ == "__main__":
    main()

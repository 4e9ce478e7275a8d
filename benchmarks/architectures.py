"""Compare reading and greedy generation with plain transformers, for every causal architecture.

    python -m benchmarks.architectures [NAME ...] [--all-batched]

Each is a tiny random model, saved and then loaded as a user's would be. The exit status is 1 if
one is wrong or crashes. `--all-batched` shows which could join cotstates/llm/architectures.py.
"""

import argparse
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from benchmarks.tiny_architectures import DEPTH, VARIANTS, VOCABULARY, tiny_network
from cotstates import CotstatesError, Model, Pooled
from cotstates.llm import architectures, decode, generate
from cotstates.llm.activations import layer_index
from cotstates.llm.backend import CapturedActivations, Request
from cotstates.llm.extraction import extract
from cotstates.llm.loading import load_config, load_network
from cotstates.llm.sampling import Choice, Sampler
from cotstates.llm.settings import Generation
from cotstates.llm.tokens import encode, render_prompt
from tests import tiny

WITH_IMAGES = [
    "llava",
    "mistral3",
    "mistral4",
    "qwen2_5_vl",
    "qwen2_vl",
    "qwen3_vl",
    "qwen3_vl_moe",
]
TRACES = tiny.token_traces(4, seed=3, longest_step=14)
SPANS = (0, 1), (1, 23), (1, 7), (3, 16)  # the second and third share a prefix
REQUESTS = [Request(" ".join(tiny.WORDS[slice(*span)]), seed=i) for i, span in enumerate(SPANS)]
STOPS = list(range(1, 24))  # many, so that rows end at different times
NEW_TOKENS = 12
TOLERANCE = 2e-3
LAYERS = {"last layer": -1, "middle layer": DEPTH // 2}
CAPTURED = (DEPTH // 2, DEPTH)
MATCHES = "matches"


def check(name: str) -> dict[str, str]:
    """Part -> `matches`, or what happened."""
    try:
        original = tiny_network(name)
        original.generation_config = transformers.GenerationConfig(eos_token_id=STOPS)
        states = _plain_states(original)
    except Exception as error:
        return {"model": f"not built: {_brief(error)}"}
    with TemporaryDirectory() as folder:
        model = Model(name=str(Path(folder, "tiny")), device="cpu", dtype="float32")
        original.save_pretrained(model.name)
        if (loading := _outcome(lambda: load_network(model) is not None)) != MATCHES:
            return {"model": loading}
        network, config = load_network(model), load_config(model)
    found = {
        part: _outcome(lambda n=layer: _reads_alike(network, layer_index(n, config), states, n))
        for part, layer in LAYERS.items()
    }
    return found | {"generation": _outcome(lambda: _generates_alike(network, original))}


def _outcome(is_alike: Callable[[], bool]) -> str:
    try:
        return MATCHES if is_alike() else "WRONG"
    except CotstatesError as error:
        return f"refused: {_brief(error)}"
    except Exception as error:
        return f"CRASHES: {_brief(error)}"


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


@torch.inference_mode()
def _plain_states(network: Any) -> list[tuple[Tensor, ...]]:
    found = []
    for trace in TRACES:
        ids = torch.tensor([[*trace.prompt, *trace.response]])
        *states, last = network(
            input_ids=ids, output_hidden_states=True, use_cache=False
        ).hidden_states
        if last.ndim == 4:  # several streams, before the final norm merges them
            last = network.base_model(ids, use_cache=False).last_hidden_state
        found.append((*states, last))
    return found


def _reads_alike(network: Any, index: int, states: list[tuple[Tensor, ...]], layer: int) -> bool:
    batches = extract(network, TRACES, [(index, Pooled().extractor())], window=128)
    found = {row: measured for batch in batches for row, (measured,) in batch.items()}
    for row, trace in enumerate(TRACES):
        plain = states[row][layer].flatten(end_dim=-3)[0, len(trace.prompt) :]
        means = torch.stack([step.mean(0) for step in plain.split(trace.step_sizes.tolist())])
        if not _is_close(torch.from_numpy(found[row][:, : means.shape[1]]), means):
            return False
    return True


def _plain_generation(network: Any, request: Request) -> tuple[list[int], Tensor]:
    tokenizer = tiny.tokenizer()
    ids = torch.tensor([encode(tokenizer, render_prompt(tokenizer, request.prompt)[0])])
    output = network.generate(
        input_ids=ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
        suppress_tokens=list(range(len(tokenizer), VOCABULARY)),
        output_logits=True,
        return_dict_in_generate=True,
    )
    written = output.sequences[0, ids.shape[1] :].tolist()
    return [token for token in written if token not in STOPS], torch.cat(output.logits)


def _generates_alike(network: Any, original: Any) -> bool:
    """The logits must agree too, since a small fault seldom changes the likeliest token."""
    seen, choose = defaultdict(dict), Sampler.choose

    def recording(sampler: Sampler, logits: Tensor, choices: list[Choice]) -> list[int]:
        for choice, values in zip(choices, logits, strict=True):
            seen[choice.seed][choice.n_written] = values.clone()  # after a wrong draft, again
        return choose(sampler, logits, choices)

    settings = Generation(max_new_tokens=NEW_TOKENS)
    in_parts = patch.object(decode, "forward_budget", lambda device: 64)
    with patch.object(Sampler, "choose", recording), in_parts:
        batches = generate.generate(network, tiny.tokenizer(), REQUESTS, settings, layers=CAPTURED)
        found = {row: done for batch in batches for row, done in batch.items()}
    expected = (_plain_generation(original, request) for request in REQUESTS)
    return all(
        list(found[row].token_ids) == ids
        and _is_close(torch.stack([seen[row][n] for n in range(len(logits))]), logits)
        and _captured_alike(found[row].captured, original)
        for row, (ids, logits) in enumerate(expected)
    )


@torch.inference_mode()
def _captured_alike(captured: CapturedActivations | None, network: Any) -> bool:
    """Where none are captured, the trace is read afterwards."""
    if captured is None:
        return True
    output = network(
        input_ids=torch.tensor([captured.ids]), output_hidden_states=True, use_cache=False
    )
    return all(_is_close(captured.activations[n], output.hidden_states[n][0]) for n in CAPTURED)


def _is_close(found: Tensor, expected: Tensor) -> bool:
    limit = TOLERANCE * float(expected.std())
    return found.shape == expected.shape and np.allclose(found, expected, rtol=0, atol=limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--all-batched", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    names = arguments.names or [*MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, *WITH_IMAGES, *VARIANTS]
    everything = dict.fromkeys(architectures.BATCHED, frozenset(transformers.CONFIG_MAPPING.keys()))
    kinds = defaultdict(list)
    with patch.dict(architectures.BATCHED, everything) if arguments.all_batched else nullcontext():
        for name in names:
            faults = {part: found for part, found in check(name).items() if found != MATCHES}
            print(f"{name}: {faults or MATCHES}", flush=True)
            kind = "; ".join(f"{part} {found.partition(':')[0]}" for part, found in faults.items())
            kinds[kind or MATCHES].append(name)
    print(f"\ntransformers {transformers.__version__}")
    for kind, found in kinds.items():
        print(f"{kind} ({len(found)}): {' '.join(found)}")
    sys.exit(any("WRONG" in kind or "CRASHES" in kind for kind in kinds))


if __name__ == "__main__":
    main()

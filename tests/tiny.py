"""Tiny random models, which need only torch and transformers."""

from functools import cache

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from cotstates.llm.tokens import TokenisedTrace

ARCHITECTURES = ["llama", "qwen2", "gemma", "gemma2"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
WORDS = (  # noqa: SIM905
    "add the boxes then count each apple so total is left check again answer first find "
    "price hours we need multiply by half of them gives"
).split()


def make_tokenizer(template=TEMPLATE):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=400,
        special_tokens=["<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([f"Step 1: {' '.join(WORDS)}.\n\nuser assistant"], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|im_end|>", chat_template=template
    )


tokenizer = cache(make_tokenizer)


def make_network(architecture="llama", seed=0, **changes):
    options = {
        "vocab_size": len(tokenizer()),
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 1024,
        "initializer_range": 0.3,  # large enough that the output depends on the context
        "tie_word_embeddings": False,
        "bos_token_id": None,
        "eos_token_id": 1,
        "pad_token_id": 1,
    }
    if architecture == "gemma2":
        options |= {"sliding_window": 12, "attn_logit_softcapping": 2.0}
    config = transformers.AutoConfig.for_model(architecture, **options | changes)
    torch.manual_seed(seed)
    return transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="eager" if architecture == "gemma2" else None
    ).eval()


def save_model(folder, architecture="llama", seed=0, **changes):
    make_network(architecture, seed, **changes).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def token_traces(n=7, seed=0, longest_step=20):
    rng = np.random.default_rng(seed)
    traces = []
    for _ in range(n):
        sizes = rng.integers(1, longest_step, rng.integers(1, 7))
        prompt = np.concatenate([np.arange(5, 12), rng.integers(2, 300, rng.integers(1, 9))])
        response = rng.integers(2, 300, sizes.sum())
        traces.append(TokenisedTrace(prompt=prompt, response=response, step_sizes=sizes))
    return traces


def text_traces(n=24, seed=0):
    """Rows in the trace format, with marked steps of random words."""
    rng = np.random.default_rng(seed)

    def step(number):
        return f"Step {number}: {' '.join(rng.choice(WORDS, rng.integers(3, 12)))}."

    return [
        {
            "id": f"q{i}",
            "question": f"Question {i}: {' '.join(rng.choice(WORDS, 5))}?",
            "response": "\n\n".join(step(number) for number in range(1, rng.integers(4, 8))),
            "correct": bool(i % 2),
        }
        for i in range(n)
    ]


def plain_spectra(steps, dim=128, seed=0, cumulative=True):
    """The definition, as a float64 loop over one trace's steps."""
    d = steps[0].shape[1]
    rng = np.random.default_rng(seed)
    projection = np.eye(d) if dim is None else rng.standard_normal((d, dim)) / np.sqrt(dim)
    gram, spectra = 0, []
    for step in steps:
        x = torch.as_tensor(step).double().cpu().numpy() @ projection
        gram = gram * cumulative + x.T @ x
        spectra.append(np.linalg.eigvalsh(gram)[::-1].clip(min=0))
    return np.array(spectra)


def assert_spectra_match(found, expected, tolerance=1e-5):
    assert found.shape == expected.shape
    assert (np.abs(found - expected) / expected[:, :1]).max() < tolerance

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from benchmarks.tiny_architectures import tiny_network
from cotstates import CotstatesError, Model, generate
from cotstates.llm.loading import load_network, load_tokenizer
from tests import tiny


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_a_loaded_model_computes_what_was_saved(device, architecture, tmp_path):
    folder = tiny.save_model(tmp_path, architecture)
    network = load_network(Model(name=str(folder), device=device, dtype="float32"))
    ids = torch.arange(2, 40)[None]
    expected = tiny.make_network(architecture)(ids).logits
    torch.testing.assert_close(network(ids.to(device)).logits.cpu(), expected, atol=1e-3, rtol=0)


def test_no_kernel_is_fetched_from_the_hub(device, tmp_path):
    network = load_network(Model(name=str(tiny.save_model(tmp_path)), device=device))
    assert not network.use_kernels


def test_random_weights_are_repeatable_and_not_the_checkpoints(device, tiny_model):
    def weights(device, random_weights):
        model = Model(name=str(tiny_model), device=device, dtype="float32")
        network = load_network(model, random_weights=random_weights)
        return network.get_input_embeddings().weight.cpu()

    first = weights(device, True)
    assert not torch.allclose(first, weights(device, False))
    assert torch.equal(first, weights("cpu", True))


def test_missing_weights_are_refused_not_filled_at_random(tiny_model, tmp_path):
    file = shutil.copytree(tiny_model, tmp_path / "model") / "model.safetensors"
    save_file({k: v for k, v in load_file(file).items() if "layers.1.mlp" not in k}, file)
    with pytest.raises(CotstatesError, match="lacks 3 weights"):
        load_network(Model(name=str(file.parent)))


def test_a_folder_with_no_model_is_explained(tmp_path):
    with pytest.raises(CotstatesError, match="Cannot load the model"):
        load_tokenizer(Model(name=str(tmp_path)))


def test_a_device_that_is_not_there_is_explained(tiny_model):
    with pytest.raises(CotstatesError, match="no such device"):
        load_network(Model(name=str(tiny_model), device="cuda:99"))


@pytest.mark.parametrize(
    ("scheme", "cause"),
    [
        ({"quant_method": "unheard_of"}, r"quantised \(unheard_of\).*no such method"),
        ({"bits": 4, "group_size": 64}, "quantised.*unnamed method"),
        ({"quant_method": "aqlm"}, r"quantised \(aqlm\).*install"),
    ],
)
def test_a_quantised_checkpoint_that_cannot_load_is_named(tmp_path, scheme, cause):
    file = tiny.save_model(tmp_path) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"quantization_config": scheme}))
    with pytest.raises(CotstatesError, match=cause):
        load_network(Model(name=str(tmp_path)))


def test_gguf_is_explained(tmp_path):
    (tmp_path / "model.Q4.gguf").write_bytes(b"GGUF")
    for name in (tmp_path, tmp_path / "model.Q4.gguf"):
        with pytest.raises(CotstatesError, match="GGUF"):
            generate(["add"], model=str(name), cache_dir=tmp_path / "cache")


def test_gemma_3n_loads_without_its_vision_tower(tmp_path):
    text = tiny_network("gemma3n_text")
    transformers.Gemma3nConfig(text_config=text.config.to_dict()).save_pretrained(tmp_path)
    weights = {f"model.language_model.{k}": v for k, v in text.model.state_dict().items()}
    save_file(
        weights | {"model.vision_tower.weight": torch.ones(1)}, tmp_path / "model.safetensors"
    )
    network, ids = (
        load_network(Model(name=str(tmp_path), device="cpu", dtype="float32")),
        torch.arange(2, 40)[None],
    )
    torch.testing.assert_close(network(ids).logits, text(ids).logits, atol=1e-3, rtol=0)


def test_the_template_of_a_processor_is_used(tmp_path):
    tiny_network("mistral3").config.save_pretrained(tmp_path)
    tiny.make_tokenizer(None).save_pretrained(tmp_path)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": tiny.TEMPLATE}))
    assert load_tokenizer(Model(name=str(tmp_path))).chat_template == tiny.TEMPLATE


@pytest.mark.parametrize("architecture", ["t5", "bart", "distilbert", "roberta"])
def test_a_model_that_is_no_decoder_is_refused_by_name(tmp_path, architecture):
    transformers.AutoConfig.for_model(architecture).save_pretrained(tmp_path)
    with pytest.raises(CotstatesError, match=rf"\({architecture}\).*no causal language model"):
        load_network(Model(name=str(tmp_path)))

import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from cotstates import CotstatesError, Model
from cotstates.llm.loading import load_network, load_tokenizer
from tests import tiny


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_a_loaded_model_computes_what_was_saved(device, architecture, tmp_path):
    folder = tiny.save_model(tmp_path, architecture)
    network = load_network(Model(name=str(folder), device=device, dtype="float32"))
    ids = torch.arange(2, 40)[None]
    expected = tiny.make_network(architecture)(ids).logits
    torch.testing.assert_close(network(ids.to(device)).logits.cpu(), expected, atol=1e-3, rtol=0)


def test_random_weights_are_repeatable_and_not_the_checkpoints(device, tiny_model):
    def weights(device, random_weights):
        model = Model(name=str(tiny_model), device=device, dtype="float32")
        return load_network(model, random_weights=random_weights).lm_head.weight.cpu()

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

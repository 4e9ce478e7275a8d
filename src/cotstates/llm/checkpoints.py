"""Which weights a model's name stands for, and the small files that come with them.

A Hub model is identified by its commit, and a folder by a hash of its files. Configs and chat
templates are read here as plain files, so that a run from the cache needs no transformers.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from cotstates.errors import CotstatesError, require

PINNED = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
    "HuggingFaceTB/SmolLM3-3B": "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
    "Qwen/Qwen2.5-7B-Instruct": "a09a35458c702b33eeacc393d103063234e8bc28",
    "Qwen/Qwen3-0.6B": "c1899de289a04d12100db370d81485cdf75e47ca",
    "Qwen/Qwen3-1.7B": "70d244cc86ccca08cf5af4e1e306ecf908b1ad5e",
    "Qwen/Qwen3-4B": "1cfa9a7208912126459214e8b04321603b3df60c",
    "Qwen/Qwen3-8B": "b968826d9c46dd6066d109eabc6255188de91218",
    "deepseek-ai/DeepSeek-R1-Distill-Qwen-7B": "916b56a44061fd5cd7d6a8fb632557ed4f724f60",
    "google/gemma-2-2b-it": "299a8560bedf22ed1c72a8a11e7dce4a7f9f51f8",
    "google/gemma-2b-it": "96988410cbdaeb8d5093d1ebdc5a8fb563e02bad",
    "meta-llama/Llama-3.2-3B-Instruct": "0cb88a4f764b7a12671c53f0838cd831a0843b95",
}
"""Kept here and not in the YAML files, so that a pin never outlives a change of `model.name`."""
_MODEL_FILES = {".bin", ".jinja", ".json", ".model", ".safetensors", ".txt"}
ADAPTER_CONFIG = "adapter_config.json"
FileLocator = Callable[[str], Path | None]
"""A file's name -> the file, if the model has it."""


def known_commit(name: str, revision: str | None) -> str | None:
    """The commit, where no question to the Hub is needed."""
    revision = revision or PINNED.get(name, "main")
    return revision if re.fullmatch(r"[0-9a-f]{40}", revision) else None


def commit_of(name: str, revision: str | None) -> str:
    """The commit of a Hub model; the Hub is asked only if need be."""
    return known_commit(name, revision) or hub_commit(name, revision)


@cache
def hub_commit(name: str, revision: str | None) -> str:
    """The commit of a tag or branch; offline, the one last downloaded."""
    from huggingface_hub import hf_hub_download

    with loading_errors(name):
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name


def model_files(folder: Path) -> list[Path]:
    """The weights, configs and tokenizer files in a model's folder."""
    return sorted(f for f in folder.iterdir() if f.suffix in _MODEL_FILES and f.is_file())


def fingerprint(folder: Path) -> str:
    """A hash of every byte that defines the model in a folder."""
    whole = hashlib.sha256()
    for file in model_files(folder):
        with file.open("rb") as stream:
            whole.update(file.name.encode() + hashlib.file_digest(stream, "sha256").digest())
    return f"sha256:{whole.hexdigest()[:40]}"


def is_fingerprint(revision: str | None) -> bool:
    """Whether a revision is a folder's `fingerprint`, and not a commit."""
    return str(revision).startswith("sha256:")


@contextmanager
def loading_errors(name: str) -> Iterator[None]:
    """Turn the Hub's and transformers' many loading errors into one that names the model."""
    try:
        yield
    except CotstatesError:
        raise
    except (OSError, ValueError, ImportError, RuntimeError) as error:
        raise CotstatesError(
            f"Cannot load the model {name!r}. {_loading_advice(name)}The cause: {error}"
        ) from error


def adapter_base(name: str) -> str | None:
    """The folder or Hub id of the model beneath a LoRA adapter; None for a whole model."""
    folder = Path(name)
    if not (folder / ADAPTER_CONFIG).is_file() or _has_own_weights(folder):
        return None
    with loading_errors(name):
        base = json.loads((folder / ADAPTER_CONFIG).read_bytes()).get("base_model_name_or_path")
    advice = f"Set base_model_name_or_path in {folder / ADAPTER_CONFIG} to its folder or Hub id."
    require(base, f"The adapter in {name} names no base model. {advice}")
    # A relative path is from where the adapter was trained, which is usually above it.
    for above in (Path(), *folder.resolve().parents):
        if ((found := above / Path(base).expanduser()) / "config.json").is_file():
            require(found.resolve() != folder.resolve(), f"{name} is its own base model. {advice}")
            return str(found.resolve())
    require(
        not base.startswith((".", "/", "~")),
        f"The adapter in {name} needs the base model {base}, which is not there. {advice}",
    )
    return str(base)


def file_locator(name: str, revision: str | None, *, offline: bool) -> FileLocator | None:
    """A way to find a model's files, in its folder or on the Hub; None if they are out of reach."""
    folder = Path(name)
    if folder.is_absolute():
        if not folder.is_dir():
            return None
        return lambda file: folder / file if (folder / file).is_file() else None

    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    def find(file: str) -> Path | None:
        try:
            return Path(hf_hub_download(name, file, revision=revision, local_files_only=offline))
        except EntryNotFoundError:
            return None

    return find if find("config.json") and find("tokenizer_config.json") else None


def read_json(find: FileLocator, name: str) -> dict[str, Any]:
    """One of a model's JSON files; empty if it has no such file."""
    return dict(json.loads(file.read_bytes())) if (file := find(name)) else {}


def read_chat_template(find: FileLocator) -> str | None:
    """The chat template that the model's tokenizer would use, if it has one."""
    if jinja := find("chat_template.jinja"):
        return jinja.read_text("utf-8")
    template: str | None = None
    if isinstance(given := read_json(find, "tokenizer_config.json").get("chat_template"), list):
        template = {named["name"]: named["template"] for named in given}.get("default")
    elif given:
        template = str(given)
    return template


def last_part(model_name: str) -> str:
    """A model's name without its owner or its parent folders."""
    return model_name.replace("\\", "/").rstrip("/").rpartition("/")[2]


def names_one_model(one: str, other: str) -> bool:
    """`Qwen2.5` and `hf/Qwen/Qwen2.5` may both be `Qwen/Qwen2.5`; `me/Qwen2.5` is another."""
    if Path(one).is_absolute() != Path(other).is_absolute():  # a download keeps only the name
        one, other = last_part(one), last_part(other)
    a, b = ("/" + name.replace("\\", "/").strip("/").casefold() for name in (one, other))
    return a.endswith(b) or b.endswith(a)


def _loading_advice(name: str) -> str:
    path = Path(name)
    if "gguf" in path.name.lower() or any(path.glob("*.gguf")):
        return "GGUF files are not read: use the original model, or generation=server. "
    if (path / "config.json").is_file() or (path / ADAPTER_CONFIG).is_file():
        return ""
    return (
        "Check that it is a model's folder or a Hub id; a gated model needs `hf auth login`, and "
        "an adapter must first be downloaded to a folder. "
    )


def _has_own_weights(folder: Path) -> bool:
    return any(
        file.name.startswith(("model", "pytorch_model")) and file.suffix in (".safetensors", ".bin")
        for file in model_files(folder)
    )

"""The presets of conf/, for the Python API. It reads the very files that the command does."""

import pkgutil
from importlib.resources import files
from typing import Any

import yaml

from cotstates.errors import require_choice
from cotstates.llm.settings import Model
from cotstates.traces.segmentation.split import Segmentation

_CONF = files("cotstates.conf")
_WITHOUT_TARGET = {"model": Model, "segmentation": Segmentation}
_OVERRIDE = "override /"


def preset_names(group: str) -> list[str]:
    names = (file.name for file in (_CONF / group).iterdir() if file.name.endswith(".yaml"))
    return sorted({name.removesuffix(".yaml") for name in names} - {"base"})


def preset(group: str, name: str) -> Any:
    """The settings that `group=name` gives on the command line."""
    require_choice(group, name, preset_names(group))
    keys = _keys(group, name)
    kind = _WITHOUT_TARGET.get(group) or pkgutil.resolve_name(keys.pop("_target_"))
    return kind(**keys)


def _read(group: str, name: str) -> dict[str, Any]:
    return dict(yaml.safe_load((_CONF / group / f"{name}.yaml").read_bytes()))


def _keys(group: str, name: str) -> dict[str, Any]:
    own, inherited = _read(group, name), dict[str, Any]()
    for parent in own.pop("defaults", ()):
        inherited |= {} if parent == "_self_" else _keys(group, parent)
    return inherited | own


def _experiments() -> dict[str, dict[str, Any]]:
    """Those that are not sweeps."""
    found = {}
    for name in preset_names("experiment"):
        if "hydra" not in (config := _read("experiment", name)):
            chosen = {
                key.removeprefix(_OVERRIDE): option
                for choice in config.pop("defaults")
                for key, option in choice.items()
            }
            found[name] = {group: preset(group, option) for group, option in chosen.items()}
            found[name] |= config
    return found


EXPERIMENTS = _experiments()

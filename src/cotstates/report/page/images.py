"""The figures, inlined in the page."""

import io
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass

from PIL import Image

LONGEST_SIDE = 2000  # pixels


@dataclass(frozen=True)
class Images:
    sources: dict[str, str]
    too_large: list[str]
    widths: dict[str, int]
    """In pixels as drawn, also where a smaller copy stands in."""


def inline_images(files: Mapping[str, bytes], room: int) -> Images:
    pngs = {name.removesuffix(".png"): png for name, png in files.items() if name.endswith(".png")}
    return inline_pngs(pngs, room)


def inline_pngs(pngs: Mapping[str, bytes], room: int) -> Images:
    """As they are if all fit in `room` bytes; else made smaller, and as many as fit."""
    sources = {name: _data_uri(png) for name, png in pngs.items()}
    if sum(map(len, sources.values())) > room:
        sources = {name: _data_uri(_smaller(png)) for name, png in pngs.items()}
    images = Images({}, [], {name: Image.open(io.BytesIO(png)).width for name, png in pngs.items()})
    for name, source in sources.items():
        if len(source) > room:
            images.too_large.append(name)
        else:
            images.sources[name] = source
            room -= len(source)
    return images


def _data_uri(png: bytes) -> str:
    return "data:image/png;base64," + b64encode(png).decode()


def _smaller(png: bytes) -> bytes:
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.thumbnail((LONGEST_SIDE, 2 * LONGEST_SIDE))
    buffer = io.BytesIO()
    image.quantize(method=Image.Quantize.MAXCOVERAGE).save(buffer, "png")
    return buffer.getvalue()

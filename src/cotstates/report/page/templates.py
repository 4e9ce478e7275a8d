"""Filling a page's templates: Jinja with every value escaped, and figures as inline images."""

import io
import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup
from PIL import Image

from cotstates.display.declarations import Section
from cotstates.display.formats import (
    counted,
    interval,
    number,
    p_value,
    percent,
    probability,
    probability_interval,
)
from cotstates.display.naming import text_of
from cotstates.display.palette import ink_on, state_colour
from cotstates.display.text import one_line
from cotstates.report.page.markdown import opening, rendered
from cotstates.stats.estimate import Estimate

LONGEST_SIDE = 2000  # pixels


def render(template: str, **values: object) -> str:
    """A template of `assets/`, by its file name."""
    return encodable(_environment().get_template(template).render(**values))


def render_section(section: Section, **values: object) -> Markup:
    """An analysis's part of the report, which the page then takes as it is."""
    return Markup(_compiled(section.template).render(**values, **section.values))


def encodable(text: str) -> str:
    """A generation cut off inside an emoji can leave half a surrogate pair."""
    return text.encode(errors="replace").decode()


def with_code(sentence: str) -> Markup:
    """What stands between backticks is set as code."""
    parts = re.split("`([^`]+)`", sentence)
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if at % 2 else part for at, part in enumerate(parts))


@dataclass(frozen=True)
class Images:
    """Figures by name: as data URIs, or as too large for the page."""

    sources: dict[str, str]
    too_large: list[str]
    widths: dict[str, int]
    """In pixels as drawn, also where a smaller copy stands in."""


def inline_images(files: Mapping[str, bytes], room: int) -> Images:
    """`inline_pngs` for the PNGs among a run's figure files."""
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


@cache
def _compiled(source: str) -> Template:
    return _environment().from_string(source)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("cotstates.report.page", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    numbers = (counted, interval, number, p_value, percent, probability, probability_interval)
    others = (ink_on, one_line, opening, rendered, state_colour, text_of, with_code)
    environment.filters |= {function.__name__: function for function in (*numbers, *others)}
    environment.filters["estimate"] = Estimate.read
    return environment


def _data_uri(png: bytes) -> str:
    return "data:image/png;base64," + b64encode(png).decode()


def _smaller(png: bytes) -> bytes:
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.thumbnail((LONGEST_SIDE, 2 * LONGEST_SIDE))
    buffer = io.BytesIO()
    image.quantize(method=Image.Quantize.MAXCOVERAGE).save(buffer, "png")
    return buffer.getvalue()

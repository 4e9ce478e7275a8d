"""Jinja, with every value escaped."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from cotstates.report import formats
from cotstates.report.naming import PREDICTORS, text_of
from cotstates.report.page.budget import encodable, excerpt
from cotstates.report.palette import ink_on, state_colour
from cotstates.report.text import one_line


def render(template: str, **values: object) -> str:
    return encodable(_environment().get_template(template).render(**values))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("cotstates.report.page", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (
        formats.counted,
        formats.interval,
        formats.number,
        formats.p_value,
        formats.percent,
        formats.probability,
        excerpt,
        ink_on,
        one_line,
        state_colour,
        text_of,
    )
    environment.filters |= {function.__name__: function for function in filters}
    environment.globals["PREDICTORS"] = PREDICTORS
    return environment

"""comparison.html: one file, with no script, that reads in a narrow frame."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cotstates.analyses.sweeps import SweepFigure
from cotstates.display.table import Table, ems
from cotstates.report.page.templates import inline_pngs, render

ROOMS, GAP = {"wide": math.inf, "narrow": 40}, 0.9
"""In ems. A table is split only for a frame as narrow as MLflow's 490 pixels on a laptop."""
IMAGE_BYTES = 12_000_000
_LEADING_TABLES = ("effects", "claims")
"""Of those without a figure."""


class DrawnFigure(NamedTuple):
    """One file of a figure, whose caption is not drawn in it."""

    png: bytes
    caption: str


def comparison_page(
    *,
    tables: Mapping[str, Table],
    figures: Sequence[tuple[SweepFigure, Mapping[str, DrawnFigure]]],
    reports: Sequence[tuple[str, str]],
    **texts: str | Sequence[str],
) -> str:
    """The ablation, the tables that a figure illustrates, the other tables, and then the figures.

    Each of `figures` has its files by their stems. The last are left out of too large a page.
    `reports` has a name and a URL for each run.
    """
    illustrated = [figure.table for figure, _ in figures if figure.table]
    in_order = dict.fromkeys(["ablation", *illustrated, *_LEADING_TABLES, *tables])
    drawn = {stem: each for _, files in figures for stem, each in files.items()}
    return render(
        "comparison.html",
        tables={name: _laid_out(tables[name]) for name in in_order if name in tables},
        figures=[(figure, list(files)) for figure, files in figures if files],
        images=inline_pngs({stem: each.png for stem, each in drawn.items()}, IMAGE_BYTES),
        captions={stem: each.caption for stem, each in drawn.items()},
        reports=reports,
        **texts,
    )


def _laid_out(table: Table) -> dict[str, Any]:
    rows = table.rows()
    splits = {name: table.columns(room, GAP, ems).parts for name, room in ROOMS.items()}
    if splits["wide"] == splits["narrow"]:
        splits = {"": splits["wide"]}
    parts = [
        {
            "layout": layout,
            "heads": [(rows[0][column], table.is_text(column)) for column in part],
            "rows": [
                (at in table.highlighted, [(row[column], table.is_text(column)) for column in part])
                for at, row in enumerate(rows[1:])
                if table.has_values(row, part)
            ],
        }
        for layout, columns in splits.items()
        for part in columns
    ]
    return {"title": table.title, "caption": table.caption, "terms": table.glossary, "parts": parts}

"""comparison.html: one file, with no script, that reads in a narrow frame."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cotstates.analyses.sweeps import SweepFigure
from cotstates.display.table import Table, ems
from cotstates.report.page.templates import inline_pngs, render

ROOM, GAP = 40, 0.9  # ems; between MLflow's side panels, a laptop has 490 pixels for the page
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
    **texts: str | Sequence[str],
) -> str:
    """The ablation, the tables that a figure illustrates, the other tables, and then the figures.

    Each of `figures` has its files by their stems. The last are left out of too large a page.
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
        **texts,
    )


def _laid_out(table: Table) -> dict[str, Any]:
    rows = table.rows()
    parts = [
        [[(row[column], table.is_text(column)) for column in part] for row in rows]
        for part in table.columns(ROOM, GAP, ems).parts
    ]
    return {
        "title": table.title,
        "caption": f"{table.caption} {table.glossary}",
        "highlighted": table.highlighted,
        "parts": parts,
    }

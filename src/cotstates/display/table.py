"""One table: its numbers, and its text fitted to a terminal, a page or Markdown."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd
import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from cotstates.display.text import Width, markdown_text, one_line, wrap

GAP = 2  # spaces between columns in a terminal
_TEXT_SHARE = 0.45
"""Of the width, what words may take when the numbers need several parts anyway."""


@dataclass(frozen=True, kw_only=True)
class Columns:
    """A table fitted to a width: its words wrap, and what is left over goes in further parts."""

    widths: list[float]
    parts: list[list[int]]
    """The columns of each part. Every part starts with the keys."""


@dataclass(frozen=True, kw_only=True)
class Table:
    title: str
    caption: str
    values: pd.DataFrame
    """At full precision, one number a cell."""
    shown: pd.DataFrame
    """Text for people."""
    n_keys: int
    """The leading columns that say what a row is."""
    caveats: Sequence[str] = ()
    """Added to the caption in files, which travel without the comparison's notes."""
    glossary: str = ""
    """What its columns mean. The terminal leaves that out."""
    controls: Collection[str] = ()
    """Columns that stay beside the one before."""
    texts: Collection[str] = ()
    """Columns of words, besides the keys."""
    numbers: Collection[str] = ()
    """Key columns that hold numbers, which never wrap."""
    highlighted: Collection[int] = ()
    """The rows that stand out on a page."""
    headings: Mapping[str, str] = field(default_factory=dict)
    """The words to write for a column whose name is a metric's or a parameter's."""

    @property
    def full_caption(self) -> str:
        return " ".join(filter(None, [self.caption, self.glossary, *self.caveats]))

    def rows(self) -> list[list[str]]:
        """The headings, then the body."""
        headings = [self.headings.get(name, name) for name in self.shown.columns]
        rows = [headings, *self.shown.to_numpy().tolist()]
        return [[one_line(cell) for cell in row] for row in rows]

    def is_text(self, column: int) -> bool:
        name = self.shown.columns[column]
        return name in self.texts or (column < self.n_keys and name not in self.numbers)

    def has_values(self, row: Sequence[str], part: Sequence[int]) -> bool:
        """Whether a row has more than its keys in one part of a split table."""
        values = [row[column] for column in part if column >= self.n_keys]
        return any(values) or not values

    def columns(self, room: float, gap: float, width: Width) -> Columns:
        """A table wider than `room` goes in several parts, so that no number is cropped."""
        blocks: list[list[int]] = []
        for column, name in list(enumerate(self.shown.columns))[self.n_keys :]:
            if not (blocks and name in self.controls):
                blocks.append([])
            blocks[-1].append(column)
        return fit_columns(
            self.rows(),
            keys=range(self.n_keys),
            blocks=blocks,
            texts=set(filter(self.is_text, range(self.shown.shape[1]))),
            room=room,
            gap=gap,
            width=width,
        )

    def markdown(self) -> str:
        header, *body = ("| " + " | ".join(map(markdown_text, row)) + " |\n" for row in self.rows())
        sides = (
            ":--|" if self.is_text(column) else "--:|" for column in range(self.shown.shape[1])
        )
        return f"{header}|{''.join(sides)}\n{''.join(body)}\n{markdown_text(self.full_caption)}\n"

    def print(self, console: Console) -> None:
        console.print(Text(f"\n{self.title}", "bold"))
        columns = self.columns(console.width + GAP, GAP, cell_len)
        for part in columns.parts:
            header, *body = (
                [Text("\n".join(lines_of(row[c], columns.widths[c], cell_len))) for c in part]
                for row in self.rows()
                if self.has_values(row, part)
            )
            table = rich.table.Table(
                box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
            )
            for column, heading in zip(part, header, strict=True):
                if self.is_text(column):
                    table.add_column(heading, overflow="fold")
                else:
                    table.add_column(heading, justify="right", no_wrap=True)
            for row in body:
                table.add_row(*row)
            console.print(table, "")
        console.print(Text(one_line(self.caption), "dim"))


def fit_columns(
    rows: Sequence[Sequence[str]],
    *,
    keys: Sequence[int],
    blocks: Sequence[Sequence[int]],
    texts: Collection[int],
    room: float,
    gap: float,
    width: Width,
) -> Columns:
    """The first row is the headings. A block's columns stay together; only `texts` may wrap."""
    widths = []
    for heading, *cells in zip(*rows, strict=True):
        longest_word = max(map(width, heading.replace("_", "_ ").split()), default=0)
        three_lines = width(heading) / (2.4 if len(heading) > 8 else 1)
        widths.append(max(min(max(longest_word, three_lines), room / 4), *map(width, cells)))
    used = [*keys, *(column for block in blocks for column in block)]
    wordy = [column for column in used if column in texts]
    numbers = sum(widths[column] for column in used if column not in texts)
    spare = max(room - numbers - gap * len(used), _TEXT_SHARE * room)
    for done, column in enumerate(sorted(wordy, key=widths.__getitem__)):
        widths[column] = min(widths[column], spare / (len(wordy) - done))
        spare -= widths[column]

    parts: list[list[int]] = [[]]
    for block in blocks:
        needed = sum(widths[column] + gap for column in (*keys, *parts[-1], *block))
        if parts[-1] and needed > room + 1e-6:
            parts.append([])
        parts[-1] += block
    return Columns(widths=widths, parts=[[*keys, *part] for part in parts])


def lines_of(cell: str, room: float, width: Width) -> list[str]:
    return wrap(cell, room + 1e-6, width)


def ems(text: str) -> float:
    """No less than the text's width in Computer Modern, and about that in a browser's type."""
    return sum(map(_em, text))


def _em(letter: str) -> float:
    for letters, em in {"il.,:;!'[]": 0.28, " fjtr()_": 0.4, "mw%±−-": 0.84, "MW…→": 1.2}.items():
        if letter in letters:
            return em
    if letter.isdecimal() or letter in "–†‡":
        return 0.5
    if ord(letter) > 0xFF:
        return 6.5  # LaTeX gets its code point
    return 0.56 if letter.isascii() and letter.islower() else 0.92 if letter > "~" else 0.84

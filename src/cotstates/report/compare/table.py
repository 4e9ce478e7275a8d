"""One table, as CSV, Markdown, LaTeX and terminal text."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from string import Template

import pandas as pd
import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from cotstates.report.text import latex_text, markdown_text, one_line

GAP = 2  # spaces between columns in a terminal

_LATEX = Template(r"""\begin{table*}
% Best with booktabs and graphicx; these stand in for them otherwise.
\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}
\providecommand{\bottomrule}{\hline}\providecommand{\resizebox}[3]{#3}
\centering
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%
\begin{tabular}{$alignment}
\toprule
$header
\midrule
$body
\bottomrule
\end{tabular}}
\caption{$caption}
\end{table*}
""")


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
    files_only: Collection[str] = ()
    """Key columns too wordy for a terminal."""
    controls: Collection[str] = ()
    """Columns that stay beside the one before."""

    def markdown(self) -> str:
        header, *body = (
            "| " + " | ".join(map(markdown_text, row)) + " |\n" for row in self._rows()
        )
        rule = "|" + ":--|" * self.n_keys + "--:|" * self._n_numbers + "\n"
        return f"{header}{rule}{''.join(body)}\n{markdown_text(self._full_caption)}\n"

    def latex(self) -> str:
        header, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in self._rows())
        return _LATEX.substitute(
            alignment="l" * self.n_keys + "r" * self._n_numbers,
            header=header,
            body="\n".join(body),
            caption=latex_text(f"{self.title}. {self._full_caption}"),
        )

    def print(self, console: Console) -> None:
        """A table too wide for the terminal goes in several parts, so no number is cropped."""
        console.print(Text(f"\n{self.title}", "bold"))
        header, *body = self._rows()
        header = [name if len(name) < 8 else name.replace("_", "\n") for name in header]
        for part in self._parts([header, *body], console.width):
            table = rich.table.Table(
                box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
            )
            for column in part:
                if column < self.n_keys:
                    table.add_column(Text(header[column]), overflow="fold")
                else:
                    table.add_column(Text(header[column]), justify="right", no_wrap=True)
            for row in body:
                table.add_row(*(Text(row[column]) for column in part))
            console.print(table, "")
        console.print(Text(one_line(self.caption), "dim"))

    def _parts(self, rows: list[list[str]], width: int) -> list[list[int]]:
        widths = [
            GAP + max(cell_len(line) for cell in column for line in cell.split("\n"))
            for column in zip(*rows, strict=True)
        ]
        keys = [key for key in range(self.n_keys) if self.shown.columns[key] not in self.files_only]
        room = max(width + GAP - sum(widths[key] for key in keys), width * 0.4)
        parts: list[list[int]] = [[]]
        for block in self._blocks():
            if parts[-1] and sum(widths[column] for column in parts[-1] + block) > room:
                parts.append([])
            parts[-1] += block
        return [keys + part for part in parts]

    def _blocks(self) -> list[list[int]]:
        blocks: list[list[int]] = []
        for column, name in list(enumerate(self.shown.columns))[self.n_keys :]:
            if not (blocks and name in self.controls):
                blocks.append([])
            blocks[-1].append(column)
        return blocks

    def _rows(self) -> list[list[str]]:
        rows = [list(self.shown.columns), *self.shown.to_numpy().tolist()]
        return [[one_line(cell) for cell in row] for row in rows]

    @property
    def _full_caption(self) -> str:
        return " ".join([self.caption, *self.caveats])

    @property
    def _n_numbers(self) -> int:
        return self.shown.shape[1] - self.n_keys

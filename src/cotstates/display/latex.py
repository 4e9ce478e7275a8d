"""Tables and figures as LaTeX floats, each within a page of 6.5 by 9 inches."""

import re
from collections.abc import Iterator
from string import Template

from cotstates.display.table import Table, ems, lines_of
from cotstates.display.text import latex_text

ROOM = 6.5 * 72.27 / 8.5  # ems: an 8 pt Computer Modern is as wide as 8.5 pt of its usual size
GAP = 1.0
MOST_LINES = 48
LONGEST_CAPTION = 2000
"""In characters. LaTeX first sets a caption on one line, and stops if that is over 16,384 pt."""

_MINUS = re.compile(r"(?<![\w-])-(?=\d)")

Cell = list[str]

_FLOAT = Template(r"""\begin{table*}
% Best with booktabs and graphicx; these stand in for them otherwise.
\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}
\providecommand{\bottomrule}{\hline}\providecommand{\resizebox}[3]{#3}
\centering\fontsize{8}{10}\selectfont\setlength{\tabcolsep}{4pt}
% It fits 6.5 inches, and shrinks only in a narrower text.
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%
$tabular}
\caption{$caption}$label$notes
\end{table*}
""")
_TABULAR = Template(r"""\begin{tabular}{$alignment}
\toprule
$header
\midrule
$body
\bottomrule
\end{tabular}""")

_FIGURE = Template(r"""\begin{figure*}
% It needs graphicx, and takes the PDF where there is one.
\centering\sbox0{\includegraphics{figures/$name}}%
\resizebox{\ifdim\wd0>\linewidth\linewidth\else\wd0\fi}{!}{\usebox0}
\caption{$caption}\label{fig:$name}
\end{figure*}
""")


def latex_figure(name: str, caption: str) -> str:
    """The float of the file `figures/<name>`, in which no caption is drawn."""
    return _FIGURE.substitute(name=name, caption=latex_text(caption))


def latex_table(name: str, table: Table) -> str:
    """`\\ref{tab:<name>}` gives the number of its first float."""
    columns, floats = table.columns(ROOM, GAP, ems), list[str]()
    caption, notes = table.full_caption, ""
    if len(caption) > LONGEST_CAPTION:
        rest = latex_text(caption.removeprefix(table.caption))
        caption, notes = table.caption, rf"\raggedright {rest}\par"
    first = {"caption": latex_text(f"{table.title}. {caption}"), "notes": notes}
    first["label"] = rf"\label{{tab:{name}}}"
    later = {"caption": latex_text(f"{table.title}, continued."), "notes": "", "label": ""}
    for part in columns.parts:
        sides = ["l" if table.is_text(column) else "r" for column in part]
        header, *body = (
            [lines_of(row[column], columns.widths[column], ems) for column in part]
            for row in table.rows()
        )
        for rows in _pages(body):
            tabular = _TABULAR.substitute(
                alignment="".join(sides),
                header=_row(header, sides, "b"),
                body="\n".join(_row(row, sides, "t") for row in rows),
            )
            floats.append(_FLOAT.substitute(later if floats else first, tabular=tabular))
    # LaTeX holds only so many floats back.
    return "".join(text + "\\clearpage\n" * (at % 8 == 7) for at, text in enumerate(floats))


def _pages(body: list[list[Cell]]) -> Iterator[list[list[Cell]]]:
    page, lines = list[list[Cell]](), 0
    for row in body:
        if page and lines + max(map(len, row)) > MOST_LINES:
            yield page
            page, lines = [], 0
        page.append(row)
        lines += max(map(len, row))
    yield page


def _row(cells: list[Cell], sides: list[str], edge: str) -> str:
    texts = []
    for lines, side in zip(cells, sides, strict=True):
        text = r"\\".join(latex_text(_MINUS.sub("−", line)) for line in lines)
        stacked = rf"\begin{{tabular}}[{edge}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
        texts.append(stacked if len(lines) > 1 else text)
    return " & ".join(texts) + r" \\"

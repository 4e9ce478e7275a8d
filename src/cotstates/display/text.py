"""Keep users' text as text in a terminal, a spreadsheet, Markdown and LaTeX, and wrap it."""

import re
from collections.abc import Callable

import pandas as pd

# Control codes, lone surrogates, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|$&~#]")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # Straight after a row's \\, LaTeX would read these two as its arguments.
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "−": "$-$",
        "–": "--",
        "→": r"$\to$",
        "≈": r"$\approx$",
        "✓": r"$\surd$",
        "✗": r"$\times$",
        "◇": r"$\diamond$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "…": r"\ldots{}",
    }
)
_BEYOND_LATIN_1 = re.compile("[^\x00-\xff]")
Width = Callable[[str], float]
_WORD = re.compile(r"[^ _/]*[ _/]+|[^ _/]+")


def one_line(text: object, width: int | None = None) -> str:
    """The text with no line break or control code, cut to `width` characters."""
    line = " ".join(_UNPRINTABLE.sub(" ", str(text)).split())
    return line if width is None else shorten(line, width)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1].rstrip() + "…"


def csv_text(frame: pd.DataFrame, index: bool = False) -> str:
    """The frame as CSV. Text that a spreadsheet would run gets a leading apostrophe."""
    safe = frame.rename(index=_defuse, columns=_defuse)
    safe.index.names = [_defuse(name) for name in safe.index.names]
    for column, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(column, safe.iloc[:, column].astype(object).map(_defuse).to_numpy())
    # The writer quotes only the line breaks in its own terminator, and a bare \r starts a row.
    return safe.to_csv(index=index, lineterminator="\n")


def _defuse(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = re.sub(r"\r\n?", "\n", cell)
    return "'" + text if _FORMULA.match(cell) else text


def markdown_text(text: object) -> str:
    """The text, safe in a table cell or a paragraph."""
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def latex_text(text: object) -> str:
    """The text, safe in a table cell. What pdfLaTeX cannot set is shown by its code point."""
    escaped = one_line(text).translate(_LATEX)
    return _BEYOND_LATIN_1.sub(lambda match: f"(U+{ord(match[0]):04X})", escaped)


def wrap(text: str, room: float, width: Width, most_lines: int | None = None) -> list[str]:
    """Break after a space, `_` or `/`, or else within a word. An ellipsis marks what is cut."""
    lines = [""]
    for word in _WORD.findall(one_line(text)):
        for part in [word] if width(word.rstrip()) <= room else word:
            if lines[-1] and width((lines[-1] + part).rstrip()) > room:
                lines.append("")
            lines[-1] += part
    if most_lines is not None and len(lines) > most_lines:
        last = "".join(lines[most_lines - 1 :])
        while last and width(last + "…") > room:
            last = last[:-1]
        lines[most_lines - 1 :] = [last.rstrip(" ,") + "…"]
    return [line.strip() for line in lines]

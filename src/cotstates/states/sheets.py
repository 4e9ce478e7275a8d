"""Sheets: steps for a person to label in a spreadsheet, and what comes back from one.

`step_sheet` lays steps out, `store/sheet_file.py` writes them, `read_filled` reads the rows that
were given a role, and `locate` finds those among a run's steps.
"""

import logging
import math
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cotstates.arrays import Ints
from cotstates.errors import CotstatesError, require
from cotstates.states.spreadsheet import read_table
from cotstates.traces.records import Trace

log = logging.getLogger(__name__)

DEFAULT_QUESTION = "Think it through."
CONTEXT_CHARACTERS = 1500
"""Of the text before a step, which the reader needs and a spreadsheet's cell can hold."""
UNCHECKED_CHANCE = 0.001
"""Guesses that stand at a sheet's end were not checked, if all are right with less chance."""
_ALIKE = 0.85
_SPOILT = re.compile(r"#[A-Z/0]{3,8}[?!]|#N/A|Err:\d{3}")  # such as #NAME?, in any language


class SheetRow(NamedTuple):
    """A row of a sheet. A column that the sheet lacks is empty."""

    where: str
    """The file, and the row as the spreadsheet numbers it: how an error begins."""
    role: str
    """As the taxonomy spells it."""
    step: str
    """Empty where the spreadsheet ran it as a formula."""
    before: str
    question: str
    trace_id: str
    """As saved, so 007 may have become 7. `locate` allows for that."""
    number: int | None
    guess: str
    """The role that `review` wrote."""
    confidence: float | None


def step_sheet(steps: pd.DataFrame, traces: Sequence[Trace], rows: Ints) -> pd.DataFrame:
    """A sheet with `role` empty, of these positions in a run's whole table of steps."""
    chosen = steps.iloc[rows]
    questions = {trace.trace_id: trace.question[-CONTEXT_CHARACTERS:] for trace in traces}
    before = [
        "".join(steps["text"].iloc[row - step + 1 : row])[-CONTEXT_CHARACTERS:]
        for row, step in zip(rows, chosen["step"], strict=True)
    ]
    columns = {
        "role": [""] * len(chosen),
        "step": [text.strip() for text in chosen["text"]],
        "before": before,
        "question": [questions[trace_id] for trace_id in chosen["trace_id"]],
        "trace_id": chosen["trace_id"].tolist(),
        "number": chosen["step"].tolist(),
    }
    return pd.DataFrame(columns)


def review_sheet(
    steps: pd.DataFrame, traces: Sequence[Trace], roles: Sequence[str], n: int
) -> pd.DataFrame:
    """The n least confident steps that differ in their text (uncertainty sampling), to correct.

    `guess` repeats `role`, and so shows later which rows were changed.
    """
    ranked = steps.reset_index(drop=True).sort_values("confidence", kind="stable")
    ranked = ranked[ranked["state"] < len(roles)]  # a tool call has no role to correct
    chosen = ranked[~ranked["text"].str.strip().duplicated()].head(n)
    guesses = [roles[state] for state in chosen["state"]]
    sheet = step_sheet(steps, traces, chosen.index.to_numpy()).assign(role=guesses, guess=guesses)
    sheet.insert(2, "confidence", chosen["confidence"].to_numpy(float).round(2))
    return sheet


def read_filled(path: Path, roles: Sequence[str]) -> list[SheetRow]:
    """The rows to which a person gave one of `roles`, from a .csv or .xlsx file.

    Rows with no role are passed over, and so are guesses of `review` that nobody checked.
    """
    by_spelling = {_spelling(role): role for role in roles}
    rows = []
    for number, cells in read_table(path, ("role", "step")):
        where = f"{path}, row {number}"
        role = cells["role"]
        guess, step, before, question, trace_id = (
            "" if _SPOILT.fullmatch(cells.get(name, "")) else cells.get(name, "")
            for name in ("guess", "step", "before", "question", "trace_id")
        )
        require(
            not role or _spelling(role) in by_spelling,
            f"{where}: {role!r:.60} is none of the roles: {', '.join(roles)}",
        )
        role, guess = (by_spelling.get(_spelling(name), name) for name in (role, guess))
        place, confidence = (_number(cells.get(name, "")) for name in ("number", "confidence"))
        whole = int(place) if place is not None and place.is_integer() else None
        rows.append(
            SheetRow(where, role, step, before, question, trace_id, whole, guess, confidence)
        )
    filled = [row for row in _checked(rows, path) if row.role]
    require(filled, f"{path} has no row with a role")
    return filled


def read_sheet(path: Path, roles: Sequence[str]) -> list[Trace]:
    """A trace for each filled row: its step, labelled, after what came before it."""
    examples = []
    for row in read_filled(path, roles):
        require(
            row.step,
            f"{row.where}: the step is empty, or the spreadsheet ran it as a formula. "
            "Put its text back, or empty its role",
        )
        steps, labels = (row.before, row.step), ("", row.role)
        examples.append(
            Trace(
                question=row.question or DEFAULT_QUESTION,
                response=f"{row.before}\n{row.step}\n".lstrip(),
                steps=steps[not row.before :],
                step_labels=labels[not row.before :],
                trace_id=step_address(row.trace_id, row.number),
            )
        )
    return examples


def step_address(trace_id: str, number: int | None) -> str:
    """The id of the example that a row becomes, which says what step of a run it was."""
    return f"{trace_id}, step {number}"


def locate(
    rows: Sequence[SheetRow],
    steps: pd.DataFrame,
    traces: Sequence[Trace],
    among: Ints | None = None,
) -> Ints:
    """Each row's position in a run's whole table of steps. `among` limits the positions.

    A spreadsheet turns ids into numbers and dates, and loses characters that its encoding lacks.
    So an id counts only if the text bears it out, and the text decides where the id is spoilt.
    """
    among = np.arange(len(steps)) if among is None else np.asarray(among)
    ids, numbers = steps["trace_id"].str.strip().to_numpy(), steps["step"].to_numpy()
    texts = steps["text"].to_numpy()
    found: dict[int, SheetRow] = {}
    for row in rows:
        require(row.number is not None, f"{row.where}: `number` must be the step's number")
        at_number = among[numbers[among] == row.number]
        value = _number(row.trace_id)
        same_id = [
            at
            for at in at_number
            if ids[at] == row.trace_id or (value is not None and _number(ids[at]) == value)
        ]
        fits = _best_fits(row, steps, traces, same_id)
        if not fits:
            same_text = [at for at in at_number if texts[at].strip() == row.step]
            fits = _best_fits(row, steps, traces, same_text or at_number.tolist())
        fits = [at for at in fits if ids[at] == row.trace_id] or fits
        require(
            fits,
            f"{row.where}: step {row.number} of the trace {row.trace_id!r:.60}, "
            f"{row.step!r:.60}, is not among this run's steps to label. Is it another run's sheet?",
        )
        require(
            len(fits) == 1,
            f"{row.where}: the spreadsheet changed the trace_id to {row.trace_id!r:.60}, and "
            f"{len(fits)} traces have this step. Put the id back, or empty the row's role",
        )
        if fits[0] in found:
            raise CotstatesError(f"{row.where}: the same step is in {found[fits[0]].where}")
        found[fits[0]] = row
    return np.array(list(found), dtype=int)


def _best_fits(
    row: SheetRow, steps: pd.DataFrame, traces: Sequence[Trace], candidates: list[int]
) -> list[int]:
    """The candidates whose step and context are most like the row's, if any is like it."""
    if len(candidates) == 1 and steps["text"].iloc[candidates[0]].split() == row.step.split():
        return [int(candidates[0])]  # as most rows are, and their context is slow to put together
    written = step_sheet(steps, traces, np.array(candidates, int))
    scores = {}
    for at, step, before, question in zip(
        candidates, written["step"], written["before"], written["question"], strict=True
    ):
        context = [
            _likeness(cell, text)
            for cell, text in ((row.before, before), (row.question, question))
            if cell
        ]
        own = _likeness(row.step, step)
        # A step such as 1/2 or =x comes back as a date or an error, and only its context is left.
        may_be_converted = not row.step or (len(step) <= 24 and not re.search(r"[^\W\d]{4}", step))
        if own >= _ALIKE or (may_be_converted and min(context, default=0) >= _ALIKE):
            scores[int(at)] = own + sum(context)
    return [at for at, score in scores.items() if score == max(scores.values())]


def _likeness(cell: str, text: str) -> float:
    """From 0 to 1, and under 1 unless they are equal. Only ASCII survives every encoding."""
    if cell.split() == text.split():
        return 1.0
    # The ends of a long text are enough, and a spreadsheet may have cut the far one.
    plain = [re.sub(r"[^!->@-~]", "", each[:30_000]) for each in (cell, text)]
    a, b = (each if len(each) < 400 else each[:200] + each[-200:] for each in plain)
    matcher = SequenceMatcher(None, a, b, autojunk=False)
    if not cell or matcher.quick_ratio() < _ALIKE / 2:
        return 0.0
    # Windows writes p for π and 8 for ∞, so each character beyond ASCII may leave a stray one.
    stray = min(max(len(a) - len(b), 0), sum(not each.isascii() for each in text))
    matched, total = sum(block.size for block in matcher.get_matching_blocks()), len(a + b) - stray
    return 0.99 * (2 * matched / total if total else 1)


def _checked(rows: list[SheetRow], path: Path) -> list[SheetRow]:
    """Without the guesses that nobody looked at.

    A guess that stands counts as confirmed. But these are a labeller's least confident steps, so
    a long run of them at the end means that the work stopped there.
    """
    end = len(rows)
    while end and rows[end - 1].guess and rows[end - 1].role == rows[end - 1].guess:
        end -= 1
    require(
        end or not rows,
        f"{path} is unedited: every role is still the labeller's own guess, and learning from "
        "those would only harden its mistakes. Correct the `role` column, and empty it in the rows "
        "that you did not check. If you did check them all, delete the column `guess`",
    )
    if math.prod(row.confidence or 1 for row in rows[end:]) >= UNCHECKED_CHANCE:
        return rows
    log.warning(
        "%s and the %d rows below it still hold the labeller's guesses, so they are left out as "
        "unchecked. If you did check them, delete the column `guess`.",
        rows[end].where,
        len(rows) - end - 1,
    )
    return rows[:end]


def _spelling(role: str) -> str:
    return " ".join(role.casefold().split())


def _number(cell: str) -> float | None:
    try:
        value = float(cell.removesuffix("%").replace(",", "."))
    except ValueError:
        return None
    return value / 100 if cell.endswith("%") else value

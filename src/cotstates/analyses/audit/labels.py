"""An audit's steps going out to be labelled, and their labels coming back into `audit_labels`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cotstates.analyses.audit.design import Design
from cotstates.arrays import Ints
from cotstates.cache.judged_steps import label_steps
from cotstates.cache.workspace import Workspace
from cotstates.display.share_basis import Basis, basis_of
from cotstates.errors import require, require_whole
from cotstates.llm.judge import Judge
from cotstates.result.record import Result
from cotstates.result.steps import stored_corpus
from cotstates.states.calls import CALL, CALL_DESCRIPTION
from cotstates.states.judged_steps import UNLABELLED, UNLABELLED_DESCRIPTION
from cotstates.states.sheets import SheetRow, locate, read_filled, step_sheet
from cotstates.stats.resampling import MIN_QUESTIONS, count_questions

Sheet = str | Path | pd.DataFrame
UNSTATED = ""
"""In `model`: no model gave this label."""
TAUGHT = "audit.taught"
"""In a run's fitted arrays: (2, n) the steps that its labeller learnt from, and their states."""
LEAST_FILLED = 1 / 3
"""Of the steps up to the last labelled one. Fewer look chosen, and not drawn."""
NEARLY_ALL = 0.9
ORDERED_BY_CHANCE = 10
"""So many rows are never in the order of the draw by chance."""
_COLUMNS = {"trace_id": str, "step": int, "state": int, "model": str, "is_replaced": bool}


def own_roles(run: Result) -> list[str]:
    """The states' names before any renaming."""
    return list(run.states.get("own_name", run.states["name"]))


def role_states(run: Result) -> pd.DataFrame:
    """The rows of `states` that a step can be given: not `call`, nor that which a judge left."""
    descriptions = run.states.get("own_description", run.states["description"])
    no_roles = [(UNLABELLED, UNLABELLED_DESCRIPTION), (CALL, CALL_DESCRIPTION)]
    return run.states[
        [each not in no_roles for each in zip(own_roles(run), descriptions, strict=True)]
    ]


class AuditLabels:
    """The labels that a run's audit has so far. A step's latest counts, and none is dropped."""

    def __init__(self, run: Result) -> None:
        require(
            basis_of(run) != Basis.STATES,
            "An audit checks the roles that a labeller gave, but this run's states are clusters or "
            "your own labels. Make a run with +experiment=explain or +experiment=quick.",
        )
        self.run, self.corpus = run, stored_corpus(run)
        marks, is_known = (
            run.steps["state"].to_numpy(int, copy=True),
            np.zeros(len(run.steps), bool),
        )
        rows, states = run.fitted.get(TAUGHT, np.zeros((2, 0), int))
        marks[rows], is_known[rows] = states, True
        is_known |= self.corpus.is_call
        self.design = Design.of(self.corpus, marks, len(run.states), is_known)
        n_questions = count_questions(self.design.questions[self.design.order])
        require(
            n_questions >= MIN_QUESTIONS,
            f"An audit needs finished traces of {MIN_QUESTIONS} questions, with steps that the "
            f"labeller did not learn from, and this run has {n_questions}.",
        )
        empty = pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)
        self.table = run.tables.get("audit_labels", empty)[list(_COLUMNS)]

    @property
    def counted(self) -> pd.DataFrame:
        """The labels in force, indexed by their steps' rows, and in the order of the draw."""
        table, keys = self.table[~self.table["is_replaced"]], ["trace_id", "step"]
        steps = pd.MultiIndex.from_frame(self.run.steps[keys])
        rows = steps.get_indexer(pd.MultiIndex.from_frame(table[keys]))
        return table.set_axis(rows).iloc[np.argsort(self.design.turns(rows))]

    def next_rows(self, n: int) -> Ints:
        """The first n steps of the draw that have no label yet."""
        require_whole("The number of steps", n, 1)
        left = self.design.order[~np.isin(self.design.order, self.counted.index)]
        require(len(left), "Every step that an audit can draw has its label already.")
        return left[:n]

    def next_sheet(self, n: int) -> pd.DataFrame:
        return step_sheet(self.run.steps, self.run.traces, self.next_rows(n))

    def add_sheet(self, sheet: Sheet, model: str) -> None:
        """Take a filled sheet's labels, if its steps are those of this run's draw."""
        meanings = self._meanings()
        if isinstance(sheet, pd.DataFrame):
            name, filled = "The sheet", _rows_of(sheet, list(meanings))
        else:
            name, filled = str(sheet), read_filled(Path(sheet).expanduser(), list(meanings))
        for row in filled:
            require(
                not row.guess and row.confidence is None,
                f"{name} is from `cotstates review`, whose steps are neither random nor blind. "
                "Draw a sheet with `cotstates audit`.",
            )
            require(
                len(meanings[row.role]) == 1,
                f"{row.where}: {row.role!r} is one state's name now, and was another's before "
                "they were renamed. Give the states names that differ from the roles' own.",
            )
        rows = locate(filled, self.run.steps, self.run.traces)
        turns, so_far = self.design.turns(rows), self.design.turns(self.counted.index.to_numpy())
        is_in_order = len(rows) >= ORDERED_BY_CHANCE and (np.diff(turns) > 0).all()
        is_whole = len(np.union1d(turns, so_far)) >= NEARLY_ALL * (turns.max() + 1)
        require(
            turns.min() >= 0 and (is_in_order or is_whole),
            f"{name} is not a sample of this run's steps. Either it was drawn from a run whose "
            "steps had other roles, as before the labeller learnt from it, and it audits that run "
            "alone; or it was sorted and then filled in part, so fill in the rest.",
        )
        self._add(rows, [min(meanings[row.role]) for row in filled], model)

    def add_judged(self, judge: Judge, n: int, workspace: Workspace) -> None:
        """Draw n more steps, and have the judge label them."""
        settings = self.run.settings
        require(
            settings["clustering"]["kind"] != "judge"
            or settings["clustering"]["sample"]
            or settings["judge"]["model"] != judge.model,
            f"{judge.model} gave this run its roles, and would only agree with itself. Have "
            "another model audit it, or label a sheet.",
        )
        roles, rows = own_roles(self.run), self.next_rows(n)
        offered = role_states(self.run)["description"].fillna("")
        described = {roles[state]: text for state, text in zip(offered.index, offered, strict=True)}
        labels = label_steps(self.corpus, rows, described, judge, workspace)
        has_label = np.array([label is not None for label in labels])
        require(has_label.any(), f"The judge {judge.model} gave no usable reply.")
        self._add(rows[has_label], [roles.index(each) for each in labels if each], str(judge.model))

    def require_a_sample(self) -> None:
        """Refuse labels from which nothing can be estimated."""
        rows = self.counted.index.to_numpy()
        n_drawn = int(self.design.turns(rows).max()) + 1
        require(
            len(rows) >= LEAST_FILLED * n_drawn,
            f"Only {len(rows):,} of the first {n_drawn:,} steps that were drawn have a role, so "
            "they are no random sample. Fill the sheet from the top, and give all of its parts.",
        )
        n_questions = count_questions(self.design.questions[rows])
        require(
            n_questions >= MIN_QUESTIONS,
            f"An audit needs labelled steps of {MIN_QUESTIONS} questions, and has {n_questions}. "
            "Label more steps.",
        )

    def _meanings(self) -> dict[str, set[int]]:
        """A sheet may use a state's own name or its present one."""
        spelt, meanings = dict[str, str](), dict[str, set[int]]()
        for names in (self.run.states["name"].tolist(), own_roles(self.run)):
            for state in role_states(self.run)["state"].tolist():
                first = spelt.setdefault(" ".join(names[state].casefold().split()), names[state])
                meanings.setdefault(first, set()).add(state)
        return meanings

    def _add(self, rows: Ints, states: Sequence[int], model: str) -> None:
        steps, keys = self.run.steps.iloc[rows], ["trace_id", "step"]
        new = steps[keys].assign(state=states, model=model, is_replaced=False).astype(_COLUMNS)
        table = pd.concat([self.table, new], ignore_index=True)
        table = table[~table.duplicated() | table["is_replaced"]].reset_index(drop=True)
        self.table = table.assign(is_replaced=table.duplicated(keys, keep="last"))


def _rows_of(sheet: pd.DataFrame, roles: Sequence[str]) -> list[SheetRow]:
    """The filled rows of a data frame, as `read_filled` gives those of a file."""
    lacking = [name for name in ("role", "step", "trace_id", "number") if name not in sheet]
    require(not lacking, f"The sheet lacks the columns {', '.join(lacking)}")
    spelt, rows = {role.casefold(): role for role in roles}, []
    for index, cells in zip(sheet.index, sheet.to_dict("records"), strict=True):
        role, step, before, question, trace_id, number, guess = (
            "" if pd.isna(cells.get(name)) else str(cells[name]).strip()
            for name in ("role", "step", "before", "question", "trace_id", "number", "guess")
        )
        if role:
            where, number = f"The sheet's row {index}", number.removesuffix(".0")
            require(
                role.casefold() in spelt,
                f"{where}: {role!r:.60} is none of the roles: {', '.join(roles)}",
            )
            texts = (spelt[role.casefold()], step, before, question, trace_id)
            rows.append(
                SheetRow(where, *texts, int(number) if number.isdecimal() else None, guess, None)
            )
    require(rows, "The sheet has no row with a role")
    return rows

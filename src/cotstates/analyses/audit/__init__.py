"""An audit: blind labels of a random sample of steps, which correct a run's shares.

It is made on a finished run, by `Analysis.audit`. `design` draws the steps, `labels` takes their
labels, and `correction` gives all that follows from those.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from cotstates.analyses.audit.findings import audit_findings, for_a_paper, roughly
from cotstates.analyses.audit.labels import TAUGHT
from cotstates.analyses.base import Analyser
from cotstates.analyses.evidence import Evidence
from cotstates.analyses.inputs import Context
from cotstates.analyses.metrics import BOTH, Metric
from cotstates.display.declarations import Row, Section, SmallTable, rows, shown_states
from cotstates.display.formats import number, percent, percent_range
from cotstates.display.naming import state_titles
from cotstates.result.findings import Finding
from cotstates.result.rank import Rank
from cotstates.result.record import Result
from cotstates.states.fitted import label_numbers
from cotstates.states.training_steps import labels_among
from cotstates.stats.estimate import Estimate

METRICS = {
    "audit_accuracy": Metric(
        "steps whose role is the one that the audit gives", "higher", BOTH,
        control="audit_majority_share", format="percent",
        asks="Are the roles right on these traces?",
        guide="From blind labels of a random sample of steps, which also correct the shares.",
    ),
    "audit_majority_share": Metric("the same by always giving the commonest", format="percent"),
    "n_audited_steps": Metric("steps that the audit labelled"),
    "n_passed_over_steps": Metric("steps drawn before the last of those, and left unlabelled"),
}  # fmt: skip


class Audit(Analyser):
    """It shows a run's audit. In the run itself it only notes which steps can audit nothing."""

    name = "audit"
    stage = "behaviour"
    place = 35
    rank = Rank.DETAIL
    metrics = METRICS
    tables = ("audit", "audit_labels")

    def analyse(self, context: Context) -> Evidence:
        states = label_numbers(_taught_labels(context), context.states.names)
        taught = np.flatnonzero(states >= 0)
        are_given = context.labeller.reads_step_labels and len(taught) == len(states)
        if are_given or not len(taught):
            return Evidence()
        return Evidence(fitted={TAUGHT: np.array([taught, states[taught]])})

    def findings(self, run: Result) -> Iterable[Finding]:
        return audit_findings(run)

    def section(self, run: Result) -> Section | None:
        if "audit" not in run.tables:
            return None
        return Section.of_package(__name__, roles=_roles(run), sentence=for_a_paper(run).sentence())

    def small_table(self, run: Result, cited: Sequence[int]) -> SmallTable | None:
        if "audit" not in run.tables:
            return None
        table, titles = run.tables["audit"].set_index("state"), state_titles(run)
        shown, _ = shown_states(table["token_share_before"], [s for s in cited if s in table.index])
        estimates = ("token_share", "precision", "recall")
        cells = [
            [titles[state], percent(row["token_share_before"])]
            + [percent_range(Estimate.read(row, name)) for name in estimates]
            for state, row in zip(shown, rows(table.loc[shown]), strict=True)
        ]
        heads = ["Role", "Tokens, as marked", "Corrected", "Marks that are right", "Steps found"]
        return SmallTable(heads, cells)

    def terminal(self, run: Result) -> Iterable[RenderableType]:
        if "audit" not in run.tables:
            return
        heads = ("Precision", "Recall", "Marked", "Corrected", "To halve")
        table = Table(
            Column("Audit", overflow="fold"),
            *(Column(head, justify="right", no_wrap=True) for head in heads),
            box=box.SIMPLE_HEAD,
            collapse_padding=True,
            pad_edge=False,
            show_edge=False,
            caption="Percentages. Marked and Corrected are shares of the tokens; To halve is the "
            "further steps that would halve that interval. A dash: too few questions.\n",
            caption_justify="left",
        )
        for row, title in zip(_roles(run), state_titles(run), strict=True):
            table.add_row(
                Text(title),
                *(_percent(row, name, 0) for name in ("precision", "recall")),
                number(100 * row["token_share_before"], 1),
                _percent(row, "token_share", 1),
                number(row["steps_to_halve"], 0),
            )
        yield table


def _taught_labels(context: Context) -> list[str | None]:
    """(n_steps,) the label from which the labeller learnt a step, if it did."""
    corpus, labeller = context.corpus, context.labeller
    if labeller.reads_step_labels:
        return list(corpus.labels)
    examples = labeller.training_set()
    return labels_among(examples.traces if examples else [], corpus)


def _roles(run: Result) -> list[Row]:
    table = run.tables["audit"]
    return rows(table.assign(steps_to_halve=table["steps_to_halve"].map(roughly)))


def _percent(row: Row, name: str, digits: int) -> str:
    found = Estimate.read(row, name)
    value, low, high = (number(100 * x, digits) for x in (found.value, found.low, found.high))
    return f"{value} ({low}–{high})" if found.has_interval else value

"""What a sweep found: a frame around what each analysis says across the runs.

The frame itself shows what holds for any analysis: the `metrics` over the swept parameters, the
`agreement` between the runs' states, and in which runs the analyses' `claims` hold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rich.console import Console
from rich.text import Text

from cotstates.analyses.metrics import HISTORY_FILE
from cotstates.analyses.registry import in_shown_order
from cotstates.analyses.sweeps import Decision, SweepFigure, SweepReport
from cotstates.analyses.sweeps.design import Sweep
from cotstates.analyses.sweeps.runs import ComparedRun
from cotstates.analyses.sweeps.variants import VARIANT
from cotstates.display.canvas import export, fit, take_caption
from cotstates.display.formats import counted
from cotstates.display.latex import latex_figure, latex_table
from cotstates.display.table import Table
from cotstates.display.text import csv_text, markdown_text, one_line
from cotstates.errors import require
from cotstates.report.compare.agreement import (
    agreement_table,
    matches_table,
    sensitivity_findings,
    sensitivity_table,
)
from cotstates.report.compare.claims import (
    CheckedClaim,
    check_claims,
    claim_findings,
    claims_table,
    what_to_claim,
)
from cotstates.report.compare.headings import headings_of
from cotstates.report.compare.metric_figures import metric_figures
from cotstates.report.compare.metrics import (
    ablation_table,
    choose_metrics,
    metrics_table,
    runs_table,
)
from cotstates.report.compare.notes import notes_on, urgent_notes
from cotstates.report.compare.page import DrawnFigure, comparison_page
from cotstates.support.files import json_bytes

PAGE = "comparison.html"
ROBUSTNESS_PLACE = 25
"""Among the analyses' places: where the sensitivity of the states, and the claims, come."""
_BRIEF_METRICS = ("spearman_rho", "clock_kappa", "role_ami")
"""Those of an ablation that the terminal shows unasked."""
_OF_PAIRS = ("agreement", "matches")  # too long for anything but their own files


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """All that is said of a sweep, for the terminal and for its folder."""

    sweep: Sweep
    reports: list[SweepReport]
    """In the order in which they are shown."""
    robustness: SweepReport
    """The frame's own, among them."""
    decisions: list[Decision]
    """Each with the claims that it leaves standing."""
    metrics: list[str]
    """Those in its tables and figures of metrics."""
    tables: dict[str, Table]
    brief_table: Table | None
    """The one that the terminal shows unasked."""
    left_out: Sequence[str]
    notes: list[str]
    formats: Sequence[str]
    """Of the figures, which are drawn only by `files`."""

    @property
    def heading(self) -> str:
        is_ablation = "ablation" in self.tables
        swept = ", ".join(a for a in self.sweep.run_axes if not (is_ablation and a == VARIANT))
        runs = counted(len(self.sweep.runs), "run") + (f" over {swept}" if swept else "")
        return one_line("An ablation of Yu et al.'s method: " * is_ablation + runs)

    @property
    def sources(self) -> str:
        """The data sets and the models."""
        return " · ".join(dict.fromkeys(name for run in self.sweep.runs for name in run.source))

    @property
    def leading(self) -> list[str]:
        """The decisions, and the analyses' findings. Without a decision, the claims too."""
        reports = [
            each for each in self.reports if not (self.decisions and each is self.robustness)
        ]
        parts: list[Decision | SweepReport] = [*self.decisions, *reports]
        return [finding.sentence() for part in parts for finding in part.findings]

    @property
    def findings(self) -> list[str]:
        """All that the sweep found, in sentences, from the `leading` ones on."""
        rest = (finding.sentence() for report in self.reports for finding in report.findings)
        return list(dict.fromkeys([*self.leading, *rest]))

    @property
    def for_paper(self) -> str:
        """The decisions as a paper can state them; empty if there is none."""
        lines = [line.sentence() for each in self.decisions for line in each.for_paper]
        if lines and any(run.result.settings.get("stand_in") for run in self.sweep.runs):
            lines.append("A stand-in model read the traces, not their writer.")
        return " ".join(lines)

    @property
    def urgent_notes(self) -> list[str]:
        """Those that no account of the sweep may go without. A decision gives its own limits."""
        of_analyses = [note for each in self.reports for note in each.notes if not self.decisions]
        return [*self.left_out, *urgent_notes(self.sweep), *of_analyses]

    @property
    def recommended(self) -> dict[str, Any]:
        """A swept parameter -> the value to report, where an analysis recommends one."""
        return {key: value for report in self.reports for key, value in report.recommended.items()}

    def figures(self) -> list[SweepFigure]:
        """In the page's order, and not yet drawn."""
        declared = [figure for report in self.reports for figure in report.figures]
        declared.sort(key=lambda figure: (not figure.table, figure.place))
        of_metrics = partial(metric_figures, self.sweep, self.reports, self.metrics)
        return [*declared, SweepFigure("Metrics over the sweep", of_metrics)]

    def files(self, reports: Mapping[str, str] = {}) -> dict[str, bytes]:
        """Everything to be written, by relative path. `reports` are the runs' URLs, by id."""
        drawn, on_the_page = dict[str, bytes](), []
        for figure in self.figures():
            shown = dict[str, DrawnFigure]()
            for stem, ax in figure.draw() if self.formats else ():
                caption = take_caption(ax)
                fit(ax)
                contents = export(ax, self.formats)
                shown[stem] = DrawnFigure(contents["png"], caption)
                latex = latex_figure(stem, f"{figure.title}. {caption}")
                contents["tex"] = latex.encode(errors="replace")
                drawn |= {f"figures/{stem}.{suffix}": each for suffix, each in contents.items()}
            on_the_page.append((figure, shown))
        first = {*self.leading, *self.urgent_notes}
        page = comparison_page(
            heading=self.heading,
            sources=self.sources,
            leading=self.leading,
            for_paper=self.for_paper,
            urgent=self.urgent_notes,
            further=[text for text in [*self.findings, *self.notes] if text not in first],
            tables=self._main_tables(),
            figures=on_the_page,
            reports=[
                (self.sweep.label(run), reports[run.run_id])
                for run in self.sweep.runs
                if run.run_id in reports
            ],
        )
        texts = {PAGE: page, "comparison.md": self.markdown()}
        texts["runs.csv"] = csv_text(runs_table(self.sweep))
        if history := {name: steps for r in self.reports for name, steps in r.history.items()}:
            texts[HISTORY_FILE] = json_bytes(history).decode()
        for name, table in self.tables.items():
            texts[f"{name}.csv"] = csv_text(table.values)
            texts[f"{name}.md"] = table.markdown()
            texts[f"{name}.tex"] = latex_table(name, table)
        return {path: text.encode(errors="replace") for path, text in texts.items()} | drawn

    def print_decision(self, console: Console) -> None:
        """The leading findings, and the sentences for a paper."""
        for at, finding in enumerate(self.leading):
            console.print(Text(one_line(finding), "bold" if self.decisions and not at else ""))
        if self.for_paper:
            console.print(Text.assemble(("For your paper: ", "bold"), one_line(self.for_paper)))

    def print(self, console: Console, *, verbose: bool = False) -> None:
        """The decision, one table and the urgent notes; or all that fits a terminal."""
        console.print(Text(f"{self.heading}\n", "bold"))
        self.print_decision(console)
        tables = [self.brief_table] if self.brief_table else []
        notes = [*self.urgent_notes, *(note for table in tables for note in table.caveats)]
        if verbose:
            for finding in (text for text in self.findings if text not in self.leading):
                console.print(Text(one_line(finding)))
            names = [
                *_printed(self.reports),
                "ablation" if "ablation" in self.tables else "metrics",
            ]
            tables, notes = [self.tables[name] for name in names], self.notes
        for table in tables:
            table.print(console)
        console.print()
        for note in dict.fromkeys(notes):
            console.print(Text.assemble(("Note: ", "yellow"), one_line(note)))

    def summary(self) -> str:
        """The findings, as Markdown."""
        texts = [markdown_text(finding) for finding in self.findings]
        if self.for_paper:
            texts.insert(len(self.leading), f"**For your paper:** {markdown_text(self.for_paper)}")
        return "\n".join(f"{text}\n" for text in texts)

    def markdown(self) -> str:
        """The page's text and tables."""
        parts = [f"# {markdown_text(self.heading)}\n", self.summary()]
        parts.append("".join(f"- {markdown_text(note)}\n" for note in self.notes))
        for table in self._main_tables().values():
            parts += [f"## {table.title}\n", table.markdown()]
        return "\n".join(filter(None, parts))

    def _main_tables(self) -> dict[str, Table]:
        return {name: table for name, table in self.tables.items() if name not in _OF_PAIRS}


def compare_runs(
    runs: Sequence[ComparedRun],
    *,
    metrics: Sequence[str] | None = None,
    by: Sequence[str] | None = None,
    formats: Sequence[str] = ("png",),
    left_out: Sequence[str] = (),
) -> Comparison:
    """Compare runs over whatever differs between them.

    `by` names the one or two parameters that the metrics are plotted over. Of runs that repeat
    the same settings and seed on the same steps, only one is compared: an audited one, or the
    first. `left_out` has a note on the runs that could not be given.
    """
    require(runs, " ".join(["There are no runs to compare.", *left_out]))
    sweep = Sweep.of(runs, by or ())
    reports, robustness, decisions = _reports(sweep)
    chosen = choose_metrics(sweep.runs, reports, metrics)
    headings = headings_of(sweep, chosen)
    made = {
        **{name: table for report in reports for name, table in report.tables.items()},
        "metrics": metrics_table(sweep, chosen, reports),
        "ablation": ablation_table(sweep, chosen),
        "agreement": agreement_table(sweep),
        "matches": matches_table(sweep),
    }
    tables = {name: replace(table, headings=headings) for name, table in made.items() if table}
    if metrics:
        brief: Table | None = tables.get("ablation", tables["metrics"])
    elif decisions:
        few = [name for name in _BRIEF_METRICS if name in chosen]
        brief = decisions[0].table or ablation_table(sweep, few)
        if brief:
            caption = f"{brief.caption} {brief.glossary}".strip()
            brief = replace(brief, caption=caption, glossary="", headings=headings, caveats=())
    else:
        brief = tables[[*_printed(reports), "metrics"][0]]
    return Comparison(
        sweep=sweep,
        reports=reports,
        robustness=robustness,
        decisions=decisions,
        metrics=chosen,
        tables=tables,
        brief_table=brief,
        left_out=left_out,
        notes=[*left_out, *notes_on(sweep, reports, chosen)],
        formats=formats,
    )


def _printed(reports: Sequence[SweepReport]) -> list[str]:
    return [name for report in reports if report.prints_tables for name in report.tables]


def _reports(sweep: Sweep) -> tuple[list[SweepReport], SweepReport, list[Decision]]:
    """Each analysis's, and in its place among them the one on how robust the results are."""
    analysers = in_shown_order()
    reports = [analyser.compare(sweep) for analyser in analysers]
    claims = check_claims(sweep, reports)
    decisions = [_with_claims(each.decision, claims) for each in reports if each.decision]
    decided = [axis for each in decisions for axis in each.axes]
    tables = {
        "effects": sensitivity_table(sweep, is_ablation=VARIANT in decided),
        "claims": claims_table(sweep, claims),
    }
    robustness = SweepReport(
        findings=[*sensitivity_findings(sweep, decided), *claim_findings(claims)],
        tables={name: table for name, table in tables.items() if table},
        prints_tables=False,
    )
    reports.insert(sum(each.place <= ROBUSTNESS_PLACE for each in analysers), robustness)
    return reports, robustness, sorted(decisions, key=lambda each: each.place)


def _with_claims(decision: Decision, claims: Sequence[CheckedClaim]) -> Decision:
    if not (decision.limits_claims and claims):
        return decision
    told, for_paper = what_to_claim(claims)
    return replace(
        decision, findings=[*decision.findings, *told], for_paper=[*decision.for_paper, *for_paper]
    )

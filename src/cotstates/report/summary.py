"""A run's summary, which the terminal, the report and the notebook's view all open with."""

from itertools import chain

from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from cotstates.analyses import registry
from cotstates.analyses.base import MIDDLE_PLACE
from cotstates.analyses.metrics import MetricRow
from cotstates.display.formats import counted, number, percent
from cotstates.display.naming import reader_of, state_titles, text_of
from cotstates.display.palette import ink_on, state_colour
from cotstates.display.text import one_line
from cotstates.display.trace_states import what_shares_count
from cotstates.llm.checkpoints import last_part
from cotstates.result.method import stored_labeller
from cotstates.result.provenance import roles_reader
from cotstates.result.record import Result
from cotstates.states.calls import CALL_DESCRIPTION

COLUMNS = (
    "n counts a state's steps; Steps and Tokens are its shares of each; Real, Simulated and "
    "Expected are its mean step number"
)
_VECTORS = {
    "spectral": "the shape (the eigenvalues) of {reader}'s hidden states over the trace so far",
    "spectral_step": "the shape (the eigenvalues) of {reader}'s hidden states within the step",
    "pooled": "{reader}'s hidden states as it reads the step",
    "reader": "{reader}'s hidden states as it reads the step",
    "words": "the words of the step",
    "token_count": "the number of tokens so far, and nothing else",
}


def print_summary(run: Result, console: Console) -> None:
    """The lines that end a run."""
    before, after = list[RenderableType](), list[RenderableType]()
    for analyser in registry.in_shown_order():
        (before if analyser.place < MIDDLE_PLACE else after).extend(analyser.terminal(run))

    console.print(Text.assemble("\n", (one_line(run.name), "bold"), "\n", size_of(run)))
    for sentence in run.summary:
        console.print(Text("\n" + one_line(sentence), "bold"))
    console.print(Text("\n" + what_states_are(run), "dim"))
    for part in (_state_table(run), *before, _metric_table(run), *after):
        console.print(part)
    console.print(Text("\n" + one_line(run.verdict), "bold"))
    for warning in run.warnings:
        console.print(Text.assemble(("Warning: ", "yellow"), one_line(warning)))


def size_of(run: Result) -> str:
    """Such as "600 traces, 4,211 steps, 5 states"."""
    sizes = {"trace": len(run.tables["traces"]), "step": len(run.steps), "state": len(run.states)}
    n_empty = int((run.states["n_steps"] == 0).sum())
    empty = f" ({n_empty} with no step)" * bool(n_empty)
    return ", ".join(counted(n, noun) for noun, n in sizes.items()) + empty


def what_states_are(run: Result) -> str:
    """Where the states come from, and so how far their names can be taken."""
    vectors = _VECTORS.get(
        run.settings.get("embedding", {}).get("kind"), "the vectors of your own embedding"
    ).format(reader=one_line(last_part(roles_reader(run) or reader_of(run)), 80))
    are_named = any(map(text_of, run.states["name"]))
    labeller, k = stored_labeller(run.settings), len(run.states)
    has_call = CALL_DESCRIPTION in list(
        run.states.get("own_description", run.states["description"])
    )
    states = labeller.describe(k - has_call, vectors, are_named=are_named)
    states += " A tool call is in one more state, which needs no labeller." * has_call
    return f"Each trace is cut into steps, and each step has one state. {states}"


def headline_metrics(run: Result) -> list[list[MetricRow]]:
    """Each metric of the summary, followed by its control and by what is shown beside them."""
    declared, groups = registry.declared_metrics(), []
    for name in registry.shown_in("summary"):
        metric = declared[name]
        names = [name, *filter(None, [metric.control])]
        if metric.always_shown or run.metrics.keys() >= set(names):
            beside = metric.beside if name in run.metrics else metric.fallback
            names += [other for other in beside if other in run.metrics]
            groups.append([declared[each].row(each, run) for each in names])
    return groups


def _state_table(run: Result) -> Table:
    states = run.states
    seen = states[states["n_steps"] > 0]
    footnotes = {
        "† few transitions seen": seen["few_counts"].any(),
        "‡ too few visits to enter rho": not seen["ranked"].all(),
    }
    key = "; ".join([COLUMNS, *(note for note, due in footnotes.items() if due)])
    numeric = ("n", "Steps", "Tokens", "Real", "Simulated", "Expected")
    table = Table(
        Column("State", no_wrap=True),
        Column("Name or words", overflow="fold"),
        *(Column(header, justify="right", no_wrap=True) for header in numeric),
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
        show_edge=False,
        title=" ",
        caption=". ".join(filter(None, [key, what_shares_count(run)])) + "\n",
        caption_justify="left",
    )
    for row, title in zip(states.to_dict("records"), state_titles(run, 30), strict=True):
        colour = state_colour(row["state"])
        marks = "†" * bool(row["few_counts"]) + "‡" * (not row["ranked"]) if row["n_steps"] else ""
        table.add_row(
            Text.assemble((f" {row['state']} ", f"{ink_on(colour)} on {colour}"), marks),
            Text(title),
            number(row["n_steps"], 0),
            percent(row["share"]),
            percent(row["token_share"]),
            *(number(row[f"{kind}_position"]) for kind in ("real", "simulated", "expected")),
        )
    return table


def _metric_table(run: Result) -> Table:
    table = Table.grid(
        Column(no_wrap=True),
        Column(justify="right", style="bold", no_wrap=True),
        Column(style="dim"),
        padding=(0, 2),
    )
    for row in chain.from_iterable(headline_metrics(run)):
        direction = row.direction and f"; {row.direction}"
        table.add_row(
            row.name, row.value, Text(one_line(f"{row.interval} {row.meaning}{direction}"))
        )
    return table

"""Print a run's summary again, or read some of its traces whole, with each step's state.

Name the traces by trace_id, or choose them by a condition as for `cotstates export`.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from cotstates.cli.terminal import print_run
from cotstates.display.formats import counted
from cotstates.display.text import one_line
from cotstates.errors import CotstatesError, require
from cotstates.result.record import Result
from cotstates.result.selection import select_traces
from cotstates.store.output import single_file
from cotstates.store.run_format import read_run
from cotstates.traces.condition import Condition
from cotstates.traces.grading.grade import outcome
from cotstates.traces.records import Trace

MOST_IN_A_PAGE = 200


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder")
    parser.add_argument("ids", nargs="*", metavar="TRACE_ID")
    parser.add_argument("--where", metavar="CONDITION", help="in place of ids")
    parser.add_argument("-o", "--output", type=Path, help="an .html file; default: print them")
    parser.add_argument("--verbose", action="store_true", help="every finding, metric and warning")


def run(arguments: Namespace) -> None:
    file: Path | None = arguments.output and arguments.output.expanduser()
    if not (arguments.ids or arguments.where or file):
        print_run(read_run(arguments.run), "--verbose", verbose=arguments.verbose)
        print(f"Report: {(arguments.run.expanduser().resolve() / 'report.html').as_uri()}")
        return
    require(not arguments.verbose, "--verbose is for the summary, so give no traces with it")
    require(bool(arguments.ids) != bool(arguments.where), "Give either trace ids or --where")
    require(not file or file.suffix.lower() == ".html", f"--output must be an .html file: {file}")
    condition = Condition(arguments.where, "--where") if arguments.where else None
    result = read_run(arguments.run)
    analysed = set(result.tables["traces"]["trace_id"])
    traces = {
        t.trace_id: t for t in select_traces(result, condition).traces if t.trace_id in analysed
    }
    for name in arguments.ids:
        if name not in traces:
            near = [each for each in traces if traces[each].id == name]
            listed = ", ".join(near[:8] or get_close_matches(name, traces) or list(traces)[:3])
            raise CotstatesError(
                f"The run has no steps of a trace {name!r}. It has {one_line(listed)}"
            )
    chosen = list(dict.fromkeys(arguments.ids or traces))
    require(chosen, "No trace meets the condition.")
    if file is None:
        for name in chosen:
            print(*_lines(result, traces[name]), sep="\n", end="\n\n")
        return
    from cotstates.report.page import render_traces

    require(
        len(chosen) <= MOST_IN_A_PAGE,
        f"A page takes {MOST_IN_A_PAGE} traces, not {len(chosen)}. Narrow the condition.",
    )
    single_file(file, "show").replace({file.name: render_traces(result, set(chosen)).encode()})
    print(f"Wrote {counted(len(chosen), 'trace')} to {file}")


def _lines(result: Result, trace: Trace) -> Iterator[str]:
    steps = result.steps[result.steps["trace_id"] == trace.trace_id]
    names = [one_line(name, 20) or f"state {n}" for n, name in enumerate(result.states["name"])]
    size = f"{counted(len(steps), 'step')}, {counted(int(steps['n_tokens'].sum()), 'token')}"
    yield f"{one_line(trace.trace_id)}: {size}, {outcome(trace).replace('_', ' ')}"
    yield f"Question: {one_line(trace.question)}"
    width = max(map(len, names))
    for number, state, text in zip(steps["step"], steps["state"], steps["text"], strict=True):
        yield f"{number:>5}  {names[state]:<{width}}  {one_line(text)}"

"""Give new traces a run's states, their surprise under its chain and, if it learnt one, a risk.

The run's own reader reads them, so this compares texts and not two models' representations.
"""

import logging
from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

import pandas as pd

from cotstates.cache.disk import Cache
from cotstates.cache.workspace import Workspace
from cotstates.cli.commands import new_folder
from cotstates.cli.config import compose_dataset
from cotstates.display.formats import percent
from cotstates.display.naming import text_of
from cotstates.display.share_basis import Basis, basis_of
from cotstates.display.text import csv_text, one_line
from cotstates.errors import CotstatesError, require
from cotstates.pipeline.label import label_traces
from cotstates.result.record import Result
from cotstates.states.calls import CALL
from cotstates.store.output import Output
from cotstates.store.run_folder import reporting_damage, run_output
from cotstates.store.run_format import MANIFEST, read_run
from cotstates.traces.loading.datasets import load_dataset

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder")
    parser.add_argument("file", metavar="FILE", help="traces")
    parser.add_argument(
        "overrides", nargs="*", help="how to read FILE: dataset=chat, dataset.fields.response=..."
    )
    parser.add_argument("-o", "--output", type=Path, help="a folder; default: under outputs/label")
    parser.add_argument(
        "--import",
        dest="modules",
        metavar="MODULE",
        action="append",
        default=[],
        help="the module of the run's embedding, if that is your own; repeatable",
    )
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cache-dir", help="default: the user's cache folder")


def run(arguments: Namespace) -> None:
    for override in arguments.overrides:
        require(
            override.startswith("dataset"),
            f"{override}: only dataset keys can be set here; the rest comes from the run",
        )
    output = Output(arguments.output or new_folder("label"), "label")
    folder, names = output.folder, ("steps.parquet", "traces.csv")
    require(not _holds_a_run(folder), f"{folder} holds a run; choose another --output")
    settings = compose_dataset(["dataset=traces", *arguments.overrides], [arguments.file])
    require(settings.holds_traces, f"dataset={settings.name} holds questions, not traces")
    inputs = {file.resolve() for file in settings.input_files()}
    require(
        inputs.isdisjoint((folder / name).resolve() for name in names),
        f"The labels would replace their own input, {arguments.file}; choose another --output",
    )
    output.check(names)
    fitted = read_run(arguments.run)
    for module in arguments.modules:
        _import(module)
    dataset = load_dataset(settings)
    for note in dataset.notes:
        log.info(note)

    workspace = Workspace(cache=Cache(arguments.cache_dir))
    with reporting_damage(arguments.run, LookupError):
        steps = label_traces(fitted, dataset.traces, workspace, device=arguments.device)
    traces = _by_trace(steps)
    contents = steps.to_parquet(index=False), csv_text(traces).encode()
    output.replace(dict(zip(names, contents, strict=True)))

    print(f"{len(steps)} steps in {len(traces)} of {len(dataset.traces)} traces")
    _print_shares(steps, fitted)
    if basis_of(fitted) != Basis.STATES:
        print("Both are shares of all steps as the labeller marks them, which no audit corrects.")
    if steps["surprise"].notna().any():
        here, there = (table["surprise"].mean() for table in (steps, fitted.steps))
        own = f", against {there:.2f} in the run" if pd.notna(there) else ""
        print(f"Surprise: {here:.2f} bits a transition{own}; higher is less expected")
    if "risk" in traces:
        print(f"Risk of a wrong answer: {traces['risk'].mean():.0%} on average")
    print(f"Written to {folder}")


def _print_shares(steps: pd.DataFrame, fitted: Result) -> None:
    """Both count every step as it is marked. The run's own shares may be corrected by an audit."""
    titles = [
        one_line(text_of(row["name"]) or f"{row['state']}: {row['words']}", 50)
        for row in fitted.states.to_dict("records")
    ]
    titles += [CALL] * bool((steps["state"] >= len(titles)).any())
    width = max(map(len, [*titles, "Share of steps"]))
    print(f"{'Share of steps':<{width}}  Here  In the run")
    for state, title in enumerate(titles):
        here, there = (percent((each["state"] == state).mean()) for each in (steps, fitted.steps))
        print(f"{title:<{width}}  {here:>4}  {there:>10}")


def _import(module: str) -> None:
    is_name = all(part.isidentifier() for part in module.split("."))
    require(is_name, f"--import takes a module's name, such as my_parts, not {module!r}")
    try:
        import_module(module)
    except ImportError as error:
        raise CotstatesError(f"--import {module}: {error}. Is its folder on PYTHONPATH?") from None


def _holds_a_run(folder: Path) -> bool:
    return MANIFEST in run_output(folder).written()


def _by_trace(steps: pd.DataFrame) -> pd.DataFrame:
    group = {"group": ("group", "first")} if "group" in steps else {}
    names = {"state_names": ("state_name", " > ".join)} if steps["state_name"].all() else {}
    risk = {"risk": ("trace_risk", "first")} if "trace_risk" in steps else {}
    return steps.groupby("trace_id", sort=False, as_index=False).agg(
        n_steps=("step", "size"),
        surprise=("surprise", "mean"),
        states=("state", lambda states: " ".join(map(str, states))),
        **group,
        **names,
        **risk,
    )

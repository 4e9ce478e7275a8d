"""Check a run's roles on a random sample of its steps, and correct its shares by that.

  cotstates audit RUN -n 300 -o audit.csv                  draw steps to label blind
  cotstates audit RUN --labels audit.csv                   correct the run by their labels
  cotstates audit RUN --judge-url URL --judge-model NAME   draw, label and correct at once

A later audit of the same run goes on with new steps, and adds to the labels that it has.
"""

import logging
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from omegaconf import OmegaConf
from yaml import YAMLError

from cotstates import presets
from cotstates.analyses.audit import Audit
from cotstates.analyses.audit.labels import role_states
from cotstates.analyses.registry import ANALYSERS
from cotstates.api import load_run
from cotstates.api.analysis import AUDIT_STEPS, Analysis
from cotstates.cli import commands
from cotstates.cli.terminal import print_run
from cotstates.display.text import one_line
from cotstates.errors import CotstatesError, require
from cotstates.llm.judge import Judge
from cotstates.store.metadata import is_remote, log_command, saved_uri
from cotstates.store.output import lock
from cotstates.store.run_folder import check_rewritable, metadata_of, reporting_damage, rewrite
from cotstates.store.run_format import read_manifest
from cotstates.store.sheet_file import require_sheet_name, write_sheet

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run folder whose states are roles")
    add("-n", "--steps", type=int, help=f"how many to draw; default: {AUDIT_STEPS}")
    add("-o", "--output", type=Path, help="the .csv or .xlsx file to write; default: audit.csv")
    add("--labels", type=Path, action="append", metavar="SHEET", help="a filled sheet; repeatable")
    add("--labels-model", metavar="NAME", help="the model that filled it, if one did")
    add("--judge-url", metavar="URL", help="an OpenAI-compatible server: http://localhost:8000/v1")
    add("--judge-model", metavar="NAME", help="the judge's name on that server")
    add("--judge-api-key-env", metavar="VARIABLE", help="the variable that holds its key")
    add("--judge", action="append", metavar="KEY=VALUE", help="such as budget=0; repeatable")
    add("--verbose", action="store_true", help="print every finding, metric and warning")
    add("--cache-dir", help="for the judge's replies; default: the user's cache folder")


def run(arguments: Namespace) -> None:
    folder: Path = arguments.run.expanduser()
    judge = _judge(arguments)
    require(not (judge and arguments.labels), "Give either --labels or a judge, not both")
    require(arguments.labels or not arguments.labels_model, "--labels-model needs --labels")
    require(
        not (arguments.output and (judge or arguments.labels)),
        "--output is the sheet to draw. With --labels or a judge, the run is corrected in place",
    )
    require(not (arguments.labels and arguments.steps), "--steps is for a draw, not for --labels")
    n = AUDIT_STEPS if arguments.steps is None else arguments.steps
    with reporting_damage(folder, LookupError):
        if not (judge or arguments.labels):
            _draw(folder, n, (arguments.output or Path("audit.csv")).expanduser())
            return
        read_manifest(folder)  # before a lock is left in a folder that holds no run
        with lock(folder, "audit"):  # two at once would each drop the other's labels
            stored = load_run(folder)
            check_rewritable(folder, Audit.tables)
            audited = stored.audit(
                arguments.labels,
                labels_model=arguments.labels_model,
                judge=judge,
                n=n,
                cache_dir=arguments.cache_dir,
            )
            rewrite(audited, folder)
    _print(stored, audited, verbose=arguments.verbose)
    if arguments.labels and not arguments.labels_model:
        print("If a model filled the sheet, run this again with --labels-model NAME to credit it.")
    print(f"Corrected: {folder / 'report.html'}")
    _update_mlflow(folder)


def _judge(arguments: Namespace) -> Judge | None:
    url, model, key = arguments.judge_url, arguments.judge_model, arguments.judge_api_key_env
    if url is None and model is None and key is None and not arguments.judge:
        return None
    require(url and model, "A judge needs both --judge-url and --judge-model")
    pairs = [each.lstrip("+").removeprefix("judge.") for each in arguments.judge or ()]
    require(all("=" in each for each in pairs), "--judge takes KEY=VALUE, such as budget=0")
    try:
        others = presets.plain(OmegaConf.from_dotlist(pairs))
    except YAMLError:
        raise CotstatesError("--judge has a value that is not YAML, so quote it") from None
    given = {"base_url": url, "model": model, "api_key_env": key}
    return presets.typed(Judge, given | others, "judge")


def _draw(folder: Path, n: int, file: Path) -> None:
    require_sheet_name(file)
    analysis = load_run(folder)
    sheet, states = analysis.audit_sheet(n), role_states(analysis)
    write_sheet(sheet, file, states["name"].tolist(), "audit")
    print(f"Wrote {len(sheet)} steps to {file}. In its `role` column, give each one of these:")
    for name, description in zip(states["name"], states["description"].fillna(""), strict=True):
        print(f"  {one_line(name):<12} {one_line(description)}".rstrip())
    print("Work from the top, without looking at the run. You may stop at any row. Then:")
    print(f"  {shlex.join(['cotstates', 'audit', str(folder), '--labels', str(file)])}")


def _print(stored: Analysis, audited: Analysis, *, verbose: bool) -> None:
    audit = next(each for each in ANALYSERS if isinstance(each, Audit))
    print_run(audited, "--verbose", verbose=verbose, lead=audit)
    before, after = (
        int(each.tables["audit_labels"]["is_replaced"].sum()) if "audit" in each.tables else 0
        for each in (stored, audited)
    )
    if after > before:
        print(f"Earlier labels replaced: {after - before}. The table audit_labels keeps them.")


def _update_mlflow(folder: Path) -> None:
    """The folder may be someone else's, so it cannot choose a server to send to."""
    uri = saved_uri(folder, metadata_of(folder))
    if uri and not is_remote(uri):
        try:
            commands.run(["log", "--uri", uri, "--", str(folder)])
        except CotstatesError as error:
            log.warning("The run is corrected, but MLflow is not. %s", error)
        else:
            return
    print(f"To update MLflow: {log_command(folder, uri)}")

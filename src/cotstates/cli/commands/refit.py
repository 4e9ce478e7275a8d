"""Fit other states to a run's stored vectors, with no model and no MLflow.

Each number of states and each seed gets a run folder, and `cotstates compare` takes them all.
"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from itertools import product
from pathlib import Path

from cotstates.cli.commands import new_folder
from cotstates.cli.terminal import job_line, print_decision, print_run
from cotstates.errors import require
from cotstates.pipeline.refit import refit
from cotstates.presets import preset_names
from cotstates.result.method import preset_part
from cotstates.store.metadata import log_command
from cotstates.store.run_folder import check_writable, figure_formats, save_run
from cotstates.store.run_format import read_run


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder")
    parser.add_argument("--k", type=numbers, help="values of k_clu, such as 2,3,4")
    parser.add_argument("--clustering", default="kmeans", choices=preset_names("clustering"))
    parser.add_argument("--seed", type=numbers, help="such as 0,1,2; default: the run's")
    parser.add_argument("--no-figures", dest="figures", action="store_false")
    parser.add_argument("-o", "--output", type=Path, help="default: under outputs/refit")


def numbers(text: str) -> list[int]:
    return list(dict.fromkeys(map(int, text.split(","))))


def run(arguments: Namespace) -> None:
    stored, base = read_run(arguments.run), preset_part("clustering", arguments.clustering)
    top = (arguments.output or new_folder("refit")).expanduser()
    seeds = arguments.seed or [stored.settings.get("seed", 0)]
    jobs = {
        top / f"{arguments.clustering}-k{k}-seed{seed}": (replace(base, k_clu=k), seed)
        for k, seed in product(arguments.k or [base.k_clu], seeds)
    }
    for folder in jobs:
        require(folder.resolve() != stored.folder, f"The refit would replace its input, {folder}")
        check_writable(folder, figure_formats(figures=arguments.figures, pdf=False))
    for folder, (clustering, seed) in jobs.items():
        result = refit(stored, clustering, None, seed)
        save_run(result, folder, figures=arguments.figures, pdf=False)
        if len(jobs) > 1:
            print(job_line(folder.name, result))
        else:
            print_run(result, "`cotstates show RUN --verbose`", verbose=False)
            print(f"Run folder: {folder}")
    if len(jobs) > 1:
        print_decision(list(jobs), top)
    print(f"To log {'them' if len(jobs) > 1 else 'it'}: {log_command(top, None)}")

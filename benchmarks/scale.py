"""From the cache to the finished run, at growing sizes, with all controls and figures.

python -m benchmarks.scale TRACES.jsonl

No model could read a million steps here. The file's traces are read once; the larger corpora
repeat them under new questions, with spectra jittered by 2%, and go into the real cache.
"""

import json
import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cotstates import Model, Segmentation, Spectral
from cotstates.cache.disk import Cache
from cotstates.cache.features import feature_key, feature_namespace
from cotstates.cache.resolve import pin
from cotstates.cache.steps import read_steps
from cotstates.cache.workspace import Workspace
from cotstates.traces.loading.trace_format import load_traces, save_traces

MODEL = Model(name="HuggingFaceTB/SmolLM2-135M-Instruct")
TRACES_A_BATCH = 48  # about what a GPU writes to one file


def fill(source: Path, source_cache: str | None, n_steps: int, folder: Path) -> Model:
    """Write `traces.jsonl` and its readings into a new folder. Returns their reader."""
    real, made_up = Workspace(cache=Cache(source_cache)), Workspace(cache=Cache(folder / "cache"))
    model, traces = pin(MODEL, real), load_traces(source)
    edges = [Segmentation().split(trace).edges for trace in traces]
    keys = [feature_key(trace, cuts, model) for trace, cuts in zip(traces, edges, strict=True)]
    read_steps(traces, model, Segmentation(), Spectral(), real)
    rows = feature_namespace(model, Spectral(), real).get(keys)

    namespace, rng = feature_namespace(model, Spectral(), made_up), np.random.default_rng(0)
    copies, batch = [], {}
    for number, (trace, cuts, key) in enumerate(cycle(zip(traces, edges, keys, strict=True))):
        copies.append(replace(trace, id=str(number), question=f"{number}. {trace.question}"))
        spectra = rows[key]["features"]
        jittered = (spectra * rng.normal(1, 0.02, spectra.shape)).astype(np.float32)
        batch[feature_key(copies[-1], cuts, model)] = rows[key] | {"features": jittered}
        n_steps -= len(spectra)
        if len(batch) == TRACES_A_BATCH or n_steps <= 0:
            namespace.put(batch)
            batch = {}
        if n_steps <= 0:
            break
    save_traces(copies, folder / "traces.jsonl")
    return model


def analyse(folder: Path, model: Model) -> dict[str, float]:
    command = [sys.executable, "-m", "cotstates", "dataset=traces", "dataset.path=traces.jsonl"]
    command += [f"model.name={model.name}", f"model.dtype={model.dtype}", "hydra.run.dir=run"]
    command += ["cache_dir=cache", "cache_only=true", "tracking.uri=sqlite:///mlflow.db"]
    cache_bytes = Cache(folder / "cache").sizes()["readings"]
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise SystemExit("The run failed")
    metrics = json.loads((folder / "run/metrics.json").read_text())
    return {
        "steps": metrics["n_steps"],
        **{name: value for name, value in metrics.items() if name.startswith("seconds_")},
        "whole command, s": seconds,
        "peak memory, MB": usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
        "cache bytes a step": cache_bytes / metrics["n_steps"],
    }


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--steps", type=int, nargs="+", default=[4500, 45_000, 10**5, 10**6])
    parser.add_argument("--cache-dir", help="where the file's own readings are, or go")
    arguments = parser.parse_args()
    results = []
    for n_steps in arguments.steps:
        with TemporaryDirectory() as folder:
            # Apart, since a child's peak memory starts at its parent's.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                model = pool.submit(
                    fill, arguments.traces, arguments.cache_dir, n_steps, Path(folder)
                ).result()
            results.append(analyse(Path(folder), model))
    for name in results[0]:
        values = [result[name] for result in results]
        growth = f"{values[-1] / values[-2]:8.1f} times" if len(values) > 1 else ""
        print(f"{name:<22}{''.join(f'{value:13.2f}' for value in values)}{growth}")


if __name__ == "__main__":
    main()

"""A run that is wholly in the cache, and a few mistakes, beside an earlier commit. Needs git.

python -m benchmarks.startup TRACES.jsonl [--commit 69bde70]
"""

import os
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

ROUNDS = 5


def export(commit: str, folder: Path) -> Path:
    """That commit's package, as a folder for PYTHONPATH."""
    subprocess.run(["git", "archive", "-o", folder / "code.tar", commit], check=True)
    shutil.unpack_archive(folder / "code.tar", folder, filter="data")
    (folder / "conf").rename(folder / "src/cotstates/conf")
    return folder / "src"


def seconds_of(arguments: list[str], source: Path, *, succeeds: bool) -> float:
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "cotstates", *arguments],
        cwd=source.parent,
        env=os.environ | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": ""},
        capture_output=True,
        text=True,
    )
    if (done.returncode == 0) != succeeds:
        raise SystemExit(done.stdout + done.stderr)
    return time.perf_counter() - start


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--commit", default="69bde70")
    arguments = parser.parse_args()
    run = ["model=smollm2_135m", "dataset=traces", "figures=false"]
    cases = {
        "From the cache": ([*run, f"dataset.path={arguments.traces.resolve()}"], True, ROUNDS),
        "A mistyped key": (["+clustering.k_cl=3"], False, 1),
        "A missing file": ([*run, "dataset.path=none.jsonl"], False, 1),
        "--help": (["--help"], True, 1),
    }
    with TemporaryDirectory() as old, TemporaryDirectory() as new:
        sources = export(arguments.commit, Path(old)), export("HEAD", Path(new))
        for source in sources:  # fills the cache, makes the database and compiles the code
            seconds_of(cases["From the cache"][0], source, succeeds=True)
        for name, (words, succeeds, rounds) in cases.items():
            times = [
                [seconds_of(words, s, succeeds=succeeds) for s in sources] for _ in range(rounds)
            ]
            before, now = map(median, zip(*times, strict=True))
            print(f"{name}: {before:.2f} s before, {now:.2f} s now; {now / before:.2f} of its time")


if __name__ == "__main__":
    main()

"""Freeze what a release offers and stores, for the tests beside this file.

    make freeze-release COMMIT=$(git rev-parse --short HEAD)

The release's own code runs in a child process and does what a user would. All that it leaves
goes into <commit>.tar.xz, with the working folder's path replaced by a placeholder.
"""

import argparse
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tomllib
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).parent
ROOT = "@ROOT@"
READER = "HuggingFaceTB/SmolLM2-135M-Instruct"
_TEXT = (".json", ".html", ".sql", ".yaml")


def freeze(commit):
    with TemporaryDirectory() as scratch:
        checkout, folder = (Path(scratch, name).resolve() for name in ("checkout", "user"))
        _export(commit, checkout)
        _write_inputs(folder)
        _copy_contract(checkout, folder)
        paths = os.pathsep.join(map(str, [checkout / "src", folder / "extending"]))
        environment = {"PYTHONPATH": paths, "MLFLOW_DISABLE_TELEMETRY": "true"}
        child = [sys.executable, "-B", HERE / "use_release.py"]
        subprocess.run(child, cwd=folder, env=os.environ | environment, check=True)

        with closing(sqlite3.connect(folder / "mlflow.db")) as database:
            (folder / "mlflow.sql").write_text("\n".join(database.iterdump()))
        for pattern in ("mlflow.db*", "**/*.log", "**/*.lock", "**/hydra.yaml"):
            for file in folder.glob(pattern):
                file.unlink()
        _substitute(folder, str(folder), ROOT)
        with tarfile.open(HERE / f"{commit}.tar.xz", "w:xz") as archive:
            archive.add(folder, ".")


def unpack(archive, folder):
    shutil.unpack_archive(archive, folder, filter="data")
    return folder


def thaw(folder):
    """Make an unpacked archive's files as if they had been made in their folder."""
    _substitute(folder, ROOT, str(folder))
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:
        database.executescript((folder / "mlflow.sql").read_text())
    return folder


def _export(commit, checkout):
    checkout.mkdir()
    packed = subprocess.check_output(["git", "archive", commit], cwd=HERE.parents[1])
    subprocess.run(["tar", "-x"], input=packed, cwd=checkout, check=True)
    shutil.copytree(checkout / "conf", checkout / "src/cotstates/conf")
    # A run records the installed version, which must be the release's and not today's.
    version = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["version"]
    (installed := checkout / f"src/cotstates-{version}.dist-info").mkdir()
    (installed / "METADATA").write_text(f"Name: cotstates\nVersion: {version}\n")


def _write_inputs(folder):
    from tests import tiny

    tiny.save_model(folder / "model")
    rows = []
    for number, row in enumerate(tiny.text_traces()):
        steps = row["response"].split("\n\n")
        labels = ["open", *["work"] * (len(steps) - 2), "close"]
        given = {"steps": steps, "step_labels": labels} if number % 4 else {}
        rows.append(row | given | {"group": "ab"[number % 3 == 0]})
    for name, each in {"traces": rows, "graded": _graded_rows()}.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in each))


def _graded_rows():
    """Three samples a question, by two writers, with first errors and a few cut off."""
    from tests import tiny

    for number, row in enumerate(tiny.text_traces(72, seed=1)):
        steps = row["response"].split("\n\n")
        first_error = None if number % 5 < 3 else 1 + number % len(steps)
        steps[-1] += f" The answer is {8 if first_error else 7}."
        yield {
            "question": f"Question {number // 3}?",
            "steps": steps,
            "answer": "7",
            "first_error": first_error,
            "group": "ab"[number // 3 % 2],
            "truncated": number % 24 == 23,
        }


def _copy_contract(checkout, folder):
    """The config files, and the code on the manual's API page."""
    from tests.manual import blocks

    page = (checkout / "docs/api.md").read_text("utf-8")
    api, extending = page.split("\n## Your own embedding or clustering")
    shutil.copytree(checkout / "conf", folder / "released_conf")
    (folder / "api_page.py").write_text("\n".join(blocks(api, "python")))
    for text in blocks(extending, "python", "yaml"):
        file = folder / "extending" / text.partition("\n")[0].removeprefix("# ")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


def _substitute(folder, old, new):
    """A run folder records its files' checksums, so those follow."""
    checksums = {}
    for file in folder.rglob("*"):
        if file.suffix in _TEXT and old.encode() in (before := file.read_bytes()):
            file.write_bytes(after := before.replace(old.encode(), new.encode()))
            checksums[sha256(before).hexdigest()] = sha256(after).hexdigest()
    for record in folder.rglob("written.json"):
        text = re.sub(r"\w{64}", lambda m: checksums.get(m[0], m[0]), record.read_text())
        record.write_text(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    freeze(parser.parse_args().commit)

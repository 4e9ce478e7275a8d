import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_source_config_and_asset(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for folder in ("src", "conf"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=ignored)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, tmp_path)
    homes = {tmp_path / "src": "", tmp_path / "conf": "cotstates/conf/"}
    expected = {
        prefix + file.relative_to(home).as_posix()
        for home, prefix in homes.items()
        for file in home.rglob("*")
        if file.is_file()
    }
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(build, cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert expected <= set(zipfile.ZipFile(wheel).namelist())

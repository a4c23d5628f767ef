"""The backend that the docs show, installed as another package would install it."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import linbench

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_the_documented_plugin_passes_the_contract_and_enters_a_session(tmp_path, cli):
    files = dict(re.findall(r"(?s)```\w+\n# (\S+)\n(.*?)```", PAGE.read_text(encoding="utf-8")))
    ((group, points),) = tomllib.loads(files.pop("pyproject.toml"))["project"][
        "entry-points"
    ].items()
    (tmp_path / "blas-1.dist-info").mkdir()
    files["blas-1.dist-info/METADATA"] = "Name: blas\nVersion: 1\n"
    files["blas-1.dist-info/entry_points.txt"] = f"[{group}]\nblas = {points['blas']}\n"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    env = {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", "test_blas.py"]
    tested = subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True)
    assert tested.returncode == 0, tested.stdout.decode()
    cli("run", "--backends", "blas", "--sizes", "100x2", "--out", "out", "--no-report", env=env)
    assert set(linbench.load(tmp_path / "out").status) == {"ok"}

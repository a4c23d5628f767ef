"""Checks an installation without extras, from outside the checkout. `nox -s wheel` runs this."""

import subprocess
import sys
from pathlib import Path

import linbench

checkout, installed = Path(sys.argv[1]), Path(linbench.__file__).parent
assert "site-packages" in installed.parts, installed

homes = {checkout / "src" / "linbench": "", checkout / "backends": "backends"}
for home, package in (homes | {checkout / "bench": "bench"}).items():
    for file in home.rglob("*.*"):
        if "__pycache__" not in file.parts:
            assert (installed / package / file.relative_to(home)).exists(), f"{file} is left out"

run = subprocess.run(
    ["linbench", "run", "--sizes=200x2", "--processes=1", "--out=session"],
    capture_output=True,
    text=True,
)
assert run.returncode == 0, run.stderr
cells = linbench.load("session").set_index("backend")
assert set(cells.status[["python", "numpy", "numba"]]) == {"ok"}
for extra in "jax", "torch":
    assert set(cells.status[extra]) == {"skipped"}
    assert f'".[{extra}]"' in " ".join(cells.reason[extra])
assert Path("session/report.html").stat().st_size > 10_000

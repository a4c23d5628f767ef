"""A GPU machine may have the numerical libraries and a copy of the source, and nothing more."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import linbench

ABSENT = ["altair", "bs4", "dask", "distributed", "python_calamine", "vl_convert"]
NOT_INSTALLED = """
import sys
from importlib import metadata

sys.modules.update(dict.fromkeys({absent}))
find = metadata.MetadataPathFinder.find_distributions
metadata.MetadataPathFinder.find_distributions = lambda context=None: (
    one for one in find(context) if one.name != "linbench"
)
"""


def test_check_and_run_need_no_git_no_install_and_no_report_libraries(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(linbench.__file__).parent, tmp_path / "linbench", ignore=ignored)
    (tmp_path / "sitecustomize.py").write_text(NOT_INSTALLED.format(absent=ABSENT))
    for command in "check --backends numpy", "run --backends numpy --sizes 100x2 --no-report":
        done = subprocess.run(
            [sys.executable, "-m", "linbench", *command.split()],
            cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True,
            text=True,
        )  # fmt: skip
        assert done.returncode == 0, done.stdout + done.stderr
    (session,) = tmp_path.glob("results/*/session.json")
    assert {cell["status"] for cell in json.loads(session.read_text())["cells"]} == {"ok"}

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

FAULTS = {
    "ColumnZero": "cd parts from Sound.* at step 1: slope",
    "XForY": "gd parts from Sound.* at step 1: the intercept",
    "FixedSteps": "gd fails on correlated columns",
    "SplitIntercept": "gd fails on ordinary data.*: the intercept",
    "Shrunk": "gd fails on ordinary data.*relative error",
    "NotANumber": "gd fails on .*ordinary data.*: raised FitError: gd diverged",
    "WrongShape": "gd fails on .*ordinary data",
    "SinglePrecision": "gd parts from Sound.* at step 1",
    "Overwrites": "gd fails on .*it changed its input",
    "LateSlip": "gd parts from Sound.* at step 37",
}


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """One run of the command over all the planted backends."""
    folder = tmp_path_factory.mktemp("plugin")
    package = folder / "planted-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: planted\nVersion: 1.0\n")
    names = ["Sound", *FAULTS]
    entries = "".join(f"{name} = planted_backends:{name}\n" for name in names)
    (package / "entry_points.txt").write_text(f"[linbench.backends]\n{entries}")
    arguments = ["check", "--solvers", "gd,cd", "--backends", ",".join(names)]
    path = [str(folder), str(Path(__file__).parent), os.getenv("PYTHONPATH")]
    return subprocess.run(
        [sys.executable, "-m", "linbench", *arguments],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, path))},
        capture_output=True,
        text=True,
        timeout=600,
    )


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught_and_described(checked, name):
    assert re.search(f"^- {name}'s {FAULTS[name]}", checked.stdout, re.MULTILINE), checked.stdout


def test_the_check_fails_for_the_faulty_backends_only(checked):
    assert checked.returncode == 1, checked.stderr
    assert checked.stdout.endswith(f"Faults in: {', '.join(FAULTS)}.\n")

import os
import sys
import time
import venv
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import linbench
from linbench import InputError
from linbench.bench.gate import planning

SLOW = 0.02


def test_the_command_fails_a_slowdown_and_touches_nothing(project, cli, tmp_path):
    project.solver("src/package/solver.py")
    project.write("bench.py", "from package.solver import fit")
    project.commit()
    project.solver("src/package/solver.py", SLOW)
    state = project.state()
    paths = os.pathsep.join([str(project.root / "src"), os.environ.get("PYTHONPATH", "")])
    options = "--against HEAD --contender bench.py:fit --sizes 50x2 --processes 2 --markdown"
    env = {"PYTHONPATH": paths.strip(os.pathsep)}
    done = cli("compare", *options.split(), "--out", tmp_path / "kept", cwd=project.root, env=env)
    assert (done.returncode, "**SLOWER**" in done.stdout) == (1, True), done.stdout + done.stderr
    assert project.state() == state
    assert cli("compare", "kept/before", "kept/after", "--markdown").stdout == done.stdout


def test_unchanged_code_passes_beside_a_new_contender_and_a_foreign_one(project, quick, capsys):
    project.solver()
    project.commit()
    project.solver("new.py")
    named = {"contenders": ["mine.py:fit", "new.py:fit"], "backends": "numpy-lstsq"}
    found = linbench.compare(against="HEAD", **named, **quick)
    assert found.ok
    assert found.table.set_index("backend").result.to_dict() == {
        "mine.fit": "same",
        "new.fit": "new",
    }
    assert "left out numpy-lstsq" in capsys.readouterr().err
    assert found.before.table.processes.max() == found.after.table.processes.max() >= 3


@pytest.mark.thorough
def test_a_function_is_looked_up_in_the_revision_after_its_build(project, quick, monkeypatch):
    project.solver("template.txt")
    project.write(
        "made_by_build.py", "from generated import fit as f\ndef fit(X, y): return f(X, y)"
    )
    project.commit()
    project.solver("generated.py", factor=0.9)
    monkeypatch.syspath_prepend(project.root)
    from made_by_build import fit

    run = partial(linbench.compare, against="HEAD", contenders=fit, **quick)
    assert run(build="cp template.txt generated.py").table.result.tolist() == ["broke"]
    with pytest.raises(InputError, match="--build exited with 7: oh"):
        run(build="echo oh; exit 7")
    project.solver("generated.py")
    unbuilt = run()
    assert (unbuilt.outcome, unbuilt.ok) == ("unsure", False)
    assert "generated" in unbuilt.verdict


def solve(X, y, seconds=0.0):
    time.sleep(seconds)
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]


def test_two_functions_take_turns(quick):
    found = linbench.compare(partial(solve, seconds=SLOW), solve, processes=2, **quick)
    assert found.ok
    (row,) = found.table.itertuples()
    assert (row.result, row.before >= SLOW > row.after) == ("faster", True)
    assert not linbench.compare(found.after, found.before)


def test_a_budget_that_times_nothing_cannot_tell(quick):
    assert linbench.compare(solve, solve, budget=0.01, **quick).outcome == "unsure"


def test_another_python_needs_only_numpy(project, quick, tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    run = partial(linbench.compare, python=tmp_path / "other", contenders="mine.py:fit", **quick)
    project.solver(seconds=f"{SLOW} * (__import__('sys').prefix == {sys.prefix!r})")
    with pytest.raises(InputError, match="No module named 'numpy'"):
        run()
    (packages,) = (tmp_path / "other").glob("lib/*/site-packages")
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)
    found = run(processes=2)
    assert found.table.result.tolist() == ["slower"]
    assert "scipy" in found.after.record.versions.keys() - found.before.record.versions.keys()

    (packages / "joblib.py").write_text("")
    (packages / "joblib-0.dist-info").mkdir()
    (packages / "joblib-0.dist-info/METADATA").write_text("Name: joblib\nVersion: 0")
    (packages / "joblib-0.dist-info/top_level.txt").write_text("joblib")

    def with_a_library(X, y):
        time.sleep(SLOW * hasattr(__import__("joblib"), "Parallel"))
        return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]

    found = run(contenders=with_a_library, processes=2)
    assert found.table.result.tolist() == ["slower"]
    assert "versions of joblib differ: 0 before" in found.verdict


def test_code_that_is_loaded_by_its_full_path_is_not_compared_with_itself(project, quick):
    project.solver()
    project.write("a.py", f"import runpy\nfit = runpy.run_path('{project.root}/mine.py')['fit']")
    project.commit()
    run = partial(linbench.compare, against="HEAD", contenders="a.py:fit", processes=2, **quick)
    assert run().table.ratio.notna().all()
    project.solver(seconds=SLOW)
    with pytest.raises(InputError, match=r"the working tree's mine\.py"):
        run()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((), {}, "BEFORE and AFTER"),
        (("a", "b"), {"against": "HEAD"}, "BEFORE and AFTER"),
        ((solve, solve), {"backends": "numpy"}, "one contender each"),
        ((solve, solve), {"build": "make"}, "--against"),
        ((solve, solve), {"threshold": 0.9}, "--threshold"),
        ((), {"against": "HEAD"}, "nothing to run"),
        ((), {"against": "nowhere", "contenders": "mine.py:fit"}, "no commit 'nowhere'"),
        ((), {"against": "HEAD", "contenders": lambda X, y: y}, "cannot be looked up"),
        ((), {"against": "HEAD", "backends": "numpy-lstsq"}, "nothing to compare"),
        ((), {"python": "no-such-python", "contenders": "mine.py:fit"}, "neither a program"),
        ((), {"python": sys.executable, "contenders": "mine.py:fit"}, "is this environment"),
    ],
)
def test_refusals(project, quick, arguments, options, message):
    project.solver()
    project.commit()
    with pytest.raises(InputError, match=message):
        linbench.compare(*arguments, **quick | options)


@pytest.mark.parametrize(
    ("loads", "given", "threads"),
    [
        ([3, 9, 0, 1], {}, None),
        ([100, 0, 50, 50], {}, 2),
        ([100] * 4, {}, 1),
        ([100] * 4, {"threads": 4}, None),
    ],
)
def test_threads_keep_to_the_idle_cores(monkeypatch, loads, given, threads):
    monkeypatch.setattr(planning.psutil, "cpu_percent", lambda *_, **__: loads)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    monkeypatch.setattr(planning, "usable_cores", lambda: 4)
    assert planning.fewer_threads(given, print) == threads

"""Whatever state Numba's disk cache is in, a default fit neither fails nor waits for a compiler."""

import os
import shutil
import subprocess
import sys
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linbench.backends.numba_backend import cache_files

SCRIPT = """
import sys, numpy as np, linbench
from numba.core import event
from linbench.model import auto_backend

auto_backend.record("numpy", float(sys.argv[2]))
X = np.random.default_rng(0).normal(size=(2000, 2))
with event.install_recorder("numba:compile") as compiles:
    try:
        fit = linbench.fit(X, X @ [1, 2], backend=sys.argv[1])
    except linbench.InputError as error:
        raise SystemExit(print(error))
assert np.allclose(fit.coef, [1, 2])
print(fit.backend, "compiled" if compiles.buffer else "at once")
"""


def fit(cache, backend="auto", spent=1, **env):
    """How a fresh process fits, when its fits on numpy have taken `spent` seconds."""
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache), **env}
    command = [sys.executable, "-c", SCRIPT, backend, str(spent)]
    return subprocess.check_output(command, env=env, text=True).strip()


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    assert (fit(folder, "numba"), fit(folder)) == ("numba compiled", "numba at once")
    return folder


@pytest.mark.thorough
def test_a_damaged_cache_is_passed_over_until_naming_numba_repairs_it(warm, tmp_path):
    for copy in "passed over", "repaired":
        shutil.copytree(warm, tmp_path / copy)
        next((tmp_path / copy).glob("*/*/*-*")).write_bytes(b"")
    assert fit(tmp_path / "passed over") == "numpy at once"
    assert fit(tmp_path / "repaired", "numba") == "numba compiled"
    assert fit(tmp_path / "repaired") == "numba at once"


@pytest.mark.thorough
def test_another_processors_cache_is_not_taken_for_ours(warm):
    assert fit(warm, NUMBA_CPU_NAME="generic") == "numpy at once"


def test_with_numbas_compiler_turned_off(warm):
    for spent in 1, 1000:
        assert fit(warm, spent=spent, NUMBA_DISABLE_JIT="1") == "numpy at once"
    assert "NUMBA_DISABLE_JIT is set" in fit(warm, "numba", NUMBA_DISABLE_JIT="1")


def as_a_new_process(patch, *homes):
    patch.setattr(cache_files, "_homes", lambda: homes)
    patch.setattr(cache_files, "_folders", cache(cache_files._folders.__wrapped__))


def test_an_unwritable_folder_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    as_a_new_process(monkeypatch, tmp_path / "file" / "below")
    cache_files.write("kernel", b"code")
    assert cache_files.read("kernel") is None
    as_a_new_process(monkeypatch, tmp_path / "file" / "below", tmp_path / "other")
    cache_files.write("kernel", b"code")
    assert cache_files.read("kernel") == b"code"


@given(st.integers(0, 2), st.integers(0, 60), st.none() | st.binary(max_size=8), st.booleans())
def test_after_any_damage_the_last_kernel_is_there_only_with_the_others(
    tmp_path_factory, victim, at, filler, cut
):
    home, kernels = tmp_path_factory.mktemp("home"), {"first": b"1" * 50, "last": b"2" * 50}
    with pytest.MonkeyPatch.context() as patch:
        as_a_new_process(patch, home)
        for name, code in kernels.items():
            cache_files.write(name, code)
        file = sorted(home.glob("*/*"))[victim]
        before = file.read_bytes()
        file.unlink()
        if filler is not None:
            file.write_bytes(before[:at] + filler + (b"" if cut else before[at + len(filler) :]))
        as_a_new_process(patch, home)
        found = [cache_files.read(name) for name in kernels]
        assert found in ([None, None], [kernels["first"], None], [*kernels.values()])
        for name, code in kernels.items():
            cache_files.write(name, code)
        as_a_new_process(patch, home)
        assert {name: cache_files.read(name) for name in kernels} == kernels

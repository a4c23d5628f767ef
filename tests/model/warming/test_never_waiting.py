"""Whatever is compiled and whatever is not, a default call compiles nothing itself."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linbench
from linbench.backends import attempts, registry
from linbench.backends.numpy_backend import NumpyBackend
from linbench.model import auto_backend
from linbench.model.warming import background

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X @ [1, 2, 3] + np.sin(np.arange(200))

PRELUDE = """
import time, numpy as np, pandas as pd, linbench
from numba.core import event
from linbench.bench.run.kinds import KINDS, generate
from linbench.model import auto_backend

auto_backend.record("numpy", 60.0)
event.register("numba:compile", compiles := event.RecordingListener())

def backend_of(X, y, **options):
    fit = linbench.fit(X, y, **options)
    right = linbench.fit(X, y, backend="numpy", **options)
    assert np.allclose(fit.predict(X), right.predict(X), atol=1e-5) and not compiles.buffer
    return fit.backend
"""


def run(script, cache, setting):
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache), background.SETTING: setting}
    subprocess.run([sys.executable, "-c", PRELUDE + script], env=env, check=True, timeout=900)


class Lacking(NumpyBackend):
    """Stands in for Numba with a kernel that only a run's sixth epoch finds missing."""

    name, runs = "numba", 0

    def advance(self, program, design, constants, state):
        self.runs += constants.until == 0
        if constants.until > 5 and not attempts.may_compile():
            raise attempts.NotCompiled("late", print)
        return super().advance(program, design, constants, state)


@pytest.fixture
def lacking(monkeypatch):
    backend, load = Lacking(), registry.load
    monkeypatch.setattr(registry, "load", lambda *a: backend if a[0] == "numba" else load(*a))
    for name, value in {"_spent_in_numpy": 60.0, "_seen_kernels": True, "_misses": {}}.items():
        monkeypatch.setattr(auto_backend, name, value)
    return backend


def test_after_a_late_miss_numpy_finishes_and_the_callback_sees_each_epoch_once(lacking):
    seen, options = [], {"solver": "gd", "epochs": 9, "history": 1}
    fit = linbench.fit(X, Y, callback=seen.append, **options)
    assert (lacking.runs, fit.backend) == (1, "numpy")
    assert [one.epoch for one in seen] == [one.epoch for one in fit.history] == [*range(10)]
    assert_allclose(fit.theta, linbench.fit(X, Y, backend="numpy", **options).theta)
    assert (linbench.fit(X, Y, **options).backend, lacking.runs) == ("numpy", 1)


def test_a_callback_sees_every_fold_of_a_cross_validation_that_starts_again(lacking):
    seen = {"auto": [], "numpy": []}
    for backend, snapshots in seen.items():
        linbench.cross_validate(
            X, Y, epochs=9, history=1, callback=snapshots.append, backend=backend
        )
    assert auto_backend._misses
    assert [one.epoch for one in seen["auto"]] == [one.epoch for one in seen["numpy"]]


def test_after_ctrl_c_during_numbas_import_fits_stay_on_numpy(lacking, monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(auto_backend, "_numba_is_usable", None)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(registry, "describe", interrupted)
        linbench.fit(X, Y)
    assert linbench.fit(X, Y).backend == "numpy"


def test_a_kernel_is_not_waited_for_while_the_caller_compiles_its_own():
    from numba.core.compiler_lock import global_compiler_lock

    from linbench.backends.numba_backend.compiling import compile_checked

    def load():
        with attempts.Attempt() as attempt, pytest.raises(attempts.NotCompiled) as miss:
            attempt.fits_on_trial = ("any",)
            compile_checked(run, ())
        return miss.value

    with ThreadPoolExecutor(1) as pool, global_compiler_lock:
        assert pool.submit(load).result(30).job is None


def test_a_callback_that_names_numba_may_wait_for_it(lacking):
    def fit_inside(_):
        inner.append(linbench.fit(X, Y, "gd", "numba", epochs=9).backend)

    inner = []
    assert linbench.fit(X, Y, "gd", epochs=1, history=1, callback=fit_inside).backend == "numba"
    assert inner == ["numba"] * 2


def test_cross_validation_starts_again_on_numpy(lacking):
    found, right = (linbench.cross_validate(X, Y, epochs=9, backend=b) for b in ("auto", "numpy"))
    assert auto_backend._misses and found.best.mean == right.best.mean


@pytest.mark.thorough
def test_from_an_empty_cache_each_kind_of_fit_reaches_numba_by_itself(tmp_path):
    script = """
X, y = generate("independent", 100_000, 8)
singles = generate("correlated", 20_000, 50)[0].astype("float32"), y[:20_000]
for data, options in [((X, y), {}), (singles, {}), ((X, y), {"solver": "adam", "epochs": 5})]:
    deadline = time.monotonic() + 250
    assert backend_of(*data, **options) == "numpy"
    while backend_of(*data, **options) != "numba":
        assert time.monotonic() < deadline
        time.sleep(0.5)
few = X[:50], y[:50]
linbench.summary(fit := linbench.fit(X, y), X, y), linbench.cross_validate(*few, l1=[0, 0.1])
assert fit.backend == "numba" and not compiles.buffer
"""
    run(script, tmp_path, "1")


@pytest.mark.thorough
def test_after_the_command_ordinary_fits_are_on_numba_at_once(cli, tmp_path):
    env = {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert cli("compile", "--solvers", "direct", env=env).stdout.startswith("compiled ")
    assert "already" in cli("compile", "--solvers", "direct", env=env).stdout
    script = """
for kind in KINDS:
    for shape in (50, 3), (3000, 12), (200_000, 7), (9000, 130), (40, 400):
        X, y = generate(kind, *shape)
        frame = pd.DataFrame(X).astype({0: int})
        for data in (X, y), (frame, y), (X.astype("float32"), y.astype("float32")):
            assert backend_of(*data) == "numba", (kind, shape)
        assert backend_of(X, y, sample_weight=1 + y * y) == "numba", (kind, shape)
"""
    run(script, tmp_path, "0")


def test_the_command_names_what_it_cannot_use(cli, tmp_path):
    assert "did you mean direct" in cli("compile", "--solvers", "direkt").stderr
    (tmp_path / "file").touch()
    done = cli("compile", env={"NUMBA_CACHE_DIR": "file"})
    assert (done.returncode, "set NUMBA_CACHE_DIR" in done.stderr) == (2, True)

"""What is particular to `numba-loops`: its chunks, Numba's threading layers and the disk cache."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linbench
from linbench.backends.numba_loops import threading_layer

PRELUDE = """
import multiprocessing, os, numpy as np, linbench
from concurrent.futures import ThreadPoolExecutor
from numba.core import event
X = np.random.default_rng(0).normal(size=(50_000, 4))
def fit(_=None):
    found = linbench.fit(X, X.sum(axis=1), "gd", "numba-loops", epochs=200)
    assert np.allclose(found.coef, 1)
    return tuple(found.theta)
"""


def output_of(script, **env):
    env = os.environ | {"NUMBA_NUM_THREADS": "2", **env}
    command = [sys.executable, "-c", PRELUDE + script]
    return subprocess.check_output(command, env=env, text=True, timeout=300).split()


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@given(st.integers(1, 500), st.integers(1, 40), st.booleans(), st.booleans(), st.integers(1, 7))
def test_epochs_equal_numpys_in_any_number_of_chunks(
    solver, rows, features, intercept, weighted, chunks
):
    random = np.random.default_rng([rows, features])
    X, y = random.normal(3, 2, (rows, features)), random.normal(size=rows)
    steps = {"epochs": 2, "learning_rate": 0.01 / features, "intercept": intercept}
    steps["sample_weight"] = np.linspace(0.1, 1, rows) if weighted else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading_layer, "count", lambda elements: chunks)
        ours, right = (
            linbench.fit(X, y, solver, name, **steps).theta for name in ("numba-loops", "numpy")
        )
    bound = (rows + features) * np.finfo(float).eps * np.abs(right).max()
    assert_allclose(ours, right, rtol=0, atol=bound)


def test_float32_sums_do_not_stall_on_many_rows():
    x = np.resize(np.float32([1, 3]), 2**22)
    steps = {"epochs": 1, "learning_rate": 0.1, "standardize": False, "dtype": "float32"}
    theta = linbench.fit(x, x / 10, "gd", "numba-loops", **steps).theta
    assert_allclose(theta, [0.02, 0.05], rtol=4 * np.finfo("float32").eps)


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_concurrent_callers_forked_children_and_the_start_method(layer):
    script = """
with ThreadPoolExecutor(3) as pool:
    print(len(set(pool.map(fit, range(12)))), flush=True)
multiprocessing.set_start_method("spawn")
if not os.fork():
    fit()
    os._exit(0)
print(os.wait()[1])
"""
    assert output_of(script, NUMBA_THREADING_LAYER=layer) == ["1", "0"]


@pytest.mark.thorough
def test_a_later_process_compiles_nothing_and_auto_is_not_misled(tmp_path):
    script = """
with event.install_recorder("numba:compile") as compiles:
    fit()
print(bool(compiles.buffer), linbench.fit(range(9), range(9), "gd").backend)
"""
    runs = [output_of(script, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert runs == [["True", "numpy"], ["False", "numpy"]]

"""A fit leaves the caller's process as it found it: forks, threads, Ctrl-C and memory."""

import gc
import subprocess
import sys
import threading
import time
from functools import lru_cache
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linbench
from linbench.backends import array_backend, registry, sharing
from linbench.backends.data import Data
from linbench.backends.numba_backend import backend as numba_backend

PRELUDE = """
import os, signal, sys, threading, time, warnings, linbench
warnings.simplefilter("ignore")

def fit(backend, rows=2000, features=60, **options):
    import numpy as np
    X = np.random.default_rng(0).normal(size=(rows, features))
    found = linbench.fit(X, X.sum(axis=1), backend=backend, **options)
    assert np.allclose(found.coef, 1)

def in_child(work):
    if not (child := os.fork()):
        signal.alarm(100)
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def output_of(script):
    result = subprocess.run(
        [sys.executable, "-c", PRELUDE + script], capture_output=True, text=True, timeout=240
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def needs(library):
    return pytest.mark.skipif(not find_spec(library), reason=f"{library} is not installed")


def test_the_start_method_is_left_open_and_numbas_thread_count_is_kept_to():
    script = """
import multiprocessing, numba
from linbench.backends.numba_backend import threads
fit("numba", 200_000, 4)
multiprocessing.set_start_method("spawn")
numba.set_num_threads(1)
print(threads.count(10**9, 1))
"""
    assert output_of(script) == "1"


@pytest.mark.parametrize(
    ("backend", "solver"),
    [
        ("numpy", "direct"),
        ("numpy", "gd"),
        ("numba", "gd"),
        pytest.param("torch", "direct", marks=needs("torch")),
    ],
)
def test_forks_while_another_thread_imports_compiles_and_fits(backend, solver):
    script = f"""
import numpy.random, scipy.linalg, threadpoolctl

def blas_threads():
    pools = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    return {{pool["num_threads"] for pool in pools}}

def work():
    fit({backend!r}, solver={solver!r})

def check():
    assert blas_threads() == before
    work()

def keep_fitting():
    while not done:
        work()

before, done = blas_threads(), False
other = threading.Thread(target=keep_fitting)
other.start()
try:
    for _ in range(10):
        time.sleep(0.02)
        in_child(check)
finally:
    done = True
print("forked")
"""
    assert output_of(script) == "forked"


def test_a_callback_may_wait_for_another_threads_fork():
    script = """
def fork_elsewhere(_):
    other = threading.Thread(target=in_child, args=[lambda: fit("numpy")])
    other.start()
    other.join()

for backend in "numpy", "numba":
    fit(backend, solver="gd", history=10**6, callback=fork_elsewhere)
print("forked")
"""
    assert output_of(script) == "forked"


@needs("torch")
@needs("jax")
def test_a_child_of_a_process_that_has_used_torch_or_jax_does_not_hang():
    script = """
def check():
    fit("torch", 20_000)
    try:
        fit("jax")
    except linbench.InputError as error:
        print(error, flush=True)

fit("torch", 20_000)
fit("jax", 100, 2)
in_child(check)
"""
    assert '"spawn"' in output_of(script)


@needs("torch")
def test_a_thread_that_outlives_the_main_one_can_import_and_fit():
    script = """
def late():
    threading.main_thread().join()
    for backend, solver in ("numba", "direct"), ("numba", "gd"), ("torch", "direct"):
        fit(backend, 200_000, 4, solver=solver)
    print(linbench.LinearRegression().fit([[1], [2]], [3, 5]).coef_)

threading.Thread(target=late).start()
"""
    assert output_of(script) == "[2.]"


def test_no_idle_thread_is_left_for_a_fork_to_warn_of():
    script = """
import numpy as np
X = np.random.default_rng(0).normal(size=(300_000, 9))
before = linbench.fit(X[:, 1:], X[:, 0], backend="numpy").theta
if not os.fork():
    os._exit(0)
print(threading.active_count(), end=" ")
print((linbench.fit(X[:, 1:], X[:, 0], backend="numpy").theta == before).all())
"""
    assert output_of(script) == "1 True"


@pytest.mark.parametrize("count", [1, 3])
def test_after_ctrl_c_no_thread_begins_more_of_a_pass(count):
    begun = []

    def task(first, last):
        begun.append(last - first)
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        sharing.share(task, 1000, count, least_calls=1000)
    so_far = sum(begun)
    time.sleep(0.2)
    assert sum(begun) < min(so_far + count, 1000)


@pytest.mark.parametrize("features", [3, 70])
def test_a_gram_matrix_comes_in_bounded_pieces_that_add_up(monkeypatch, features):
    random = np.random.default_rng(features)
    data = Data(*np.hsplit(random.normal(size=(5001, features + 1)), [-1]), random.random(5001))
    numpy, numba = registry.load("numpy"), registry.load("numba")
    frame = numpy.guess_frame(data)
    right, rows, run_pass = numpy.gram(data, frame, False), [], numba_backend._run_pass

    def counted(kernel, slab, *arguments):
        rows.append(len(slab.x) // arguments[1])
        run_pass(kernel, slab, *arguments)

    monkeypatch.setattr(numba_backend, "_run_pass", counted)
    monkeypatch.setattr(numba_backend, "_CALL_PRODUCTS", 400 * features**2)
    assert_allclose(numba.gram(data, frame, False), right, rtol=0, atol=1e-14 * right.max())
    assert max(rows) <= 400


def test_wide_blocks_hold_a_bounded_number_of_products(monkeypatch):
    numpy, rows = registry.load("numpy"), []
    data = Data(np.broadcast_to(1.0, (40_000, 5000)), np.ones((40_000, 1)))
    monkeypatch.setattr(numpy, "_block_gram", lambda block, *_: rows.append(len(block.x)) or 0.0)
    numpy.gram(data, numpy.guess_frame(data), True)
    assert (sum(rows), max(rows) * 5000**2 <= array_backend._BLOCK_PRODUCTS) == (40_000, True)


@pytest.mark.parametrize("options", [{}, {"solver": "sgd", "epochs": 1}], ids=["direct", "sgd"])
@pytest.mark.thorough
def test_jax_keeps_a_bounded_number_of_programs_and_all_of_the_callers(monkeypatch, options):
    jax = pytest.importorskip("jax")
    from linbench.backends import jax_backend

    monkeypatch.setattr(jax_backend, "_program", lru_cache(8)(jax_backend._program.__wrapped__))
    traces, client = [], jax.devices("cpu")[0].client
    callers = jax.jit(lambda x: traces.append(x) or x + 1)

    def programs_after(rows):
        X = np.random.default_rng(0).normal(size=(rows, 2))
        linbench.fit(X, X @ [1, 2], backend="jax", sample_weight=np.ones(rows), **options)
        callers(1.0)
        gc.collect()
        return len(client.live_executables())

    counts = [programs_after(rows) for rows in range(131, 137)]
    assert counts[-1] <= counts[-2] <= counts[-3]
    compiled = jax_backend._program.cache_info().misses
    programs_after(136)
    assert (jax_backend._program.cache_info().misses, len(traces)) == (compiled, 1)

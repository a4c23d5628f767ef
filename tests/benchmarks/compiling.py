"""With nothing cached: how long Numba compiles, and how soon default fits reach it.

python tests/benchmarks/compiling.py [direct small gd auto command]
"""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import numpy as np

import linbench

PACE, PATIENCE = 0.5, 120


def data():
    draws = np.random.default_rng(0).standard_normal((1_000_000, 11))
    return draws[:, 1:].copy(), draws.sum(axis=1)


def first_fit(solver):
    X, y = data()
    if solver == "small":
        X, y, solver = X[:100], y[:100], "direct"
    linbench.fit(X, y, solver, "numpy")
    began = time.thread_time()
    linbench.fit(X, y, solver, "numba")
    return f"{time.thread_time() - began:.1f} s of CPU for the first fit, Numba's import included"


def default_fits():
    (X, y), seconds, began = data(), [], time.perf_counter()
    while time.perf_counter() - began < PATIENCE:
        start = time.perf_counter()
        backend = linbench.fit(X, y).backend
        seconds.append(time.perf_counter() - start)
        if backend == "numba":
            return (
                f"on Numba after {time.perf_counter() - began:.1f} s of two fits a second; the "
                f"median fit took {np.median(seconds):.3f} s, and the longest {max(seconds):.2f} s"
            )
        time.sleep(max(0, PACE - seconds[-1]))
    return f"still on numpy after {PATIENCE} s"


def command():
    began = time.perf_counter()
    subprocess.check_output([sys.executable, "-m", "linbench", "compile", "--solvers", "direct"])
    return f"{time.perf_counter() - began:.1f} s for linbench compile --solvers direct"


def main(names):
    if names[0] == "--here":
        own = {"auto": default_fits, "command": command}.get(names[1])
        print(f"{names[1]}: {own() if own else first_fit(names[1])}")
        return
    for name in names:
        with TemporaryDirectory() as empty:
            env = os.environ | {"NUMBA_CACHE_DIR": empty}
            subprocess.run([sys.executable, __file__, "--here", name], env=env, check=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["direct", "small", "gd", "auto", "command"])

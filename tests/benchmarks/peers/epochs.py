"""Iterative fits: one epoch with the data in place, their preparation, and `cd`."""

from functools import partial
from timeit import repeat

import numpy as np
from measuring import figure, race, shape, summary, table, theta_of, times

import linbench
from linbench.bench.run.kinds import generate
from linbench.model.fitting import prepare

SHAPES = [(100, 2), (10**4, 10), (2 * 10**7, 2), (5 * 10**6, 10), (5 * 10**5, 100), (50_000, 1000)]
OTHER_SHAPES = [(1_003, 7), (9_000_001, 3), (1_300_007, 37), (150_001, 301)]
FAIR_SHAPES = [(10**5, 10), (4 * 10**6, 2), (10**6, 10), (10**5, 100), (10**4, 1000)]
PYTHON_SHAPES = [(10**4, 2), (10**4, 10), (10**3, 100)]
LARGE_BYTES = 2 * 10**8
PREPARED_SHAPES = [
    (10**5, 10, "C"), (10**6, 10, "C"), (10**6, 10, "F"), (9_000_001, 3, "C"),
    (10**6, 20, "F"), (700_001, 37, "C"), (2 * 10**5, 100, "C"),
]  # fmt: skip
LASSOS = [
    ("independent", 10**4, 10), ("independent", 10**6, 10), ("log-normal", 300_007, 23),
    ("correlated", 10**5, 20), ("one-hot", 50_000, 60), ("correlated", 10**4, 200),
    ("independent", 5000, 1000), ("independent", 1000, 2000),
]  # fmt: skip


def contest(size, libraries, backends, by_library, with_read=False):
    """Seconds an epoch of each library's best loop by hand, and of each (backend, dtype)."""
    import by_hand

    random = np.random.default_rng(0)
    X = random.standard_normal(size)
    y = 1 + X @ random.standard_normal(size[1]) + random.standard_normal(size[0])
    # Enough that the start of a call, which no epoch repeats, hardly counts.
    epochs = 2000 if X.size <= 10**4 else 200 if X.size <= 10**6 else 20
    epochs = 20 if libraries == ["python"] else epochs
    right, ordered = by_hand.numpy(X, y)(epochs), {"C": X, "F": np.asfortranarray(X)}
    loops = {
        (library, index): loop(ordered[order], y)
        for library in libraries
        for index, (loop, order) in enumerate(by_hand.LOOPS[library])
    }
    # A short trial spares the race those that are far behind their rivals.
    trial = {
        name: min(repeat(partial(loop, epochs // 10), number=1, repeat=3))
        for name, loop in loops.items()
    }
    calls = {}
    for name, loop in loops.items():
        rivals = [s for other, s in trial.items() if other[0] == name[0] or not by_library]
        if trial[name] < 1.5 * min(rivals):
            calls[name] = partial(loop, epochs)
    steps = {"learning_rate": by_hand.RATE, "epochs": epochs, "standardize": False}
    for backend, dtype in backends:
        run = prepare(X, y, backend=backend, dtype=dtype, **steps)
        calls[backend, dtype] = lambda run=run: run.solve().theta
    if with_read:
        values = np.append(X, y)
        calls["read", 0] = lambda: [by_hand.read(values) for _ in range(epochs)]

    def check(name, theta):
        if name[0] != "read":
            rounding = np.finfo("float32" if "float32" in name else "float64").eps
            bound = rounding * (epochs + len(y) ** 0.5) * np.linalg.norm(right)
            assert np.linalg.norm(theta - right) <= bound, f"{name} is wrong"

    seconds = {name: value / epochs for name, value in race(calls, check, rounds=3).items()}
    for library in [*libraries, *["read"] * with_read]:
        tried = [s for name, s in seconds.items() if name[0] == library and name not in backends]
        seconds[library] = min(tried, default=np.inf)
    return seconds


def against_stock(shapes=SHAPES):
    libraries, backends = ["numpy", "numba", "jax", "torch"], [("numba", "float64")]
    rows, ratios = [], []
    for size in shapes:
        large = 8 * size[0] * (size[1] + 1) > LARGE_BYTES
        seconds = contest(size, libraries, [*backends, ("numba", "float32")], False, large)
        mine, best = seconds[backends[0]], min(libraries, key=seconds.get)
        ratios.append(seconds[best] / mine)
        cells = [figure(1e6 * mine), f"{figure(1e6 * seconds[best])} ({best})", times(ratios[-1])]
        cells += [times(mine / seconds["read"]) if large else ""]
        rows.append([shape(*size), *cells, times(mine / seconds["numba", "float32"])])
    header = ["microseconds", "linbench", "stock", "speed-up", "over one read", "float32's gain"]
    return table(header, rows) + summary("stock", ratios)


def other_shapes():
    return against_stock(OTHER_SHAPES)


def fair_contest():
    def ratios(size, libraries):
        seconds = contest(size, libraries, [(library, "float64") for library in libraries], True)
        return [times(seconds[library, "float64"] / seconds[library]) for library in libraries]

    arrays = ["numpy", "jax", "torch"]
    rows = [[shape(*size), "", *ratios(size, arrays)] for size in FAIR_SHAPES]
    rows += [[shape(*size), *ratios(size, ["python"]), "", "", ""] for size in PYTHON_SHAPES]
    return table(["our time over the best loop by hand", "python", *arrays], rows)


def preparation():
    """A whole `gd` fit, less the same run with its data in place, over one of that run's passes."""
    rows = []
    for size in PREPARED_SHAPES:
        X, y = generate("independent", *size[:2])
        X, options = np.asarray(X, order=size[2]), {"solver": "gd", "backend": "numba"}
        right = linbench.fit(X, y, backend="numpy").theta

        def check(name, fit, right=right):
            np.testing.assert_allclose(fit.theta, right, rtol=0, atol=1e-8, err_msg=name)

        run = prepare(X, y, **options)
        seconds = race({"whole": partial(linbench.fit, X, y, **options), "run": run.solve}, check)
        epochs, before = run.solve().epochs, seconds["whole"] - seconds["run"]
        epoch = seconds["run"] / (epochs + 1)  # the gradient at the start takes a pass too
        cells = [figure(1e3 * value) for value in (seconds["whole"], epoch, before)]
        rows.append([shape(*size), cells[0], str(epochs), *cells[1:], f"{before / epoch:.1f}"])
    return table(
        ["milliseconds", "whole fit", "epochs", "an epoch", "preparation", "in epochs"], rows
    )


def coordinate_descent():
    from sklearn.linear_model import Lasso

    rows, ratios = [], []
    for kind, *size in LASSOS:
        X, y = generate(kind, *size)
        l1 = float(np.abs((y - y.mean()) @ X).max()) / len(y) / 10
        right = linbench.fit(X, y, "cd-gram", "numpy", l1=l1, tol=1e-12).theta

        def check(name, theta, right=right):
            np.testing.assert_allclose(theta, right, rtol=0, atol=1e-6, err_msg=name)

        ours = linbench.LinearRegression(solver="cd", backend="numba", l1=l1)
        models = {"ours": ours, "theirs": Lasso(l1, tol=1e-9, max_iter=10**5)}
        calls = {name: partial(_fitted, model, X, y) for name, model in models.items()}
        seconds = race(calls, check, rounds=3)
        ratios.append(seconds["theirs"] / seconds["ours"])
        cells = [figure(1e3 * seconds[name]) for name in models]
        kept = str(np.count_nonzero(right[1:]))
        rows.append([f"{kind}, {shape(*size)}", kept, *cells, times(ratios[-1])])
    header = ["milliseconds", "slopes kept", "`cd`", "scikit-learn", "speed-up"]
    return table(header, rows) + summary("scikit-learn", ratios)


def _fitted(model, X, y):
    return theta_of(model.fit(X, y))

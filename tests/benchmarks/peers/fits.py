"""Whole fits from plain arrays, through the estimator, beside other libraries' estimators."""

import tracemalloc
from functools import partial
from importlib.util import find_spec

import numpy as np
from measuring import figure, problem, race, shape, summary, table, theta_of, times
from sklearn import linear_model

import linbench
from linbench.bench.entrants.peers import PeerEntrant
from linbench.bench.oracle import reference
from linbench.model.fitting import prepare

SHAPES = [(100, 2), (10**4, 10), (10**7, 2), (2 * 10**6, 10), (2 * 10**5, 100), (2 * 10**4, 1000)]
OTHER_SHAPES = [(777, 5), (3_000_001, 3, "F"), (600_011, 27), (333_333, 61, "F"), (50_021, 333)]
SPARSE_SHAPES = [(10**6, 10), (10**5, 100), (10**4, 1000)]
PEERS = {"sklearn": "scikit-learn", "sklearn-ridge": "its Cholesky Ridge", "sklearnex": "intelex"}
L1 = 0.02


def ours(X, y, **options):
    return theta_of(linbench.LinearRegression(backend="numba", **options).fit(X, y))


def verified_race(contestants, target, rounds=5):
    """The times, and each one's worst error."""
    errors = dict.fromkeys(contestants, 0.0)

    def check(name, theta):
        errors[name] = max(errors[name], target.error(theta))
        assert errors[name] <= target.tolerance, f"{name} is off by {errors[name]:.1e}"

    return race(contestants, check, rounds), errors


def extra_memory(X, y):
    tracemalloc.start()
    ours(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / X.nbytes:.1%}" if X.nbytes > 5e7 else ""


def whole_fits(shapes=SHAPES):
    present = {label: PeerEntrant(name) for name, label in PEERS.items()}
    present = {label: peer.function for label, peer in present.items() if not peer.missing()}
    rows, ratios = [], []
    for size in shapes:
        X, y = problem(*size)
        calls = {name: partial(fit, X, y) for name, fit in ({"linbench": ours} | present).items()}
        seconds, _ = verified_race(calls, reference.solve(X, y).target())
        ratios.append(min(seconds[name] for name in present) / seconds["linbench"])
        cells = [figure(1e3 * value) for value in seconds.values()]
        rows.append([shape(*size), *cells, times(ratios[-1]), extra_memory(X, y)])
    header = ["milliseconds", "linbench", *present, "speed-up", "our extra memory"]
    return table(header, rows) + summary("the fastest peer of each shape", ratios)


def other_shapes():
    return whole_fits(OTHER_SHAPES)


def lasso():
    def precomputed(X, y):
        return theta_of(linear_model.Lasso(L1, precompute=True, tol=1e-10).fit(X, y))

    fits = {"linbench": partial(ours, l1=L1), "scikit-learn, precomputed": precomputed}
    if find_spec("skglm"):
        fits["skglm"] = PeerEntrant("skglm", l1=L1).function
    rows, ratios = [], []
    for size in SPARSE_SHAPES:
        X, y = problem(*size)
        X -= X.mean(axis=0)  # skglm takes minutes on columns that are not centred
        # The exact answer, given the signs: the reference's own path is slow at 1,000 features.
        signs = np.sign(precomputed(X, y)[1:])
        active, coef = X[:, signs != 0], np.zeros(size[1])
        coef[signs != 0] = np.linalg.solve(
            active.T @ active, active.T @ y - len(y) * L1 * signs[signs != 0]
        )
        assert np.abs(X.T @ (y - X @ coef)).max() <= len(y) * L1 * (1 + 1e-9)
        scaling = reference.measure(reference.in_blocks(X, y))[0]
        right = scaling.standardised(np.append(y.mean() - X.mean(axis=0) @ coef, coef))
        calls = {name: partial(fit, X, y) for name, fit in fits.items()}
        seconds, _ = verified_race(calls, reference.Target(scaling, right, 1e-8), rounds=3)
        mine, *theirs = seconds.values()
        ratios.append(min(theirs) / mine)
        rows.append([shape(*size), *(figure(1e3 * s) for s in seconds.values()), times(ratios[-1])])
    return table(["milliseconds", *fits, "speed-up"], rows) + summary("the better peer", ratios)


def sgd(epochs=5):
    """Both take one row at a step, at the same small constant rate, on standardised data."""
    rows, ratios = [], []
    for size in SPARSE_SHAPES:
        X, y = problem(*size)
        X, rate = (X - X.mean(axis=0)) / X.std(axis=0), 2 / len(y)
        peer = linear_model.SGDRegressor(
            penalty=None, learning_rate="constant", eta0=rate, max_iter=epochs, tol=None
        )
        steps = {"solver": "sgd", "batch_size": 1, "learning_rate": rate, "epochs": epochs}
        in_place = prepare(X, y, backend="numba", **steps)
        calls = {
            "linbench": partial(ours, X, y, **steps),
            "linbench, data in place": lambda run=in_place: run.solve().theta,
            "SGDRegressor": lambda peer=peer, X=X, y=y: theta_of(peer.fit(X, y)),
        }
        answer = reference.solve(X, y)
        # At a constant rate the noise in theta is about the root of rate times features.
        target = reference.Target(answer.scaling, answer.standardised, (rate * size[1]) ** 0.5)
        seconds, errors = verified_race(calls, target)
        ratios.append(seconds["SGDRegressor"] / seconds["linbench"])
        cells = [f"{figure(1e3 * seconds[name] / epochs)} ({errors[name]:.0e})" for name in calls]
        rows.append([shape(*size), *cells, times(ratios[-1])])
    header = ["milliseconds an epoch (error)", *calls, "speed-up"]
    return table(header, rows) + summary("`SGDRegressor`, preparation included", ratios)

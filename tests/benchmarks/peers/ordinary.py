"""Default fits of data as people have it, and of the tutorials' sizes."""

from functools import partial

import numpy as np
import pandas as pd
from measuring import figure, race, shape, summary, table, theta_of, times

import linbench
from linbench.bench.entrants.peers import PeerEntrant
from linbench.bench.oracle import reference
from linbench.bench.run.kinds import generate

CASES = [
    ("independent", 10**6, 20),
    ("correlated", 10**6, 20),
    ("correlated", 200_000, 100),
    ("log-normal", 10**6, 20),
    ("one-hot", 300_000, 61),
    ("full-one-hot", 300_000, 64),
    ("powers", 10**6, 4),
    ("mixed", 10**6, 20),
    ("independent", 500, 5000),
    ("independent", 2000, 1900),
]
OTHER_CASES = [
    ("correlated", 70_001, 9),
    ("correlated", 40_003, 270),
    ("log-normal", 250_007, 45),
    ("one-hot", 30_011, 150),
    ("full-one-hot", 60_013, 330),
    ("full-one-hot", 20_001, 23),
    ("powers", 150_001, 3),
    ("mixed", 120_007, 57),
    ("correlated", 211, 1777),
    ("log-normal", 1301, 1111),
    ("correlated", 1301, 1111),
]
SMALL = [(100, 2), (100, 10), (500, 5), (1000, 10), (1001, 10), (1000, 50), (1001, 50)]
LARGE = [(10**6, 10), (200_000, 100), (20_000, 1000)]


def normal_equations(X, y):
    X = np.asarray(X, float)
    means = np.ones(len(X)) @ X / len(X)
    coef = np.linalg.solve(X.T @ X - len(X) * np.outer(means, means), y @ X - y.sum() * means)
    return np.append(y.mean() - means @ coef, coef)


def estimator(backend, X, y):
    return theta_of(linbench.LinearRegression(backend=backend).fit(X, y))


def function(backend, X, y):
    return linbench.fit(X, y, backend=backend).theta


def as_people_hold_it(kind, X):
    if kind != "mixed":
        return X
    return pd.DataFrame({f"x{j}": x.astype(float if j % 2 else int) for j, x in enumerate(X.T)})


def verified(fits, X, y, answer, rounds):
    """Each one's seconds. Ours must give the least slopes too; the peers need only predict."""
    target = answer.target()
    least = answer.shortest("float64", target.tolerance) or target

    def check(name, theta):
        wanted = least if name in ("numba", "numpy") else target
        assert wanted.error(theta) <= wanted.tolerance, f"{name}: {wanted.error(theta):.1e}"

    return race({name: partial(fit, X, y) for name, fit in fits.items()}, check, rounds)


def ordinary(cases=CASES):
    ours = {name: partial(estimator, name) for name in ("numba", "numpy")}
    peers = {"scikit-learn": PeerEntrant("sklearn"), "intelex": PeerEntrant("sklearnex")}
    peers = {label: peer.function for label, peer in peers.items() if not peer.missing()}
    peers["normal equations"] = normal_equations
    lines, leads = [], {name: [] for name in ours}
    for kind, rows, features in cases:
        X, y = generate(kind, rows, features)
        answer = reference.solve(X, y)
        # intelex takes many seconds on wide data.
        unfit = {"normal equations": not answer.unique, "intelex": features > 2 * rows}
        fits = ours | {name: fit for name, fit in peers.items() if not unfit.get(name)}
        seconds = verified(fits, as_people_hold_it(kind, X), y, answer, rounds=3)
        best = min(seconds[name] for name in peers if name in fits)
        for name in ours:
            leads[name].append(best / seconds[name])
        cells = [figure(1e3 * seconds[name]) if name in fits else "" for name in ours | peers]
        ratios = [times(found[-1]) for found in leads.values()]
        lines.append([f"{kind}, {shape(rows, features)}", *cells, *ratios])
    header = ["milliseconds", *ours, *peers, "numba's lead", "numpy's"]
    return table(header, lines) + "".join(
        summary(f"the fastest peer, on {name}", found) for name, found in leads.items()
    )


def other_ordinary():
    return ordinary(OTHER_CASES)


def small():
    fits = {name: partial(function, name) for name in ("numba", "numpy")}
    fits |= {"lstsq": PeerEntrant("numpy-lstsq").function}
    fits |= {"scikit-learn": PeerEntrant("sklearn").function}
    lines = []
    for size in SMALL:
        X, y = generate("independent", *size)
        numba, numpy, lstsq, peer = verified(fits, X, y, reference.solve(X, y), 5).values()
        cells = [figure(1e6 * seconds) for seconds in (numba, numpy, lstsq, peer)]
        lines.append([shape(*size), *cells, times(lstsq / numba), times(peer / numpy)])
    return table(["microseconds", *fits, "numba over lstsq", "numpy over scikit-learn"], lines)


def numpy_path():
    fits = {"numpy": partial(function, "numpy"), "normal equations": normal_equations}
    lines = []
    for size in LARGE:
        X, y = generate("independent", *size)
        ours, plain = verified(fits, X, y, reference.solve(X, y), 5).values()
        lines.append([shape(*size), figure(1e3 * ours), figure(1e3 * plain), times(ours / plain)])
    return table(["milliseconds", *fits, "our time over theirs"], lines)

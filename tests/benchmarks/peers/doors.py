"""Each feature of the library beside scikit-learn's way to the same answer, at three sizes."""

import numpy as np
import pandas as pd
from measuring import problem, race, table, theta_of, times
from sklearn import linear_model as peer
from sklearn import metrics
from sklearn.model_selection import cross_val_score

import linbench

ROWS = 100, 10**5, 10**6
NUMBA = {"backend": "numba"}


def contests(X, y):
    """For each feature, our way and scikit-learn's."""
    rows, frame = len(y), pd.DataFrame(X).add_prefix("x")
    weights, targets = np.linspace(1, 2, rows), np.c_[y, y + X[:, 0], y - X[:, 1] ** 2]
    mine, theirs = linbench.LinearRegression(**NUMBA).fit(X, y), peer.LinearRegression().fit(X, y)
    predicted, plain, dependent = theirs.predict(X), peer.LinearRegression, np.c_[X, X[:, 0]]

    def fits(ours, model, *data):
        data = data or (X, y)
        return (
            lambda: theta_of(linbench.LinearRegression(**NUMBA, **ours).fit(*data)),
            lambda: theta_of(model.fit(*data)),
        )

    return {
        "`fit`": (lambda: linbench.fit(X, y, **NUMBA).theta, lambda: theta_of(plain().fit(X, y))),
        "a DataFrame": fits({}, plain(), frame, y),
        "weights": fits({}, plain(), X, y, weights),
        "three targets": fits({}, plain(), X, targets),
        "dependent columns": fits({}, plain(), dependent, y),
        "ridge": fits({"l2": 0.1}, peer.Ridge(0.1 * rows, solver="cholesky")),
        "elastic net": fits(
            {"l1": 0.01, "l2": 0.01}, peer.ElasticNet(0.02, precompute=True, tol=1e-9)
        ),
        "`positive`": fits({"positive": True}, plain(positive=True)),
        "`degree=3`": (
            lambda: linbench.fit(X, y, degree=3, **NUMBA).theta,
            lambda: theta_of(plain().fit(np.hstack([X, X * X, X * X * X]), y)),
        ),
        **{f"`{name}`": fits({"solver": name}, plain()) for name in ("gd", "momentum")},
        "lasso by `cd`": fits({"solver": "cd", "l1": 0.01}, peer.Lasso(0.01, tol=1e-9)),
        "`predict`": (lambda: mine.predict(X), lambda: theirs.predict(X)),
        "`metrics`": (
            lambda: linbench.metrics(y, predicted)[2:4],
            lambda: (metrics.mean_absolute_error(y, predicted), metrics.r2_score(y, predicted)),
        ),
        "10 folds in order": (
            lambda: linbench.cross_validate(X, y, 10, shuffle=False, **NUMBA).best.mean.r2,
            lambda: cross_val_score(plain(), X, y, cv=10).mean(),
        ),
        "10 shuffled folds": (
            lambda: linbench.cross_validate(X, y, 10, **NUMBA).best.mean.r2,
            lambda: cross_val_score(plain(), X, y, cv=shuffled(rows)).mean(),
        ),
    }


def shuffled(rows):
    from sklearn.model_selection import PredefinedSplit

    from linbench.model.evaluation.folds import Folds

    return PredefinedSplit(Folds(10, 0).labels(rows, 0))


def features():
    ratios = {}
    for rows in ROWS:
        for name, (ours, theirs) in contests(*problem(rows, 10)).items():
            right = theirs()

            def check(_, result, right=right, name=name):
                np.testing.assert_allclose(result, right, rtol=0, atol=1e-6, err_msg=name)

            seconds = race({"ours": ours, "theirs": theirs}, check, rounds=3)
            ratios.setdefault(name, []).append(times(seconds["theirs"] / seconds["ours"]))
    header = ["speed-up over scikit-learn, 10 features", *(f"{rows:,} rows" for rows in ROWS)]
    return table(header, [[name, *cells] for name, cells in ratios.items()])

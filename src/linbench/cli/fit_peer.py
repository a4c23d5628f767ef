"""scikit-learn's answer to the same problem, for `linbench fit --compare`."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from linbench.cli.terminal import notice
from linbench.model.polynomial import Polynomial
from linbench.model.result import Fit
from linbench.model.scoring import Metrics, metrics


class Peer(NamedTuple):
    estimator: str
    intercept: float
    coef: np.ndarray
    metrics: Metrics


def fit_peer(fit: Fit, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Peer | None:
    """None, after a notice, where scikit-learn cannot fit the data."""
    estimator = _estimator(fit, len(y) if weights is None else weights.sum())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            estimator.fit(np.hstack([X**power for power in range(1, fit.degree + 1)]), y, weights)
        except (ValueError, RuntimeError) as error:
            notice(f"scikit-learn could not fit this: {str(error).splitlines()[0]}")
            return None
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        notice(f"scikit-learn warns: {message}")
    intercept, coef = float(estimator.intercept_), np.ravel(estimator.coef_)
    if not np.isfinite([intercept, *coef]).all():
        notice("scikit-learn could not fit this: its coefficients are not finite")
        return None
    predicted = Polynomial(intercept, coef, fit.degree).predict(X)
    return Peer(type(estimator).__name__, intercept, coef, metrics(y, predicted, weights))


def _estimator(fit: Fit, weight: float) -> Any:
    from sklearn.linear_model import ElasticNet, LinearRegression, Ridge

    l1, l2 = fit.options.l1, fit.options.l2
    shared = {"fit_intercept": fit.has_intercept, "positive": fit.options.positive}
    if l1 or (l2 and fit.options.positive):
        # Its default tolerance stops four digits in, which would look like a disagreement.
        stop = {"tol": 1e-10, "max_iter": 100_000}
        return ElasticNet(alpha=l1 + l2, l1_ratio=l1 / (l1 + l2), **stop, **shared)
    # Ridge penalises the sum of squares, where linbench penalises their mean.
    return Ridge(alpha=l2 * weight, **shared) if l2 else LinearRegression(**shared)

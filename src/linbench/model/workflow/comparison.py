"""scikit-learn's answer to the same problem, for `linbench fit --compare`."""

import warnings
from typing import NamedTuple

import numpy as np

from linbench.model import sklearn_peer
from linbench.model.evaluation.scoring import Metrics, metrics
from linbench.model.polynomial import Polynomial
from linbench.model.result import Fit
from linbench.model.workflow.request import Listener


class PeerFit(NamedTuple):
    estimator: str
    intercept: float
    coef: np.ndarray
    metrics: Metrics


def fit_peer(
    fit: Fit, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None, listener: Listener
) -> PeerFit | None:
    """None, after a note, where scikit-learn cannot fit the data."""
    options, weight = fit.options, len(y) if weights is None else weights.sum()
    estimator = sklearn_peer.estimator(
        weight, options.l1, options.l2, intercept=options.intercept, positive=options.positive
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            estimator.fit(np.hstack([X**power for power in range(1, fit.degree + 1)]), y, weights)
        except (ValueError, RuntimeError) as error:
            listener.note(f"scikit-learn could not fit this: {str(error).splitlines()[0]}")
            return None
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        listener.note(f"scikit-learn warns: {message}")
    intercept, coef = float(estimator.intercept_), np.ravel(estimator.coef_)
    if not np.isfinite([intercept, *coef]).all():
        listener.note("scikit-learn could not fit this: its coefficients are not finite")
        return None
    predicted = Polynomial(intercept, coef, fit.degree).predict(X)
    return PeerFit(type(estimator).__name__, intercept, coef, metrics(y, predicted, weights))

"""How well predictions match a target."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linbench.backends import forks
from linbench.backends.data import Array, Data
from linbench.errors import InputError
from linbench.model import inputs
from linbench.model.distributed import dask_input
from linbench.model.polynomial import Polynomial
from linbench.model.result import Fit


class Metrics(NamedTuple):
    mse: float
    rmse: float
    mae: float
    r2: float  # NaN for a constant target
    rows: int


class Tally(NamedTuple):
    """What the metrics need from some rows. It holds roots, since squares can leave the range."""

    rows: int
    weight: float
    mean: float
    spread: float
    rmse: float
    mae: float

    def merge(self, other: "Tally") -> "Tally":
        weight, apart = self.weight + other.weight, other.mean - self.mean
        mine, theirs = self.weight / weight, other.weight / weight
        a, b = math.sqrt(mine), math.sqrt(theirs)
        return Tally(
            self.rows + other.rows,
            weight,
            self.mean + theirs * apart,
            math.hypot(a * self.spread, b * other.spread, a * b * apart),
            math.hypot(a * self.rmse, b * other.rmse),
            mine * self.mae + theirs * other.mae,
        )

    def metrics(self) -> Metrics:
        unexplained = self.rmse / self.spread if self.spread else math.nan
        r2 = 1 - unexplained * unexplained
        return Metrics(self.rmse * self.rmse, self.rmse, self.mae, r2, self.rows)


def _mean(values: Array, weights: Array | None) -> float:
    return float(values.mean() if weights is None else values @ weights / weights.sum())


def _root_mean_square(values: Array, weights: Array | None) -> float:
    square = values @ values / len(values) if weights is None else _mean(values**2, weights)
    if 1e-280 < square < math.inf:
        return math.sqrt(square)
    largest = float(np.abs(values).max())
    return largest and largest * math.sqrt(_mean((values / largest) ** 2, weights))


def _tally(y: Array, predicted: Array, weights: Array | None) -> Tally:
    with forks.PutOff(), np.errstate(all="ignore"):
        errors = np.subtract(predicted, y, dtype=np.float64)
        rmse, mae = _root_mean_square(errors, weights), _mean(np.abs(errors, out=errors), weights)
        # Measured from one row, so that a constant target's spread is exactly zero.
        deviations = np.subtract(y, y[0], out=errors, dtype=np.float64)
        shift = _mean(deviations, weights)
        deviations -= shift
        spread = _root_mean_square(deviations, weights)
    weight = len(y) if weights is None else float(weights.sum())
    return Tally(len(y), weight, float(y[0]) + shift, spread, rmse, mae)


def tally(model: Polynomial, data: Data, _: int = 0) -> Tally:
    inputs.require_one_target(data.y.shape[1])
    result = _tally(data.y[:, 0], model.predict(data.x), data.weights)
    if not math.isfinite(result.rmse):
        inputs.require_finite(data)
    return result


def score(fit: Fit, X: Any, y: Any = None, sample_weight: Any = None) -> Metrics:
    """MSE, RMSE, MAE and R² of `fit` on these rows, which may be spread over a cluster."""
    X, measure = fit.aligned(X), partial(tally, fit.equation)
    if dask_input.is_lazy(X):
        return dask_input.partition(X, y, sample_weight).reduce(measure, Tally.merge).metrics()
    return measure(inputs.table(X, y, sample_weight)).metrics()


def metrics(y: Any, predicted: Any, sample_weight: Any = None) -> Metrics:
    """MSE, RMSE, MAE and R² of any model's predictions."""
    inputs.require_unmasked(y=y, predicted=predicted)
    inputs.require_same_order(y=y, predicted=predicted, sample_weight=sample_weight)
    y, predicted = inputs.matrix("y", y), inputs.matrix("predicted", predicted)
    if y.shape != predicted.shape or y.shape[1] != 1 or not len(y):
        raise InputError(
            "y and predicted must each hold one value for each of the same rows, "
            f"but have the shapes {y.shape} and {predicted.shape}"
        )
    for name, values in ("y", y), ("predicted", predicted):
        if not (finite := np.isfinite(values)).all():
            raise InputError(f"{name} has {values[finite.argmin(), 0]} at row {finite.argmin()}")
    data = inputs.table(predicted, y, sample_weight)
    return _tally(data.y[:, 0], data.x[:, 0], data.weights).metrics()

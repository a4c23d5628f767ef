"""What a fit returns."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from linbench.backends.data import Array
from linbench.backends.errors import InputError
from linbench.backends.solvers.settings import Snapshot
from linbench.model import splitting
from linbench.model.inputs import column_names, matrix
from linbench.model.options import Options

__all__ = ["Fit", "Snapshot", "predict"]

# Rows are taken in blocks where they need temporaries, which then stay in cache.
_BLOCK_ELEMENTS = 2**15


def predict(X: Any, intercept: Any, coef: Array, degree: int = 1) -> Array:
    """The model's value for each row of `X`. A row with NaN gives NaN.

    With a row of `coef` for each of several targets, the result has a column for each.
    """
    x, coef = matrix("X", X), np.asarray(coef, dtype=np.float64)
    features = coef.shape[-1] // degree
    if x.shape[1] != features:
        hint = "; pass a single row as [row]" if x.shape == (features, 1) else ""
        raise InputError(f"X has {x.shape[1]} feature(s), but the model has {features}{hint}")
    with np.errstate(all="ignore"):
        if degree == 1 and (x.dtype == coef.dtype or x.size <= _BLOCK_ELEMENTS):
            predicted = x @ coef.T
        else:
            predicted, step = np.empty((len(x), *coef.shape[:-1])), _BLOCK_ELEMENTS // features + 1
            for start in range(0, len(x), step):
                predicted[start : start + step] = _sum_powers(x[start : start + step], coef, degree)
        predicted += intercept
    return predicted


def _sum_powers(x: Array, coef: Array, degree: int) -> Array:
    x = x.astype(np.float64, copy=False)
    power, (first, *later) = x, np.split(coef.T, degree)
    total = x @ first
    for slopes in later:
        power = power * x
        total += power @ slopes
    return total


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, in the caller's units."""

    theta: Array  # the intercept first, if there is one, then `coef`
    status: str  # converged or stopped; in a FitError, diverged or unconverged
    solver: str
    backend: str
    rows: int
    options: Options = field(repr=False)
    epochs: int = 0
    rank: int | None = None  # of the centred features; only from `direct` without a penalty
    history: tuple[Snapshot, ...] = field(default=(), repr=False)
    columns: tuple[str, ...] = field(default=(), repr=False)  # if X was a DataFrame
    weighted: bool = field(default=False, repr=False)

    @property
    def has_intercept(self) -> bool:
        return self.options.intercept

    @property
    def degree(self) -> int:
        return self.options.degree

    @property
    def intercept(self) -> float:
        return float(self.theta[0]) if self.has_intercept else 0.0

    @property
    def coef(self) -> Array:
        return self.theta[int(self.has_intercept) :]

    def aligned(self, X: Any) -> Any:
        """`X`, with its columns in the order of the fit's where both have names."""
        names = column_names(X) if self.columns else ()
        known = set(self.columns).intersection(names)
        if all(a == b for a, b in zip(names, self.columns, strict=False) if a in known):
            return X
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"X has the column {unknown[0]!r}, which the fit was not made on")
        return X[[name for name in self.columns if name in known]]

    def predict(self, X: Any) -> Array:
        """The model's value for each row. For a Dask collection, a Dask array of them."""
        X = self.aligned(X)
        if splitting.is_lazy(X):
            model = partial(predict, intercept=self.intercept, coef=self.coef, degree=self.degree)
            return splitting.map_rows(model, X)
        return predict(X, self.intercept, self.coef, self.degree)

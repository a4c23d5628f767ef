"""What a fit returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linbench.backends.data import Array
from linbench.backends.errors import InputError
from linbench.backends.solvers.settings import Snapshot
from linbench.model.inputs import matrix
from linbench.model.options import Options

__all__ = ["Fit", "Snapshot", "predict"]


def predict(X: Any, intercept: float, coef: Array, degree: int = 1) -> Array:
    """The model's value for each row of `X`. A row with NaN gives NaN."""
    x, by_power = matrix("X", X), np.asarray(coef, dtype=np.float64).reshape(degree, -1)
    if x.shape[1] != by_power.shape[1]:
        hint = "; pass a single row as [row]" if x.shape == (by_power.shape[1], 1) else ""
        raise InputError(
            f"X has {x.shape[1]} feature(s), but the model has {by_power.shape[1]}{hint}"
        )
    with np.errstate(all="ignore"):
        if degree == 1:
            predicted = x @ by_power[0]
        else:
            terms = x * by_power[-1]
            for slopes in by_power[-2::-1]:  # Horner's rule
                terms += slopes
                terms *= x
            predicted = terms @ np.ones(x.shape[1])
        predicted += intercept
    return predicted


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

    def predict(self, X: Any) -> Array:
        return predict(X, self.intercept, self.coef, self.degree)

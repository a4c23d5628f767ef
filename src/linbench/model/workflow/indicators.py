"""A column of zeros and ones equals its own powers, so it gets one term whatever the degree."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import linbench
from linbench import Fit
from linbench.backends.data import Data


@dataclass(frozen=True)
class Terms:
    """`kept` has a row for each power and a column for each feature."""

    kept: np.ndarray

    @classmethod
    def of(cls, fit: Fit, X: Any) -> "Terms":
        kept = np.ones((fit.degree, len(fit.coef) // fit.degree), bool)
        if fit.degree > 1:
            in_parts = isinstance(X, linbench.Partitions)
            kept[1:] = ~(X.reduce(_in_part, np.logical_and) if in_parts else _indicators(X))
        return cls(kept)

    def select(self, values: Any) -> list[Any]:
        """Of one value for each coefficient, those of the kept terms."""
        return [value for value, kept in zip(values, self.kept.flat, strict=True) if kept]

    def gathered(self, coef: np.ndarray) -> np.ndarray:
        """The same model, with each indicator's whole effect on its first power."""
        powers = coef.reshape(self.kept.shape)
        gathered = np.where(self.kept, powers, 0.0)
        gathered[0] += np.where(self.kept, 0.0, powers).sum(axis=0)
        return gathered.ravel()

    def tidy(self, fit: Fit) -> Fit:
        theta = np.append(fit.theta[: int(fit.has_intercept)], self.gathered(fit.coef))
        centred = fit.centred and fit.centred._replace(coef=self.gathered(fit.centred.coef))
        return replace(fit, theta=theta, centred=centred)


def _indicators(X: np.ndarray) -> np.ndarray:
    return np.all((X == 0) | (X == 1), axis=0)


def _in_part(data: Data, _: int) -> np.ndarray:
    return _indicators(data.x)

"""The numbers behind the charts of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from linbench.errors import InputError
from linbench.model import inputs
from linbench.model.result import Fit


@dataclass(frozen=True)
class Sample:
    """Rows to draw, with their columns' names."""

    X: np.ndarray
    y: np.ndarray
    features: list[str]
    target: str

    @classmethod
    def of(cls, X: Any, y: Any, features: Sequence[str] | None, target: str | None) -> "Sample":
        """Names come from the arguments, else from a DataFrame and Series, else are made up."""
        data = inputs.table(X, y)
        inputs.require_one_target(data.y.shape[1])
        inputs.require_finite(data)
        matrix, vector = np.asarray(data.x, np.float64), np.asarray(data.y[:, 0], np.float64)
        width = matrix.shape[1]
        if features is None:
            made_up = [f"x{j + 1}" for j in range(width)] if width > 1 else [_name(X, "x")]
            features = getattr(X, "columns", made_up)
        if len(features) != width:
            raise InputError(f"features has {len(features)} names, but X has {width} columns")
        return cls(matrix, vector, list(map(str, features)), target or _name(y, "y"))


@dataclass(frozen=True)
class Effects:
    """What each feature adds to a fit's predictions."""

    fit: Fit
    sample: Sample

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.fit.predict(self.sample.X)

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.sample.y - self.predicted

    @cached_property
    def strongest_first(self) -> list[int]:
        """The features, by how far each moves the prediction."""
        self.predicted  # noqa: B018 (raises where X does not suit the fit)
        spreads = []
        for j, column in enumerate(self.sample.X.T):
            part = self.fit.equation.part(j).predict(column)
            spreads.append(np.abs(part - part.mean()).mean())
        return np.argsort(-np.array(spreads), kind="stable").tolist()

    def grid(self, j: int) -> np.ndarray:
        """Enough values of feature j to draw its curve."""
        column = self.sample.X[:, j]
        return np.linspace(column.min(), column.max(), 2 if self.fit.degree == 1 else 100)

    def curve(self, j: int, values: np.ndarray, theta: np.ndarray | None = None) -> np.ndarray:
        """The prediction as feature j takes `values` and the others add their mean effect.

        `theta` is that of a snapshot, if not the fit's own.
        """
        fit = self.fit if theta is None else replace(self.fit, theta=theta, centred=None)
        equation, means = fit.equation, self._centred_means if fit.centred else self._raw_means
        others = np.arange(len(means)) % len(self.sample.features) != j
        rest = equation.intercept + means[others] @ equation.coef[others]
        return rest + equation.part(j).predict(values)

    def adjusted_target(self, j: int) -> np.ndarray:
        """y with the other features' effects replaced by their means: the partial residuals."""
        if len(self.sample.features) == 1:
            return self.sample.y
        return self.residuals + self.curve(j, self.sample.X[:, j])

    def _mean_powers(self, X: np.ndarray) -> np.ndarray:
        return np.concatenate([(X**power).mean(axis=0) for power in range(1, self.fit.degree + 1)])

    @cached_property
    def _raw_means(self) -> np.ndarray:
        return self._mean_powers(self.sample.X)

    @cached_property
    def _centred_means(self) -> np.ndarray:
        return self._mean_powers(self.fit.equation.variables(self.sample.X))


def unit_columns(matrix: np.ndarray) -> np.ndarray:
    """Centred columns of length one, whose products are correlations. Constant ones are NaN."""
    with np.errstate(invalid="ignore"):
        centred = matrix - matrix[0]
        centred /= np.abs(centred).max(axis=0)  # so that no square overflows
        centred -= centred.mean(axis=0)
        return centred / np.sqrt(np.einsum("ij,ij->j", centred, centred))


def spread_out(count: int, most: int) -> np.ndarray:
    """Up to `most` of `count` indices, both ends among them, denser early where descent is fast."""
    if count <= most:
        return np.arange(count)
    growing = np.round(np.geomspace(1, count, most)).astype(int) - 1
    return np.unique(np.maximum(growing, np.arange(most)))


def _name(data: Any, default: str) -> str:
    name = getattr(data, "name", None)
    return default if name is None else str(name)

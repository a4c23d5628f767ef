"""An iterative contender's `epochs` cell: its data, its rate, and the theta that it must reach."""

from itertools import islice

import numpy as np

from linbench.bench.diagnosis.descent import Descent, Units
from linbench.bench.oracle import textbook
from linbench.bench.oracle.reference import Scaling
from linbench.bench.run.datasets import Arrays
from linbench.bench.run.variants import Variant

# The spread and the mean of y: far from any start, so that the last step shows as the first does.
_TARGET_SIZE = 16.0


class FixedSteps:
    """The columns come standardised, as a backend's do. Variants change only signs and order."""

    def __init__(self, descent: Descent, held: Arrays, scaling: Scaling) -> None:
        table, rows = scaling.table(*held), len(held[1])
        table[:, -1] = _TARGET_SIZE * (table[:, -1] + 1)
        X, y = (np.array(one, held[0].dtype, order="C") for one in (table[:, 1:-1], table[:, -1]))
        self.data, self._stated = (X, y), textbook.statement(descent.method)
        # The triangular factor has the same gradient as the data, at a tiny size.
        factor = np.linalg.qr(table, mode="r")
        self._factor = factor * np.sqrt(len(factor) / rows)
        self._units = [Units.of(sign * X, descent.units) for sign in (1, -1)]
        design = self._design(np.ones(X.shape[1]), self._units[0])
        work = self._stated.timed
        assert work
        curvature = float(np.linalg.norm(design, 2)) ** 2 / len(design)
        self._rate, self._epochs = work.rate(curvature, work.epochs, design.shape[1]), work.epochs
        assert self._rate
        self.schedule = {"epochs": work.epochs, "learning_rate": self._rate / descent.factor(rows)}

    @np.errstate(all="ignore")
    def error(self, variant: Variant, start: np.ndarray, theta: np.ndarray) -> float:
        """Relative to the textbook's theta, after the same steps from the same start."""
        units = Units(*np.where(variant.columns > 0, *self._units))
        design, y = self._design(variant.columns, units), variant.target * self._factor[:, -1]
        steps = self._stated.steps(design, y, units.inside(start), self._rate)
        right = next(islice(steps, self._epochs - 1, None))
        error = np.linalg.norm(units.inside(theta) - right) / np.linalg.norm(right)
        return float(error) if np.isfinite(error) else np.inf

    def _design(self, signs: np.ndarray, units: Units) -> np.ndarray:
        ones, columns = self._factor[:, :1], self._factor[:, 1:-1] * signs
        return np.hstack([ones, (columns - ones * units.centre) / units.scale])

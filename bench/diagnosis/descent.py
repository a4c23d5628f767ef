"""The textbook descents that a contender may be following, and what theory says of them."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from linbench.bench.diagnosis.case import Case
from linbench.bench.oracle import textbook

METHODS = {
    "gd": "gradient descent",
    "cd": "coordinate descent",
    "momentum": "descent with a momentum of 0.9",
    "adam": "Adam",
}
# Each cost as a multiple of ours, for so many rows, and how that is said.
COSTS: dict[str, tuple[Callable[[int], float], str]] = {
    "half the mean squared error": (lambda rows: 1, ""),
    "the whole mean squared error": (lambda rows: 2, "twice"),
    "half the sum of squares": (lambda rows: rows, "the number of rows times"),
    "the whole sum of squares": (lambda rows: 2 * rows, "twice the number of rows times"),
}
RAW, STANDARDISED = "the columns as they are", "standardised columns"
# What is taken from each column, and what it is then divided by.
UNITS: dict[str, Callable[[np.ndarray], tuple[Any, Any]]] = {
    RAW: lambda X: (0.0, 1.0),
    STANDARDISED: lambda X: (X.mean(0), X.std(0)),
    "columns standardised with n - 1": lambda X: (X.mean(0), X.std(0, ddof=len(X) > 1)),
    "centred columns": lambda X: (X.mean(0), 1.0),
    "centred columns of unit range": lambda X: (X.mean(0), np.ptp(X, axis=0)),
    "centred columns of unit length": lambda X: (X.mean(0), X.std(0) * np.sqrt(len(X))),
    "centred columns within ±1": lambda X: (X.mean(0), np.abs(X - X.mean(0)).max(0)),
    "columns scaled from 0 to 1": lambda X: (X.min(0), np.ptp(X, axis=0)),
    "columns scaled to within ±1": lambda X: (0.0, np.abs(X).max(0)),
    "columns of unit spread": lambda X: (0.0, X.std(0)),
}
MOST_EPOCHS = 2**50
_ROUNDED_RATE = float(np.finfo(np.float32).eps)
# Ten times the largest usual guard against division by zero, 1e-5 added to a column's spread.
_GUARDED_SCALES = 1e-4


class Units(NamedTuple):
    """Those in which a descent steps."""

    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, name: str) -> "Units":
        centre, scale = UNITS[name](np.asarray(X, np.float64))
        zeros = np.zeros(X.shape[1])
        return cls(zeros + centre, zeros + np.where(scale, scale, 1.0))

    def inside(self, theta: np.ndarray) -> np.ndarray:
        return np.append(theta[0] + self.centre @ theta[1:], theta[1:] * self.scale)

    def outside(self, inner: np.ndarray) -> np.ndarray:
        slopes = inner[1:] / self.scale
        return np.append(inner[0] - self.centre @ slopes, slopes)


class Frame:
    """The data in a descent's units."""

    def __init__(self, X: np.ndarray, name: str) -> None:
        centre, self.scale = units = Units.of(X, name)
        self.inside, self.outside = units.inside, units.outside
        self.design = np.column_stack([np.ones(len(X)), (X - centre) / self.scale])

    def modes(self, l2: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The cost's curvatures, the largest first, and their directions as rows."""
        factor = np.linalg.qr(self.design, mode="r") / np.sqrt(len(self.design))
        penalty = np.diag(np.append(0.0, np.sqrt(l2) / self.scale))
        _, singular, directions = np.linalg.svd(np.vstack([factor, penalty]))
        return singular**2, directions


class Descent(NamedTuple):
    method: str
    cost: str
    units: str

    def __str__(self) -> str:
        if self.method == "adam":  # whose steps do not depend on the cost's scale
            return f"Adam, on {self.units}"
        times = COSTS[self.cost][1]
        rate = f" (so its rate acts as {times} linbench's, which is right too)" if times else ""
        return f"{METHODS[self.method]} on {self.cost}{rate}, with {self.units}"

    def factor(self, rows: int) -> float:
        return COSTS[self.cost][0](rows)

    @property
    def allowance(self) -> float:
        """How far from the textbook's its steps may be in float64, relative to theta."""
        return _ROUNDED_RATE if self.units == RAW else _GUARDED_SCALES

    def iterates(
        self, frame: Frame, y: np.ndarray, start: np.ndarray, rate: float
    ) -> Iterator[np.ndarray]:
        """Theta after each epoch, in the frame's units, as is `start`."""
        steps = textbook.statement(self.method).steps
        return steps(frame.design, np.asarray(y, np.float64), start, rate * self.factor(len(y)))


def descents() -> list[Descent]:
    """The most usual first."""
    every = map(Descent._make, product(METHODS, COSTS, UNITS))
    return [one for one in every if one.method != "adam" or one.factor(2) == 1]


class Theory:
    """Gradient descent on one case: each epoch scales the error along each direction."""

    def __init__(self, descent: Descent, case: Case) -> None:
        self.case, self.frame = case, Frame(case.X, descent.units)
        curvatures, self.directions = self.frame.modes(case.l2)
        self.curvatures = curvatures * descent.factor(len(case.y))

    @property
    def largest_rate(self) -> float:
        return float(2 / self.curvatures[0])

    @property
    def good_rate(self) -> float:
        """A tenth under the best, 2 / (L + mu), which is close to diverging."""
        return float(f"{1.8 / (self.curvatures[0] + self.curvatures[-1]):.2g}")

    def parts(self, theta: np.ndarray) -> np.ndarray:
        """Of theta's error, along each direction."""
        return self.directions @ self.frame.inside(theta - self.case.right)

    def theta(self, parts: np.ndarray) -> np.ndarray:
        return self.case.right + self.frame.outside(parts @ self.directions)

    @np.errstate(all="ignore")
    def shares_left(self, rate: float, epochs: float) -> np.ndarray:
        shrinking = rate * self.curvatures
        # The logarithm keeps a share that is within rounding of one.
        slow = np.exp(epochs * np.log1p(-np.minimum(shrinking, 0.5)))
        return np.where(shrinking < 0.5, slow, (1 - shrinking) ** float(round(epochs)))

    def epochs_from(self, theta: np.ndarray, rate: float, error: float) -> int:
        """How many bring theta to within `error`; MOST_EPOCHS if none do."""
        parts, low, high = self.parts(theta), 0, MOST_EPOCHS
        while high - low > 1:
            middle = (low + high) // 2
            reached = self.case.error(self.theta(parts * self.shares_left(rate, middle))) <= error
            low, high = (low, middle) if reached else (middle, high)
        return high

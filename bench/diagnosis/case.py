"""Data with its right answer, and the small samples on which contenders are probed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linbench.bench.oracle import reference

# What float32 is held to. An error beyond this is not put down to rounding.
SINGLE_TOLERANCE = 1e-3
# So far from the answer, relative to its size, that no descent was on its way there.
RUNAWAY = 1e3
SAMPLE_ROWS = 37


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    right: np.ndarray
    error: Callable[[np.ndarray], float]  # relative; infinite if theta is not finite
    tolerance: float
    l1: float = 0.0
    l2: float = 0.0

    def distance(self, one: np.ndarray, other: np.ndarray) -> float:
        """Between two thetas, on the scale of `error`."""
        return self.error(self.right + (one - other))


class Diagnosis(NamedTuple):
    cause: str  # one of those that docs/contenders.md lists
    advice: str = ""

    def with_fault(self, fault: str = "") -> str:
        """One text for the cause, what to do about it, and what was measured."""
        if self.advice and fault:
            return f"{self.cause}: {self.advice}. Here {fault}"
        return f"{self.cause}: {self.advice or fault}"


def solved(X: np.ndarray, y: np.ndarray, l1: float = 0.0, l2: float = 0.0) -> Case:
    answer = reference.solve(X, y, l1, l2)
    target = answer.target()
    return Case(X, y, answer.theta, target.error, target.tolerance, l1, l2)


def sample(features: int = 3, rows: int = SAMPLE_ROWS, likeness: float = 0.3) -> Case:
    """Columns near the origin with a share in common. By default any descent is soon done."""
    random = np.random.default_rng(4)
    own, shared = random.normal(size=(rows, features)), random.normal(size=(rows, 1))
    X = ((1 - likeness) * own + likeness * shared) * [1.0, 1.5, 2.0][:features]
    X += [0.5, -0.4, 0.8][:features]
    return solved(X, 4 + X @ [3.0, -2.0, 1.5][:features] + 0.5 * random.normal(size=rows))


def coefficient(index: int) -> str:
    return f"slope {index}" if index else "the intercept"

"""Each iterative solver as a textbook states it, and how its steps are timed and checked."""

from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from linbench.backends.solvers.catalog import SOLVERS
from linbench.bench.oracle.reference import in_blocks, measure

BATCH_SIZE = 32
Iterates = Iterator[np.ndarray]


class FixedWork(NamedTuple):
    """What an `epochs` cell runs. It must end far from the optimum, so that every step shows."""

    # From the largest curvature, the number of steps and the number of coefficients.
    rate: Callable[[float, int, int], float | None]
    epochs: int = 20
    far_start: bool = False


class Statement(NamedTuple):
    # Theta after each epoch, for a design matrix just as it is, y, a first theta and a rate.
    steps: Callable[[np.ndarray, np.ndarray, np.ndarray, Any], Iterates]
    timed: FixedWork | None  # None if it has no `epochs` cells
    # For the step-by-step checks, which must end before the solver settles: near the optimum every
    # path looks alike, and rounding is magnified. Their problems have four coefficients.
    checked_rate: float | None = 0.01  # None if it takes no rate
    checked_steps: int = 50
    tol: float | None = None  # if it cannot reach the usual one
    variant: bool = False  # its data passes are another solver's, so the basic problems suffice


def _gd(A: np.ndarray, y: np.ndarray, theta: np.ndarray, rate: float) -> Iterates:
    while True:
        theta = theta - rate * (A.T @ (A @ theta - y)) / len(y)
        yield theta


def _momentum(A: np.ndarray, y: np.ndarray, theta: np.ndarray, rate: float) -> Iterates:
    velocity = np.zeros_like(theta)
    while True:
        velocity = 0.9 * velocity + A.T @ (A @ theta - y) / len(y)
        theta = theta - rate * velocity
        yield theta


def _adam(A: np.ndarray, y: np.ndarray, theta: np.ndarray, rate: float) -> Iterates:
    """Kingma and Ba (2015), algorithm 1."""
    first, second = np.zeros_like(theta), np.zeros_like(theta)
    for step in count(1):
        gradient = A.T @ (A @ theta - y) / len(y)
        first = 0.9 * first + 0.1 * gradient
        second = 0.999 * second + 0.001 * gradient**2
        spread = np.sqrt(second / (1 - 0.999**step)) + 1e-8
        theta = theta - rate * first / (1 - 0.9**step) / spread
        yield theta


def _cg(A: np.ndarray, y: np.ndarray, theta: np.ndarray, rate: None) -> Iterates:
    """Hestenes and Stiefel (1952), on the normal equations."""
    residual = direction = A.T @ (y - A @ theta)
    while True:
        image = A.T @ (A @ direction)
        length = (residual @ residual) / (direction @ image)
        theta, before, residual = theta + length * direction, residual, residual - length * image
        direction = residual + (residual @ residual) / (before @ before) * direction
        yield theta


def _cd(A: np.ndarray, y: np.ndarray, theta: np.ndarray, rate: float | None) -> Iterates:
    residual = A @ theta - y
    while True:
        theta = theta.copy()
        for j, column in enumerate(A.T):
            if column.any():
                step = (column @ residual) * (rate / len(y) if rate else 1 / (column @ column))
                theta[j] -= step
                residual -= step * column
        yield theta


def _sgd(A: np.ndarray, y: np.ndarray, theta: np.ndarray, rate: float) -> Iterates:
    order = np.random.default_rng(0).permutation(len(y))
    batches = [order[start : start + BATCH_SIZE] for start in range(0, len(y), BATCH_SIZE)]
    while True:
        for rows in batches:
            batch = A[rows]
            theta = theta - rate * (batch.T @ (batch @ theta - y[rows])) / min(BATCH_SIZE, len(y))
        batches.reverse()
        yield theta


def _within_curvature(share: float) -> FixedWork:
    return FixedWork(lambda curvature, steps, size: share / curvature)


def _sgd_rate(curvature: float, steps: int, size: int) -> float:
    return min(0.5 / curvature / steps, 0.5 / size)


STATEMENTS = {
    "gd": Statement(_gd, _within_curvature(0.03)),
    "sgd": Statement(_sgd, FixedWork(_sgd_rate, epochs=2), tol=1e-3),
    "momentum": Statement(_momentum, _within_curvature(0.005), variant=True),
    # Adam magnifies rounding in a gradient that is near zero, as the intercept's is at zero.
    "adam": Statement(_adam, FixedWork(lambda *_: 0.02, far_start=True), variant=True),
    # It is exact after as many steps as there are coefficients, so later ones would not show.
    "cg": Statement(_cg, timed=None, checked_rate=None, checked_steps=2),
    "cd": Statement(_cd, _within_curvature(0.03)),
    "cd-gram": Statement(_cd, _within_curvature(0.03)),
}


def statement(solver: str) -> Statement:
    if solver not in STATEMENTS:
        raise LookupError(f"{solver} cannot be verified: state it in bench/oracle/textbook.py")
    return STATEMENTS[solver]


def expected_tol(solver: str, dtype: str) -> float:
    """`fit`'s documented default, written again so that loosening it there shows."""
    special = solver in SOLVERS and SOLVERS[solver].iterative and statement(solver).tol
    return special or (1e-4 if dtype == "float32" else 1e-9)


def iterates(
    X: np.ndarray,
    y: np.ndarray,
    solver: str,
    learning_rate: float | None,
    epochs: int,
    *,
    standardize: bool = True,
    start: np.ndarray | None = None,
) -> list[np.ndarray]:
    """Theta in the user's units, intercept first, after epochs 1 to `epochs`, as `fit` steps."""
    scaling, rows = measure(in_blocks(X, y))
    table = scaling.table(X, y) if standardize else np.column_stack([np.ones(rows), X, y])
    first = np.zeros(X.shape[1] + 1)
    if start is not None:
        first = scaling.standardised(start) if standardize else start
    steps = statement(solver).steps(table[:, :-1], table[:, -1], first, learning_rate)
    return [scaling.theta(step) if standardize else step for step in islice(steps, epochs)]

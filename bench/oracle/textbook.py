"""Each iterative solver as a textbook states it, to check the backends' steps against."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from linbench.bench.oracle.reference import in_blocks, measure

SOLVERS = ("gd", "sgd", "momentum", "adam", "cd", "cd-gram")
Iterates = Iterator[np.ndarray]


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


def _sgd(
    A: np.ndarray, y: np.ndarray, theta: np.ndarray, rate: float, batch_size: int, seed: int
) -> Iterates:
    order = np.random.default_rng(seed).permutation(len(y))
    batches = [order[start : start + batch_size] for start in range(0, len(y), batch_size)]
    while True:
        for rows in batches:
            batch = A[rows]
            theta = theta - rate * (batch.T @ (batch @ theta - y[rows])) / min(batch_size, len(y))
        batches.reverse()
        yield theta


def walk(
    solver: str,
    A: np.ndarray,
    y: np.ndarray,
    start: np.ndarray,
    rate: float | None,
    batch_size: int = 32,
    seed: int = 0,
) -> Iterates:
    """Theta after each epoch, without end, for the design matrix A just as it is."""
    if solver in ("cd", "cd-gram"):
        return _cd(A, y, start, rate)
    if rate is None:
        raise ValueError(f"the textbook's {solver} needs a learning rate")
    if solver == "sgd":
        return _sgd(A, y, start, rate, batch_size, seed)
    return {"gd": _gd, "momentum": _momentum, "adam": _adam}[solver](A, y, start, rate)


def iterates(
    X: np.ndarray,
    y: np.ndarray,
    solver: str,
    learning_rate: float | None,
    epochs: int,
    *,
    standardize: bool = True,
    start: np.ndarray | None = None,
    batch_size: int = 32,
    seed: int = 0,
) -> list[np.ndarray]:
    """Theta in the user's units, intercept first, after epochs 1 to `epochs`, as `fit` steps."""
    scaling, rows = measure(in_blocks(X, y))
    table = scaling.table(X, y) if standardize else np.column_stack([np.ones(rows), X, y])
    first = np.zeros(X.shape[1] + 1)
    if start is not None:
        first = scaling.standardised(start) if standardize else start
    steps = walk(solver, table[:, :-1], table[:, -1], first, learning_rate, batch_size, seed)
    return [scaling.theta(step) if standardize else step for step in islice(steps, epochs)]

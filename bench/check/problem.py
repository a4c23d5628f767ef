"""A regression problem, with its exact answer and the measures that say how hard it is."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from linbench.backends.solvers.catalog import SPECIAL_OPTIONS, Solver, Walk
from linbench.bench.oracle import exact, textbook

Floats = NDArray[np.float64]
EVERY_WALK = get_args(Walk)


@dataclass(frozen=True, eq=False)
class KnownProblem:
    name: str
    X: NDArray[Any]
    y: NDArray[Any]
    kind: str = ""  # the kind of input, in words that complete "fails on ..."
    options: dict[str, Any] = field(default_factory=dict)  # of `linbench.fit`
    walks: tuple[str, ...] = ()  # those by which an iterative solver can finish it promptly
    for_contenders: bool = True
    hard: bool = True  # whether a sound method may fall short on it
    certified: Floats | None = None  # published, for the decimals that X and y are rounded from

    def suits(self, solver: Solver) -> bool:
        if any(name in SPECIAL_OPTIONS and name not in solver.options for name in self.options):
            return False
        if not solver.iterative or self.walks == EVERY_WALK:
            return True
        return solver.walk in self.walks and not textbook.statement(solver.name).variant

    @property
    def intercept(self) -> bool:
        return self.options.get("intercept", True)

    @cached_property
    def solution(self) -> exact.ExactAnswer:
        model = {name: value for name, value in self.options.items() if name != "dtype"}
        return exact.solve(self.X, self.y, **model)

    @property
    def unique(self) -> bool:
        return self.solution.rank == self.columns.shape[1] or bool(self.options.get("l2"))

    @cached_property
    def columns(self) -> Floats:
        """The features and their powers, rounded to float64."""
        X = np.asarray(self.X, np.float64).reshape(len(self.y), -1)
        return np.hstack([X**k for k in range(1, self.options.get("degree", 1) + 1)])

    @cached_property
    def means(self) -> Floats:
        if not self.intercept:
            return np.zeros(self.columns.shape[1])
        # Measured from the first row, a constant column's mean is exact.
        return self.columns[0] + (self.columns - self.columns[0]).mean(axis=0)

    @cached_property
    def spreads(self) -> Floats:
        return root_mean_square(self.columns - self.means)

    @cached_property
    def standardised(self) -> Floats:
        return (self.columns - self.means) / np.where(self.spreads > 0, self.spreads, 1)

    @cached_property
    def condition(self) -> float:
        """The standardised columns' condition number, dependent directions left out."""
        singular = np.linalg.svd(self.standardised, compute_uv=False)
        return float(singular[0] / singular[self.solution.rank - 1]) if self.solution.rank else 1.0

    def split(self, theta: Floats) -> tuple[float, Floats]:
        """The intercept, zero where the model has none, and the slopes."""
        return (theta[0], theta[1:]) if self.intercept else (0.0, theta)

    def without_options(self) -> "KnownProblem":
        """The problem as a plain `fit(X, y)` can take it: powers as columns, and an intercept."""
        X = self.columns if "degree" in self.options else self.X
        if self.intercept:
            return replace(self, X=X, options={}) if self.options else self
        # Adding each row's mirror image keeps the slopes and makes the best intercept zero.
        X, y = np.vstack([X, -X]), np.concatenate([self.y, -self.y])
        certified = None if self.certified is None else np.r_[0.0, self.certified]
        return replace(self, X=X, y=y, options={}, certified=certified)


def root_mean_square(values: Floats) -> Any:
    """Along the rows, without the overflow that squaring would bring."""
    return np.hypot.reduce(values / np.sqrt(len(values)), axis=0, initial=0.0)

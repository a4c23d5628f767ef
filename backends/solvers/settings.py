"""The options that the solvers read. `linbench.model.options` checks them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from linbench.backends.data import Array
from linbench.backends.solvers.catalog import SOLVERS, Solver


class Snapshot(NamedTuple):
    """A run's cost and theta after some epoch, in the caller's units."""

    epoch: int
    cost: float
    theta: Array


@dataclass(frozen=True)
class Settings:
    solver: str = "auto"
    dtype: str = "float64"
    intercept: bool = True
    l1: float = 0.0
    l2: float = 0.0
    positive: bool = False
    learning_rate: float | None = None
    momentum: float | None = None
    epochs: int | None = None
    tol: float | None = None
    max_epochs: int | None = None
    batch_size: int | None = None
    standardize: bool = True
    start: Any = None
    stop_cost: float | None = None
    seed: int = 0
    history: int | None = None
    callback: Callable[[Snapshot], object] | None = None

    @property
    def record(self) -> Solver:
        """Once "auto" has been settled."""
        return SOLVERS[self.solver]

    @property
    def nonsmooth(self) -> bool:
        """Whether there is an l1 penalty or a bound, which can hold coefficients at zero."""
        return self.l1 > 0 or self.positive

    @property
    def finishes_directly(self) -> bool:
        """Whether the active-set method takes over where coordinate descent would crawl."""
        plain_steps = self.learning_rate is not None or self.epochs is not None
        return self.record.by_coordinates and self.nonsmooth and not plain_steps

    @property
    def tolerance(self) -> float:
        return self.record.default_tol(self.dtype) if self.tol is None else self.tol

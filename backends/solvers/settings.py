"""The options that the solvers read. `linbench.model.options` checks them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from linbench.backends.data import Array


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
    def sparse(self) -> bool:
        """Whether coefficients can be held at exactly zero."""
        return self.l1 > 0 or self.positive

    @property
    def finishes_directly(self) -> bool:
        """Whether the active-set method takes over where coordinate descent would crawl."""
        plain_steps = self.learning_rate is not None or self.epochs is not None
        return self.solver in ("cd", "cd-gram") and self.sparse and not plain_steps

    @property
    def tolerance(self) -> float:
        if self.tol is not None:
            return self.tol
        return 1e-3 if self.solver == "sgd" else 1e-4 if self.dtype == "float32" else 1e-9

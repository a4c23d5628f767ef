"""What a fit returns."""

from dataclasses import dataclass, field
from typing import Any

from linbench.backends.data import Array
from linbench.backends.solvers.settings import Snapshot
from linbench.errors import InputError
from linbench.model.distributed import dask_input
from linbench.model.inputs import column_names
from linbench.model.options import Options
from linbench.model.polynomial import Polynomial

__all__ = ["Fit", "Snapshot"]


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, in the caller's units."""

    theta: Array  # the intercept first, if there is one, then `coef`
    status: str  # converged or stopped; in a FitError, diverged or unconverged
    solver: str
    backend: str
    rows: int
    options: Options = field(repr=False)
    epochs: int = 0
    rank: int | None = None  # of the centred features; only from `direct` without a penalty
    history: tuple[Snapshot, ...] = field(default=(), repr=False)
    columns: tuple[str, ...] = field(default=(), repr=False)  # if X was a DataFrame
    weighted: bool = field(default=False, repr=False)
    # The same model about a centre, where theta's raw powers would cancel in float64.
    centred: Polynomial | None = field(default=None, repr=False)

    @property
    def equation(self) -> Polynomial:
        """The form of the model that predictions are made from."""
        return self.centred or Polynomial(self.intercept, self.coef, self.degree)

    @property
    def has_intercept(self) -> bool:
        return self.options.intercept

    @property
    def degree(self) -> int:
        return self.options.degree

    @property
    def intercept(self) -> float:
        return float(self.theta[0]) if self.has_intercept else 0.0

    @property
    def coef(self) -> Array:
        return self.theta[int(self.has_intercept) :]

    def aligned(self, X: Any) -> Any:
        """`X`, with its columns in the order of the fit's where both have names."""
        names = column_names(X) if self.columns else ()
        known = set(self.columns).intersection(names)
        if all(a == b for a, b in zip(names, self.columns, strict=False) if a in known):
            return X
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"X has the column {unknown[0]!r}, which the fit was not made on")
        return X[[name for name in self.columns if name in known]]

    def predict(self, X: Any) -> Array:
        """The model's value for each row. For a Dask collection, a Dask array of them."""
        X = self.aligned(X)
        if dask_input.is_lazy(X):
            return dask_input.map_rows(self.equation.predict, X)
        return self.equation.predict(X)

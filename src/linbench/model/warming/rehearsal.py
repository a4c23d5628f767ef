"""Fits of made-up data, for the sake of the kernels that they use."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import product, starmap
from typing import Any, NamedTuple

import numpy as np

import linbench
from linbench.backends.data import Array
from linbench.backends.solvers.catalog import SOLVERS

_MOST_FEATURES, _MOST_ELEMENTS = 200, 2_000_000
# Small, wide and nearly square; then large, with short rows and with long ones.
_SHAPES = (100, 5), (900, 60), (20, 150), (160, 150), (20_000, 5), (220_000, 5), (11_000, 100)
# Between two columns that are alike, nearly dependent, and the same.
_GAPS = 0.01, 1e-6, 0.0
_INPUT_DTYPES = ("float64", "float64"), ("float32", "float32"), ("float32", "float64")


@cache
def _made_up(rows: int, features: int) -> tuple[Array, Array]:
    draws = np.random.default_rng(0).standard_normal((rows, features + 1))
    return draws[:, 1:].copy(), draws.sum(axis=1)


def _fit(X: Any, y: Any, solver: str, dtype: str, **options: Any) -> None:
    brief: dict[str, Any] = {"max_epochs": 3} if SOLVERS[solver].iterative else {}
    with suppress(linbench.FitError):  # it has used its kernels all the same
        linbench.fit(X, y, solver, "numba", dtype=dtype, **brief, **options)


def rehearse(solver: str, dtype: str, rows: int, features: int) -> None:
    """A fit of about this shape, but never a large one."""
    shrink = max(1, features / _MOST_FEATURES)
    rows, features = int(rows / shrink) or 1, round(features / shrink)
    _fit(*_made_up(min(rows, _MOST_ELEMENTS // features), features), solver, dtype)


def _alike(gap: float, X: Array) -> Array:
    return np.column_stack([X[:, :-1], X[:, 0] + gap * X[:, -1]])


def _frame(X: Array, **types: type) -> Any:
    import pandas as pd

    return pd.DataFrame(X).rename(columns={0: "first"}).astype(types)


class _Case(NamedTuple):
    table: Callable[[Array], Any] = np.asarray
    dtypes: tuple[str, str] = _INPUT_DTYPES[0]
    weighted: bool = False
    options: Mapping[str, Any] = {}

    def fit(self, shape: tuple[int, int], solver: str, dtype: str) -> None:
        X, y = map(np.asarray, _made_up(*shape), self.dtypes)
        lasso = {"l1": 0.01} if SOLVERS[solver].by_coordinates else {}
        weights = 1 + np.abs(y) if self.weighted else None
        _fit(self.table(X), y, solver, dtype, sample_weight=weights, **self.options, **lasso)


# Between them, these take every usual path through a solver.
_PLAIN = (
    *starmap(_Case, product((np.asarray, np.asfortranarray), _INPUT_DTYPES)),
    _Case(weighted=True),
    _Case(_frame),
    _Case(partial(_frame, first=int)),
)
_HARD = (
    *(_Case(partial(_alike, gap), dtypes) for gap in _GAPS for dtypes in _INPUT_DTYPES),
    _Case(options={"intercept": False, "l2": 0.01}),
    _Case(lambda X: X[:, :2] + 1000, options={"degree": 2}),
)


def ordinary_fits(solvers: Sequence[str], dtypes: Sequence[str]) -> list[Callable[[], None]]:
    return [
        partial(case.fit, shape, solver, dtype)
        for shape, solver, dtype in product(_SHAPES, solvers, dtypes)
        # Hard data takes an iterative solver's usual kernels, and then some that no shape changes.
        for case in _PLAIN + _HARD * (shape == _SHAPES[0] or not SOLVERS[solver].iterative)
    ]

"""The solvers' small functions of host arrays, compiled: on few rows, they are most of a fit."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import typeof, types
from numba.extending import overload

from linbench.backends import data
from linbench.backends.data import Array
from linbench.backends.numba_backend.compiling import (
    INLINED,
    callable_from_numba,
    compile_checked,
    inlined,
)
from linbench.backends.numerics.double_double import add, moved, multiply, two_sum
from linbench.backends.solvers import units

callable_from_numba(units.exponents)


@overload(units.framed_intercept, jit_options=INLINED, strict=False)
def _framed_intercept(shift: Any, high: Any, low: Any) -> Any:
    """Numba has no `sumprod`."""

    def loop(shift: Array, high: Array, low: Array) -> float:
        total = high[0], low[0]
        for column in range(len(shift)):
            term = multiply((high[column + 1], low[column + 1]), (-shift[column], 0.0))
            total = add(total, term)
        return total[0] + total[1]

    return loop


@overload(moved, jit_options={"fastmath": False}, strict=False)
def _moved(high: Any, low: Any, change: Any) -> Any:
    """The compiled `two_sum` allocates nothing, so it takes no arrays."""

    def loop(high: Array, low: Array, change: Array) -> Any:
        new_high, new_low = np.zeros(len(high)), np.zeros(len(high))
        for at in range(len(high)):
            total, error = two_sum(high[at], change[at])
            new_high[at], new_low[at] = two_sum(total, error + low[at])
        return new_high, new_low

    return loop


@overload(data.binary_exponents, strict=False)
def _binary_exponents(values: Any) -> Any:
    """Numba has no `frexp` for arrays."""

    def loop(values: Array) -> Any:
        exponents = np.empty(len(values), np.int32)
        for index in range(len(values)):
            exponents[index] = math.frexp(values[index])[1]
        return exponents

    return loop


@inlined
def _frame_columns(table: Array, first: int, scale: Array, shift: Array) -> None:
    for column in range(table.shape[1]):
        values, largest, total = table[:, column], 0.0, 0.0
        for value in values:
            largest = max(largest, abs(value))
        unit = scale[first + column] = math.ldexp(1.0, min(-math.frexp(largest)[1], 1023))
        for value in values:
            total += value * unit - values[0] * unit
        shift[first + column] = values[0] * unit + total / len(values)


def frame_of(x: Array, y: Array) -> tuple[Array, Array]:
    """`Backend.frame_of` as loops, which compile ten times sooner. The dtypes may differ."""
    scale, shift = np.zeros(x.shape[1] + y.shape[1]), np.zeros(x.shape[1] + y.shape[1])
    _frame_columns(x, 0, scale, shift)
    _frame_columns(y, x.shape[1], scale, shift)
    return scale, shift


def _widest_type(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return types.Array(types.float64, value.ndim, "A", readonly=True)
    return typeof(value)


_compiled: dict[Callable[..., Any], Callable[..., Any]] = {}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` must take float64 arrays that it leaves alone, and scalars of fixed types."""

    def first_call(*arguments: Any) -> Any:
        signature = tuple(map(_widest_type, arguments))
        _compiled[function] = compile_checked(function, signature, level=1)
        return _compiled[function](*arguments)

    return _compiled.get(function, first_call)

"""The kernels that the compiled driver calls, as `Ops` describes them. All work in place."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from numba.extending import overload

from linbench.backends import ops as control
from linbench.backends.data import Array, Design
from linbench.backends.numba_backend import simd
from linbench.backends.numba_backend.compiling import INLINED, inlined, vectorised
from linbench.backends.numba_backend.coordinates import column_step, correlate  # noqa: F401
from linbench.backends.numba_backend.designs import Batches
from linbench.backends.numba_backend.gradients import add_rows, gradient  # noqa: F401
from linbench.backends.ops import Ops, Vectors
from linbench.backends.solvers.iterative.state import Run

# Long columns are summed in runs, for accuracy in float32 and to keep a run's residual in cache.
_RUN = 2048

branches = True
put, clip, choose = inlined(control.put), inlined(control.clip), inlined(control.choose)
once, repeat, sweep = inlined(control.once), inlined(control.repeat), inlined(control.sweep)


@inlined
def batch_gradient(design: Batches, index: int, theta: Array, out: Array) -> Array:
    size = design.batch_size
    for column in range(0, len(out), simd.lanes(out)):
        simd.store(out, column, simd.splat(out, 0.0))
    stop = min((index + 1) * size, design.rows)
    add_rows(design.x, index * size, stop, theta, 1 / size, out)
    return out


@vectorised
def _short_dot(a: Array, b: Array) -> float:
    total = a.dtype.type(0)
    for index in range(len(a)):
        total += a[index] * b[index]
    return total


@inlined
def dot(a: Array, b: Array) -> float:
    if len(a) <= _RUN:
        return _short_dot(a, b)
    total = 0.0
    for start in range(0, len(a), _RUN):
        total += _short_dot(a[start : start + _RUN], b[start : start + _RUN])
    return total


@vectorised
def _add_scaled(out: Array, factor: float, values: Array) -> None:
    if factor != 0:
        rounded = out.dtype.type(factor)
        for index in range(len(out)):
            out[index] += rounded * values[index]


@inlined
def residual(design: Design, theta: Array, out: Array) -> Array:
    for start in range(0, len(design.y), _RUN):
        part, target = out[start : start + _RUN], design.y[start : start + _RUN]
        for row in range(len(part)):
            part[row] = -target[row]
        for column in range(len(theta)):
            _add_scaled(part, theta[column], design.x[column][start:])
    return out


@inlined
def column_dot(design: Design, column: int, residual: Array) -> float:
    return dot(residual, design.x[column]) / design.rows


@inlined
def column_add(design: Design, column: int, step: float, residual: Array) -> Array:
    _add_scaled(residual, step, design.x[column])
    return residual


def composed(column_add: Any, column_dot: Any) -> tuple[Any, Any]:
    """`column_step` and `correlate` from these two kernels, on one thread."""

    def add_then_dot(
        design: Design, column: int, step: float, residual: Array, following: int, wanted: bool
    ) -> tuple[Array, float]:
        residual = column_add(design, column, step, residual)
        return residual, column_dot(design, following, residual) if wanted else 0.0

    def dot_each(design: Design, residual: Array, out: Array) -> Array:
        for column in range(len(out)):
            out[column] = column_dot(design, column, residual)
        return out

    return inlined(add_then_dot), inlined(dot_each)


def _elements(vectors: Vectors, index: int) -> tuple[float, ...]:
    return tuple(vector[index] for vector in vectors)


def _assign(vectors: Vectors, index: int, values: tuple[float, ...]) -> None:
    for vector, value in zip(vectors, values, strict=True):
        vector[index] = value


# Numba builds a tuple only of a length that it knows, so these two unroll.


@overload(_elements, jit_options=INLINED, strict=False)
def _unrolled_elements(vectors: Any, index: Any) -> Any:
    if len(vectors) == 1:
        return lambda vectors, index: (vectors[0][index],)
    return lambda vectors, index: (vectors[0][index],) + _elements(vectors[1:], index)


@overload(_assign, jit_options=INLINED, strict=False)
def _unrolled_assign(vectors: Any, index: Any, values: Any) -> Any:
    def last(vectors: Any, index: Any, values: Any) -> None:
        vectors[0][index] = values[0]

    def each(vectors: Any, index: Any, values: Any) -> None:
        vectors[0][index] = values[0]
        _assign(vectors[1:], index, values[1:])

    return last if len(vectors) == 1 else each


@inlined
def update(
    rule: Callable[..., Any], run: Run, numbers: Any, changed: Vectors, read: Vectors
) -> Vectors:
    for j in range(len(changed[0])):
        _assign(changed, j, rule(run, numbers, _elements(changed, j), _elements(read, j)))
    return changed


@inlined
def total(term: Callable[..., Any], run: Run, read: Vectors) -> float:
    result = 0.0
    for j in range(len(read[0])):
        result += term(run, _elements(read, j))
    return result


def replaced(**kernels: Callable[..., Any]) -> ModuleType:
    """These kernels with others in the place of some: plain functions that allocate nothing."""
    if unknown := [name for name in kernels if name not in vars(Ops)]:
        raise TypeError(f"{unknown[0]} is not one of the loop's kernels")
    ops = ModuleType(f"{__name__}_{'_'.join(kernels)}_{id(kernels)}")
    vars(ops).update({name: value for name, value in globals().items() if name[0] != "_"})
    own = {name: inlined(kernel) for name, kernel in kernels.items()}
    if own.keys() & {"column_add", "column_dot"}:
        parts = own.get("column_add", column_add), own.get("column_dot", column_dot)
        vars(ops).update(zip(("column_step", "correlate"), composed(*parts), strict=True))
    vars(ops).update(own)
    return ops

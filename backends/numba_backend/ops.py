"""The kernels that the compiled driver calls, as `Backend` describes them. All work in place."""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from linbench.backends.data import Array, Design
from linbench.backends.numba_backend import simd
from linbench.backends.numba_backend.compiling import INLINED, inlined, vectorised
from linbench.backends.numba_backend.gradients import GRADIENTS, Batches, add_rows
from linbench.backends.solvers.iterative import control
from linbench.backends.solvers.iterative.state import Run, State

# Long columns are summed in runs, for accuracy in float32 and to keep a run's residual in cache.
_RUN = 2048

put, clip, choose = inlined(control.put), inlined(control.clip), inlined(control.choose)
repeat, sweep = inlined(control.repeat), inlined(control.sweep)


def gradient(design: Any, theta: Array, out: Array) -> tuple[Array, float]:
    return GRADIENTS[type(design)](design, theta, out)


overload(gradient, jit_options=INLINED, strict=False)(
    lambda design, theta, out: GRADIENTS[design.instance_class]
)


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
def correlate(design: Design, residual: Array, out: Array) -> Array:
    for column in range(len(out)):
        out[column] = column_dot(design, column, residual)
    return out


@inlined
def column_add(design: Design, column: int, step: float, residual: Array) -> Array:
    _add_scaled(residual, step, design.x[column])
    return residual


@inlined
def update(rule: Callable[..., Any], run: Run, rate: Any, state: State) -> State:
    theta, slope, first, second = state.theta, state.gradient, state.first, state.second
    l2, low, high = run.plan.l2, run.plan.low, run.plan.high
    for j in range(len(theta)):
        element = theta[j], slope[j], first[j], second[j]
        new = rule(run, rate, element, (l2[j], low[j], high[j]))
        # In this order LLVM can drop the stores of moments that a rule leaves alone.
        first[j], second[j], theta[j] = new[1], new[2], new[0]
    return state


@inlined
def total(term: Callable[..., Any], run: Run, theta: Array, gradient: Array) -> float:
    plan, result = run.plan, 0.0
    for j in range(len(theta)):
        result += term(run, theta[j], gradient[j], (plan.l2[j], plan.low[j], plan.high[j]))
    return result

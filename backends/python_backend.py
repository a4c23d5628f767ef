"""Plain loops over lists, on the standard library alone.

numpy arrays appear only at the border, as the form in which the solvers hand over their
arguments and take the results.
"""

import math
import platform
from collections.abc import Callable
from operator import mul
from typing import Any

from linbench.backends.base import Backend
from linbench.backends.data import Array, Data, Design, Frame, Layout, Native, Pair
from linbench.backends.numerics.double_double import add_up, multiply, two_sum
from linbench.backends.ops import Vectors
from linbench.backends.solvers.iterative.state import Run
from linbench.backends.traits import PYTHON

Vector = list[float]


def _dot(a: Vector, b: Vector) -> float:
    return sum(map(mul, a, b))


def _add_scaled(vector: Vector, factor: float, other: Vector) -> Vector:
    return [v + factor * o for v, o in zip(vector, other, strict=False)]


def _columns(data: Data) -> list[tuple[Any, ...]]:
    return [*zip(*data.x, strict=True), *zip(*data.y, strict=True)]


def _exactly_framed(data: Data, frame: Frame) -> list[list[Pair]]:
    """The columns of Z with nothing rounded away, and without the weights."""
    lows = [] if data.low is None else list(zip(*data.low, strict=True))
    framed = [[(1.0, 0.0)] * len(data.x)]
    for index, column in enumerate(_columns(data)):
        scale, shift = float(frame.scale[index]), float(frame.shift[index])
        pairs = [two_sum(value * scale, -shift) for value in column]
        if index < len(lows):
            pairs = [
                two_sum(h, e + low * scale) for (h, e), low in zip(pairs, lows[index], strict=True)
            ]
        framed.append(pairs)
    return framed


def _framed(data: Data, frame: Frame) -> list[Vector]:
    """The columns of `sqrt(W) Z`."""
    if data.low is not None:
        framed = [[high for high, _ in column] for column in _exactly_framed(data, frame)]
    else:
        framed = [[1.0] * len(data.x)]
        numbers = zip(frame.scale.tolist(), frame.shift.tolist(), strict=True)
        for column, (scale, shift) in zip(_columns(data), numbers, strict=True):
            framed.append([value * scale - shift for value in column])
    if data.weights is None:
        return framed
    roots = [math.sqrt(weight) for weight in data.weights]
    return [list(map(mul, column, roots)) for column in framed]


def _accurate_dot(a: Vector, b: Vector) -> float:
    try:
        return math.fsum(map(mul, a, b))
    except (OverflowError, ValueError):  # infinities, which the solver looks into
        return math.nan


class PythonBackend(Backend):
    name = "python"
    traits = PYTHON
    dtypes = ("float64",)

    @classmethod
    def version(cls) -> str:
        return platform.python_version()

    def to_device(self, array: Any) -> Native:
        return array.tolist()

    def magnitudes(self, data: Data) -> Array:
        return self.to_host(
            [max(map(abs, c)) if all(map(math.isfinite, c)) else math.inf for c in _columns(data)]
        )

    def gram(self, data: Data, frame: Frame, single: bool) -> Array:
        z = _framed(data, frame)
        gram = [[0.0] * len(z) for _ in z]
        for i, column in enumerate(z):
            for j in range(i + 1):
                gram[i][j] = gram[j][i] = _accurate_dot(column, z[j])
        return self.to_host(gram)

    def margins(self, data: Data, frame: Frame) -> Array:
        z = _framed(data, frame)
        others = [[z[0]] * len(z), z, *([target] * len(z) for target in z[-len(data.y[0]) :])]
        return self.to_host([list(map(_accurate_dot, z, other)) for other in others])

    def triangle(self, data: Data, frame: Frame) -> Array:
        """Householder reflections, one for each column."""
        remaining, upper = _framed(data, frame), list[Vector]()
        while remaining and remaining[0]:
            length = math.hypot(*remaining[0])
            if length:
                mirror = [value / length for value in remaining[0]]
                mirror[0] += math.copysign(1.0, mirror[0])
                remaining = [
                    _add_scaled(column, -_accurate_dot(mirror, column) / abs(mirror[0]), mirror)
                    for column in remaining
                ]
            upper.append([0.0] * len(upper) + [column[0] for column in remaining])
            remaining = [column[1:] for column in remaining[1:]]
        return self.to_host(upper)

    def gram_product(self, data: Data, frame: Frame, vector: Pair, exact: bool) -> Pair:
        z = _exactly_framed(data, frame)
        factors = list(zip(vector[0].tolist(), vector[1].tolist(), strict=True))
        residuals = [add_up(map(multiply, row, factors)) for row in zip(*z, strict=True)]
        if data.weights is not None:
            residuals = [
                multiply(r, (w, 0.0)) for r, w in zip(residuals, data.weights, strict=True)
            ]
        high, low = zip(*(add_up(map(multiply, column, residuals)) for column in z), strict=True)
        return self.to_host(high), self.to_host(low)

    def design(self, data: Data, layout: Layout) -> Design:
        ones, *framed = _framed(data, layout.frame)
        stored = layout.intercept and not layout.implies_ones(data)
        columns = [[float(layout.root_weight) * one for one in ones]] if stored else []
        gains = (layout.root_weight * layout.gain).tolist()
        for column, offset, gain in zip(framed, layout.offset.tolist(), gains, strict=True):
            columns.append([gain * value for value in _add_scaled(column, -offset, ones)])
        y = columns.pop()
        if layout.order is None:
            return Design(columns, y, len(y))
        order, size = layout.order.tolist(), layout.batch_size
        batches = [order[start : start + size] for start in range(0, len(y), size)]
        x = [[[column[row] for row in batch] for column in columns] for batch in batches]
        return Design(x, [[y[row] for row in batch] for batch in batches], len(y))

    def square(self, matrix: Array, target: Array, dtype: str) -> Design:
        return Design(matrix.tolist(), target.tolist(), len(target))

    def gradient(self, design: Design, theta: Vector, out: Vector) -> tuple[Vector, float]:
        in_batches = isinstance(design.y[0], list)
        parts = zip(design.x, design.y, strict=True) if in_batches else [(design.x, design.y)]
        gradient, length = [0.0] * len(theta), 0.0
        for x, y in parts:
            part = Design(x, y, design.rows)
            residual = self.residual(part, theta, out)
            gradient = _add_scaled(gradient, 1.0, self.correlate(part, residual, theta))
            length = math.hypot(length, *residual)
        return gradient, length * length / (2 * design.rows)

    def batch_gradient(self, design: Design, index: int, theta: Vector, out: Vector) -> Vector:
        batch = Design(design.x[index], design.y[index], len(design.y[0]))
        return self.correlate(batch, self.residual(batch, theta, out), theta)

    def heaviest_row(self, design: Design) -> float:
        return max(math.hypot(*row) for batch in design.x for row in zip(*batch, strict=True)) ** 2

    def residual(self, design: Design, theta: Vector, out: Vector) -> Vector:
        unstored = len(theta) - len(design.x)
        intercept, first = theta[0] if unstored else 0.0, theta[unstored]
        residual = [first * x + intercept - y for x, y in zip(design.x[0], design.y, strict=True)]
        for column, weight in zip(design.x[1:], theta[unstored + 1 :], strict=True):
            residual = _add_scaled(residual, weight, column)
        return residual

    def correlate(self, design: Design, residual: Vector, out: Vector) -> Vector:
        sums = [sum(residual)] if len(out) > len(design.x) else []
        sums += [_dot(column, residual) for column in design.x]
        return [value / design.rows for value in sums]

    def column_dot(self, design: Design, column: int, residual: Vector) -> float:
        return _dot(design.x[column], residual) / design.rows

    def column_add(self, design: Design, column: int, step: float, residual: Vector) -> Vector:
        return _add_scaled(residual, step, design.x[column]) if step else residual

    def update(
        self, rule: Callable[..., Any], run: Run, numbers: Any, changed: Vectors, read: Vectors
    ) -> Vectors:
        elements = zip(zip(*changed, strict=True), zip(*read, strict=True), strict=True)
        results = [rule(run, numbers, *element) for element in elements]
        return tuple(map(list, zip(*results, strict=True)))

    def total(self, term: Callable[..., Any], run: Run, read: Vectors) -> float:
        return sum(term(run, element) for element in zip(*read, strict=True))

    def dot(self, a: Vector, b: Vector) -> float:
        return _dot(a, b)

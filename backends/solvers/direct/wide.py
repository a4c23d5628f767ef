"""More features than rows: solving through the rows' Gram matrix, which is the smaller one."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from linbench.backends import thread_limit
from linbench.backends.data import Array, Data, Frame, Pair
from linbench.backends.numerics.double_double import add_up, moved, two_sum
from linbench.backends.numerics.exact_products import SlicedMatrix
from linbench.backends.solvers import units
from linbench.backends.solvers.direct import ties
from linbench.backends.solvers.direct.factors import (
    DOUBLE,
    Factor,
    cholesky,
    on_basic_columns,
    refines_quickly,
)
from linbench.backends.solvers.direct.minimum_norm import MOST_REFINED
from linbench.backends.solvers.direct.refinement import SAFETY, Refined
from linbench.backends.solvers.moments import Moments
from linbench.backends.solvers.source import Source

# A last step this large shows that the condition estimate was wrong.
_SETTLED = 1e-7
# Up to this condition number of the Gram matrix, float64 leaves small slopes their eleven digits.
_PLAIN_CONDITION = 1e5
_BAND_ELEMENTS = 2**22

Solver = Callable[[Array], Array]


class RowSpace:
    """B: the rows in the caller's units, centred, each times the root of its share of weight."""

    def __init__(self, source: Source, data: Data, moments: Moments, centring: bool) -> None:
        self.moments, self.centring, backend = moments, centring, source.backend
        shift, rows = moments.frame.shift / moments.frame.scale, len(data.x)
        self.data, self.shift = data, shift
        # They are shifted to near their means here. `centred` takes out the rest.
        self.x, self.y = data.x - shift[: source.features], data.y - shift[source.features :]
        weights = np.ones(rows) if data.weights is None else data.weights
        self.roots = np.sqrt(weights / weights.sum())
        columns = backend.hold(Data(self.x.T, np.zeros((source.features, 1))))
        gram = backend.gram(columns, Frame(np.ones(rows + 1), np.zeros(rows + 1)), False)
        self.gram = gram[1:-1, 1:-1] * self.roots * self.roots[:, None]
        if centring:
            # Centring leaves B B' with a null direction, which gets an ordinary eigenvalue.
            means = np.einsum("ij,j->i", self.gram, self.roots)
            means -= (means @ self.roots + self.gram.trace() / rows) / 2 * self.roots
            self.gram -= np.outer(means, self.roots) + np.outer(self.roots, means)

    def exact_bands(self) -> Iterator[SlicedMatrix]:
        """`x` with what the shift rounded away, some columns at a time, as each takes much room."""
        rows, features = self.x.shape
        step = max(_BAND_ELEMENTS // rows, 1)
        for start in range(0, features, step):
            band = slice(start, min(start + step, features))
            yield SlicedMatrix(np, two_sum(self.data.x[:, band], -self.shift[band]))

    def centred(self, values: Array) -> Array:
        return values - (self.roots @ values) * self.roots if self.centring else values

    def residual(self, slopes: Array, y: Array | float = 0.0) -> Array:
        """`B slopes`, less a column of `self.y`."""
        return self.centred(self.roots * (self.x @ slopes - y))

    def combination(self, amounts: Array) -> Array:
        """`B' amounts`."""
        varying = self.moments.variance[: self.x.shape[1]] > 0
        return (self.roots * self.centred(amounts)) @ self.x * varying


def row_space(source: Source, moments: Moments, centring: bool) -> RowSpace | None:
    # With fewer features, QR is as quick, and can refine each dependent column.
    suits = source.features > MOST_REFINED and not moments.complete and moments.frame.is_mild()
    data = source.on_host() if suits and moments.rows > 1 else None
    return None if data is None else RowSpace(source, data, moments, centring)


def _norm(matrix: Array) -> float:
    return float(np.abs(matrix).sum(axis=0).max())


def ridge_factor(rows: RowSpace, l2: float, ridge: Array, norms: Array) -> Factor | None:
    """By the Woodbury identity."""
    size = len(rows.gram)
    matrix = rows.gram / l2 + np.eye(size)
    largest, to_user = _norm(matrix), norms / rows.moments.frame.scale[: len(norms)]
    upper, inverse_norm = cholesky(matrix)
    # The subtraction cancels by the first factor. The rows' own condition number is the second.
    inverse_norm = largest * (largest * inverse_norm) ** 0.5
    inner = on_basic_columns(upper)

    def solve(right: Array) -> Array:
        slopes = right * to_user / l2
        with thread_limit.for_lapack(size):
            return (slopes - rows.combination(inner(rows.residual(slopes))) / l2) * to_user

    factor = Factor(rows.moments, ridge, norms, solve, inverse_norm, DOUBLE, len(norms))
    return factor if refines_quickly(DOUBLE, inverse_norm) else None


def _repeats_hold(rows: RowSpace, probe: Array, lengths: Array) -> bool:
    """Judged in standardised columns, so that a small column's differences count."""
    variance, scale = rows.moments.variance[: rows.x.shape[1]], rows.moments.frame.scale
    left = rows.combination(probe / lengths) * scale[: len(variance)]
    size = np.linalg.norm(probe / lengths) * (np.count_nonzero(variance) / len(probe)) ** 0.5
    distance = np.linalg.norm(left[variance > 0] / np.sqrt(variance[variance > 0]))
    return bool(distance <= ties.CANCELLED * size)


def least_slopes(rows: RowSpace) -> tuple[int, list[Refined]] | None:
    """The rank, and each target's shortest slopes: those that are a combination of the rows."""
    lengths, size = np.sqrt(np.maximum(rows.gram.diagonal(), 0)), len(rows.gram)
    lengths += lengths == 0
    matrix = rows.gram / lengths / lengths[:, None]
    largest, (upper, inverse_norm) = _norm(matrix), cholesky(matrix.copy())
    basic, repeats = np.arange(size), np.zeros((size, 0))
    with thread_limit.for_lapack(size):
        if not refines_quickly(DOUBLE, largest * inverse_norm):
            found = ties.split(matrix, DOUBLE)
            if found is None:
                return None
            if (exact := ties.in_whole_numbers(found, lengths / rows.roots, DOUBLE)) is not None:
                found = found._replace(mix=exact)
            if not _repeats_hold(rows, found.probe(), lengths):
                return None
            basic, dependent, upper, inverse_norm, mix = found
            if not refines_quickly(DOUBLE, largest * inverse_norm):
                return None
            # Rows that repeat others may disagree on the target. No slopes can fit that part.
            repeats = np.zeros((size, len(dependent)))
            repeats[basic], repeats[dependent] = -mix, np.eye(len(dependent))
            repeats = np.linalg.qr(repeats / lengths[:, None])[0]
        inner, condition = on_basic_columns(upper, basic), largest * inverse_norm

        def solve(residual: Array) -> Array:
            return inner((residual - repeats @ (residual @ repeats)) / lengths) / lengths

        steps = math.ceil(math.log(DOUBLE / SAFETY, SAFETY * DOUBLE * condition))
        descend = _plain_steps if condition < _PLAIN_CONDITION else _exact_steps
        models = []
        for target in range(rows.y.shape[1]):
            slopes, last_step = descend(rows, solve, target, steps)
            if not np.abs(last_step).max() <= _SETTLED * np.abs(slopes[0]).max():
                return None
            models.append(_framed(rows, slopes, target))
    return len(basic) - rows.centring, models


def _plain_steps(rows: RowSpace, solve: Solver, target: int, steps: int) -> tuple[Pair, Array]:
    """The slopes, and the last step that they took."""
    slopes = np.zeros(rows.x.shape[1])
    for _ in range(steps):
        slopes -= (step := rows.combination(solve(rows.residual(slopes, rows.y[:, target]))))
    return (slopes, 0 * slopes), step


def _exact_steps(rows: RowSpace, solve: Solver, target: int, steps: int) -> tuple[Pair, Array]:
    """The same, with the rows' amounts, the slopes and the residuals as pairs."""
    size, features = rows.x.shape
    less_y = two_sum(-rows.data.y[:, target], rows.shift[features + target])
    kept = list(rows.exact_bands()) if rows.x.size <= _BAND_ELEMENTS else None
    amounts, residual = (np.zeros(size), np.zeros(size)), less_y
    for _ in range(steps + 1):
        level = (rows.roots**2) @ residual[0] * rows.centring
        change = solve(rows.centred(rows.roots * (residual[0] - level + residual[1])))
        amounts = moved(*amounts, -rows.roots * rows.centred(change))
        if rows.centring:  # amounts that add up to zero combine the centred rows
            amounts[1][0] -= math.fsum(np.concatenate(amounts))
        slopes, terms = [], [less_y]
        for band in kept or rows.exact_bands():
            slopes.append(two_sum(*band.combine_rows(amounts)))
            terms.append(band.dot_rows(slopes[-1]))
        residual = add_up(terms)
    high, low = map(np.concatenate, zip(*slopes, strict=True))
    return (high, low), rows.combination(change)


def _framed(rows: RowSpace, slopes: Pair, target: int) -> Refined:
    (scale, shift), features = rows.moments.frame, len(slopes[0])
    high, low = np.zeros((2, len(scale) + 1))
    to_frame = scale[features + target] / scale[:features] * (rows.moments.variance[:features] > 0)
    high[1 : features + 1], low[1 : features + 1] = slopes[0] * to_frame, slopes[1] * to_frame
    high[1 + features + target] = -1.0
    high[0] = -high[1:] @ rows.moments.offset
    return Refined(units.framed_intercept(shift, high, low), high, low, True)

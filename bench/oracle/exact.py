"""Least squares in rational arithmetic: the answer for the given floats, with no rounding."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import product
from operator import mul
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vector = list[Fraction]
Matrix = list[Vector]


class ExactAnswer(NamedTuple):
    theta: NDArray[np.float64]  # the exact answer, rounded once
    rank: int  # the rank of the features, centred if there is an intercept


class _Column(NamedTuple):
    """Floats as whole multiples of one unit, because integers add far faster than fractions."""

    counts: list[int]
    unit: Fraction

    def times(self, other: "_Column") -> "_Column":
        return _Column(list(map(mul, self.counts, other.counts)), self.unit * other.unit)

    def power(self, exponent: int) -> "_Column":
        return _Column([count**exponent for count in self.counts], self.unit**exponent)

    def dot(self, other: "_Column") -> Fraction:
        return sum(map(mul, self.counts, other.counts)) * self.unit * other.unit


def solve(
    X: ArrayLike,
    y: ArrayLike,
    *,
    intercept: bool = True,
    degree: int = 1,
    l1: float = 0.0,
    l2: float = 0.0,
    positive: bool = False,
    sample_weight: ArrayLike | None = None,
) -> ExactAnswer:
    """The theta that minimises `linbench.fit`'s cost; of several, the one with the least slopes.

    Powers are exact too. `l1` and `positive` try every pattern of signs, so they suit only a few
    features, and give any one of several minimisers.
    """
    target = _column(np.ravel(y))
    rows = len(target.counts)
    features = [_column(values) for values in np.reshape(X, (rows, -1)).T]
    columns = [feature.power(k) for k in range(1, degree + 1) for feature in features]
    weights = _column(np.ones(rows) if sample_weight is None else sample_weight)
    means, moments = _moments([*columns, target], weights, centre=intercept)
    system = moments[:-1]
    rank = len(_reduce([row[:-1] for row in system]))
    for j, row in enumerate(system):
        row[j] += Fraction(l2)
    if l1 or positive:
        slopes = _by_signs(system, Fraction(l1), signs=(0, 1) if positive else (0, 1, -1))
    else:
        slopes = _least_norm(system, len(columns))
    constant = [means[-1] - _dot(means, slopes)] if intercept else []
    return ExactAnswer(np.array([float(value) for value in constant + slopes]), rank)


def _column(values: ArrayLike) -> _Column:
    ratios = [value.as_integer_ratio() for value in np.asarray(values, np.float64).tolist()]
    common = max(denominator for _, denominator in ratios)
    return _Column([top * (common // bottom) for top, bottom in ratios], Fraction(1, common))


def _moments(columns: list[_Column], weights: _Column, centre: bool) -> tuple[Vector, Matrix]:
    """The columns' weighted means (zero unless `centre`) and their covariances about them."""
    total = sum(weights.counts) * weights.unit
    means = [column.dot(weights) / total if centre else Fraction(0) for column in columns]
    moments = [[Fraction(0)] * len(columns) for _ in columns]
    for i, column in enumerate(columns):
        weighted = column.times(weights)
        for j in range(i + 1):
            moments[i][j] = moments[j][i] = weighted.dot(columns[j]) / total - means[i] * means[j]
    return means, moments


def _dot(left: Sequence[Fraction], right: Sequence[Fraction]) -> Fraction:
    return sum(map(mul, left, right), Fraction(0))


def _reduce(matrix: Matrix) -> Matrix:
    """The non-zero rows of the reduced row echelon form."""
    done: Matrix = []
    rest = list(matrix)
    for j in range(len(matrix[0]) if matrix else 0):
        found = next((i for i, row in enumerate(rest) if row[j]), None)
        if found is not None:
            row = rest.pop(found)
            pivot = [value / row[j] for value in row]
            rest = [_eliminate(other, pivot, j) for other in rest]
            done = [*(_eliminate(other, pivot, j) for other in done), pivot]
    return done


def _eliminate(row: Vector, pivot: Vector, j: int) -> Vector:
    return [value - row[j] * step for value, step in zip(row, pivot, strict=True)]


def _least_norm(system: Matrix, unknowns: int) -> Vector:
    """The shortest solution of consistent equations, each a row ending in its right-hand side."""
    reduced = _reduce(system)
    if len(reduced) == unknowns:
        return [row[-1] for row in reduced]
    # The shortest solution is the one that is a combination of the rows.
    outer = [[*(_dot(row[:-1], other) for other in reduced), row[-1]] for row in reduced]
    amounts = [row[-1] for row in _reduce(outer)]
    return [_dot(amounts, [row[j] for row in reduced]) for j in range(unknowns)]


def _by_signs(system: Matrix, l1: Fraction, signs: tuple[int, ...]) -> Vector:
    """The slopes that meet the Karush-Kuhn-Tucker conditions."""
    for pattern in product(signs, repeat=len(system)):
        active = [j for j, sign in enumerate(pattern) if sign]
        reduced = _reduce(
            [[*(system[i][j] for j in active), system[i][-1] - l1 * pattern[i]] for i in active]
        )
        if len(reduced) < len(active) or not all(any(row[:-1]) for row in reduced):
            continue
        solved = {j: row[-1] for j, row in zip(active, reduced, strict=True)}
        slopes = [solved.get(j, Fraction(0)) for j in range(len(system))]
        pulls = [row[-1] - _dot(row, slopes) for row in system]
        if all(pattern[j] * slopes[j] > 0 for j in active) and all(
            sign * pull <= l1 for pull in pulls for sign in signs
        ):
            return slopes
    raise AssertionError("a convex cost has a minimiser with independent active columns")

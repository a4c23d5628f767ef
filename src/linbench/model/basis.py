"""Features far from zero: the columns that stand in for their raw powers, and the way back.

Such a feature's raw powers are all but equal, and a model in them cancels to nothing in float64.
Powers of `u = (x - centre) / scale` span the same models and have neither fault. Coefficients
pass between the two in decimal arithmetic, which has the digits and the range.
"""

import math
from dataclasses import replace
from decimal import Context, Decimal, localcontext
from functools import cached_property
from typing import Literal

import numpy as np

from linbench.backends.base import Backend
from linbench.backends.data import Array, Pair
from linbench.backends.numerics.double_double import as_pair, decimals
from linbench.backends.numerics.powers import WIDEST_EXPONENT, Powers, out_of_range
from linbench.backends.solvers.catalog import SOLVERS
from linbench.backends.solvers.iterative.optimum import Mixing
from linbench.backends.solvers.moments import Moments
from linbench.backends.solvers.units import FramedModel, offset_terms
from linbench.errors import InputError
from linbench.model.options import Options
from linbench.model.polynomial import Polynomial

# What the solver sees of a far feature:
#   centred   the powers of u
#   rooted    x times the powers of u, for a model without an intercept
#   rotated   an orthogonal mix of the raw powers, which leaves a ridge penalty as it is
#   raw       the raw powers, on whose own coefficients descent's steps act
#   sparse    for l1 and a bound: raw, or where float64 cannot tell those apart, as without them
Kind = Literal["centred", "rooted", "rotated", "raw", "sparse"]
# A model keeps its centre where raw powers would lose more bits than this. A line's loss is no
# more than its feature's own rounding, so it is left in its usual form for longer.
_CURVE_BITS, _LINE_BITS = 10, 20
_LEAST_GAIN_BITS = 4
# Raw powers this ill-conditioned are about to count as dependent.
_INDISTINCT_BITS = 36
_DIGITS = 60
_IN_U, _IN_X = range(2)
# Evenly spread values reach this many standard deviations from their mean.
_REACH = 3**0.5


def kind_for(options: Options, solver: str) -> Kind:
    if options.degree == 1:
        return "raw"
    if SOLVERS[solver].iterative:
        return "sparse" if replace(options, solver=solver).finishes_directly else "raw"
    if options.l2:
        return "rotated"
    return "centred" if options.intercept else "rooted"


def _means_and_deviations(moments: Moments) -> tuple[Array, Array]:
    scale, shift = moments.frame
    return (shift + moments.offset) / scale, np.sqrt(moments.variance) / scale


def _lost_bits(mean: Array, deviation: Array, degree: int) -> Array:
    """About how many bits each feature's powers cancel, in a model that uses them all."""
    ratio = np.divide(np.abs(mean), deviation, out=np.zeros_like(mean), where=deviation > 0)
    return degree * np.log2(1 + ratio * (2 / _REACH))


def may_cancel(backend: Backend, model: FramedModel, moments: Moments, features: int) -> bool:
    """Whether a line may need a centre. It is quick, and errs towards yes."""
    terms = backend.compiler_for(moments.rows, features)(offset_terms)(
        model.frame.shift, model.high
    )
    return terms * terms > 4.0 ** (_LINE_BITS - 1) * moments.variance.item(features + model.target)


def _binomial(degree: int, offset: Decimal, factor: Decimal) -> np.ndarray:
    """Column k holds the coefficients of `(offset + factor * t) ** k` in the powers of t."""
    table = np.full((degree + 1, degree + 1), Decimal(0))
    table[0, 0] = Decimal(1)
    for power in range(1, degree + 1):
        table[:, power] = offset * table[:, power - 1]
        table[1:, power] += factor * table[:-1, power - 1]
    return table


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    """By Gram-Schmidt."""
    rows = rows.copy()
    for index, row in enumerate(rows):
        row /= (row @ row).sqrt()
        rows[index + 1 :] -= np.outer(rows[index + 1 :] @ row, row)
    return rows


class Basis:
    """The columns for every feature's powers. Those of a feature near zero are its raw powers."""

    def __init__(self, moments: Moments, features: int, options: Options, kind: Kind) -> None:
        """`moments` are those of the features themselves, without their powers."""
        self.degree, self.kind, self.intercept = options.degree, kind, options.intercept
        means, self.deviations = _means_and_deviations(moments)
        mean, deviation = means[:features], self.deviations[:features]
        least_bits = _CURVE_BITS if self.degree > 1 else _LEAST_GAIN_BITS
        bits = _lost_bits(mean, deviation, 1)
        far = bits > least_bits / self.degree
        # A column of zeros and ones equals its own powers, which lose nothing.
        far &= np.abs(deviation**2 - mean * (1 - mean)) > 1e-9 * np.minimum(deviation, 1) ** 2
        self.far = np.flatnonzero(far)
        # Even about a centre, each further power doubles the condition number.
        worst = bits[far].max(initial=0)
        self.condition_bits = (self.degree - 1) * (1 + worst) if far.any() else 0.0
        self._rooted_bits = self.degree * worst
        if kind == "sparse":
            unpenalised: Kind = "centred" if self.intercept else "rooted"
            self.kind = unpenalised if self.condition_bits > _INDISTINCT_BITS else "raw"
        # Descent would then take the square for a copy of the feature, and stop at a line.
        self.hides_powers = self.kind == "raw" and self.degree > 1 and worst > _INDISTINCT_BITS
        self.centre, self.scale = np.zeros(features), np.ones(features)
        for column in self.far.tolist():
            # A round centre reads well in the equation.
            places = -math.floor(math.log10(deviation[column] / 4))
            self.centre[column] = round(float(mean[column]), places)
            if self.degree > 1:
                self.scale[column] = 2.0 ** round(math.log2(_REACH * deviation[column]))

    def require_distinct(self, dependent: np.ndarray) -> None:
        """Refuse where the columns of a model with no intercept only seem `dependent`.

        They all hold much the same constant, and a power can hide in what sets them apart.
        """
        features = np.intersect1d(dependent % len(self.centre), self.far)
        if self.kind == "rooted" and len(features) and self._rooted_bits > _INDISTINCT_BITS:
            raise InputError(
                f"column {features[0]} is too far from zero for degree {self.degree} with no "
                "intercept, beside these other columns; fit with an intercept, or subtract "
                f"{self.centre[features[0]]:.15g} from that column"
            )

    def suits(self, moments: Moments) -> bool:
        """Whether rows with these moments lie near enough the centres to use this basis too."""
        mean, deviation = (part[: len(self.centre)] for part in _means_and_deviations(moments))
        return bool(_lost_bits(mean - self.centre, deviation, self.degree).max() < 2 * _CURVE_BITS)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        """For each far feature, its columns in the powers of u, and in raw powers.

        Each is a matrix with a row for every power from 0, and a column for every column.
        """
        centred, raw = zip(*map(self._columns_of, self.far.tolist()), strict=True)
        return np.array(centred), np.array(raw)

    def _columns_of(self, feature: int) -> tuple[np.ndarray, np.ndarray]:
        degree, kind = self.degree, self.kind
        centre, scale = Decimal(self.centre[feature]), Decimal(self.scale[feature])
        cancelled = 2 * degree * (1 + abs(centre.adjusted()) + abs(scale.adjusted()))
        with localcontext(Context(_DIGITS + cancelled if kind == "rotated" else _DIGITS)):
            plain = decimals(np.eye(degree + 1))
            if kind in ("centred", "rooted"):
                u_in_x = _binomial(degree, -centre / scale, 1 / scale)
                if kind == "centred":
                    return plain[:, 1:], u_in_x[:, 1:]
                rooted = plain[:, 1:] + plain[:, :-1] * (centre / scale)
                return rooted, np.roll(u_in_x, 1, axis=0)[:, :-1] / scale
            x_in_u, raw = _binomial(degree, centre, scale), plain[:, 1:]
            if kind == "raw":
                return x_in_u[:, 1:], raw
            # With the LQ factorisation, the k-th column has no power of u below the k-th.
            first = int(self.intercept)
            raw[1:] = _orthonormal(x_in_u[first : first + degree, 1:]).T
            raw[0] = -first * (x_in_u[0] @ raw)
            return np.tril(x_in_u @ raw, -first), raw

    @property
    def substitutes(self) -> bool:
        """Whether any column is not a raw power."""
        return self.kind != "raw" and len(self.far) > 0

    def powers(self, kept: np.ndarray | None = None) -> Powers:
        """The columns for the backend. Those not `kept`, by power and feature, are zeros."""
        if not self.substitutes and kept is None:
            return Powers(self.degree)
        if self.kind == "centred" and kept is None:
            return Powers(self.degree, self.centre, self.scale)
        high, low = np.zeros((2, len(self.centre), self.degree + 1, self.degree))
        high[:, 1:] = np.eye(self.degree)
        if not self.substitutes:
            return Powers(self.degree, mix=_masked(high.T, low.T, kept))
        with localcontext(Context(_DIGITS)):
            high[self.far], low[self.far] = as_pair(self._tables[_IN_U])
        beyond = np.abs(high).max(axis=(1, 2)) > 2.0 ** (WIDEST_EXPONENT - 100)
        if beyond.any():
            raise out_of_range(int(beyond.argmax()), self.degree)
        return Powers(self.degree, self.centre, self.scale, _masked(high.T, low.T, kept))

    def _of_far(self, values: np.ndarray) -> np.ndarray:
        """Of one value for each column, a row for each far feature."""
        return values.reshape(self.degree, -1).T[self.far]

    def _converted(self, table: int, constant: Decimal, slopes: np.ndarray) -> tuple[float, Array]:
        if not len(self.far):
            return float(constant), slopes.astype(np.float64)
        by_power = (self._tables[table] @ self._of_far(slopes)[..., None])[..., 0]
        coef = slopes.reshape(self.degree, -1).copy()
        coef[:, self.far] = by_power[:, 1:].T
        return float(constant + by_power[:, 0].sum()), coef.ravel().astype(np.float64)

    def centred(self, model: FramedModel) -> Polynomial:
        with localcontext(Context(_DIGITS)):
            centred = self._converted(_IN_U, *_unframed(model, len(self.centre) * self.degree))
        return Polynomial(*centred, self.degree, self.centre, self.scale)

    def express(self, theta: Array, model: FramedModel) -> tuple[Array, Polynomial | None]:
        """The solver's answer in raw powers and, if those cannot carry it, centred too."""
        if not len(self.far):
            return theta, None
        with localcontext(Context(_DIGITS)):
            solved = _unframed(model, len(self.centre) * self.degree)
            raw, centred = self._converted(_IN_X, *solved), self._converted(_IN_U, *solved)
        if self.substitutes:
            theta = np.append(raw[0], raw[1])[1 - self.intercept :]
        raw_terms = self._terms(raw[1], np.abs(self.centre[self.far]), 1.0)
        terms = self._terms(centred[1], 0.0, self.scale[self.far])
        underflowed = ((np.abs(raw[1]) < 1e-300) & (centred[1] != 0)).any()
        spread = self.deviations[len(self.centre) + model.target]
        harmless = 2.0 ** (_CURVE_BITS if self.degree > 1 else _LINE_BITS) * spread
        unavoidable = 2.0**_LEAST_GAIN_BITS * (terms + abs(centred[0]))
        if raw_terms <= max(harmless, unavoidable) and not underflowed:
            return theta, None
        return theta, Polynomial(*centred, self.degree, self.centre, self.scale)

    def _terms(self, coef: Array, distance: Array | float, scale: Array | float) -> float:
        """The sizes of the far features' terms, added up, at the edge of the data."""
        edge = (distance + _REACH * self.deviations[self.far]) / scale
        powers = edge[:, None] ** np.arange(1, self.degree + 1)
        return float((np.abs(self._of_far(coef)) * powers).sum())

    @cached_property
    def _raw_rows(self) -> tuple[Array, np.ndarray]:
        """The table to raw powers in float64, each row over its own unit, and those units."""
        with localcontext(Context(_DIGITS)):
            table = self._tables[_IN_X]
            units = np.abs(table).max(axis=2)
            units[:, 0] = max(units[:, 0].max(), Decimal(1))
            return (table / units[..., None]).astype(np.float64), units

    def leeway(self, theta: Array, errors: Array) -> float:
        """How many times the `errors` in the solver's slopes go into any raw coefficient."""
        rows, units = self._raw_rows
        values = np.einsum("fkj,fj->fk", rows, self._of_far(theta[1:]))
        bounds = np.einsum("fkj,fj->fk", np.abs(rows), self._of_far(errors))
        values[:, 0] = values[:, 0].sum() + theta[0] / float(units[0, 0])
        bounds[:, 0] = bounds[:, 0].sum()
        return float(np.abs(values[bounds > 0] / bounds[bounds > 0]).min(initial=np.inf))

    def raw_map(self) -> tuple[Array, np.ndarray]:
        """The matrix from the solver's theta to the raw one, each row over a decimal unit."""
        size, features = 1 + self.degree * len(self.centre), len(self.centre)
        matrix, units = np.eye(size), np.full(size, Decimal(1))
        if self.substitutes:
            for feature, rows, row_units in zip(self.far, *self._raw_rows, strict=True):
                columns = np.arange(1 + feature, size, features)
                wanted = np.append(0, columns)
                matrix[np.ix_(wanted, columns)], units[wanted] = rows, row_units
            matrix[0, 0] = float(1 / units[0])
        return matrix, units

    def mixing(self) -> Mixing:
        """From the raw powers' slopes to those of the centred or rooted columns."""
        features, digits = len(self.centre), math.ceil(self.condition_bits * math.log10(2))
        with localcontext(Context(_DIGITS + 3 * digits)):
            matrix = decimals(np.eye(self.degree * features))
            constants = matrix[0] * 0
            for feature in self.far.tolist():
                centre, scale = Decimal(self.centre[feature]), Decimal(self.scale[feature])
                x_in_u = _binomial(self.degree, centre, scale)
                block = x_in_u[1:, 1:] if self.intercept else scale * x_in_u[:-1, :-1]
                matrix[feature::features, feature::features] = block
                constants[feature::features] = x_in_u[0, 1:] * self.intercept
        return Mixing(matrix, constants, digits)

    def centred_map(self) -> Array:
        """The matrix from the solver's theta to that of the centred powers."""
        size, features = 1 + self.degree * len(self.centre), len(self.centre)
        matrix = np.eye(size)
        for index, feature in enumerate(self.far):
            columns = np.arange(1 + feature, size, features)
            matrix[np.ix_(np.append(0, columns), columns)] = self._tables[_IN_U][index]
        return matrix


def _masked(high: Array, low: Array, kept: np.ndarray | None) -> Pair:
    mask = 1.0 if kept is None else kept[:, None]
    return high * mask, low * mask


def _unframed(model: FramedModel, columns: int) -> tuple[Decimal, np.ndarray]:
    """The intercept and the slopes in the caller's units, with nothing rounded away."""
    scale, shift = map(decimals, model.frame)
    vector = decimals(model.high) + decimals(model.low)
    unit = scale[columns + model.target]
    slopes = vector[1 : columns + 1] * scale[:columns] / unit
    return (vector[0] - vector[1:] @ shift) / unit, slopes

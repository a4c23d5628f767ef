"""The standardised problem that the iterative solvers work on, and its curvature."""

from functools import cached_property

import numpy as np

from linbench.backends import thread_limit
from linbench.backends.data import Array, Frame, Layout, Native
from linbench.backends.solvers import units
from linbench.backends.solvers.direct.factors import (
    RANK_THRESHOLD,
    SINGLE,
    centred_triangle,
    cholesky,
)
from linbench.backends.solvers.moments import centre
from linbench.backends.solvers.settings import Settings
from linbench.backends.solvers.source import Source

# Below this share of the largest, the Gram matrix's eigenvalues are mostly its rounding.
_RESOLVED = 1e-10
# Past these, eigenvalues are dear, and a bound that is too strict costs only a few more epochs.
_FEW_COLUMNS, _WELL_CURVED = 40, 1e-4
# Up to this many features, their whole Gram matrix costs only a few reads of the data.
_CHEAP_GRAM = 128
# An element of a Gram matrix errs by at most about this many roundings of the diagonal.
_GRAM_ROUNDINGS = 32
# Stands for infinity in float32 too, without making NaN when multiplied by zero.
_HUGE = 1e30


class Problem:
    """Theta here has the intercept first, if there is one, then a slope for each feature."""

    def __init__(self, source: Source, settings: Settings, curved: bool) -> None:
        """`curved` says whether the curvature will be asked for."""
        self.source, self.settings = source, settings
        self.first_slope = int(settings.intercept)
        self.size = source.features + self.first_slope
        # Coordinate descent asks only about the columns that it ends up using.
        sparse = settings.finishes_directly and source.features > _CHEAP_GRAM
        needed = None if curved and not sparse else False
        measured = source.moments(False, not settings.record.reads_rows or needed)
        self.moments = moments = units.for_model(measured, settings.intercept, settings.l2)
        scale, shift = moments.frame
        if settings.standardize:
            # Counting the ridge in a column's norm keeps it from spoiling the conditioning.
            ridge = np.append((np.sqrt(settings.l2) * scale[:-1]) ** 2, 0.0)
            norms = np.sqrt(moments.variance + ridge)
            norms[-1] += norms[-1] == 0
            varies = np.append(moments.variance[:-1] > 0, True)
            gain = np.divide(1.0, norms, out=np.zeros_like(norms), where=varies)
            self.frame, self.offset, self.gain = moments.frame, moments.offset, gain
            self._stretch, self._mean = gain, np.zeros_like(gain)
        else:
            ones, zeros = np.ones_like(scale), np.zeros_like(scale)
            self.frame, self.offset, self.gain = Frame(ones, zeros), zeros, ones
            self._stretch, self._mean = 1 / scale, (shift + moments.offset) / scale
        unit = self.frame.scale * self.gain
        self.target_unit = float(unit[-1])
        self.l2 = self._of_slopes((np.sqrt(settings.l2) * self.frame.scale * self.gain)[:-1] ** 2)
        l1 = settings.l1 * unit[:-1] * unit[-1] if settings.l1 else np.zeros(source.features)
        # The bound gives way to any slope steeper than this, and raw data can have very steep ones.
        wall = _HUGE if settings.standardize else float(np.finfo(settings.dtype).max)
        self.high = self._of_slopes(np.minimum(l1, wall))
        self.low = self._of_slopes(np.full_like(l1, -wall)) if settings.positive else -self.high
        squares = moments.variance * self._stretch * self._stretch + self._mean**2
        self.diagonal = self._of_slopes(squares[:-1], 1.0) + self.l2
        self.steepest = float(self.diagonal.max())
        self.means = self._of_slopes(self._mean[:-1], 1.0)
        deviations = np.sqrt(moments.variance) * self._stretch
        self.target_spread = float(deviations[-1])
        # What standardises each slope, for a run on data as it is.
        self.spreads = np.hypot(self._of_slopes(deviations[:-1]), np.sqrt(self.l2))
        self.zero_cost = float(squares[-1]) / 2
        self._leasts: dict[bytes, float] = {}

    def _of_slopes(self, values: Array, intercept: float = 0.0) -> Array:
        return np.concatenate([[intercept], values]) if self.first_slope else values

    def vector(self, values: Array) -> Native:
        return self.source.backend.vector(values, self.settings.dtype)

    def layout(self, order: np.ndarray | None = None, batch_size: int = 1) -> Layout:
        root_weight = (self.moments.rows / self.moments.weight) ** 0.5
        shape = root_weight, self.settings.intercept, self.settings.dtype, order, batch_size
        return Layout(self.settings.record.walk, self.frame, self.offset, self.gain, *shape)  # type: ignore[arg-type]

    def framed(self, theta: Array) -> units.FramedModel:
        slopes = theta[self.first_slope :] * self.gain[:-1] / self.gain[-1]
        model = np.concatenate([[0.0], slopes, [-1.0]])
        model[0] = self.first_slope * theta[0] / self.gain[-1] - model[1:] @ self.offset
        return units.FramedModel(self.frame, model, np.zeros(len(model)))

    def to_user(self, model: units.FramedModel) -> Array:
        """The caller's theta, with an intercept first only if there is one."""
        fast, (scale, shift) = self.source.compile, model.frame
        intercept = units.framed_intercept(shift, model.high, model.low)
        return fast(units.to_user)(scale, intercept, model.high[1:-1], 0)[1 - self.first_slope :]

    def from_user(self, theta: Array) -> Array:
        model = units.to_frame(self.frame, theta if self.first_slope else np.append(0.0, theta))[0]
        slopes = np.divide(
            model[1:-1], self.gain[:-1], out=np.zeros(len(model) - 2), where=self.gain[:-1] > 0
        )
        return self._of_slopes(slopes, model[0] + model[1:] @ self.offset) * self.gain[-1]

    @cached_property
    def gram(self) -> Array:
        """`X'X / n` of the standardised design."""
        stretch, first = self._stretch[:-1], self.first_slope
        gram = np.zeros((self.size, self.size))
        np.multiply(self.moments.covariance[:-1, :-1], stretch, out=gram[first:, first:])
        gram[first:, first:] *= stretch[:, None]
        if self.settings.standardize:
            gram[:first, :first] = 1.0
        else:
            gram += np.outer(self.means, self.means)
        return gram

    @cached_property
    def target_products(self) -> Array:
        """`X'y / n` of the standardised design."""
        centred = self.moments.covariance[:-1, -1] * self._stretch[:-1] * self._stretch[-1]
        return self._of_slopes(centred) + self.means * self._mean[-1]

    @cached_property
    def _root(self) -> Array:
        """A matrix whose Gram matrix is that of the centred design."""
        triangle = centred_triangle(self.source, self.moments, self.settings.intercept)
        return np.pad(triangle * self._stretch[:-1], ((0, 0), (self.first_slope, 0)))

    def _gram_of(self, columns: np.ndarray, single: bool) -> Array:
        """Part of `gram`, from a pass over just those columns."""
        picked = np.flatnonzero(columns[self.first_slope :])
        gram = np.outer(self.means[columns], self.means[columns])
        if len(picked):
            sums = self.source.gram_of(picked, self.moments.frame, single)
            moments = centre(sums)[2] if self.first_slope else sums[1:, 1:] / sums[0, 0]
            stretch, first = self._stretch[picked], len(gram) - len(picked)
            gram[first:, first:] += moments[:-1, :-1] * stretch * stretch[:, None]
        return gram

    def hessian(self, columns: np.ndarray, single: bool = False) -> Array:
        """Of the cost over the columns marked, the ridge included."""
        if self.moments.complete:
            hessian = self.gram.compress(columns, 0).compress(columns, 1)
        else:
            hessian = self._gram_of(columns, single)
        hessian.flat[:: len(hessian) + 1] += self.l2[columns]
        return hessian

    def plain_least_curvature(self, columns: np.ndarray) -> float:
        """A quick figure that errs low, or zero where the Gram matrix's rounding would hide it."""
        columns = columns & (self.diagonal > 0)
        if not columns.any():
            return 1.0
        if not self.settings.l2 and np.count_nonzero(columns) > self.moments.rows:
            return 0.0
        if (key := columns.tobytes()) not in self._leasts:
            self._leasts[key] = self._least_by_cholesky(columns)
        return self._leasts[key]

    def _least_by_cholesky(self, columns: np.ndarray) -> float:
        source, steepest, count = self.source, self.diagonal[columns].max(), columns.sum()
        if not self.moments.complete and count > _CHEAP_GRAM and source.prefers_single():
            # No eigenvalue moves by more than a row's errors add up to.
            doubt = _GRAM_ROUNDINGS * source.backend.gram_bias * SINGLE * count * steepest
            least = 1 / cholesky(self.hessian(columns, single=True))[1]
            if least > 2 * doubt:
                return float(least - doubt)
        least = 1 / cholesky(self.hessian(columns))[1]
        return least if least > _RESOLVED * steepest else 0.0

    def least_curvature(self, columns: np.ndarray) -> float:
        """As `curvature` gives it, or on many columns a cheaper figure that errs low."""
        if self.moments.complete and np.count_nonzero(columns) > _FEW_COLUMNS:
            least = self.plain_least_curvature(columns)
            if least > _WELL_CURVED * self.diagonal[columns].max():
                return least
        return self.curvature(columns)[0]

    def curvature(self, columns: np.ndarray) -> tuple[float, float]:
        """The least and greatest curvature over `columns`, dependent directions aside."""
        columns = columns & (self.diagonal > 0)
        if not columns.any():
            return 1.0, 1.0
        l2 = self.l2[columns]
        if self.moments.complete:
            hessian = self.hessian(columns)
            if not np.isfinite(hessian).all():
                return 0.0, np.inf
            with thread_limit.for_lapack(len(hessian)):
                values = np.linalg.eigvalsh(hessian)
            if values[0] > _RESOLVED * values[-1]:
                return float(values[0]), float(values[-1])
        centred = self._root[:, columns]
        means = self.means[columns]
        singular = np.linalg.svd(np.vstack([means, centred]), compute_uv=False)
        greatest = float(singular[0] ** 2 + l2.max())
        if self.settings.l2:
            return float(l2[l2 > 0].min(initial=1.0)), greatest
        # The rank is judged as `direct` judges it, on standardised columns.
        norms = np.linalg.norm(centred, axis=0)
        standardised = np.linalg.svd(centred[:, norms > 0] / norms[norms > 0], compute_uv=False)
        rank = int(np.count_nonzero(standardised > RANK_THRESHOLD)) + bool(means.any())
        return float(singular[min(rank, len(singular)) - 1] ** 2), greatest

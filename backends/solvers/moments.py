"""Means and covariances: one checked pass to get them, and merging those of several parts."""

from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from linbench.backends.data import Array, Data, Frame, power_of_two_scale
from linbench.errors import InputError

if TYPE_CHECKING:
    from linbench.backends.base import Backend

# A framed column with a smaller mean square may have lost digits to underflow.
_FAINTEST = 1e-12
_RECENTRINGS = 3
# Rows of a matrix whose temporary stays in cache.
_BAND = 64


class Moments(NamedTuple):
    """Weighted means and covariances of the framed columns: features, then targets."""

    rows: int
    weight: float
    frame: Frame
    offset: Array  # the means, which are small: the frame's shift holds the bulk
    variance: Array  # exactly zero for a constant column
    # Every column against the last few: against all, or in brief the targets alone.
    covariance: Array

    @property
    def complete(self) -> bool:
        return self.covariance.shape[0] == self.covariance.shape[1]

    def about_origin(self) -> "Moments":
        """Second moments with nothing subtracted, for a model without an intercept."""
        mean, zeros = self.frame.shift + self.offset, np.zeros_like(self.offset)
        return self._replace(
            frame=Frame(self.frame.scale, zeros),
            offset=zeros,
            variance=self.variance + mean * mean,
            covariance=self.covariance + np.outer(mean, mean[-self.covariance.shape[1] :]),
        )

    def rescaled(self, scale: Array) -> "Moments":
        ratio = np.where(self.size() > 0, scale / self.frame.scale, 0.0)
        return self._replace(
            frame=Frame(scale, self.frame.shift * ratio),
            offset=self.offset * ratio,
            variance=self.variance * ratio * ratio,
            covariance=self.covariance * ratio[:, None] * ratio[-self.covariance.shape[1] :],
        )

    def size(self) -> Array:
        """About how large each framed column is before its shift."""
        return np.maximum(np.abs(self.frame.shift), np.sqrt(self.variance))


def _without_rounding_dust(moments: Moments) -> Moments:
    """Make constant the columns whose variance is only the rounding of their mean."""
    constant = moments.variance <= 1e-6 * moments.offset**2
    moments.variance[constant] = 0.0
    moments.covariance[constant] = 0.0
    moments.covariance[:, constant[-moments.covariance.shape[1] :]] = 0.0
    return moments


def centre(gram: Array) -> tuple[Array, Array, Array]:
    """Offset, variance and covariance from `Z' W Z`."""
    offset = gram[0, 1:] / gram[0, 0]
    covariance = gram[1:, 1:] / gram[0, 0]
    for top in range(0, len(offset), _BAND):
        band = covariance[top : top + _BAND]
        band -= offset[top : top + _BAND].reshape(-1, 1) * offset
    return offset, np.diag(covariance).copy(), covariance


def well_framed(shift: Array, offset: Array, variance: Array) -> tuple[bool, bool]:
    """Whether the frame kept the sums in range, and whether it was near enough the means."""
    mean_square = variance + offset * offset + shift * shift
    in_range = ((mean_square > _FAINTEST) & (mean_square < 1e30)).all()
    return bool(in_range), bool((offset * offset <= 2 * variance).all())


def _one_pass(backend: "Backend", data: Data, frame: Frame, single: bool, brief: bool) -> Moments:
    if not brief:
        gram = backend.gram(data, frame, single)
        # Refinement corrects the other float32 sums, but this one weighs the ridge in its gradient.
        weight = float(data.weights.sum()) if single and data.weights is not None else gram[0, 0]
        centred = backend.compiler_for(len(data.x), len(gram))(centre)
        return Moments(len(data.x), weight, frame, *centred(gram))
    margins = backend.margins(data, frame)
    means = margins[:, 1:] / margins[0, 0]
    offset, products = means[0], means[2:]
    covariance = products.T - np.outer(offset, offset[-len(products) :])
    return Moments(len(data.x), margins[0, 0], frame, offset, means[1] - offset**2, covariance)


def refuse_non_finite(x: Array, y: Array) -> NoReturn:
    name, values = ("y", y) if np.isfinite(x).all() else ("X", x)
    row, column = np.unravel_index(np.argmin(np.isfinite(values)), values.shape)
    kind = "NaN" if np.isnan(values[row, column]) else "infinity"
    place = f"row {row}" if name == "y" and y.shape[1] == 1 else f"row {row}, column {column}"
    raise InputError(f"{name} has {kind} at {place} (counting from 0); drop or fill that row")


def _only_zeros_are_faint(backend: "Backend", data: Data, moments: Moments, check: Any) -> bool:
    """A level that never occurs is common, and spares a survey of every column."""
    shift, features = moments.frame.shift, len(data.x[0])
    empty = (shift == 0) & (moments.offset == 0) & (moments.variance == 0)
    if not check(shift + empty, moments.offset, moments.variance)[0] or empty[features:].any():
        return False
    return backend.are_zero(data, np.flatnonzero(empty))


def measure(backend: "Backend", data: Data, single: bool, brief: bool) -> Moments:
    """The moments of `data`, in one pass unless the guessed frame proves poor.

    NaN and infinity spoil the sums, so the same pass is the check for them.
    """
    moments = _one_pass(backend, data, backend.guess_frame(data), single, brief)
    check = backend.compiler_for(len(data.x), len(moments.offset))(well_framed)
    in_range, centred = check(moments.frame.shift, moments.offset, moments.variance)
    if in_range and centred:
        return moments
    if not (in_range or _only_zeros_are_faint(backend, data, moments, check)):
        magnitudes = backend.magnitudes(data)
        if not np.isfinite(magnitudes).all():
            refuse_non_finite(backend.to_host(data.x), backend.to_host(data.y))
        scale = power_of_two_scale(magnitudes)
        if not np.array_equal(scale, moments.frame.scale):
            first_row = np.hstack([backend.to_host(data.x[0]), backend.to_host(data.y[0])])
            moments = _one_pass(backend, data, Frame(scale, first_row * scale), single, brief)
    for _ in range(_RECENTRINGS):
        scale, shift = moments.frame
        if check(shift, moments.offset, moments.variance)[1]:
            break
        moments = _one_pass(backend, data, Frame(scale, shift + moments.offset), single, brief)
    return _without_rounding_dust(moments)


def merge(a: Moments, b: Moments) -> Moments:
    """The moments of two sets of rows together (Chan, Golub and LeVeque, 1979)."""
    # A column of zeros has no scale of its own.
    scale = np.minimum(*(np.where(m.size() > 0, m.frame.scale, np.inf) for m in (a, b)))
    scale[np.isinf(scale)] = 1.0
    a, b = a.rescaled(scale), b.rescaled(scale)
    weight = a.weight + b.weight
    a_share, b_share = a.weight / weight, b.weight / weight
    shift = a.frame.shift + b_share * (b.frame.shift - a.frame.shift)
    a_mean, b_mean = (a.frame.shift - shift) + a.offset, (b.frame.shift - shift) + b.offset
    apart = b_mean - a_mean
    covariance = a_share * a.covariance + b_share * b.covariance
    covariance += np.outer(a_share * apart, b_share * apart)
    offset, variance = a_mean + b_share * apart, np.diag(covariance).copy()
    return Moments(a.rows + b.rows, weight, Frame(scale, shift), offset, variance, covariance)

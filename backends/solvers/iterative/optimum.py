"""The optimum under l1, l2 and a bound, to within `tol` whatever the conditioning.

Each round takes the gradient at the current answer, and lets the active-set method step from it.
The first gradient comes from the moments. Where their rounding leaves any doubt, the next come from
the rows in double-double arithmetic, as in `direct`'s refinement. The answer is kept in decimals.
"""

from collections.abc import Iterator
from decimal import Context, Decimal, localcontext
from typing import Any, NamedTuple

import numpy as np

from linbench.backends import forks
from linbench.backends.data import Array
from linbench.backends.numerics.double_double import as_pair, decimals
from linbench.backends.solvers import units
from linbench.backends.solvers.direct.factors import DOUBLE, RANK_THRESHOLD, centred_triangle
from linbench.backends.solvers.direct.refinement import SAFETY
from linbench.backends.solvers.iterative.active_set import ActiveSet, Curvature, Gram, Limits, Root
from linbench.backends.solvers.moments import Moments
from linbench.backends.solvers.settings import Settings
from linbench.backends.solvers.source import Source
from linbench.backends.solvers.units import FramedModel

_DIGITS = 40
# Below this, a Gram matrix's rounding would slow the rounds.
_GRAM_RESOLUTION = 2.0**-19
_MOST_ROUNDS = 30
# After a step this small, rounding hides no slope that matters along columns that are not flat.
_TINY_STEP = 1e-12
_HUGE = 1e100


class Mixing(NamedTuple):
    """The source's slopes as `matrix` times those that are penalised, which it stands in for."""

    matrix: np.ndarray  # of decimals
    constants: np.ndarray  # and what each adds to its intercept
    cancelled_digits: int


class Optimum(NamedTuple):
    theta: Array  # the intercept first, zero if there is none
    model: FramedModel
    cost: float
    reached: bool


def _norm(vector: np.ndarray) -> Any:
    return np.sqrt(vector @ vector)


class _Search:
    """`theta` holds the standardised slopes of the columns that vary. Costs are in the frame."""

    def __init__(
        self, source: Source, moments: Moments, settings: Settings, mixing: Mixing | None
    ) -> None:
        self.source, self.moments, self.settings, self.mixing = source, moments, settings, mixing
        scale, deviations = decimals(moments.frame.scale), np.sqrt(moments.variance)
        self.target_scale, self.spread = scale[-1], float(deviations[-1])
        self.deviations, to_frame = decimals(deviations[:-1]), scale[-1] / scale[:-1]
        if mixing is None:
            squares = (self.deviations * to_frame) ** 2
        else:
            to_frame = to_frame[:, None] * mixing.matrix
            squares = self.deviations**2 @ to_frame**2
        self.varying = np.flatnonzero(squares)
        ridge = Decimal(settings.l2) * scale[-1] ** 2
        self.norms = np.sqrt(squares[self.varying] + ridge)
        self.to_frame = to_frame[..., self.varying] / self.norms
        self.ridge = ridge / self.norms**2
        self.l1 = Decimal(settings.l1) * scale[-1] ** 2 / self.norms
        self.theta = self.norms * 0

    def _working(self, values: Any) -> Any:
        """Decimals in the arithmetic of the active-set method."""
        if self.mixing is not None:
            return values
        return np.clip(np.asarray(values).astype(np.float64), -_HUGE, _HUGE)[()]

    def _framed(self, theta: np.ndarray) -> np.ndarray:
        if self.mixing is not None:
            return self.to_frame @ theta
        slopes = self.deviations * 0
        slopes[self.varying] = self.to_frame * theta
        return slopes

    def length(self, direction: np.ndarray) -> Any:
        """In the source's standardised slopes, to which its rounding is relative."""
        if self.mixing is None:
            return _norm(direction)
        return _norm(self.deviations * self._framed(direction))

    def size(self) -> float:
        return float(self.length(self.theta)) + self.spread

    def curvatures(self) -> Iterator[tuple[Curvature, float]]:
        """Each form of the Hessian with its resolution, the cheaper first."""
        ridge, gains, varying = (
            self._working(self.ridge),
            self._working(self.to_frame),
            self.varying,
        )
        if self.moments.complete and self.mixing is None:
            matrix = self.moments.covariance[np.ix_(varying, varying)] * gains * gains[:, None]
            matrix.flat[:: len(matrix) + 1] += ridge
            yield Gram(matrix), _GRAM_RESOLUTION
        root = centred_triangle(self.source, self.moments, self.settings.intercept)
        if self.mixing is None:
            yield Root(root.T[varying] * gains[:, None], np.sqrt(ridge)), RANK_THRESHOLD
        else:
            yield Root((decimals(root) @ gains).T, np.sqrt(ridge)), RANK_THRESHOLD

    def model(self, mean_error: Decimal = Decimal(0)) -> FramedModel:
        slopes = np.append(self._framed(self.theta), decimals([-1]))
        level = -(slopes @ decimals(self.moments.offset)) - mean_error
        return FramedModel(self.moments.frame, *as_pair(np.append(level, slopes)))

    def measure(self, exact: bool) -> tuple[np.ndarray, Decimal, Decimal]:
        """The gradient without l1, the cost, and the mean residual."""
        moments, (_, high, low, _) = self.moments, self.model()
        mean_error = Decimal(0)
        if exact:
            halves = self.source.gram_product(moments.frame, (high, low), True)
            product = (decimals(halves[0]) + decimals(halves[1])) / Decimal(moments.weight)
            mean_error = product[0] * self.settings.intercept
            product = product[1:] - decimals(moments.offset) * mean_error
        else:
            product = decimals(moments.covariance @ high[1:])
        error = max(product[:-1] @ self._framed(self.theta) - product[-1], Decimal(0))
        cost = (error + self.ridge @ self.theta**2) / 2 + self.l1 @ np.abs(self.theta)
        if self.mixing is None:
            gradient = product[self.varying] * self.to_frame
        else:
            gradient = product[:-1] @ self.to_frame
        return gradient + self.ridge * self.theta, cost, mean_error

    def step(
        self, curvature: Curvature, resolution: float, gradient: np.ndarray, exact: bool
    ) -> tuple[ActiveSet, bool]:
        roundoff: Any = SAFETY * DOUBLE
        noise: Any = roundoff * self.size() * (DOUBLE if exact else self.source.backend.gram_bias)
        if self.mixing is not None:
            # The source's rounding only perturbs a well-conditioned problem.
            roundoff = noise = Decimal(10) ** -(_DIGITS // 2 + 2 * self.mixing.cancelled_digits)
        numbers = roundoff, noise, resolution, self.spread
        limits = Limits(self.length, *map(self._working, map(Decimal, numbers)))
        slopes = self._working(gradient + self.l1), self._working(gradient - self.l1)
        kinds = self._working(self.l1), self.settings.positive
        found = ActiveSet(curvature, limits, self._working(self.theta), slopes, *kinds)
        ended = found.minimise()
        moved = self.theta + decimals(found.step)
        # A long step's rounding can carry a value past the bound.
        signs = np.sign(found.values).clip(0 if self.settings.positive else -1, 1)
        self.theta = np.where(moved * decimals(signs) > 0, moved, 0 * self.norms)
        return found, ended

    def is_within(self, error: float, tolerance: float) -> bool:
        return error <= tolerance * float(_norm(self.theta)) + 2 * SAFETY * DOUBLE * self.spread


def _converge(search: _Search) -> tuple[Decimal, Decimal, bool]:
    """The cost, the mean residual of `search.model()`, and whether `tol` was reached."""
    tolerance, exact = max(search.settings.tolerance, DOUBLE), not search.moments.complete
    exact |= search.mixing is not None
    for curvature, resolution in search.curvatures():
        last = np.inf
        for _ in range(_MOST_ROUNDS):
            gradient, cost, mean_error = search.measure(exact)
            found, ended = search.step(curvature, resolution, gradient, exact)
            stride = float(_norm(found.step))
            if found.unresolved:
                exact = True
                break
            if exact:
                settled = found.decided or stride > last / 4 or search.is_within(stride, _TINY_STEP)
                # Mixed slopes can hardly move while the source's do.
                settled &= float(search.length(found.step)) <= tolerance * search.size()
                if ended and settled and search.is_within(stride, tolerance):
                    return cost, mean_error, True
                last = stride
            elif ended and found.decided:
                noise = found.limits.noise + found.limits.roundoff * stride
                if search.is_within(noise * found.inverse_size(), tolerance):
                    return *search.measure(False)[1:], True
            exact = True
    return cost, mean_error, False


def find_optimum(
    source: Source, moments: Moments, settings: Settings, start: Array,
    mixing: Mixing | None = None,
) -> Optimum:  # fmt: skip
    """From the slopes `start`. Where several thetas are optimal, it gives one near that."""
    digits = _DIGITS + (3 * mixing.cancelled_digits if mixing else 0)
    with forks.PutOff(), localcontext(Context(digits)):
        search = _Search(source, moments, settings, mixing)
        slopes = decimals(np.zeros(source.features))
        if len(search.varying):
            search.theta = decimals(start[search.varying]) * search.norms
            cost, mean_error, reached = _converge(search)
            slopes[search.varying] = search.theta / search.norms
        else:
            cost, mean_error, reached = Decimal(search.spread) ** 2 / 2, Decimal(0), True
        cost /= search.target_scale**2
        model = search.model(mean_error)
        framed = units.framed_intercept(moments.frame.shift, model.high, model.low)
        intercept = units.to_user(moments.frame.scale, framed, model.high[1:-1], 0)[0]
        if mixing is not None:
            intercept = float(Decimal(intercept) - mixing.constants @ slopes)
        return Optimum(np.append(intercept, slopes.astype(np.float64)), model, float(cost), reached)

"""With dependent columns, the least slopes, in the caller's units, that predict alike."""

import numpy as np
from scipy.linalg import qr, solve_triangular

from linbench.backends.data import Array
from linbench.backends.numerics.double_double import two_sum
from linbench.backends.solvers import units
from linbench.backends.solvers.direct.factors import DOUBLE, Dependence, Factor
from linbench.backends.solvers.direct.refinement import SAFETY, Refined, refine
from linbench.backends.solvers.source import Source

# Columns whose sizes, or whose means and spreads, differ by more than this many bits magnify the
# rounding in their dependence. It is then refined, at a few passes for each dependent column.
_MILD_BITS = 10
MOST_REFINED = 32
# More are refined where a pass for each reads no more than this in all.
_CHEAP_ELEMENTS = 5 * 10**6
_ROUNDS = 3
# How far apart sizes, and the eigenvalues of the moves' Gram matrix, may be for `_by_moves`.
_MOST_RATIO = 1e8
# Sizes further apart than this would underflow below. They are drawn together, which changes
# only slopes that are too small to count.
_WIDEST_BITS, _NEGLIGIBLE = 900, 2.0**-100
# In units of the target's spread: how far predictions may move for the sake of shorter slopes,
# how much rounding those slopes may bring, and slopes that already bring more than is unnoticed.
_UNNOTICED, _MOST_ROUNDING, _HUGE_SLOPES = 1e-9, 1e-2, 1e6


def _by_moves(slopes: Array, mix: Array, sizes: Array) -> Array | None:
    """As `_least_norm`, by taking out the few moves that change no prediction."""
    if mix.shape[1] > len(mix) or sizes.max() > _MOST_RATIO * sizes.min():
        return None
    moves = np.concatenate([-mix, np.eye(mix.shape[1])]) / sizes[:, None]
    moves /= np.abs(moves).max(axis=0)
    gram = moves.T @ moves
    eigenvalues = np.linalg.eigvalsh(gram)
    if not eigenvalues[-1] < _MOST_RATIO * eigenvalues[0]:
        return None
    # Unlike the eigenvectors, this keeps the zeros between unrelated groups of columns.
    inverse, least = np.linalg.inv(gram), np.append(slopes, np.zeros(len(gram))) / sizes
    for _ in range(_ROUNDS):
        least -= moves @ (inverse @ (least @ moves))
    return least * sizes


def _least_norm(slopes: Array, mix: Array, sizes: Array) -> Array:
    """Standardised slopes of the basic and then the dependent columns, from the basic ones alone.

    `sizes` are the columns' norms in the caller's units, up to a common factor.
    """
    # Each column here is one constraint on the caller's slopes, brought to about one.
    constraints = np.vstack([np.eye(len(slopes)), mix.T]) * sizes[:, None]
    largest = np.abs(constraints).max(axis=0)
    constraints /= largest
    # Sorted rows and pivoted columns keep QR accurate on rows of very different sizes.
    rows = np.argsort(-np.abs(constraints).max(axis=1), kind="stable")
    basis, upper, order = qr(constraints[rows], mode="economic", pivoting=True, check_finite=False)
    least, wanted = np.zeros(len(sizes)), slopes / largest
    # A large column's slope is small, so rounding in the others can spoil its predictions.
    for _ in range(_ROUNDS):
        unmet = (wanted - least @ constraints)[order]
        least[rows] += basis @ solve_triangular(upper, unmet, "T", check_finite=False)
    return least * sizes


def refined_mix(
    source: Source, factor: Factor, basic: np.ndarray, dependent: np.ndarray, centring: bool,
    goal: float,
) -> tuple[Array, Array]:  # fmt: skip
    """The mix and the intercepts, from regressing each dependent column on the basic ones."""
    found = [refine(source, factor, column, centring, goal) for column in dependent]
    mix = np.array([one.high[1 + basic] for one in found]).T
    mix *= factor.norms[basic, None] / factor.norms[dependent]
    return mix, np.array([one.intercept for one in found])


class Shortener:
    """Holds what the targets of one factorisation share."""

    def __init__(self, source: Source, factor: Factor, ties: Dependence, centring: bool) -> None:
        self.moments, self.norms, self.root = factor.moments, factor.norms, ties.root
        tied, tying = ties.mix.any(axis=1), ties.mix.any(axis=0)
        self.basic, self.dependent = ties.basic[tied], ties.dependent[tying]
        self.mix, self.columns = ties.mix[tied][:, tying], np.hstack([self.basic, self.dependent])
        # Each dependent column's own intercept on the basic ones, where that is known exactly.
        self.constants = None
        if not self.mix.size:
            return
        (scale, shift), norms = self.moments.frame, self.norms[self.columns]
        bits = np.log2(norms) - np.log2(scale[self.columns])
        spread = float(np.ptp(bits))
        self.squeezed = spread > _WIDEST_BITS
        squeeze = _WIDEST_BITS / spread if self.squeezed else 1.0
        powers = np.frexp(scale[self.columns])[1]
        self.sizes = np.exp2((bits - bits.max()) * squeeze)
        if not self.squeezed:  # exp2 of a large power is not accurate enough
            self.sizes = np.ldexp(norms, powers.min() - powers)
        far = (np.abs(shift[self.columns]) > norms * 2**_MILD_BITS).any()
        most = max(MOST_REFINED, _CHEAP_ELEMENTS // (max(source.rows, 64) * source.features))
        if (far or ties.rough or spread > _MILD_BITS) and len(self.dependent) <= most:
            mix, self.constants = refined_mix(
                source, factor, self.basic, self.dependent, centring, 0.0
            )
            self.mix = np.where(self.mix == 0, 0.0, mix)

    def _predicts_alike(self, high: Array, least: Array, target: int) -> bool:
        """High powers are only nearly dependent, and huge slopes magnify what sets them apart."""
        before = (high[1 : len(self.norms) + 1] * self.norms)[self.columns]
        spread = np.sqrt(self.moments.variance[len(self.norms) + target])
        moved = np.linalg.norm(self.root[:, self.columns] @ (least - before))
        size, size_before = np.linalg.norm(least), np.linalg.norm(before)
        if size_before > _HUGE_SLOPES * spread:
            return bool(moved <= _UNNOTICED * spread)
        rounding = SAFETY**2 * DOUBLE * size
        return bool(moved <= _UNNOTICED * spread + rounding and rounding <= _MOST_ROUNDING * spread)

    def shorten(self, found: Refined, target: int) -> Refined:
        if not self.mix.size:
            return found
        high, low, features = found.high.copy(), found.low.copy(), len(self.norms)
        slopes = high[1 : features + 1]
        problem = (slopes * self.norms)[self.basic], self.mix, self.sizes
        if (least := _by_moves(*problem)) is None:
            least = _least_norm(*problem)
        if self.squeezed:
            least[np.abs(least) < _NEGLIGIBLE * np.abs(least).max()] = 0.0
        if not self._predicts_alike(found.high, least, target):
            return found
        slopes[self.columns], low[1 + self.columns] = least / self.norms[self.columns], 0.0
        low[0] -= (high - found.high)[1:] @ self.moments.offset
        # Of two ways to the intercept, take that whose terms are smaller and so cancel less.
        shift = self.moments.frame.shift
        intercept = units.framed_intercept(shift, high, low)
        if self.constants is not None:
            moves = slopes[self.dependent] * self.constants
            if np.abs(moves).sum() < np.abs(slopes * shift[:features])[self.columns].sum():
                intercept = found.intercept - float(moves.sum())
        high[0], low[0] = two_sum(high[0], low[0])
        return Refined(intercept, high, low, found.reached)

"""The answer that every theta is judged against. It shares no code with the solvers.

The standardised data is reduced, block by block, to a small triangular factor by Householder QR,
and everything else is worked out from that.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

Blocks = Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]

EPSILON = float(np.finfo(np.float64).eps)
# Coefficients whose standardised norm is below this are judged against this.
SMALLEST_NORM = 1e-3
# No tolerance is wider, so that the check can always fail.
WIDEST_TOLERANCE = 1e-2
# The constant in the rounding-error bounds of backward-stable methods.
ROUNDING_MARGIN = 32
_BLOCK_ROWS = 1 << 14
# From here on, a basis of the null space of wide data would take most of the time.
_MANY_COLUMNS = 200


@dataclass(frozen=True)
class Scaling:
    """Means and population standard deviations of X's columns and, last, of y."""

    mean: np.ndarray
    std: np.ndarray  # 1 for a constant column
    varies: np.ndarray

    def table(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """A column of ones, the standardised columns, and the standardised y."""
        table = np.ones((len(y), len(self.mean) + 1), order="F")
        table[:, 1:-1], table[:, -1] = X, y
        table[:, 1:] -= self.mean
        table[:, 1:] /= self.std
        return table

    def standardised(self, theta: np.ndarray) -> np.ndarray:
        at_mean = theta[0] + self.mean[:-1] @ theta[1:] - self.mean[-1]
        return np.append(at_mean, theta[1:] * self.std[:-1] * self.varies[:-1]) / self.std[-1]

    def theta(self, standardised: np.ndarray) -> np.ndarray:
        coef = standardised[1:] * self.varies[:-1] * self.std[-1] / self.std[:-1]
        at_mean = self.mean[-1] + standardised[0] * self.std[-1]
        return np.append(at_mean - self.mean[:-1] @ coef, coef)

    def offset(self, standardised: np.ndarray) -> float:
        """How much rounding the intercept suffers from the columns' distance from zero."""
        return float(np.abs(self.mean / self.std) @ np.append(np.abs(standardised[1:]), 1))


@dataclass(frozen=True)
class Target:
    """A right answer, and how near to it a theta must be."""

    scaling: Scaling
    standardised: np.ndarray
    tolerance: float
    design: np.ndarray | None = None  # given where predictions are compared in place of theta

    def error(self, theta: np.ndarray) -> float:
        """The relative distance in standardised units, which no column's own units can hide."""
        with np.errstate(all="ignore"):
            right = self.standardised
            miss = self.scaling.standardised(theta) - right
            if self.design is not None:
                right, miss = self.design @ right, self.design @ miss
            error = float(np.linalg.norm(miss)) / size(right)
        return error if np.isfinite(error) else np.inf


@dataclass(frozen=True)
class Reference:
    scaling: Scaling
    design: np.ndarray  # with `response`, a small problem with the data's own cost and gradient
    response: np.ndarray
    standardised: np.ndarray
    rank: int  # of the centred features
    condition: float  # of the standardised problem, over the directions that the data determines
    unique: bool

    @property
    def theta(self) -> np.ndarray:
        return self.scaling.theta(self.standardised)

    def target(self, dtype: str = "float64", tol: float = 1e-9) -> Target:
        """The target for a solver that stops at `tol`, widened for dtype and conditioning."""
        answer, moved, design = self.standardised, self._moved(dtype), None
        if not self.unique or moved > WIDEST_TOLERANCE:
            design, rounding = self.design, ROUNDING_MARGIN * float(np.finfo(dtype).eps)
            moved = (
                rounding * (self.condition + self.scaling.offset(answer)) / size(design @ answer)
            )
        return Target(self.scaling, answer, min(max(10 * tol, moved), WIDEST_TOLERANCE), design)

    def shortest(self, dtype: str, tolerance: float) -> Target | None:
        """Of several best thetas, the one with the least slopes, if rounding leaves it clear."""
        spreads = self.scaling.std[:-1][self.scaling.varies[:-1]]
        if self.unique or not spreads.size:
            return None
        # Which is shortest depends on the columns' units, which magnify what rounding does.
        moved = self._moved(dtype) * float(spreads.max() / spreads.min()) ** 2
        if moved > WIDEST_TOLERANCE:
            return None
        return Target(self.scaling, self.standardised, max(tolerance, moved))

    def _moved(self, dtype: str) -> float:
        """Wedin's bound on how far rounding the data moves a least-squares solution."""
        answer, condition = self.standardised, self.condition
        rounding = ROUNDING_MARGIN * float(np.finfo(dtype).eps)
        residual = float(np.linalg.norm(self.design @ answer - self.response))
        offset = self.scaling.offset(answer)
        return rounding * (condition + (condition**2 * residual + offset) / size(answer))


def size(standardised: np.ndarray) -> float:
    return max(float(np.linalg.norm(standardised)), SMALLEST_NORM)


def in_blocks(X: np.ndarray, y: np.ndarray) -> Blocks:
    starts = range(0, len(y), _BLOCK_ROWS)
    return lambda: ((X[i : i + _BLOCK_ROWS], y[i : i + _BLOCK_ROWS]) for i in starts)


def measure(blocks: Blocks) -> tuple[Scaling, int]:
    """The scaling and the number of rows, in one pass (Chan, Golub and LeVeque's update)."""
    rows, origin = 0, np.empty(0)
    for X, y in blocks():
        table = np.asfortranarray(np.column_stack([X, y]), dtype=np.float64)
        if not rows:
            origin = table[0].copy()
            mean, root = np.zeros((2, len(origin)))
        table -= origin
        centre = table.mean(axis=0)
        table -= centre
        # Roots of sums of squares, formed so that no square overflows or vanishes.
        unit = np.maximum(np.abs(table).max(axis=0), np.finfo(np.float64).tiny)
        root = np.hypot(root, unit * np.linalg.norm(table / unit, axis=0))
        share = len(y) / (rows + len(y))
        root = np.hypot(root, (centre - mean) * np.sqrt(rows * share))
        mean += (centre - mean) * share
        rows += len(y)
    return Scaling(origin + mean, np.where(root > 0, root / np.sqrt(rows), 1.0), root > 0), rows


def solve(X: np.ndarray, y: np.ndarray, l1: float = 0.0, l2: float = 0.0) -> Reference:
    return solve_blocks(in_blocks(X, y), l1, l2)


def solve_blocks(blocks: Blocks, l1: float = 0.0, l2: float = 0.0) -> Reference:
    """The reference for data that `blocks()` yields as (X, y) pieces, anew on each call."""
    scaling, rows = measure(blocks)
    factor = np.zeros((0, len(scaling.mean) + 1))
    for X, y in blocks():
        factor = np.asarray(np.linalg.qr(np.vstack([factor, scaling.table(X, y)]), mode="r"))
    design, response = factor[:, :-1] / np.sqrt(rows), factor[:, -1] / np.sqrt(rows)

    per_unit = np.append(0, 1 / scaling.std[:-1])
    system = np.vstack([design, np.diag(np.sqrt(l2) * per_unit)]) if l2 else design
    right = np.append(response, np.zeros(len(system) - len(response)))
    cutoff = ROUNDING_MARGIN * EPSILON * np.sqrt(design.shape[1])
    answer, _, determined, singular = np.linalg.lstsq(system, right, rcond=cutoff)
    unique = determined == design.shape[1]
    if l1:
        answer = _lasso(system, right, l1 * per_unit / scaling.std[-1])
    elif 2 * determined < len(answer) and len(answer) > _MANY_COLUMNS:
        answer[1:] = _shortest_of_many(answer[1:], system[:, 1:], determined - 1, per_unit[1:])
    elif not unique:
        answer = _shortest(answer, np.linalg.svd(system)[2][determined:].T, per_unit)
    rank = int(np.linalg.matrix_rank(design, rtol=cutoff)) - 1
    condition = float(singular[0] / singular[determined - 1])
    return Reference(scaling, design, response, answer, rank, condition, bool(unique))


def _shortest(answer: np.ndarray, null: np.ndarray, per_unit: np.ndarray) -> np.ndarray:
    """Of all equally good answers, the one whose coefficients are shortest in the user's units."""
    return answer - null @ np.linalg.lstsq(per_unit[:, None] * null, per_unit * answer)[0]


def _shortest_of_many(
    slopes: np.ndarray, system: np.ndarray, rank: int, per_unit: np.ndarray
) -> np.ndarray:
    """The same through the few directions that the data determines, for the centred columns."""
    determined = np.linalg.svd(system, full_matrices=False)[2][:rank].T
    # Householder's QR stays accurate on rows of very unequal size if the largest come first.
    order = np.argsort(per_unit)
    basis = np.linalg.qr((determined / per_unit[:, None])[order])[0][np.argsort(order)]
    return basis @ (basis.T @ (per_unit * slopes)) / per_unit


def _lasso(system: np.ndarray, right: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Follow the lasso's piecewise-linear path from zero down to the penalty `weights`."""
    count = len(weights)
    answer, signs = np.zeros(count), np.zeros(count)
    active, level = weights == 0, np.inf
    for _ in range(100 * count):
        # On this piece the active coefficients are base - level * slope.
        inverse = np.linalg.pinv(system[:, active])
        base, slope = np.zeros((2, count))
        base[active] = inverse @ right
        slope[active] = inverse @ (inverse.T @ (weights * signs)[active])
        pull, pull_slope = system.T @ (right - system @ base), system.T @ (system @ slope)
        with np.errstate(all="ignore"):
            joins = pull / (np.sign(pull) * weights - pull_slope)
            leaves = np.where(signs * slope < 0, base / slope, 0)
        joins[np.abs(pull) <= ROUNDING_MARGIN * EPSILON * count] = 0
        events = np.nan_to_num(np.where(active, leaves, joins), posinf=0)
        events[events > level * (1 + 1e-9)] = 0
        column = int(events.argmax())
        level = events[column]
        answer = base - slope
        if level <= 1:
            return answer
        active[column] = not active[column]
        signs[column] = np.sign(pull[column]) * active[column]
    raise ArithmeticError("the reference's lasso path did not end")

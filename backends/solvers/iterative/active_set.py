"""The step to the optimum of a quadratic cost under l1 or a bound, by an active-set method.

It is Lawson and Hanson's (1974), with signs for the lasso, on Goldfarb and Idnani's (1983) inverse
factor. It works on the step from a given gradient, so its rounding shrinks with the step. Numbers
are floats or, where those have too few digits, decimals.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from linbench.backends import thread_limit

Vector = np.ndarray
# Columns with less curvature than this apart from the others do not start out free.
_PLAINLY_INDEPENDENT = 1e-6
_STEPS_PER_COLUMN = 20
_MOST_PROJECTIONS = 5


class Gram(NamedTuple):
    """The Hessian itself, whose diagonal is about one."""

    matrix: Vector

    def block(self, columns: Vector) -> Vector:
        return self.matrix[np.ix_(columns, columns)]

    def image(self, step: Vector) -> Vector:
        """What `times` and `energy` take. It is linear, and their rounding is relative to it."""
        return step

    def times(self, image: Vector, columns: Vector | slice) -> Vector:
        """These elements of the Hessian times the step."""
        return (self.matrix @ image)[columns]

    def energy(self, image: Vector) -> Any:
        return image @ self.matrix @ image


class Root(NamedTuple):
    """The Hessian as `columns @ columns.T + diag(ridge**2)`, which tells far closer ones apart."""

    columns: Vector
    ridge: Vector

    def block(self, columns: Vector) -> Vector:
        chosen = self.columns[columns]
        return chosen @ chosen.T + np.diag(self.ridge[columns] ** 2)

    def image(self, step: Vector) -> Vector:
        moved = np.flatnonzero(step)
        return np.append(self.ridge * step, step[moved] @ self.columns[moved])

    def times(self, image: Vector, columns: Vector | slice) -> Vector:
        penalised, fitted = np.split(image, [len(self.ridge)])
        return self.columns[columns] @ fitted + self.ridge[columns] * penalised[columns]

    def energy(self, image: Vector) -> Any:
        return image @ image


Curvature = Gram | Root


class Limits(NamedTuple):
    length: Callable[[Vector], Any]
    roundoff: Any
    noise: Any  # in the gradient as given
    resolution: Any  # a direction is flat if its curvature's root is under this times its length
    spread: Any  # the target's, which bounds the residual's


class ActiveSet:
    """After `minimise`, `step` leads from `theta` to `values`, whose zeros are exact."""

    def __init__(
        self, curvature: Curvature, limits: Limits, theta: Vector, slopes: tuple[Vector, Vector],
        l1: Vector, positive: bool,
    ) -> None:  # fmt: skip
        """`slopes` are the cost's at `theta`: for a coefficient above zero, and for one below."""
        self.curvature, self.limits, self.theta = curvature, limits, theta
        (self.above, self.below), self.noise = slopes, limits.noise
        self.l1, self.kinked, self.positive = l1, positive or l1.any(), positive
        self.step, self.signs = theta * 0, np.sign(theta).astype(int)
        # Kept by adding each move's, so that the rounding of a long move is made only once.
        self.image = curvature.image(self.step)
        self.free, self.inverse = np.zeros(0, dtype=int), np.zeros((0, 0), dtype=theta.dtype)
        # Whether a flat direction had a slope that only a finer `Curvature` could judge.
        self.unresolved = False
        # Whether every coefficient that is not free is held at zero by more than rounding.
        self.decided = False
        if theta.dtype != object and theta.any():
            self._free_all(np.flatnonzero(theta))

    @property
    def values(self) -> Vector:
        return self.theta + self.step

    def _free_all(self, columns: Vector) -> None:
        with thread_limit.for_lapack(len(columns)):
            block = self.curvature.block(columns)
            upper, order, rank, _ = lapack.dpstrf(block, tol=_PLAINLY_INDEPENDENT)
            if rank:
                self.free = columns[order[:rank] - 1]
                self.inverse = np.triu(lapack.dtrtri(upper[:rank, :rank])[0])

    def _slopes(self, columns: Vector) -> Vector:
        given = np.where(self.signs[columns] > 0, self.above[columns], self.below[columns])
        return given + self.curvature.times(self.image, columns)

    def _hold(self, position: int) -> None:
        """Take a column from the free ones, by a reflection that leaves it in one direction."""
        inverse, normal = self.inverse, self.inverse[position].copy()
        last = int(np.abs(normal).argmax())
        length = np.sqrt(normal @ normal)
        normal[last] += length if normal[last] > 0 else -length
        inverse -= np.outer(inverse @ normal, 2 * normal / (normal @ normal))
        self.inverse = np.delete(np.delete(inverse, position, 0), last, 1)
        self.free = np.delete(self.free, position)

    def _rounding(self) -> Any:
        """In a slope."""
        return self.noise + self.limits.roundoff * np.abs(self.image).sum()

    def _rebase(self) -> None:
        """Measure from here on, so that later moves' rounding is relative to those alone."""
        change, self.noise = self.curvature.times(self.image, slice(None)), self._rounding()
        self.above, self.below, self.image = (
            self.above + change,
            self.below + change,
            self.image * 0,
        )

    def _move(self, move: Vector) -> None:
        step = self.theta * 0
        step[self.free] = move
        self.step, self.image = self.step + step, self.image + self.curvature.image(step)

    def _descend(self) -> None:
        """Go to the optimum over the free columns, holding each that reaches zero on the way."""
        before, rebased = None, False
        while len(self.free):
            free, signs, slopes = self.free, self.signs[self.free], self._slopes(self.free)
            whitened, values = slopes @ self.inverse, self.values[free]
            move = -(self.inverse @ whitened)
            # Each further move removes most of the last one's rounding.
            size, level = np.abs(whitened).max(), np.abs(slopes).max() <= self._rounding()
            if before is not None and (level or not size < before / 2):
                if level or rebased:
                    return
                before, rebased = None, True
                self._rebase()
                continue
            crossing = np.flatnonzero(((values + move) * signs <= 0) & (move * signs < 0))
            if not (self.kinked and len(crossing)):
                self._move(move)
                before = size
                continue
            shares = -values[crossing] / move[crossing]
            position, before, rebased = crossing[shares.argmin()], None, False
            self._move(max(shares.min(), 0) * move)
            self.step[free[position]], self.signs[free[position]] = -self.theta[free[position]], 0
            self._hold(position)

    def _release(self, column: int, noise: Any) -> bool:
        """Make a column free, unless the free ones already do all that it could."""
        limits, free, curvature = self.limits, self.free, self.curvature
        direction = self.theta * 0
        direction[column] += 1
        for _ in range(_MOST_PROJECTIONS if len(free) else 0):
            image = curvature.image(direction)
            overlap = curvature.times(image, free) @ self.inverse
            direction[free] -= self.inverse @ overlap
            if overlap @ overlap * 10**8 < curvature.energy(image):
                break
        columns = np.append(free, column)
        energy, length = curvature.energy(curvature.image(direction)), limits.length(direction)
        flat = limits.resolution * length
        if energy < flat * flat:
            slope = self._slopes(columns) @ direction[columns]
            if abs(slope) <= noise * length:
                return False
            # Along a flat direction only the penalty counts, and some coefficient reaches zero.
            terms = self.l1[columns] * self.signs[columns] * direction[columns]
            if isinstance(curvature, Gram):
                self.unresolved |= bool(abs(slope) <= 2 * flat * limits.spread)
            pulls = terms.sum() * slope > 0 and abs(terms.sum()) > flat * np.abs(terms).sum()
            if self.unresolved or not pulls:
                return False
        inverse = np.zeros((len(columns), len(columns)), dtype=self.inverse.dtype)
        inverse[:-1, :-1] = self.inverse
        inverse[:, -1] = direction[columns] / np.sqrt(max(energy, flat * flat / 10_000))
        self.free, self.inverse = columns, inverse
        return True

    def _violations(self) -> tuple[Vector, Vector, Any]:
        """How steeply each column could lower the cost, with which sign, and the noise in that."""
        change = self.curvature.times(self.image, slice(None))
        above, below = self.above + change, self.below + change
        rising = (self.signs > 0) | ((self.signs == 0) & (self.positive | (-above > below)))
        slopes = np.where(rising, above, below)
        violations = np.where(self.signs == 0, np.where(rising, -above, below), np.abs(slopes))
        noise = self._rounding() + 4 * np.abs(slopes[self.free]).max(initial=0)
        return violations, np.where(rising, 1, -1), noise

    def minimise(self) -> bool:
        """False if rounding kept it from ending, or it needs a finer curvature."""
        tried = np.zeros(len(self.theta), dtype=bool)
        self._descend()
        for _ in range(_STEPS_PER_COLUMN * (len(self.theta) + 5)):
            violations, signs, noise = self._violations()
            held = np.ones_like(tried)
            held[self.free] = False
            candidates = np.flatnonzero(held & ~tried & (violations > noise))
            if not len(candidates):
                margin = float(noise) * (1 + self.inverse_size() ** 0.5)
                self.decided = bool((violations[held] < -margin).all())
                return True
            column = int(candidates[violations[candidates].argmax()])
            sign_before, self.signs[column], tried[column] = self.signs[column], signs[column], True
            if not self._release(column, noise):
                self.signs[column] = sign_before
                if self.unresolved:
                    break
                continue
            self._descend()
            if sign_before or column in self.free:
                tried[:] = False
        return False

    def inverse_size(self) -> float:
        """At least the norm of the free columns' inverse Hessian."""
        return float((self.inverse * self.inverse).sum())

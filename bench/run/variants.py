"""Data that no call has seen before, whose theta follows from that of the session's data.

Flipping signs and turning the rows round is exact, and leaves every method's work as it was. Where
one more rounding cannot matter, the values are also rescaled a little, so that no statistic stays.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from linbench.bench.oracle.reference import EPSILON, ROUNDING_MARGIN, Reference, Target, size
from linbench.bench.run.datasets import Arrays

# Enough to spoil anything kept, and too little to upset a learning rate. Columns only shrink.
_MOST_CHANGE = 1 / 64
_SHARE_OF_TOLERANCE = 1 / 4
_BLOCK_VALUES = 1 << 15


class Leeway(NamedTuple):
    """What may change besides the signs."""

    row_order: bool = False
    column_scales: bool = False
    target_scale: bool = False
    target_level: bool = False
    stretch: bool = False


class Stretch(NamedTuple):
    """X shrinks about its means, and the residuals grow by as much. Their products stay as they
    were, and so does the optimum, under any penalty."""

    factor: float
    means: np.ndarray  # of X's columns, and last of y
    slopes: np.ndarray
    moves: np.ndarray  # of the columns' means, which y follows

    def of(self, X: Any, y: Any) -> tuple[Any, Any]:
        centred, level = X - self.means[:-1], self.means[-1]
        trend = (self.factor - 1 / self.factor) * (centred @ self.slopes)
        new_y = (y - level) / self.factor + trend + (level + self.moves @ self.slopes)
        return centred * self.factor + (self.means[:-1] + self.moves), new_y


class Variant(NamedTuple):
    columns: np.ndarray  # X's factors
    target: float = 1.0  # y's factor
    level: float = 0.0  # then added to y
    first_row: int = 0
    stretch: Stretch | None = None  # comes before all that

    def of(self, X: Any, y: Any, factors: np.ndarray) -> tuple[Any, Any]:
        """These rows of the data, changed. `factors` are `columns`, in any shape that fits X."""
        new_X, new_y = self.stretch.of(X, y) if self.stretch else (X, y)
        new_y = new_y * np.float64(self.target) + self.level
        return new_X.astype(X.dtype, copy=False) * factors, new_y.astype(y.dtype)

    def theta(self, original: np.ndarray) -> np.ndarray:
        slopes = original[1:] * self.target / self.columns
        return np.append(original[0] * self.target + self.level, slopes)

    def original(self, theta: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.append(theta[0] - self.level, theta[1:] * self.columns) / self.target

    def write(self, data: Arrays, into: Arrays) -> None:
        for rows, *blocks in self._blocks(*data):
            into[0][rows], into[1][rows] = blocks

    def is_in(self, data: Arrays, into: Arrays) -> bool:
        """Whether `into` is still as `write` left it."""
        return all(
            np.array_equal(whole[rows], block)
            for rows, *blocks in self._blocks(*data)
            for whole, block in zip(into, blocks, strict=True)
        )

    def _blocks(
        self, X: np.ndarray, y: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        step, done = min(len(y), max(1, _BLOCK_VALUES // X.shape[1])), 0
        # Broadcasting over short rows would be several times slower.
        factors = np.tile(self.columns.astype(X.dtype), (step, 1))
        for first, last in ((self.first_row, len(y)), (0, self.first_row)):
            for start in range(first, last, step):
                rows, count = slice(start, min(start + step, last)), min(step, last - start)
                yield slice(done, done + count), *self.of(X[rows], y[rows], factors[:count])
                done += count


def leeway(answer: Reference, target: Target, dtype: str, l1: float, l2: float) -> Leeway:
    """By the perturbation bounds of least squares, for one rounding of each value."""
    scaling, limits = answer.scaling, np.finfo(dtype)
    rounding = float(limits.eps) * (1 + np.abs(scaling.mean / scaling.std))
    rounding += float(limits.smallest_subnormal) / scaling.std
    harmless = _SHARE_OF_TOLERANCE * target.tolerance * min(1, size(target.standardised))
    residual = float(np.linalg.norm(answer.design @ answer.standardised - answer.response))
    gain = answer.condition * (1 + answer.condition * min(1, residual))
    in_columns = float(rounding[:-1].max()) * gain <= harmless
    in_target = bool(scaling.varies[-1]) and float(rounding[-1]) * answer.condition <= harmless
    # A penalty, like the shortest of several answers, is on the coefficients in the user's units.
    column_scales = in_columns and answer.unique and not l1 and not l2
    # Rounded apart by more than the reference overlooks, dependent columns would cease to be so.
    keeps_rank = answer.unique or rounding[:-1].max() <= ROUNDING_MARGIN * EPSILON / 2
    # A stretch keeps the optimum, and not the steps towards it.
    optimal = np.array_equal(target.standardised, answer.standardised)
    stretch = in_columns and in_target and not column_scales and bool(keeps_rank) and optimal
    return Leeway(True, column_scales, in_target and not l1, in_target, stretch)


def variants(
    target: Target, allowed: Leeway, rows: int, dtype: str, random: np.random.Generator
) -> Iterator[Variant]:
    """The data as it is, and then variants without end.

    Each answer is farther from the last than zero is, so starting from there gains nothing.
    """
    weights = target.standardised[1:] ** 2
    means, slopes = target.scaling.mean, target.scaling.theta(target.standardised)[1:]
    # y can follow the columns' means for one set of slopes only, so not where others are right too.
    spreads = (target.scaling.std * target.scaling.varies)[:-1] * (target.design is None)
    last = Variant(np.ones(len(weights)))
    while True:
        yield last
        signs, target_sign = random.choice([-1.0, 1.0], len(weights)), -np.sign(last.target)
        if weights @ (signs * np.sign(last.columns)) < 0:
            signs = -signs
        changes = _MOST_CHANGE * random.random(len(weights) + 2)
        columns = signs * (1 - allowed.column_scales * changes[2:])
        last = Variant(
            columns.astype(dtype).astype(np.float64),
            float(target_sign * (1 - allowed.target_scale * changes[0])),
            float(allowed.target_level * changes[1] * target.scaling.std[-1]),
            allowed.row_order * int(random.integers(rows)),
            Stretch(1 - changes[2], means, slopes, changes[2:] * spreads)
            if allowed.stretch
            else None,
        )

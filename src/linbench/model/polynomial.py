"""A model's equation, and its value on rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from linbench.backends import forks
from linbench.backends.data import Array
from linbench.errors import InputError
from linbench.model.inputs import matrix

# Rows are taken in blocks where they need temporaries, which then stay in cache.
_BLOCK_ELEMENTS = 2**15


class Polynomial(NamedTuple):
    """`intercept` plus `coef` times the powers of `(x - centre) / scale`, or of x itself.

    With a row of `coef` for each of several targets, predictions have a column for each.
    """

    intercept: Any
    coef: Array  # of x1..xp, then of their squares, and so on
    degree: int = 1
    centre: Array | None = None
    scale: Array | None = None

    @property
    def features(self) -> int:
        return self.coef.shape[-1] // self.degree

    def predict(self, X: Any) -> Array:
        """The value for each row of `X`. A row with NaN gives NaN."""
        x, coef, features = matrix("X", X), self.coef, self.features
        if x.shape[1] != features:
            hint = "; pass a single row as [row]" if x.shape == (features, 1) else ""
            raise InputError(f"X has {x.shape[1]} feature(s), but the model has {features}{hint}")
        plain = self.degree == 1 and self.centre is None
        with forks.PutOff(), np.errstate(all="ignore"):
            if plain and (x.dtype == coef.dtype or x.size <= _BLOCK_ELEMENTS):
                predicted = x @ coef.T
            else:
                predicted = np.empty((len(x), *coef.shape[:-1]))
                step = _BLOCK_ELEMENTS // features + 1
                for start in range(0, len(x), step):
                    predicted[start : start + step] = self._sum_powers(x[start : start + step])
            predicted += self.intercept
        return predicted

    def variables(self, x: Array) -> Array:
        """What the powers are taken of."""
        x = x.astype(np.float64, copy=False)
        return x if self.centre is None or self.scale is None else (x - self.centre) / self.scale

    def _sum_powers(self, x: Array) -> Array:
        x = self.variables(x)
        power, (first, *later) = x, np.split(self.coef.T, self.degree)
        total = x @ first
        for slopes in later:
            power = power * x
            total += power @ slopes
        return total

    def part(self, feature: int) -> "Polynomial":
        """What one feature adds, as a model of that feature alone."""
        centre, scale = (None if v is None else v[[feature]] for v in (self.centre, self.scale))
        return Polynomial(0.0, self.coef[..., feature :: self.features], self.degree, centre, scale)


def term_names(features: Sequence[str], degree: int) -> list[str]:
    """A distinct name for each coefficient, even beside a column that is itself called x^2."""
    names: dict[str, None] = {}
    for power in range(1, degree + 1):
        for base in features:
            suffix = f"^{power}" if power > 1 else ""
            while base + suffix in names:
                base = f"({base})"
            names[base + suffix] = None
    return list(names)

"""Ordinary kinds of data, as people have them.

Each kind draws once, row by row, so that its first rows are the same however many follow.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

_CORRELATION = 0.99
_MOST_LEVELS = 16
# At twice this, rounding starts to decide the rank, and no answer can be verified.
_HIGHEST_DEGREE = 6
_PILOT_ROWS = 512


def _independent(random: Generator, rows: int, features: int) -> np.ndarray:
    return random.standard_normal((rows, features))


def _correlated(random: Generator, rows: int, features: int) -> np.ndarray:
    """Each column follows the one before it, as in a first-order autoregression."""
    X = _independent(random, rows, features)
    X[:, 1:] *= np.sqrt(1 - _CORRELATION**2)
    for column in range(1, features):
        X[:, column] += _CORRELATION * X[:, column - 1]
    return X


def _log_normal(random: Generator, rows: int, features: int) -> np.ndarray:
    return np.exp(_independent(random, rows, features))


def _one_hot(random: Generator, rows: int, features: int, dropped: int) -> np.ndarray:
    """Indicators of several categories. With no level dropped, each category's add up to one."""
    groups = np.array_split(np.arange(features), -(-features // _MOST_LEVELS))
    draws, X = random.random((rows, len(groups))), np.empty((rows, features))
    for draw, columns in zip(draws.T, groups, strict=True):
        level = columns[0] + (draw * (len(columns) + dropped)).astype(int)
        X[:, columns[0] : columns[-1] + 1] = level[:, None] == columns
    return X


def _powers(random: Generator, rows: int, features: int) -> np.ndarray:
    """The powers of a feature between 0 and 1, and past the highest degree, of further ones."""
    source, power = np.divmod(np.arange(features), _HIGHEST_DEGREE)
    return np.ascontiguousarray(random.random((rows, source[-1] + 1))[:, source] ** (power + 1))


def _mixed(random: Generator, rows: int, features: int) -> np.ndarray:
    """The first column and every other one hold whole numbers. Units differ up to 1000-fold."""
    X = (_independent(random, rows, features) + 3) * 10.0 ** (np.arange(features) // 2 % 4)
    X[:, ::2] = np.rint(X[:, ::2])
    return X


KINDS: dict[str, Callable[[Generator, int, int], np.ndarray]] = {
    "independent": _independent,
    "correlated": _correlated,
    "log-normal": _log_normal,
    "one-hot": partial(_one_hot, dropped=1),
    "full-one-hot": partial(_one_hot, dropped=0),
    "powers": _powers,
    "mixed": _mixed,
}


def generate(
    kind: str, rows: int, features: int, seed: int = 0, noise: float = 0.5, block: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """X and y, in float64. `noise` is its standard deviation over the signal's, roughly.

    Another `block` gives other rows of the same model.
    """
    model = np.random.default_rng([seed, 0])
    coef = model.choice([-1, 1], features) * model.uniform(0.5, 2, features)
    pilot = KINDS[kind](model, _PILOT_ROWS, features)
    coef /= np.where(np.ptp(pilot, axis=0) > 0, pilot.std(axis=0), 1)
    # einsum, unlike BLAS, gives the same bits whatever the threads and the number of rows.
    signal = np.einsum("ij,j->i", pilot, coef)
    coef /= signal.std() if np.ptp(signal) else 1  # a constant's computed deviation is rounding
    X = KINDS[kind](np.random.default_rng([seed, 1, block]), rows, features)
    errors = np.random.default_rng([seed, 2, block]).standard_normal(rows)
    return X, 3 + np.einsum("ij,j->i", X, coef) + noise * errors

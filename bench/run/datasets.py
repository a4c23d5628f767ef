"""The data that a session runs on. A worker can produce any range of rows by itself."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from linbench.bench.run import kinds
from linbench.errors import InputError

SYNTHETIC = "synthetic"
Arrays = tuple[np.ndarray, np.ndarray]
_BLOCK_VALUES = 1 << 19
_LARGEST_VALUE = 1e301  # the reference sums a block of values, which must not overflow


def block_rows(features: int) -> int:
    return max(_BLOCK_VALUES // (features + 1), 4 * features)


def digest(*arrays: np.ndarray) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:16]


@dataclass(frozen=True)
class Synthetic:
    """Correlated normal columns on unequal scales, unless `name` is one of `kinds.KINDS`.

    Each block depends on the seed and its index.
    """

    rows: int
    features: int
    noise: float  # its standard deviation over the signal's
    condition: float  # of the standardised columns, as the rows grow many
    seed: int
    name: str = SYNTHETIC

    def part(self, start: int, stop: int, dtype: str) -> Arrays:
        """A new, writable copy of these rows of X and y."""
        X, y = np.empty((stop - start, self.features), dtype), np.empty(stop - start, dtype)
        step = block_rows(self.features)
        for index in range(start // step, -(-stop // step)):
            first, last = max(start, index * step), min(stop, (index + 1) * step)
            block = self._block(index, last - index * step)
            for whole, values in zip((X, y), block, strict=True):
                whole[first - start : last - start] = values[first - index * step :]
        return X, y

    def fingerprint(self) -> str:
        return digest(*self.part(0, min(self.rows, 16), "float64"))

    def _block(self, index: int, rows: int) -> Arrays:
        if self.name != SYNTHETIC:
            return kinds.generate(self.name, rows, self.features, self.seed, self.noise, index)
        model = np.random.default_rng([self.seed, 0])
        scale, centre = model.uniform(0.5, 2, self.features), model.uniform(-2, 2, self.features)
        coef = model.choice([-1, 1], self.features) * model.uniform(0.5, 2, self.features)
        coef /= np.linalg.norm(coef)
        draws = np.random.default_rng([self.seed, 1, index]).standard_normal(
            (rows, self.features + 1)
        )
        X, noise = draws[:, 1:], draws[:, 0]
        # Stretching the all-ones direction sets the condition number. einsum, unlike BLAS, gives
        # the same bits whatever the threads and the block's length.
        stretch = (self.condition - 1) / self.features
        X = X + stretch * np.einsum("ij->i", X)[:, None]
        signal = np.linalg.norm(coef + stretch * coef.sum())
        y = 3 + np.einsum("ij,j->i", X, coef / signal) + self.noise * noise
        X += centre
        X *= scale
        return X, y


@dataclass(frozen=True, eq=False)
class InMemory:
    """Data that is already in memory."""

    name: str
    X: np.ndarray
    y: np.ndarray

    @property
    def rows(self) -> int:
        return len(self.y)

    @property
    def features(self) -> int:
        return self.X.shape[1]

    def part(self, start: int, stop: int, dtype: str) -> Arrays:
        return np.array(self.X[start:stop], dtype, order="C"), np.array(self.y[start:stop], dtype)

    def fingerprint(self) -> str:
        return digest(self.X, self.y)

    def require_range(self, dtype: str) -> None:
        largest = max(np.abs(self.X).max(), np.abs(self.y).max())
        most = min(float(np.finfo(dtype).max), _LARGEST_VALUE)
        if largest > most:
            raise InputError(
                f"{self.name} holds {largest:g}, but a session in {dtype} takes at most {most:g}"
            )


SessionData = Synthetic | InMemory


def blocks(dataset: SessionData, dtype: str) -> Iterator[Arrays]:
    step = block_rows(dataset.features)
    for start in range(0, dataset.rows, step):
        yield dataset.part(start, min(start + step, dataset.rows), dtype)


def diabetes() -> InMemory:
    """The diabetes study of Efron and others (2004), as scikit-learn bundles it, unscaled."""
    from sklearn.datasets import load_diabetes

    return InMemory("diabetes", *load_diabetes(return_X_y=True, scaled=False))

"""Which rows go to which fold, and setting rows aside for a test."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from linbench.backends.data import Data
from linbench.errors import InputError
from linbench.model import inputs
from linbench.model.distributed import dask_input
from linbench.model.options import real_number, whole_number

# Separate random streams, so that the folds owe nothing to the rows held out.
_HOLD_OUT, _FOLDS = 1, 2


def ends_in_order(count: int, weighted: np.ndarray) -> tuple[int, ...]:
    """Where scikit-learn's KFold ends each fold, counting only the rows that `weighted` marks."""
    rows, folds = len(weighted), np.arange(1, count + 1)
    # The first folds take the spare rows.
    ends = folds * (rows // count) + np.minimum(folds, rows % count)
    return tuple(accumulate(map(np.count_nonzero, np.split(weighted, ends[:-1]))))


@dataclass(frozen=True)
class Folds:
    """Labels the rows of a whole table, or of each partition on its own."""

    count: int
    seed: int
    # For folds in the rows' order: where each ends, and where each partition starts.
    ends: tuple[int, ...] | None = None
    starts: Mapping[int, int] | None = None

    def labels(self, rows: int, index: int) -> np.ndarray:
        kind = np.min_scalar_type(self.count)
        if self.ends is not None:
            ends = np.clip(
                np.subtract(self.ends, self.starts[index] if self.starts else 0), 0, rows
            )
            return np.repeat(np.arange(self.count, dtype=kind), np.diff(ends, prepend=0))
        cycle = np.roll(np.arange(self.count, dtype=kind), -index)
        labels = np.tile(cycle, -(-rows // self.count))[:rows]
        np.random.default_rng([self.seed, _FOLDS, index]).shuffle(labels)
        return labels

    def filled(self) -> list[int]:
        """The folds that have rows of some weight."""
        sizes = np.ones(self.count) if self.ends is None else np.diff(self.ends, prepend=0)
        return np.flatnonzero(sizes).tolist()

    def cut(self, data: Data, index: int = 0) -> dict[int, Data]:
        """The rows of each fold that has some."""
        labels = self.labels(len(data.x), index)
        ends = np.cumsum(np.bincount(labels)).tolist()
        if self.ends is None:
            data = data.take(np.argsort(labels, kind="stable"))
        spans = enumerate(zip([0, *ends], ends, strict=False))
        return {fold: data.take(slice(start, end)) for fold, (start, end) in spans if end > start}

    def without(self, fold: int, data: Data, index: int = 0) -> Data:
        return data.take(np.flatnonzero(self.labels(len(data.x), index) != fold))


def _side_of_part(share: float, seed: int, held: bool, data: Data, index: int) -> Data:
    random, rows = np.random.default_rng([seed, _HOLD_OUT, index]), len(data.x)
    # Rounding at random keeps the share right however small the partitions.
    count = int(share * rows + random.random())
    return data.take(np.flatnonzero((random.permutation(rows) < count) == held))


def hold_out(X: Any, y: Any = None, test_size: float = 0.2, seed: int = 0) -> tuple[Any, ...]:
    """`X_train, y_train, X_test, y_test`, split at random. DataFrames stay DataFrames.

    Data on a cluster comes back as two `Partitions`, with None for each y.
    """
    share = real_number("test_size", test_size, zero=False, below=1)
    seed = whole_number("seed", seed, 0)
    if dask_input.is_lazy(X):
        parts = dask_input.partition(X, y)
        train, test = (parts.then(partial(_side_of_part, share, seed, s)) for s in (False, True))
        return train, None, test, None
    rows = len(inputs.table(X, y).x)
    if rows < 2:
        raise InputError("holding rows out needs at least 2 rows")
    count = min(max(round(share * rows), 1), rows - 1)
    held = np.random.default_rng([seed, _HOLD_OUT]).permutation(rows) < count
    return tuple(
        values.iloc[side] if hasattr(values, "iloc") else inputs.real_array(name, values)[side]
        for side in (~held, held)
        for name, values in (("X", X), ("y", y))
    )

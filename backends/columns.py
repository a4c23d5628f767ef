"""A table's columns where they lie, each of its own type: stacking them would cost several fits."""

from typing import Any

import numpy as np

# The types that the passes read in place, in the order of their codes.
KINDS = tuple(map(np.dtype, ("float64", "int64", "float32", "int32", "uint8")))


def _readable(column: np.ndarray) -> np.ndarray:
    column = column.astype(np.uint8) if column.dtype == bool else column
    return np.require(column, column.dtype if column.dtype in KINDS else np.float64, ["C", "A"])


class Columns:
    """Stands in for a float64 matrix, which `np.asarray` makes of it. Runs of rows stay put."""

    ndim, dtype = 2, np.dtype(np.float64)

    def __init__(self, columns: list[np.ndarray]) -> None:
        self.columns = columns
        self.shape = len(columns[0]), len(columns)
        self.size = len(columns[0]) * len(columns)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.columns, np.float64).T

    def __getitem__(self, rows: Any) -> Any:
        chosen = [column[rows] for column in self.columns]
        if isinstance(rows, slice) and rows.step is None:
            return Columns(chosen)
        return np.array(chosen, np.float64).T

    def places(self) -> np.ndarray:
        """Each column's address, the bytes of an element, and its type's place in `KINDS`."""
        found = [(c.ctypes.data, c.itemsize, KINDS.index(c.dtype)) for c in self.columns]
        return np.array(found, np.int64)


def in_place(columns: list[np.ndarray]) -> Columns:
    """Only a column that is strided or of a rare type is copied."""
    return Columns([*map(_readable, columns)])

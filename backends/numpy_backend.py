"""Vectorised numpy."""

from typing import Any, NamedTuple

import numpy as np

from linbench.backends.array_backend import ArrayBackend
from linbench.backends.data import Array, Data, Layout, Native
from linbench.backends.traits import NUMPY


class Augmented(NamedTuple):
    """With the target as its last column, an epoch is two products and no temporaries."""

    columns: Array
    model: Array  # theta, then -1
    residual: Array


class NumpyBackend(ArrayBackend):
    name = "numpy"
    traits = NUMPY
    xp = np

    @classmethod
    def version(cls) -> str:
        return np.__version__

    def to_device(self, array: Any) -> Native:
        return np.asarray(array)

    def stacked(self, block: Data) -> Native:
        rows, features = block.x.shape
        # Transposing pays only while rows are too short to vectorise over.
        order = "F" if features >= 32 and not block.x.flags.f_contiguous else "C"
        z = np.empty((1 + features + block.y.shape[1], rows), order=order)  # type: ignore[call-overload]
        z[0], z[1 : features + 1], z[features + 1 :] = 1.0, block.x.T, block.y.T
        return z

    def design(self, data: Data, layout: Layout) -> Native:
        if layout.walk != "whole":
            return super().design(data, layout)
        rows, start, dtype = len(data.x), 0, layout.dtype
        columns = np.empty((layout.intercept + data.x.shape[1] + 1, rows), dtype)
        for block in self.standardised_blocks(data, layout):
            columns[:, start : (start := start + block.shape[1])] = block
        return Augmented(columns, np.full(len(columns), -1, dtype), np.empty(rows, dtype))

    def gradient(self, design: Native, theta: Array, out: Array) -> tuple[Array, Any]:
        if not isinstance(design, Augmented):
            return super().gradient(design, theta, out)
        columns, model, residual = design
        model[:-1] = theta
        products = columns @ np.matmul(model, columns, out=residual)
        products /= len(residual)
        return products[:-1], float(model @ products) / 2

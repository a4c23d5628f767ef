"""Vectorised numpy."""

from typing import Any, NamedTuple

import numpy as np

from linbench.backends import numpy_passes
from linbench.backends.array_backend import ArrayBackend
from linbench.backends.columns import Columns
from linbench.backends.data import Array, Data, Frame, Layout, Native, Pair
from linbench.backends.numerics import split_products
from linbench.backends.solvers.moments import Moments
from linbench.backends.traits import NUMPY


class Augmented(NamedTuple):
    """With the target as its last column, an epoch is two products and no temporaries."""

    columns: Array
    model: Array  # theta, then -1
    residual: Array


def _is_mild(data: Data, frame: Frame) -> bool:
    return data.low is None and frame.is_mild()


class NumpyBackend(ArrayBackend):
    name = "numpy"
    traits = NUMPY
    xp = np
    reads_columns = True

    @classmethod
    def version(cls) -> str:
        return np.__version__

    def to_device(self, array: Any) -> Native:
        return np.asarray(array)

    def hold(self, data: Data) -> Data:
        in_host_memory = isinstance(data.x, np.ndarray | Columns) and isinstance(data.y, np.ndarray)
        return data if in_host_memory else super().hold(data)

    def stacked(self, block: Data) -> Native:
        x = np.asarray(block.x)
        rows, features = x.shape
        z = numpy_passes.empty_block(x, 1 + features + block.y.shape[1], rows)
        z[0], z[1 : features + 1], z[features + 1 :] = 1.0, x.T, block.y.T
        return z

    def are_zero(self, data: Data, features: np.ndarray) -> bool:
        if isinstance(data.x, Columns):
            return not any(data.x.columns[feature].any() for feature in features)
        return not any(block.x[:, features].any() for block in self._blocks(data))

    def gram(self, data: Data, frame: Frame, single: bool) -> Array:
        if single or not _is_mild(data, frame):
            return super().gram(data, frame, single)
        return numpy_passes.gram(data, frame)

    def gram_product(self, data: Data, frame: Frame, vector: Pair, exact: bool) -> Pair:
        if exact or not _is_mild(data, frame):
            return super().gram_product(data, frame, vector, exact)
        return numpy_passes.gram_product(data, frame, vector[0]), np.zeros(len(vector[0]))

    def finer_product(
        self, data: Data, rounding: float, moments: Moments, vector: Pair
    ) -> tuple[Array, float] | None:
        share = split_products.rounding(*data.x.shape)
        if share > rounding or data.weights is not None or not _is_mild(data, moments.frame):
            return None
        lengths = np.sqrt(moments.rows * (moments.variance + moments.offset**2))
        return numpy_passes.finer_product(data, moments.frame, lengths, vector), share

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

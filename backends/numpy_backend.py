"""Vectorised numpy."""

from collections.abc import Iterator
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from linbench.backends.array_backend import ArrayBackend
from linbench.backends.data import Array, Data, Frame, Layout, Native, Pair
from linbench.backends.numerics import split_products
from linbench.backends.numerics.double_double import add_up
from linbench.backends.numerics.tree_sums import merge_as_tree
from linbench.backends.solvers.moments import Moments
from linbench.backends.traits import NUMPY

# Columns whose scales lie within this of one can be multiplied as they are.
_MILD_SCALE = 2.0**200
# numpy is slow to step from one row to the next, which shows on rows shorter than this.
_SHORT_ROW = 64


class Augmented(NamedTuple):
    """With the target as its last column, an epoch is two products and no temporaries."""

    columns: Array
    model: Array  # theta, then -1
    residual: Array


def _is_mild(data: Data, frame: Frame) -> bool:
    scales = frame.scale.tolist()
    return data.low is None and min(scales) >= 1 / _MILD_SCALE and max(scales) <= _MILD_SCALE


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

    def _shifted(self, data: Data, frame: Frame, least_rows: int) -> Iterator[tuple[Array, Array]]:
        """Blocks of `sqrt(W) Z` before its scaling: the features, and the other columns as rows.

        One subtraction is all that they cost, and each block takes the place of the last.
        """
        shift, features, room = frame.shift / frame.scale, data.x.shape[1], None
        for x, y, weights, _ in self._blocks(data, least_rows=least_rows):
            x = np.asarray(x)
            if room is None:
                room, shifts = np.empty_like(x, np.float64), shift[:features]
                if room.flags.c_contiguous and features < _SHORT_ROW and len(x) < len(data.x):
                    shifts = np.tile(shifts, (len(x), 1))
            z = np.subtract(x, shifts[: len(x)] if shifts.ndim == 2 else shifts, room[: len(x)])
            others = np.ones((1 + y.shape[1], len(y)))
            np.subtract(y.T, shift[features:, None], others[1:])
            if weights is not None:
                others *= np.sqrt(weights)
                z *= others[0, :, None]
            yield z, others

    def gram(self, data: Data, frame: Frame, single: bool) -> Array:
        if single or not _is_mild(data, frame):
            return super().gram(data, frame, single)
        features = data.x.shape[1]
        blocks = self._shifted(data, frame, self.least_gram_rows(features))
        products = ((z.T @ z, others @ z, others @ others.T) for z, others in blocks)
        square, edge, corner = merge_as_tree(lambda a, b: tuple(map(iadd, a, b)), products)
        scale, x = np.concatenate([[1.0], frame.scale]), slice(1, features + 1)
        gram, y = np.empty((len(scale), len(scale))), slice(features + 1, None)
        gram[x, x], gram[0, x], gram[y, x] = square, edge[0], edge[1:]
        gram[0, 0], gram[0, y], gram[y, y] = corner[0, 0], corner[0, 1:], corner[1:, 1:]
        gram[1:, 0], gram[x, y] = gram[0, 1:], edge[1:].T
        gram *= scale
        gram *= scale[:, None]
        return gram

    def gram_product(self, data: Data, frame: Frame, vector: Pair, exact: bool) -> Pair:
        if exact or not _is_mild(data, frame):
            return super().gram_product(data, frame, vector, exact)
        scale, features = np.concatenate([[1.0], frame.scale]), data.x.shape[1]
        model, sums = vector[0] * scale, []
        slopes, rest = model[1 : features + 1], np.append(model[0], model[features + 1 :])
        for z, others in self._shifted(data, frame, 0):
            residual = z @ slopes + rest @ others
            outer = others @ residual
            sums.append(np.concatenate([outer[:1], residual @ z, outer[1:]]))
        return merge_as_tree(np.add, sums) * scale, np.zeros(len(scale))

    def finer_product(
        self, data: Data, rounding: float, moments: Moments, vector: Pair
    ) -> tuple[Array, float] | None:
        share = split_products.rounding(*data.x.shape)
        if share > rounding or data.weights is not None or not _is_mild(data, moments.frame):
            return None
        lengths = np.sqrt(moments.rows * (moments.variance + moments.offset**2))
        sums = [
            split_products.product(block.x, block.y, moments.frame, lengths, vector)
            for block in self._blocks(data)
        ]
        return sums[0][0] + sums[0][1] if len(sums) == 1 else add_up(sums)[0], share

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

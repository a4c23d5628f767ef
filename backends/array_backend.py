"""Every kernel in terms of a numpy-like array library, shared by numpy, JAX and PyTorch."""

import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from linbench.backends import forks
from linbench.backends.base import Backend
from linbench.backends.data import Array, Data, Design, Frame, Layout, Native, Pair
from linbench.backends.numerics.double_double import add_up, two_sum
from linbench.backends.numerics.exact_products import SlicedMatrix, exact_product
from linbench.backends.numerics.tree_sums import merge_as_tree, stack_triangles
from linbench.backends.ops import Vectors
from linbench.backends.solvers.iterative.state import Constants, Program, Run, State

# The most multiplications in one block's Gram matrix: Ctrl-C is heard between blocks.
_BLOCK_PRODUCTS = 2**34


def least_gram_rows(features: int) -> int:
    """Tall blocks repay the adding of their matrices."""
    return min(4 * features, _BLOCK_PRODUCTS // features**2)


class ArrayBackend(Backend):
    """A subclass supplies `xp`, `to_device` and `version`, and tunes whatever else it likes.

    Passes go block by block, so that their temporaries stay small and in cache. Blocks are
    columns by rows: with few features, that keeps the long axis innermost.
    """

    xp: Any
    block_elements = 2**16

    def scope(self) -> AbstractContextManager[Any]:
        return forks.PutOff()

    def advance(
        self, program: Program, design: Native, constants: Constants, state: State
    ) -> State:
        # From its end forks are allowed again, as the caller's callback comes between stretches.
        with forks.PutOff():
            return super().advance(program, design, constants, state)

    def cast(self, array: Native, dtype: str) -> Native:
        return array.astype(dtype, copy=False)

    def kernel(self, method: Callable[..., Any], *static: int) -> Callable[..., Any]:
        """`method`, compiled if the library compiles; `static` lists its non-array arguments.

        All work on arrays with the data's row count goes through here.
        """
        return method

    def _blocks(self, data: Data, most_rows: int = 2**30, least_rows: int = 0) -> Iterator[Data]:
        rows, features = data.x.shape
        step = min(max(self.block_elements // (features + 2), least_rows, 256), most_rows)
        if rows <= step:
            yield data
            return
        for start in range(0, rows, step):
            block = self.kernel(self.rows_of, 2)(data, start, min(step, rows - start))
            if self.device == "cpu":
                self.wait(block)  # or JAX queues work that goes on after Ctrl-C
            yield block

    def rows_of(self, data: Data, start: int, count: int) -> Data:
        return data.take(slice(start, start + count))

    def of_features(self, data: Data, picked: np.ndarray) -> Data:
        return self.kernel(Data.of_features)(data, self.to_device(picked))

    def _on_device(self, *arrays: Array) -> tuple[Native, ...]:
        return tuple(self.to_device(array) for array in arrays)

    def stacked(self, block: Data) -> Native:
        """A fresh float64 array of ones, features and targets: columns by rows."""
        x, y = self.cast(block.x.T, "float64"), self.cast(block.y.T, "float64")
        return self.xp.concatenate([self.xp.ones_like(y[:1]), x, y])

    def _low_parts(self, block: Data, scale: Native) -> Native:
        zeros = self.xp.zeros_like(self.cast(block.y.T, "float64"))
        return self.xp.concatenate([zeros[:1], block.low.T, zeros]) * scale  # type: ignore[union-attr]

    def _padded(self, frame: Frame) -> tuple[Native, ...]:
        """Scale and shift as columns, with those of the ones in front."""
        scale, shift = np.append(1.0, frame.scale), np.append(0.0, frame.shift)
        return self._on_device(scale[:, None], shift[:, None])

    def _framed(self, block: Data, scale: Native, shift: Native) -> Native:
        z = self.stacked(block)
        z *= scale
        z -= shift
        if block.low is not None:
            z += self._low_parts(block, scale)
        if block.weights is not None:
            z *= self.xp.sqrt(block.weights)
        return z

    def _block_magnitudes(self, block: Data) -> Native:
        sizes = self.xp.abs(self.stacked(block))[1:]
        # XLA's maximum can pass over NaN, which a sum never does.
        return self.xp.amax(sizes, 1) + (sizes * 0).sum(1)

    def magnitudes(self, data: Data) -> Array:
        kernel = self.kernel(self._block_magnitudes)
        return np.maximum.reduce([self.to_host(kernel(block)) for block in self._blocks(data)])

    def _block_gram(self, block: Data, scale: Native, shift: Native, single: bool) -> Native:
        z = self._framed(block, scale, shift)
        z = self.cast(z, "float32") if single else z
        return self.cast(z @ z.T, "float64")

    def gram(self, data: Data, frame: Frame, single: bool) -> Array:
        kernel, padded = self.kernel(self._block_gram, 3), self._padded(frame)
        blocks = self._blocks(data, least_rows=least_gram_rows(data.x.shape[1]))
        grams = (kernel(block, *padded, single) for block in blocks)
        return self.to_host(merge_as_tree(operator.add, grams))

    def _block_margins(self, block: Data, scale: Native, shift: Native) -> Native:
        z = self._framed(block, scale, shift)
        squares, targets = self.xp.einsum("cr,cr->c", z, z), z[-block.y.shape[1] :]
        return self.xp.concatenate([z[:1] @ z.T, squares[None], targets @ z.T])

    def margins(self, data: Data, frame: Frame) -> Array:
        kernel, padded = self.kernel(self._block_margins), self._padded(frame)
        margins = (kernel(block, *padded) for block in self._blocks(data))
        return self.to_host(merge_as_tree(operator.add, margins))

    def upper_factor(self, matrix: Native) -> Native:
        return self.xp.linalg.qr(matrix, mode="r")

    def _block_triangle(self, block: Data, scale: Native, shift: Native) -> Native:
        return self.upper_factor(self._framed(block, scale, shift).T)

    def triangle(self, data: Data, frame: Frame) -> Array:
        kernel, padded = self.kernel(self._block_triangle), self._padded(frame)
        # GPU libraries fail to factorise very tall blocks.
        blocks = self._blocks(data, 2**20, 4 * data.x.shape[1])
        return stack_triangles(self.to_host(kernel(block, *padded)) for block in blocks)

    def _block_product(self, block: Data, scale: Native, shift: Native, vector: Pair) -> Pair:
        z = self._framed(block, scale, shift)
        product = z @ (vector[0] @ z)
        return product, self.xp.zeros_like(product)

    def _block_exact_product(self, block: Data, scale: Native, shift: Native, vector: Pair) -> Pair:
        high, low = two_sum(self.stacked(block) * scale, -shift)
        if block.low is not None:
            high, low = two_sum(high, low + self._low_parts(block, scale))
        z = SlicedMatrix(self.xp, (high, low))
        residual = z.combine_rows(vector)
        if block.weights is not None:
            residual = exact_product(self.xp, residual, block.weights)
        return z.dot_rows(residual)

    def gram_product(self, data: Data, frame: Frame, vector: Pair, exact: bool) -> Pair:
        kernel = self.kernel(self._block_exact_product if exact else self._block_product)
        padded, vector = self._padded(frame), self._on_device(*vector)
        products = (kernel(block, *padded, vector) for block in self._blocks(data, 2**21))
        return add_up((self.to_host(high), self.to_host(low)) for high, low in products)

    def _block_design(
        self, block: Data, numbers: tuple[Native, ...], intercept: bool, dtype: str
    ) -> Native:
        scale, shift, offset, gain = numbers
        z = self._framed(block, scale, shift)
        z -= offset if block.weights is None else offset * z[:1]
        z *= gain
        return self.cast(z[0 if intercept else 1 :], dtype)

    def join(self, blocks: Iterator[Native], rows: int, by_rows: bool) -> tuple[Native, Native]:
        """Features and target from the blocks, padded with zeros to `rows`; features by rows
        if `by_rows`, and as in the blocks otherwise."""
        start, x, y = 0, None, None
        for block in blocks:
            if x is None or y is None:
                shape = (rows, len(block) - 1) if by_rows else (len(block) - 1, rows)
                x = self.xp.zeros(shape, dtype=block.dtype, device=block.device)
                y = self.xp.zeros(rows, dtype=block.dtype, device=block.device)
            stop = start + block.shape[1]
            (x.T if by_rows else x)[:, start:stop], y[start:stop] = block[:-1], block[-1]
            start = stop
        return x, y

    def standardised_blocks(self, data: Data, layout: Layout) -> Iterator[Native]:
        offset, gain = np.append(0.0, layout.offset), np.append(1.0, layout.gain)
        numbers = self._padded(layout.frame)
        numbers += self._on_device(offset[:, None], layout.root_weight * gain[:, None])
        if layout.order is not None:
            data = self.kernel(Data.take)(data, self.to_device(layout.order))
        kernel = self.kernel(self._block_design, 2, 3)
        return (kernel(b, numbers, layout.intercept, layout.dtype) for b in self._blocks(data))

    def design(self, data: Data, layout: Layout) -> Native:
        blocks, rows, size = self.standardised_blocks(data, layout), len(data.x), layout.batch_size
        x, y = self.join(blocks, -(-rows // size) * size, layout.walk == "batches")
        if layout.walk == "batches":
            x, y = self.kernel(self._in_batches, 2)(x, y, size)
        return Design(x, y, rows)

    def _in_batches(self, x: Native, y: Native, size: int) -> tuple[Native, Native]:
        return x.reshape(-1, size, x.shape[1]), y.reshape(-1, size)

    def square(self, matrix: Array, target: Array, dtype: str) -> Design:
        return Design(self.vector(matrix, dtype), self.vector(target, dtype), len(target))

    def mean_gradient(self, x: Native, y: Native, rows: Any, theta: Native) -> tuple[Native, Any]:
        """Half the squared error of `x @ theta`, over `rows`: its gradient, then its value."""
        residual = x @ theta
        residual -= y
        return (residual @ x) / rows, self.dot(residual, residual) / (2 * rows)

    def gradient(self, design: Design, theta: Native, out: Native) -> tuple[Native, Any]:
        if design.x.ndim == 2:
            return self.mean_gradient(design.x.T, design.y, design.rows, theta)
        x, y = design.x.reshape(-1, len(theta)), design.y.reshape(-1)
        return self.mean_gradient(x, y, design.rows, theta)

    def batch_gradient(self, design: Design, index: Any, theta: Native, out: Native) -> Native:
        return self.mean_gradient(design.x[index], design.y[index], design.y.shape[1], theta)[0]

    def _heaviest_row(self, x: Native) -> Native:
        return self.xp.einsum("brc,brc->br", x, x).max()

    def heaviest_row(self, design: Design) -> float:
        return float(self.kernel(self._heaviest_row)(design.x))

    def residual(self, design: Design, theta: Native, out: Native) -> Native:
        return theta @ design.x - design.y

    def correlate(self, design: Design, residual: Native, out: Native) -> Native:
        return (design.x @ residual) / design.rows

    def column_dot(self, design: Design, column: Any, residual: Native) -> Any:
        return (design.x[column] @ residual) / design.rows

    def column_add(self, design: Design, column: Any, step: Any, residual: Native) -> Native:
        residual += step * design.x[column]
        return residual

    def update(
        self, rule: Callable[..., Any], run: Run, numbers: Any, changed: Vectors, read: Vectors
    ) -> Vectors:
        return rule(run, numbers, changed, read)

    def total(self, term: Callable[..., Any], run: Run, read: Vectors) -> Any:
        return self.scalar(term(run, read).sum())

    def dot(self, a: Native, b: Native) -> Any:
        return self.scalar(a @ b)

    def scalar(self, value: Native) -> Any:
        """A single number in the form that the driver's tests are cheapest on."""
        return float(value)

    def clip(self, value: Any, low: Any, high: Any) -> Any:
        return self.xp.minimum(self.xp.maximum(value, low), high)

"""The Numba backend's host side: sizes the work, and calls the compiled kernels."""

from functools import cache, partial
from typing import Any

import numba
import numpy as np
from numba import types

from linbench.backends.data import Array, Data, Design, Frame, Layout, Native, Pair
from linbench.backends.extended import add_up
from linbench.backends.numba_backend import host, loop, passes, simd, threads
from linbench.backends.numba_backend.compiling import compile_entry
from linbench.backends.numba_backend.gradients import REGISTERS_PER_TILE, Batches, Tiles
from linbench.backends.numba_backend.packing import aligned_zeros
from linbench.backends.numpy_backend import NumpyBackend
from linbench.backends.solvers.state import Method, Plan, State

# Elements for each thread at which one more starts to pay, measured on two cores. A pass wakes
# sleeping threads; the loop's threads are still spinning from the last epoch.
_PASS_ELEMENTS, _EPOCH_ELEMENTS = 150_000, 8_000
_PART_ROWS = 16_384
_NO_WEIGHTS, _NO_LOW, _NO_ORDER = np.zeros(0), np.zeros((0, 0)), np.zeros(0, dtype=np.int64)
_DOUBLE, _SINGLE = np.zeros(0), np.zeros(0, dtype=np.float32)


@cache
def _signature_of_data(x: np.dtype, y: np.dtype) -> Any:
    """One signature for every memory order, read-only or not, so that none is copied."""
    shapes = (x, 2), (y, 2), (np.float64, 1), (np.float64, 2)
    return types.Tuple([types.Array(numba.from_dtype(d), n, "A", readonly=True) for d, n in shapes])


_kernels: dict[tuple[Any, ...], Any] = {}


def _run_pass(
    kernel: Any, data: Data, arguments: tuple[Any, ...], parts: int, variant: Any = None
) -> None:
    """`variant` must tell apart the calls whose `arguments` differ in type."""
    x, y, weights, low = data
    key = kernel, x.dtype, y.dtype, variant
    if key not in _kernels:
        rest = map(numba.typeof, (*arguments, 0, 0))
        _kernels[key] = compile_entry(kernel, (_signature_of_data(x.dtype, y.dtype), *rest))
    rows = x, y, _NO_WEIGHTS if weights is None else weights, _NO_LOW if low is None else low
    count = min(parts, threads.count(x.size + y.size, _PASS_ELEMENTS))
    threads.share(partial(_kernels[key], rows, *arguments), parts, count)


def _parts(data: Data) -> int:
    rows = len(data.x)
    return max(1, min(rows // 64, data.x.size // _PASS_ELEMENTS), rows // _PART_ROWS)


def _tile_height(rows: int, columns: int, itemsize: int, least: int) -> int:
    """Rows that keep a tile within the first-level cache, but at least `least`."""
    return min(max(24_576 // (columns * itemsize) // 16 * 16, least), rows + -rows % 16)


def _scratch(size: int, dtype: np.dtype, count: int) -> tuple[Array, Array]:
    """Each thread's running sums, a cache line or more from the next thread's."""
    lanes = simd.REGISTER_BYTES // dtype.itemsize
    partial = aligned_zeros(count * (size // 16 + 2) * 16 * lanes, np.zeros(0, dtype))
    return partial.reshape(count, -1), np.zeros((count, size + 17))


class NumbaBackend(NumpyBackend):
    """QR and the survey of extreme columns are rare, and stay with numpy and LAPACK."""

    name = "numba"
    single_gram_from = 48

    @classmethod
    def version(cls) -> str:
        return str(numba.__version__)

    compile = staticmethod(host.compiled)

    def frame_of(self, x: Array, y: Array) -> Frame:
        return Frame(*self.compile(host.frame_of)(x, y))

    def gram(self, data: Data, frame: Frame, single: bool) -> Array:
        columns, like = len(frame.scale) + 1, _SINGLE if single else _DOUBLE
        width = columns + passes.GRAM_PADDING
        parts = _parts(data)
        if parts * width**2 > 2**17:
            parts = max(2**17 // width**2, threads.count(data.x.size, _PASS_ELEMENTS))
        grams = np.zeros((parts, width, width))
        height = _tile_height(len(data.x), columns, like.itemsize, 2048 // like.itemsize)
        _run_pass(passes.gram_parts, data, (*frame, like, height, grams), parts, single)
        return self.compile(passes.gather_gram)(grams, columns)

    def gram_product(self, data: Data, frame: Frame, vector: Pair, exact: bool) -> Pair:
        columns, parts = len(frame.scale) + 1, min(_parts(data), 64)
        sums, height = np.zeros((parts, 2, columns)), _tile_height(len(data.x), columns, 8, 16)
        kernel = passes.exact_product_parts if exact else passes.product_parts
        _run_pass(kernel, data, (*frame, np.array(vector), height, sums), parts)
        return (sums[0, 0], sums[0, 1]) if parts == 1 else add_up(map(tuple, sums))

    def design(self, data: Data, layout: Layout) -> Native:
        rows, features = data.x.shape
        dtype, size = np.dtype(layout.dtype), features + layout.intercept
        # Tiles leave out a plain column of ones: with few features it would be much of the data.
        ones = int(layout.walk == "whole" and layout.intercept and data.weights is None)
        tile = REGISTERS_PER_TILE * simd.REGISTER_BYTES // dtype.itemsize
        height = {"whole": tile, "batches": 1, "columns": rows}[layout.walk]
        shape = -(-rows // height) + (layout.walk == "whole"), size - ones + 1, height
        out = aligned_zeros(int(np.prod(shape)), np.zeros(0, dtype)).reshape(shape)
        numbers = np.empty((4, features + 2))
        numbers[:, 0], numbers[:, 1:] = 1.0, (*layout.frame, layout.offset, layout.gain)
        numbers[3] *= layout.root_weight
        order, parts = _NO_ORDER if layout.order is None else layout.order, _parts(data)
        arguments = numbers, order, ones + (not layout.intercept), out, parts
        _run_pass(passes.arrange_parts, data, arguments, parts, dtype)
        if layout.walk == "columns":
            return Design(out[0, :-1], out[0, -1], rows)
        count = min(threads.count(out.size, _EPOCH_ELEMENTS), len(out))
        scratch = _scratch(size, dtype, count)
        if layout.walk == "batches":
            return Batches(out[:, :, 0], rows, layout.batch_size, count, *scratch)
        out[-1, -1, : rows - (len(out) - 2) * height] = 1.0
        return Tiles(out, rows, ones, count, *scratch)

    def vector(self, values: Array, dtype: str) -> Native:
        return np.array(values, dtype=dtype, order="C")

    def heaviest_row(self, design: Native) -> float:
        x = design.x[:, :-1]
        return float(np.einsum("rc,rc->r", x, x).max())

    def advance(self, method: Method, design: Native, plan: Plan, state: State) -> State:
        if getattr(design, "threads", 1) == 1:
            return loop.advance(method, design, plan, state)
        with threads.parallel_lock:
            return loop.advance(method, design, plan, state)

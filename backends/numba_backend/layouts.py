"""Laying out a design on the host: its memory, its threads and its kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import typeof

from linbench.backends.data import Array, Data, Layout, Native
from linbench.backends.numba_backend import (
    coordinates,
    design_copy,
    gradients,
    rounds,
    simd,
    threads,
)
from linbench.backends.numba_backend.designs import STREAMS, Batches, ByColumns, Whole
from linbench.backends.numba_backend.in_place import spare_room

# Elements for each thread at which one more starts to pay, measured on two cores. The loop's
# threads are still spinning from the last round.
_EPOCH_ELEMENTS, _COLUMN_ROWS = 25_000, 2000
# Keeps one thread's sums out of the next one's cache lines.
SPACING = 17
_LINE_BYTES = 64

_addresses: dict[tuple[Any, ...], int] = {}


def _aligned(size: int, dtype: Any, make: Callable[..., Array] = np.zeros) -> Array:
    """Starting on a cache line, so that no vector straddles two."""
    spare = make(size + 16, dtype)
    start = -spare.ctypes.data % _LINE_BYTES // spare.itemsize
    return spare[start : start + size]


def with_room(size: int, dtype: Any) -> Array:
    """Zeros, and after them more, so that the last register can be read and written whole."""
    # Finding a cache line's start costs more than it saves on a short vector.
    return (_aligned(size + 16, dtype) if size > 32 else np.zeros(size + 16, dtype))[:size]


def _scratch(x: Array, most: int, size: int, room: int = 0) -> tuple[Array, Array, int]:
    """A design's `partial`, `sums` and `threads`, of which there are at `most` so many."""
    count = max(min(threads.count(x.size, _EPOCH_ELEMENTS), most), 1)
    each = (size // 16 + 2) * 16 * simd.REGISTER_BYTES // x.itemsize + room
    partial = _aligned(count * each, x.dtype).reshape(count, each)
    return partial, np.zeros((count, size + SPACING)), count


def _with_kernel(design: Any, kernel: Callable[..., None], *rest: Any) -> Native:
    """The kernel's arguments are a vector, or a tuple of one and values such as `rest`."""
    key = kernel, design.x.dtype
    if key not in _addresses:
        vector = np.zeros(1, design.x.dtype)
        kinds = typeof(design), typeof((vector, *rest) if rest else vector)
        _addresses[key] = rounds.address(rounds.compile_kernel(kernel, *kinds))
    return design._replace(kernel=_addresses[key])


def in_place(data: Data, layout: Layout, kernel: Callable[..., None]) -> Whole:
    x, (scale, shift), (rows, features) = data.x, layout.frame, data.x.shape
    centres = ((shift + layout.offset) / scale).astype(x.dtype)
    lacking = ((shift - centres * scale) + layout.offset) / scale
    numbers = np.array([lacking, layout.gain * scale, np.full_like(scale, layout.root_weight**2)])
    weights = np.ascontiguousarray(() if data.weights is None else data.weights, x.dtype)
    arrays = x, np.ascontiguousarray(data.y[:, 0]), weights, centres, numbers
    scratch = _scratch(x, rows // STREAMS, features + layout.intercept, spare_room(features))
    return _with_kernel(Whole(*arrays, rows, int(layout.intercept), *scratch), kernel)


def copied(data: Data, layout: Layout, run: Callable[..., None]) -> Native:
    """`run(kernel, *arguments)` passes over the data with a kernel of `design_copy`."""
    (rows, features), dtype = data.x.shape, np.dtype(layout.dtype)
    size, ones = features + layout.intercept, int(layout.implies_ones(data))
    skipped, columns = ones + (not layout.intercept), size - ones + 1
    numbers = np.empty((4, features + 2))
    numbers[:, 0], numbers[:, 1:] = (1, 0, 0, 1), (*layout.frame, layout.offset, layout.gain)
    numbers[3] *= layout.root_weight
    if layout.order is not None:
        pitch = columns + (-columns % (_LINE_BYTES // dtype.itemsize) if size > 32 else 0)
        walked = with_room(rows * pitch, dtype).reshape(rows, pitch)
        run(design_copy.shuffled, numbers, skipped, walked, layout.order)
        batches = Batches(walked, rows, layout.batch_size, *_scratch(walked, rows, size))
        return _with_kernel(batches, gradients.sum_batches)
    lanes, height = simd.REGISTER_BYTES // dtype.itemsize, max(768 // (size + 2) // 64, 1) * 64
    if layout.walk == "columns":
        pitch = rows + -rows % coordinates.ROW_MULTIPLE
        out = _aligned(columns * pitch, dtype, np.empty).reshape(columns, pitch)
        out[:, rows:] = 0.0
        run(design_copy.in_groups, numbers, skipped, out[None, None], height)
        count = min(threads.count(out.size, _EPOCH_ELEMENTS), threads.count(rows, _COLUMN_ROWS))
        design = ByColumns(out[:-1], out[-1, :rows], rows, np.zeros((count, SPACING)), count)
        return _with_kernel(design, coordinates.step_rows, 0, 0.0, 0)
    tiles = -(-rows // (STREAMS * lanes))
    x = _aligned(STREAMS * (tiles + 1) * columns * lanes, dtype, np.empty).reshape(STREAMS, -1)
    groups = x.reshape(STREAMS, tiles + 1, columns, lanes)
    groups[:, -2:] = 0.0
    run(design_copy.in_groups, numbers, skipped, groups, height)
    groups[:, -1, -1].flat[: rows - (tiles - 1) * STREAMS * lanes] = 1.0
    none = np.zeros(0, dtype)
    arrays = x, none, none, none, np.zeros((0, 0))
    return _with_kernel(Whole(*arrays, rows, ones, *_scratch(x, tiles, size)), gradients.sum_tiles)

"""Fetching the next rows a little at a time, so that reading hides behind the arithmetic."""

from typing import Any

import numpy as np

from linbench.backends.columns import Columns
from linbench.backends.data import Data
from linbench.backends.numba_backend import simd
from linbench.backends.numba_backend.compiling import inlined
from linbench.backends.numba_backend.packing import AHEAD

_LINE_BYTES, _BURST_BYTES = 64, 256
# Less than this is in cache already.
_LEAST_ELEMENTS = 2**20
NOTHING = np.zeros((0, 2), np.int64)


def _streams(array: Any) -> list[tuple[int, int]]:
    """The address, and the bytes from row to row, of each run of memory that the rows lie in."""
    if isinstance(array, Columns):
        return [(column.ctypes.data, column.itemsize) for column in array.columns]
    down, across = array.strides
    if down == array.itemsize:
        first = array.ctypes.data
        return [(first + column * across, down) for column in range(array.shape[1])]
    return [(array.ctypes.data, down)] if 0 < down <= 2 * array[0].nbytes else []


def plan(data: Data, height: int) -> np.ndarray:
    """The bursts that cover a later tile: each one's address for row 0, and its bytes a row."""
    if data.x.size < _LEAST_ELEMENTS:
        return NOTHING
    streams = np.array(_streams(data.x) + _streams(data.y), np.int64).reshape(-1, 2)
    # Beyond what packing fetches for itself, which would stall it.
    lead = height + max(AHEAD // data.x.shape[1], height * (height * data.x.shape[1] < 8 * AHEAD))
    streams[:, 0] += lead * streams[:, 1]
    counts = -(-height * streams[:, 1] // _BURST_BYTES)
    bursts = np.repeat(streams, counts, axis=0)
    places = np.arange(len(bursts)) - np.repeat(counts.cumsum() - counts, counts)
    bursts[:, 0] += _BURST_BYTES * places
    return bursts


@inlined
def fetch(bursts: Any, start: int, done: int, count: int) -> int:
    """Start `count` more bursts for the tile at row `start`; return how many are then done."""
    stop = min(done + count, len(bursts))
    for burst in range(done, stop):
        address = bursts[np.uintp(burst), 0] + start * bursts[np.uintp(burst), 1]
        for offset in range(0, _BURST_BYTES, _LINE_BYTES):
            simd.prefetch_address(address + offset)
    return stop

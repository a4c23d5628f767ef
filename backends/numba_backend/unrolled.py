"""Four registers at a time, which is enough to hide the latency of a multiply-add."""

from typing import Any

from linbench.backends.data import Array
from linbench.backends.numba_backend import simd
from linbench.backends.numba_backend.compiling import inlined

Four = tuple[Any, Any, Any, Any]
_AHEAD_BYTES = 768


@inlined
def load(array: Array, at: int, step: int) -> Four:
    first, second = simd.load(array, at), simd.load(array, at + step)
    return first, second, simd.load(array, at + 2 * step), simd.load(array, at + 3 * step)


@inlined
def add_scaled(sums: Four, factor: Any, four: Four) -> Four:
    first, second = simd.fma(four[0], factor, sums[0]), simd.fma(four[1], factor, sums[1])
    return first, second, simd.fma(four[2], factor, sums[2]), simd.fma(four[3], factor, sums[3])


@inlined
def products(a: Four, b: Four) -> Any:
    return simd.fma(a[3], b[3], simd.fma(a[2], b[2], simd.fma(a[1], b[1], a[0] * b[0])))


@inlined
def less(four: Four, value: Any) -> Four:
    return four[0] - value, four[1] - value, four[2] - value, four[3] - value


@inlined
def times(a: Four, b: Four) -> Four:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]


@inlined
def add_up(four: Four) -> Any:
    return (four[0] + four[1]) + (four[2] + four[3])


@inlined
def add_times(sums: Four, a: Four, b: Four) -> Four:
    first, second = simd.fma(a[0], b[0], sums[0]), simd.fma(a[1], b[1], sums[1])
    return first, second, simd.fma(a[2], b[2], sums[2]), simd.fma(a[3], b[3], sums[3])


@inlined
def store(array: Array, at: int, step: int, four: Four) -> None:
    simd.store(array, at, four[0])
    simd.store(array, at + step, four[1])
    simd.store(array, at + 2 * step, four[2])
    simd.store(array, at + 3 * step, four[3])


@inlined
def prefetch(array: Array, at: int, step: int) -> None:
    """A little beyond where `load` would read: much further crowds out the processor's own."""
    at += _AHEAD_BYTES // array.itemsize
    simd.prefetch(array, at)
    simd.prefetch(array, at + step)
    simd.prefetch(array, at + 2 * step)
    simd.prefetch(array, at + 3 * step)

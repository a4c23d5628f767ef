"""The Numba backend's host side: sizes the work, and calls the compiled kernels."""

from functools import cache, partial
from typing import Any

import numba
import numpy as np
from numba import types

from linbench.backends import forks, sharing
from linbench.backends.base import sample_step
from linbench.backends.columns import Columns
from linbench.backends.data import Array, Data, Frame, Layout, Native, Pair
from linbench.backends.numba_backend import (
    fetching,
    finer,
    gram,
    host,
    in_place,
    layouts,
    loop,
    ops,
    passes,
    small,
    threads,
)
from linbench.backends.numba_backend.compiling import compile_entry
from linbench.backends.numerics.double_double import add_rows
from linbench.backends.numerics.tree_sums import merge_as_tree
from linbench.backends.numpy_backend import NumpyBackend
from linbench.backends.solvers.direct.least_squares import Solution
from linbench.backends.solvers.iterative.state import Constants, Program, State
from linbench.backends.solvers.moments import Moments
from linbench.backends.solvers.units import FramedModel
from linbench.backends.traits import NUMBA

# Elements for each thread at which waking one more starts to pay, measured on two cores.
_PASS_ELEMENTS = 150_000
# With more columns, packing fetches well enough by itself for a pass of little arithmetic.
_LONG_ROW = 80
_PART_ROWS = 16_384
# The most that one call of a kernel reads, or multiplies for a Gram matrix: a fraction of a second.
_CALL_ELEMENTS, _CALL_PRODUCTS = 2**24, 2**32
_NO_WEIGHTS, _NO_LOW = np.zeros(0), np.zeros((0, 0))
_NO_PLACES = np.zeros((0, 3), np.int64)
_DOUBLE, _SINGLE = np.zeros(0), np.zeros(0, dtype=np.float32)


@cache
def _signature_of_data(x: np.dtype, y: np.dtype) -> Any:
    """One signature for every memory order, read-only or not, so that none is copied."""
    shapes = (x, 2), (y, 2), (np.float64, 1), (np.float64, 2), (np.int64, 2)
    return types.Tuple([types.Array(numba.from_dtype(d), n, "A", readonly=True) for d, n in shapes])


_kernels: dict[tuple[Any, ...], Any] = {}


def _entry(kernel: Any, data: Data, arguments: tuple[Any, ...], variant: Any = None) -> Any:
    """The compiled kernel, and `data` as it takes it.

    `variant` must tell apart the calls whose `arguments` differ in type.
    """
    x, y, weights, low = data
    key = kernel, x.dtype, y.dtype, variant
    if key not in _kernels:
        rest = map(numba.typeof, arguments)
        _kernels[key] = compile_entry(kernel, (_signature_of_data(x.dtype, y.dtype), *rest))
    places = _NO_PLACES
    if isinstance(x, Columns):
        places, x = x.places(), np.broadcast_to(0.0, x.shape)
    weights, low = _NO_WEIGHTS if weights is None else weights, _NO_LOW if low is None else low
    return _kernels[key], (x, y, weights, low, places)


def _run_pass(
    kernel: Any,
    data: Data,
    arguments: tuple[Any, ...],
    parts: int,
    variant: Any = None,
    least_calls: int = 1,
) -> None:
    compiled, rows = _entry(kernel, data, (*arguments, 0, 0), variant)
    count = min(parts, threads.count(data.x.size + data.y.size, _PASS_ELEMENTS))
    calls = max(least_calls, data.x.size // _CALL_ELEMENTS)
    sharing.share(partial(compiled, rows, *arguments), parts, count, calls)


@cache
def _gatherer() -> Any:
    return compile_entry(gram.gather_gram, (types.float64[:, :, ::1], types.intp))


def _parts(data: Data) -> int:
    rows = len(data.x)
    return max(1, min(rows // 64, data.x.size // _PASS_ELEMENTS), rows // _PART_ROWS)


def _product_parts(kernel: Any, data: Data, frame: Frame, vector: Array) -> Pair:
    """A row for each part."""
    columns, parts = len(frame.scale) + 1, min(_parts(data), 64)
    long = columns > _LONG_ROW
    sums, height = np.zeros((parts, 2, columns)), _tile_height(len(data.x), columns, 32 + 32 * long)
    bursts = fetching.NOTHING if long else fetching.plan(data, height)
    _run_pass(kernel, data, (*frame, vector, height, bursts, sums), parts)
    return sums[:, 0], sums[:, 1]


def _slabs(data: Data, rows: int) -> list[Data]:
    if len(data.x) <= rows:
        return [data]
    return [data.take(slice(start, start + rows)) for start in range(0, len(data.x), rows)]


def _tile_height(rows: int, columns: int, least: int) -> int:
    """Rows whose reading is a short burst, but at least `least`; a multiple of 32."""
    return min(max(768 // columns // 32 * 32, least), rows + -rows % 32)


def _gram_height(rows: int, width: int, like: np.ndarray) -> int:
    return _tile_height(rows, width, (512 if width <= gram.NARROW else 2048) // like.itemsize)


def _copy(data: Data, kernel: Any, *arguments: Any) -> None:
    """Run a kernel of `design_copy`, whose third argument is the copy."""
    parts = _parts(data)
    _run_pass(kernel, data, (*arguments, parts), parts, arguments[2].dtype)


class NumbaBackend(NumpyBackend):
    """QR and the survey of extreme columns are rare, and stay with numpy and LAPACK."""

    name = "numba"
    traits = NUMBA
    single_gram_from = 96
    gram_bias = 1.0
    ops: Any = ops  # a subclass may use `ops.replaced(...)`

    @classmethod
    def version(cls) -> str:
        return str(numba.__version__)

    compile = staticmethod(host.compiled)

    def frame_of(self, x: Array, y: Array) -> Frame:
        return Frame(*self.compile(host.frame_of)(x, y))

    def gram(self, data: Data, frame: Frame, single: bool) -> Array:
        columns, like = len(frame.scale) + 1, _SINGLE if single else _DOUBLE
        rows, width, parts = len(data.x), columns + -columns % gram.BLOCK, _parts(data)
        if parts * width**2 > 2**17:
            # The parts' own matrices stay under 2% of the data, unless the threads need more.
            count = threads.count(data.x.size, _PASS_ELEMENTS)
            parts = min(parts, max(rows // (64 * width * count), 1) * count)
        grams = np.zeros((parts, width + gram.STEP - 1, width))
        height = _gram_height(rows, width, like)
        for slab in _slabs(data, parts * max(_CALL_PRODUCTS // width**2 // height, 1) * height):
            calls = len(slab.x) * width**2 // _CALL_PRODUCTS
            arguments = *frame, like, height, fetching.plan(slab, height), grams
            _run_pass(gram.gram_parts, slab, arguments, parts, single, calls)
        _gatherer()(grams, columns)
        return grams[0, :columns, :columns]

    def gram_product(self, data: Data, frame: Frame, vector: Pair, exact: bool) -> Pair:
        kernel = passes.exact_product_parts if exact else passes.product_parts
        high, low = _product_parts(kernel, data, frame, np.array(vector))
        return (high[0], low[0]) if len(high) == 1 else add_rows(high, low)

    def finer_product(
        self, data: Data, rounding: float, moments: Moments, vector: Pair
    ) -> tuple[Array, float] | None:
        if data.x.size < finer.LEAST_ELEMENTS:
            return None
        share, (scale, shift) = finer.rounding(moments), moments.frame
        lightest = 1.0 if data.weights is None else float(data.weights.min())
        if not share <= rounding or lightest < finer.LIGHTEST or data.low is not None:
            return None
        numbers = finer.numbers(moments, vector, lightest)
        parts = _product_parts(finer.finer_product_parts, data, Frame(scale, 0 * shift), numbers)
        product = parts[0].sum(axis=0) + parts[1].sum(axis=0)
        product[1:] -= shift * product[0]
        return product, share

    def solve_at_once(self, data: Data, l2: float, goal: float) -> Solution | None:
        rows, features = data.x.shape
        few = (
            features < rows and features <= small.MOST_FEATURES and not isinstance(data.x, Columns)
        )
        if not (few and rows * (features + 1) <= small.MOST_ELEMENTS and data.y.shape[1] == 1):
            return None
        height, parts = _gram_height(rows, features + 2, _DOUBLE), rows // _PART_ROWS + 1
        arguments = float(l2), goal, height, parts, sample_step(rows), fetching.NOTHING
        compiled, held = _entry(small.small_fit, data, arguments)
        reached, rank, weight, found, covariance = compiled(held, *arguments)
        if not reached:
            return None
        frame = Frame(found[3, :-1], found[4, :-1])
        moments = Moments(rows, weight, frame, found[5, :-1], found[6, :-1], covariance)
        return Solution(found[0, :-1], rank, moments, FramedModel(frame, found[1], found[2]), None)

    def margins(self, data: Data, frame: Frame) -> Array:
        columns, parts = len(frame.scale) + 1, _parts(data)
        sums = np.zeros((parts, 2 + data.y.shape[1], columns))
        height = _tile_height(len(data.x), columns, 64)
        _run_pass(passes.margin_parts, data, (*frame, height, sums), parts)
        return merge_as_tree(np.add, sums)

    def design(self, data: Data, layout: Layout) -> Native:
        if layout.walk == "whole" and self.ops.gradient is ops.gradient:
            kernel = in_place.kernel_for(data, layout)
            if kernel is not None:
                return layouts.in_place(data, layout, kernel)
        return layouts.copied(data, layout, partial(_copy, data))

    def vector(self, values: Array, dtype: str) -> Native:
        copy = layouts.with_room(values.size, dtype).reshape(values.shape)
        copy[...] = values
        return copy

    def heaviest_row(self, design: Native) -> float:
        x = design.x[:, : design.sums.shape[1] - layouts.SPACING]
        return float(np.einsum("rc,rc->r", x, x).max())

    def advance(
        self, program: Program, design: Native, constants: Constants, state: State
    ) -> State:
        forks.allow()  # the loop calls no library
        return loop.advance(self.ops, program, design, constants, state)

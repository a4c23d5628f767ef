"""The fused product `Z' W (Z vector)` that refinement takes, plain or in double-double."""

from types import FunctionType
from typing import Any

import torch
import triton
import triton.language as tl

from linbench.backends.data import Data, Frame, Pair
from linbench.backends.numerics import double_double
from linbench.backends.torch_backend.triton_rows import (
    arguments,
    column_axis,
    framed,
    number,
    parts_at,
    window,
)

# A program holds whole rows, of at most this many columns.
WIDEST = 2048
TILE, WARPS, STAGES, PROGRAMS_PER_PROCESSOR = 2048, 8, 3, 4
MOST_STEPS = 128
# The host adds the exact kernel's parts, so there are few. Their sums need no levels.
_EXACT_TILE, _FEWEST_EXACT_STEPS = 1024, 4


def _jitted(*names: str) -> list[Any]:
    """`double_double`'s own functions, which then call each other's compiled forms."""
    scope = {"tl": tl, "__name__": __name__, "_SPLITTER": tl.constexpr(double_double._SPLITTER)}
    scope |= dict.fromkeys(["Any", "Pair"], tl.tensor)
    for name in names:
        scope[name] = triton.jit(FunctionType(getattr(double_double, name).__code__, scope))
    return [scope[name] for name in names]


two_sum, add, multiply, *_ = _jitted("two_sum", "add", "multiply", "two_product", "_halves")


@triton.jit
def _leading_sum(terms, AXIS: tl.constexpr):  # type: ignore[no-untyped-def]
    """The sum of the terms' leading bits, exact in any order, and what is left of each term
    (Rump, Ogita and Oishi, 2008)."""
    anchor = 4 * tl.sum(tl.abs(terms), AXIS, keep_dims=True)
    leading = (anchor + terms) - anchor
    return tl.sum(leading, AXIS, keep_dims=True), terms - leading


@triton.jit
def _exact_sum(pair, AXIS: tl.constexpr):  # type: ignore[no-untyped-def]
    first, rest = _leading_sum(pair[0], AXIS)
    second, rest = _leading_sum(rest, AXIS)
    high, low = two_sum(first, second)
    return two_sum(high, low + tl.sum(rest + pair[1], AXIS, keep_dims=True))


@triton.jit(do_not_specialize=["features", "width", "steps"])
def _product_kernel(  # type: ignore[no-untyped-def]
    x, y, low, weights, numbers, rows, features, width, parts, steps,
    COLUMNS: tl.constexpr, ROWS: tl.constexpr, AXIS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    share, column = tl.program_id(0).to(tl.int64), tl.expand_dims(tl.arange(0, COLUMNS), 1 - AXIS)
    row = tl.expand_dims(tl.arange(0, ROWS), AXIS)
    view = window(x, y, low, numbers, features, width, row, column)
    model = number(numbers, 2, column, width)
    products = tl.zeros((row + column).shape, tl.float64)
    for step in tl.range(steps, num_stages=STAGES):
        z = framed(view, (share * steps + step) * ROWS, rows, low, weights)
        products += z * tl.sum(z * model, AXIS, keep_dims=True)
    total = tl.sum(products, 1 - AXIS, keep_dims=True)
    tl.store(parts + share * width + column, total, column < width)


@triton.jit(do_not_specialize=["features", "width", "steps"])
def _exact_product_kernel(  # type: ignore[no-untyped-def]
    x, y, low, weights, numbers, rows, features, width, parts, steps,
    COLUMNS: tl.constexpr, ROWS: tl.constexpr, AXIS: tl.constexpr,
):  # fmt: skip
    share, column = tl.program_id(0).to(tl.int64), tl.expand_dims(tl.arange(0, COLUMNS), 1 - AXIS)
    row = tl.expand_dims(tl.arange(0, ROWS), AXIS)
    view = window(x, y, low, numbers, features, width, row, column)
    model = number(numbers, 2, column, width), number(numbers, 3, column, width)
    total = tl.zeros((row + column).shape, tl.float64)
    error = tl.zeros_like(total)
    for step in range(steps):
        first = (share * steps + step) * ROWS
        scaled, rest, shift, weight = parts_at(view, first, rows, low, weights)
        z = two_sum(scaled, -shift)
        if low is not None:
            z = two_sum(z[0], z[1] + rest)
        residual = _exact_sum(multiply(z, model), AXIS)
        if weights is not None:
            residual = multiply(residual, (weight, tl.zeros_like(weight)))
        total, error = add((total, error), multiply(z, residual))
        total, error = two_sum(total, error)
    sums = _exact_sum((total, error), 1 - AXIS)
    tl.store(parts + 2 * share * width + column, sums[0], column < width)
    tl.store(parts + (2 * share + 1) * width + column, sums[1], column < width)


def _tile(data: Data, width: int, elements: int) -> dict[str, int]:
    columns = triton.next_power_of_2(width)
    return {"COLUMNS": columns, "ROWS": max(elements // columns, 1), "AXIS": column_axis(data)}


def plain(data: Data, frame: Frame, vector: Pair, processors: int) -> torch.Tensor:
    width = len(vector[0])
    tile = _tile(data, width, TILE)
    tiles = triton.cdiv(len(data.x), tile["ROWS"])
    steps = min(triton.cdiv(tiles, processors * PROGRAMS_PER_PROCESSOR), MOST_STEPS)
    parts = data.x.new_empty((triton.cdiv(tiles, steps), width), dtype=torch.float64)
    _product_kernel[(len(parts),)](
        *arguments(data, frame, vector[0]), parts, steps, **tile,
        STAGES=STAGES if data.low is None else 2, num_warps=WARPS, enable_fp_fusion=True,
    )  # fmt: skip
    return parts.sum(0)


def exact_parts(data: Data, frame: Frame, vector: Pair, processors: int) -> torch.Tensor:
    """Pairs, which add up to the product."""
    width = len(vector[0])
    tile = _tile(data, width, _EXACT_TILE)
    tiles = triton.cdiv(len(data.x), tile["ROWS"])
    steps = max(triton.cdiv(tiles, 2 * processors), min(_FEWEST_EXACT_STEPS, tiles))
    parts = data.x.new_empty((triton.cdiv(tiles, steps), 2, width), dtype=torch.float64)
    # A fused multiply-add would spoil the exact errors.
    _exact_product_kernel[(len(parts),)](
        *arguments(data, frame, *vector), parts, steps, **tile, num_warps=8, enable_fp_fusion=False
    )
    return parts

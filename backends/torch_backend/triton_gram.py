"""The fused Gram matrix and its product: the caller's rows are framed in registers, not copied."""

from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

from linbench.backends.data import Array, Data, Frame

WIDEST_TILE = 64
_NARROWEST_TILE = 16  # of `tl.dot`
# Sums go in three levels, each of few terms: rows in a run, runs in a program, and programs.
RUN_ROWS = 256
MOST_RUNS_PER_PROGRAM = 128
# For each width of tile, the rows in one product and the warps that share it.
_STEPS = {16: (16, 1), 32: (32, 4), 64: (16, 8)}
_WARPS_PER_PROCESSOR = 32
# The product holds whole rows, this many elements at a time.
WIDEST_PRODUCT = 2048
_PRODUCT_WARPS = 8


@triton.jit
def _load(source, row, column, present):  # type: ignore[no-untyped-def]
    values, row_stride, column_stride = source
    place = row * row_stride + column.to(tl.int64) * column_stride
    return tl.load(values + place, mask=present, other=0.0).to(tl.float64)


@triton.jit
def _framed(  # type: ignore[no-untyped-def]
    x, y, low, weights, frame, row, column, rows, features, targets, padded
):
    """A tile of `sqrt(W) Z`, rows by columns, with the ones after the targets."""
    row, column = row[:, None], column[None, :]
    scale, shift = tl.load(frame + column), tl.load(frame + padded + column)
    is_feature = (row < rows) & (column < features)
    is_target = (row < rows) & (column >= features) & (column < features + targets)
    z = _load(x, row, column, is_feature) + _load(y, row, column - features, is_target)
    z = z * scale - shift
    if low is not None:
        z += _load(low, row, column, is_feature) * scale
    if weights is not None:
        z *= tl.sqrt(tl.load(weights + row, mask=row < rows, other=0.0))
    return tl.where(row < rows, z, 0.0)


@triton.jit(do_not_specialize=["runs", "tiles", "targets"])
def _gram_kernel(  # type: ignore[no-untyped-def]
    x, y, low, weights, frame, parts, rows, features, targets, runs, tiles,
    COLUMNS: tl.constexpr, ROWS: tl.constexpr, RUN: tl.constexpr, ONE_TILE: tl.constexpr,
    PRODUCTS: tl.constexpr,
):  # fmt: skip
    """One tile on or above the diagonal, over one share of the rows.

    Programs on the same rows are neighbours in the grid, so the cache serves all but the first.
    """
    share = (tl.program_id(0) // (tiles * tiles)).to(tl.int64)
    down, across = tl.program_id(0) // tiles % tiles, tl.program_id(0) % tiles
    if down <= across:
        first = down * COLUMNS + tl.arange(0, COLUMNS)
        second = across * COLUMNS + tl.arange(0, COLUMNS)
        padded = tiles * COLUMNS
        total = tl.zeros((COLUMNS, COLUMNS), tl.float64)
        for run in range(runs):
            subtotal = tl.zeros((COLUMNS, COLUMNS), PRODUCTS)
            for step in range(0, RUN, ROWS):
                row = (share * runs + run) * RUN + step + tl.arange(0, ROWS)
                left = _framed(
                    x, y, low, weights, frame, row, first, rows, features, targets, padded
                ).to(PRODUCTS)
                right = left
                if not ONE_TILE:
                    right = _framed(
                        x, y, low, weights, frame, row, second, rows, features, targets, padded
                    ).to(PRODUCTS)
                subtotal = tl.dot(
                    tl.trans(left), right, subtotal, input_precision="ieee", out_dtype=PRODUCTS
                )
            total += subtotal.to(tl.float64)
        tl.store(parts + (share * padded + first[:, None]) * padded + second[None, :], total)


@triton.jit(do_not_specialize=["steps", "targets"])
def _product_kernel(  # type: ignore[no-untyped-def]
    x, y, low, weights, frame, vector, parts, rows, features, targets, steps,
    COLUMNS: tl.constexpr, ROWS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    share, column = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    model = tl.load(vector + column)[None, :]
    products = tl.zeros((ROWS, COLUMNS), tl.float64)
    for step in tl.range(steps, num_stages=STAGES):
        row = (share * steps + step) * ROWS + tl.arange(0, ROWS)
        z = _framed(x, y, low, weights, frame, row, column, rows, features, targets, COLUMNS)
        products += z * tl.sum(z * model, 1)[:, None]
    tl.store(parts + share * COLUMNS + column, tl.sum(products, 0))


def _sources(data: Data, frame: Frame, padded: int) -> tuple[Any, ...]:
    """What `_framed` reads."""
    x, y, low = (None if a is None else (a, *a.stride()) for a in (data.x, data.y, data.low))
    weights = None if data.weights is None else data.weights.contiguous()
    # Past the targets the kernel loads zeros, and a shift of -1 makes those the ones.
    numbers, stored = np.zeros((2, padded)), len(frame.scale)
    numbers[:, :stored], numbers[1, stored] = frame, -1.0
    return x, y, low, weights, torch.from_numpy(numbers).to(data.x.device)


def _stages(data: Data) -> int:
    """With the low parts, a third stage would outgrow smaller GPUs' shared memory."""
    return 3 if data.low is None else 2


def gram(data: Data, frame: Frame, single: bool, processors: int) -> torch.Tensor:
    """`Z' W Z` in float64. NaN or infinity in a column reaches its diagonal element."""
    (rows, features), targets = data.x.shape, data.y.shape[1]
    width = features + targets + 1
    columns = min(max(triton.next_power_of_2(width), _NARROWEST_TILE), WIDEST_TILE)
    tiles, (tile_rows, warps) = triton.cdiv(width, columns), _STEPS[columns]
    wanted = triton.cdiv(processors * _WARPS_PER_PROCESSOR, warps * tiles * (tiles + 1) // 2)
    runs = min(triton.cdiv(rows, RUN_ROWS * wanted), MOST_RUNS_PER_PROGRAM)
    shares = triton.cdiv(rows, RUN_ROWS * runs)
    parts = data.x.new_zeros((shares, tiles * columns, tiles * columns), dtype=torch.float64)
    _gram_kernel[(shares * tiles * tiles,)](
        *_sources(data, frame, tiles * columns), parts, rows, features, targets, runs, tiles,
        COLUMNS=columns, ROWS=tile_rows, RUN=RUN_ROWS, ONE_TILE=tiles == 1,
        PRODUCTS=tl.float32 if single else tl.float64, num_warps=warps,
        num_stages=_stages(data), enable_fp_fusion=True,
    )  # fmt: skip
    upper = parts.sum(0)[:width, :width]
    return (upper.triu() + upper.triu(1).T).roll((1, 1), (0, 1))


def gram_product(data: Data, frame: Frame, vector: Array, processors: int) -> torch.Tensor:
    """`Z' W (Z vector)` in float64, for a `Z` of at most `WIDEST_PRODUCT` columns."""
    (rows, features), targets = data.x.shape, data.y.shape[1]
    columns = triton.next_power_of_2(len(vector))
    tile_rows = WIDEST_PRODUCT // columns
    wanted = processors * _WARPS_PER_PROCESSOR // _PRODUCT_WARPS
    steps = min(triton.cdiv(rows, tile_rows * wanted), MOST_RUNS_PER_PROGRAM)
    parts = data.x.new_empty((triton.cdiv(rows, tile_rows * steps), columns), dtype=torch.float64)
    model = np.pad(np.roll(vector, -1), (0, columns - len(vector)))
    _product_kernel[(len(parts),)](
        *_sources(data, frame, columns), torch.from_numpy(model).to(parts.device), parts,
        rows, features, targets, steps,
        COLUMNS=columns, ROWS=tile_rows, STAGES=_stages(data),
        num_warps=_PRODUCT_WARPS, enable_fp_fusion=True,
    )  # fmt: skip
    return parts.sum(0)[: len(vector)].roll(1)

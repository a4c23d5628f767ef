"""The fused Gram matrix."""

from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from linbench.backends.data import Array, Data, Frame
from linbench.backends.torch_backend.triton_rows import arguments, column_axis, framed, window

WIDEST_TILE = 64
_NARROWEST_TILE = 16  # of `tl.dot`
# Sums go in three levels, each of few terms: terms in a run, runs in a program, and programs.
RUN_TERMS = 256
MOST_RUNS_PER_PROGRAM = 128


class Shape(NamedTuple):
    terms: int  # in one product
    warps: int
    stages: int
    programs: int  # that a multiprocessor's registers hold


# For each width of tile.
SHAPES = {16: Shape(32, 2, 3, 6), 32: Shape(16, 4, 3, 4), 64: Shape(16, 8, 3, 1)}
_WAVES = 4  # so that the last, which may be part full, counts for little


@triton.jit(do_not_specialize=["features", "width", "runs", "tiles"])
def _gram_kernel(  # type: ignore[no-untyped-def]
    x, y, low, weights, numbers, rows, features, width, parts, runs, tiles,
    COLUMNS: tl.constexpr, PACKED: tl.constexpr, TERMS: tl.constexpr, RUN: tl.constexpr,
    ONE_TILE: tl.constexpr, AXIS: tl.constexpr, PRODUCTS: tl.constexpr,
):  # fmt: skip
    """One tile on or above the diagonal and its mirror image, over one share of the rows.

    Programs on the same rows are neighbours in the grid, so the cache serves all but the first.
    Narrow rows lie `PACKED` abreast, and their Gram matrices come out along the diagonal.
    """
    share = (tl.program_id(0) // (tiles * tiles)).to(tl.int64)
    down, across = tl.program_id(0) // tiles % tiles, tl.program_id(0) % tiles
    if down <= across:
        lane = tl.arange(0, COLUMNS)
        slot, row = tl.expand_dims(lane, 1 - AXIS), tl.expand_dims(tl.arange(0, TERMS), AXIS)
        if PACKED > 1:
            abreast = slot // (COLUMNS // PACKED)
            row = row * PACKED + abreast if AXIS else row + abreast * TERMS
            slot %= COLUMNS // PACKED
        one = window(x, y, low, numbers, features, width, row, down * COLUMNS + slot)
        other = window(x, y, low, numbers, features, width, row, across * COLUMNS + slot)
        total = tl.zeros((COLUMNS, COLUMNS), tl.float64)
        for run in range(runs):
            subtotal = tl.zeros((COLUMNS, COLUMNS), PRODUCTS)
            for step in range(0, RUN, TERMS):
                first = ((share * runs + run) * RUN + step) * PACKED
                left = framed(one, first, rows, low, weights).to(PRODUCTS)
                right = left
                if not ONE_TILE:
                    right = framed(other, first, rows, low, weights).to(PRODUCTS)
                subtotal = tl.dot(
                    tl.trans(left) if AXIS else left, right if AXIS else tl.trans(right),
                    subtotal, input_precision="ieee", out_dtype=PRODUCTS,
                )  # fmt: skip
            total += subtotal.to(tl.float64)
        side = COLUMNS if PACKED > 1 else width
        i, j = down * COLUMNS + lane[:, None], across * COLUMNS + lane[None, :]
        parts += share * side * side
        tl.store(parts + i.to(tl.int64) * side + j, total, (i <= j) & (j < side))
        tl.store(parts + j.to(tl.int64) * side + i, total, (i < j) & (j < side))


def gram(data: Data, frame: Frame, single: bool, processors: int) -> torch.Tensor:
    """For `unpacked`. NaN or infinity in a column reaches its diagonal element."""
    rows, width = len(data.x), len(frame.scale) + 1
    columns = min(max(triton.next_power_of_2(width), _NARROWEST_TILE), WIDEST_TILE)
    packed, tiles = max(columns // triton.next_power_of_2(width), 1), triton.cdiv(width, columns)
    shape, run_rows = SHAPES[columns], RUN_TERMS * packed
    wanted = triton.cdiv(_WAVES * processors * shape.programs, tiles * (tiles + 1) // 2)
    runs = min(triton.cdiv(rows, run_rows * wanted), MOST_RUNS_PER_PROGRAM)
    shares, side = triton.cdiv(rows, run_rows * runs), columns if packed > 1 else width
    parts = data.x.new_empty((shares, side, side), dtype=torch.float64)
    _gram_kernel[(shares * tiles * tiles,)](
        *arguments(data, frame), parts, runs, tiles,
        COLUMNS=columns, PACKED=packed, TERMS=shape.terms, RUN=RUN_TERMS, ONE_TILE=tiles == 1,
        AXIS=column_axis(data), PRODUCTS=tl.float32 if single else tl.float64,
        num_warps=shape.warps, num_stages=shape.stages if data.low is None else 2,
        enable_fp_fusion=True,
    )  # fmt: skip
    return parts.sum(0)


def unpacked(sums: Array, width: int) -> Array:
    """`Z' W Z`."""
    if len(sums) == width:
        return sums
    pitch = triton.next_power_of_2(width)
    blocks = sums.reshape(len(sums) // pitch, pitch, -1, pitch)
    return np.trace(blocks, axis1=0, axis2=2)[:width, :width]

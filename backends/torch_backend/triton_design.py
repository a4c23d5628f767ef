"""The standardised copy that the gradient reads, made in one pass."""

import numpy as np
import torch
import triton
import triton.language as tl

from linbench.backends.data import Data, Layout
from linbench.backends.torch_backend.triton_gradient import DeviceTiles, tile_shape
from linbench.backends.torch_backend.triton_rows import (
    arguments,
    column_axis,
    number,
    parts_at,
    window,
)

_BLOCK, _WIDEST_BLOCK = 1024, 32


@triton.jit(do_not_specialize=["features", "width", "skipped", "padded_rows"])
def _design_kernel(  # type: ignore[no-untyped-def]
    x, y, low, weights, numbers, rows, features, width, tiles, targets, skipped, padded_rows,
    COLUMNS: tl.constexpr, ROWS: tl.constexpr, AXIS: tl.constexpr, TILE_ROWS: tl.constexpr,
):  # fmt: skip
    """One block of `Z`, less the `skipped` column of ones."""
    stored = width - 1 - skipped
    chunks = tl.cdiv(stored + 1, COLUMNS)
    first = (tl.program_id(0) // chunks).to(tl.int64) * ROWS
    place = tl.program_id(0) % chunks * COLUMNS + tl.expand_dims(tl.arange(0, COLUMNS), 1 - AXIS)
    row, column = tl.expand_dims(tl.arange(0, ROWS), AXIS), place + skipped
    view = window(x, y, low, numbers, features, width, row, column)
    scaled, rest, shift, weight = parts_at(view, first, rows, low, weights)
    z = scaled - shift + rest - number(numbers, 2, column, width)
    z = tl.where(first + row < rows, z * tl.sqrt(weight) * number(numbers, 3, column, width), 0.0)
    at = first + row
    tiled = (at // TILE_ROWS * stored + place) * TILE_ROWS + at % TILE_ROWS
    places = tl.where(place == stored, targets + at, tiles + tiled)
    tl.store(places, z, (at < padded_rows) & (place <= stored))


def tiled(data: Data, layout: Layout) -> DeviceTiles:
    ones, (rows, features) = layout.implies_ones(data), data.x.shape
    skipped, dtype = int(ones or not layout.intercept), getattr(torch, layout.dtype)
    stored = features + 1 - skipped
    tile_rows = tile_shape(stored, dtype.itemsize)[1]
    x = data.x.new_empty((triton.cdiv(rows, tile_rows), stored, tile_rows), dtype=dtype)
    y = x.new_empty((len(x), tile_rows))
    columns = min(triton.next_power_of_2(stored + 1), _WIDEST_BLOCK)
    blocks = triton.cdiv(y.numel(), _BLOCK // columns) * triton.cdiv(stored + 1, columns)
    offset, gain = np.append(0.0, layout.offset), layout.root_weight * np.append(1.0, layout.gain)
    _design_kernel[(blocks,)](
        *arguments(data, layout.frame, offset, gain), x, y, skipped, y.numel(),
        COLUMNS=columns, ROWS=_BLOCK // columns, AXIS=column_axis(data), TILE_ROWS=tile_rows,
        enable_fp_fusion=False,
    )  # fmt: skip
    return DeviceTiles(x, y, rows, ones)

"""The fused gradient: each tile of rows is loaded once, for its residuals and their correlation.

A program walks over its share of the tiles and leaves one row of partial sums. A second kernel
adds those rows in float64 and in a fixed order, so the result never varies between calls.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

# Rows with more columns than this do not fit in a program's registers, and take two passes.
WIDEST_TILE = 1024
# How many terms one accumulator may take. It bounds float32's rounding, however tall the data.
MOST_TILES_PER_PROGRAM = 256
# At these sizes three programs fit on an H100's multiprocessor, each with three tiles on their way.
TILE_BYTES = 2**14
_COLUMN_BYTES = 2**12
_WARPS, _STAGES, _PROGRAMS_PER_PROCESSOR = 4, 4, 3
_SUMS_AT_ONCE, _PARTS_AT_ONCE = 8, 256


class DeviceTiles(NamedTuple):
    """A design in the order that the kernel reads it, padded with rows of zeros."""

    x: torch.Tensor  # tiles by columns by rows
    y: torch.Tensor  # tiles by rows
    rows: int
    ones: bool  # whether a column of ones, which is not stored, goes in front


def tile_shape(width: int, itemsize: int) -> tuple[int, int]:
    """The columns and rows that a program holds at a time."""
    columns = min(triton.next_power_of_2(width), WIDEST_TILE)
    return columns, min(TILE_BYTES // columns, _COLUMN_BYTES) // itemsize


@triton.jit
def _load_tile(  # type: ignore[no-untyped-def]
    x, tile, column, width, rows, ROWS: tl.constexpr, BY_ROWS: tl.constexpr
):
    """Columns by rows. Only `tile` needs 64 bits, which keeps the other offsets cheap."""
    row = tl.arange(0, ROWS)[None, :]
    present = column[:, None] < width
    if BY_ROWS:
        present &= row < tl.minimum(rows - tile * ROWS, ROWS).to(tl.int32)
        place = row * width + column[:, None]
    else:
        place = column[:, None] * ROWS + row
    return tl.load(x + tile * ROWS * width + place, mask=present, other=0.0)


@triton.jit
def _load_targets(  # type: ignore[no-untyped-def]
    y, tile, rows, ROWS: tl.constexpr, BY_ROWS: tl.constexpr
):
    row = tile * ROWS + tl.arange(0, ROWS)
    # A mask would keep the load from being vectorised, and whole tiles need none.
    return tl.load(y + row, mask=row < rows, other=0.0) if BY_ROWS else tl.load(y + row)


@triton.jit
def _first_row(batch, rows):  # type: ignore[no-untyped-def]
    return tl.load(batch).to(tl.int64) * rows


@triton.jit
def _misfits_kernel(  # type: ignore[no-untyped-def]
    x, y, batch, slopes, misfits, rows, width,
    COLUMNS: tl.constexpr, ROWS: tl.constexpr, BY_ROWS: tl.constexpr,
):  # fmt: skip
    """The first pass for rows too wide for one tile: `y - x @ slopes`."""
    if batch is not None:
        x += _first_row(batch, rows) * width
        y += _first_row(batch, rows)
    tile = tl.program_id(0).to(tl.int64)
    products = tl.zeros((COLUMNS, ROWS), x.dtype.element_ty)
    for start in range(0, width, COLUMNS):
        column = start + tl.arange(0, COLUMNS)
        slope = tl.load(slopes + column, mask=column < width, other=0.0)
        products += _load_tile(x, tile, column, width, rows, ROWS, BY_ROWS) * slope[:, None]
    misfit = _load_targets(y, tile, rows, ROWS, BY_ROWS) - tl.sum(products, 0)
    tl.store(misfits + tile * ROWS + tl.arange(0, ROWS), misfit)


@triton.jit
def _gradient_kernel(  # type: ignore[no-untyped-def]
    x, y, batch, wanted, theta, parts, rows, width, tiles,
    COLUMNS: tl.constexpr, ROWS: tl.constexpr, BY_ROWS: tl.constexpr, ONES: tl.constexpr,
    WHOLE_ROWS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Each program's sums for theta's elements, then its sum of squares.

    Without `WHOLE_ROWS`, `y` holds the misfits and the grid's second axis splits the columns.
    """
    if batch is not None:
        x += _first_row(batch, rows) * width
        if WHOLE_ROWS:
            y += _first_row(batch, rows)
    if wanted is not None:
        tiles = tl.where(tl.load(wanted) != 0, tiles, 0)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    slope = tl.load(theta + ONES + column, mask=column < width, other=0.0)
    intercept = tl.load(theta)
    # Summing across threads is left until the end.
    products = tl.zeros((COLUMNS, ROWS), x.dtype.element_ty)
    residuals = tl.zeros((ROWS,), x.dtype.element_ty)
    squares = tl.zeros((ROWS,), x.dtype.element_ty)
    for index in tl.range(tl.program_id(0), tiles, tl.num_programs(0), num_stages=STAGES):
        tile = tl.cast(index, tl.int64)
        values = _load_tile(x, tile, column, width, rows, ROWS, BY_ROWS)
        residual = -_load_targets(y, tile, rows, ROWS, BY_ROWS)
        if WHOLE_ROWS:
            residual += tl.sum(values * slope[:, None], 0)
        if ONES:
            present = tl.arange(0, ROWS) < tl.minimum(rows - tile * ROWS, ROWS).to(tl.int32)
            residual = tl.where(present, residual + intercept, 0.0)
            residuals += residual
        products += values * residual[None, :]
        squares += residual * residual
    parts += tl.program_id(0).to(tl.int64) * (ONES + width + 1)
    tl.store(parts + ONES + column, tl.sum(products, 1), mask=column < width)
    if tl.program_id(1) == 0:
        tl.store(parts + ONES + width, tl.sum(squares, 0))
        if ONES:
            tl.store(parts, tl.sum(residuals, 0))


@triton.jit(do_not_specialize=["programs", "size", "divisor"])
def _mean_kernel(  # type: ignore[no-untyped-def]
    parts, gradient, loss, programs, size, divisor, SUMS: tl.constexpr, PARTS: tl.constexpr
):
    slot = tl.program_id(0) * SUMS + tl.arange(0, SUMS)
    totals = tl.zeros((PARTS, SUMS), tl.float64)
    for start in range(0, programs, PARTS):
        program = (start + tl.arange(0, PARTS)[:, None]).to(tl.int64)
        present = (program < programs) & (slot[None, :] <= size)
        part = tl.load(parts + program * (size + 1) + slot[None, :], mask=present, other=0.0)
        totals += part.to(tl.float64)
    mean = tl.sum(totals, 0) / divisor
    tl.store(gradient + slot, mean, mask=slot < size)
    tl.store(loss + (slot - size), mean / 2, mask=slot == size)


def _programs(tiles: int, processors: int) -> int:
    """Whole waves of programs, so that no multiprocessor idles at the end."""
    wave = processors * _PROGRAMS_PER_PROCESSOR
    return min(tiles, wave * triton.cdiv(tiles, wave * MOST_TILES_PER_PROGRAM))


def mean_gradient(
    design: DeviceTiles, theta: torch.Tensor, divisor: int, processors: int,
    by_rows: bool = False, batch: torch.Tensor | None = None, wanted: torch.Tensor | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:  # fmt: skip
    """Half the squared error over `divisor`: its gradient, then its value in float64.

    With `by_rows`, `design.x` is plain rows by columns. `batch` then picks one run of
    `design.rows` rows; it is a tensor so that a CUDA graph can choose anew at each replay. So is
    `wanted`, a zero in which spares the pass and leaves the results meaningless.
    """
    x, y, rows, ones = design
    size = len(theta)
    width = size - ones
    columns, tile_rows = tile_shape(width, x.itemsize)
    if by_rows:
        # Unaligned rows take an address for each element, so half as many fit in registers.
        tile_rows = min(max(tile_rows // 2, 1), triton.next_power_of_2(rows))
    tiles, chunks = triton.cdiv(rows, tile_rows), triton.cdiv(width, columns)
    shape = {"COLUMNS": columns, "ROWS": tile_rows, "BY_ROWS": by_rows}
    shape |= {"num_warps": _WARPS, "enable_fp_fusion": True}
    if chunks > 1:
        misfits = x.new_empty(tiles * tile_rows)
        _misfits_kernel[(tiles,)](x, y, batch, theta[int(ones) :], misfits, rows, width, **shape)
        y = misfits
    programs = _programs(tiles, triton.cdiv(processors, chunks))
    parts = x.new_empty((programs, size + 1))
    _gradient_kernel[programs, chunks](
        x, y, batch, wanted, theta, parts, rows, width, tiles,
        ONES=int(ones), WHOLE_ROWS=chunks == 1, STAGES=_STAGES, **shape,
    )  # fmt: skip
    gradient, loss = torch.empty_like(theta), theta.new_empty((), dtype=torch.float64)
    _mean_kernel[(triton.cdiv(size + 1, _SUMS_AT_ONCE),)](
        parts, gradient, loss, programs, size, divisor,
        SUMS=_SUMS_AT_ONCE, PARTS=_PARTS_AT_ONCE, enable_fp_fusion=True,
    )  # fmt: skip
    return gradient, loss

"""How kernels read the caller's rows: in place, in any stride order, and framed in registers."""

from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

from linbench.backends.data import Array, Data, Frame


def is_readable(data: Data) -> bool:
    """Other types are converted by PyTorch, a block at a time."""
    return {data.x.dtype, data.y.dtype} <= {torch.float32, torch.float64}


def column_axis(data: Data) -> int:
    """The axis that a tile's columns should lie along: its last axis follows the memory."""
    return int(data.x.stride(0) >= data.x.stride(1) or data.x.shape[1] == 1)


def arguments(data: Data, frame: Frame, *vectors: Array) -> tuple[Any, ...]:
    """The first arguments of a kernel. Its `numbers` hold, for each column of `Z`, the scale, the
    shift and then `vectors`: one transfer in all."""
    x, y, low = (None if a is None else (a, *a.stride()) for a in (data.x, data.y, data.low))
    weights = None if data.weights is None else data.weights.contiguous()
    # For the ones the kernel loads zeros, and shifts them by -1.
    numbers = np.array([np.append(0.0, frame.scale), np.append(-1.0, frame.shift), *vectors])
    on_device = torch.from_numpy(numbers).to(data.x.device)
    return x, y, low, weights, on_device, *data.x.shape, numbers.shape[1]


@triton.jit
def number(numbers, index, column, width):  # type: ignore[no-untyped-def]
    return tl.load(numbers + index * width + column, column < width, 0.0)


@triton.jit
def _cursor(array, row, column, wanted):  # type: ignore[no-untyped-def]
    values, row_stride, column_stride = array
    stride = tl.full(column.shape, row_stride, tl.int64)
    return values + column.to(tl.int64) * column_stride + row * stride, stride, wanted


@triton.jit
def _read(cursor, first, present):  # type: ignore[no-untyped-def]
    places, stride, wanted = cursor
    # Flat, because Triton's releases differ on which axis the threads of a warp follow.
    flat: tl.constexpr = (places.numel,)
    mask = tl.reshape(tl.broadcast_to(present & wanted, places.shape), flat)
    values = tl.load(tl.reshape(places + first * stride, flat), mask, 0.0)
    return tl.reshape(values, places.shape).to(tl.float64)


@triton.jit
def window(x, y, low, numbers, features, width, row, column):  # type: ignore[no-untyped-def]
    """What stays the same as a tile of `row` by `column` moves down `Z`."""
    is_feature = (column > 0) & (column <= features)
    is_target = (column > features) & (column < width)
    main = _cursor(x, row, column - 1, is_feature)
    targets = _cursor(y, row, column - 1 - features, is_target)
    lows = main
    if low is not None:
        lows = _cursor(low, row, column - 1, is_feature)
    if x[0].dtype == y[0].dtype:  # then one load serves both
        places = tl.where(is_target, targets[0], main[0])
        main = places, tl.where(is_target, targets[1], main[1]), is_feature | is_target
    scale, shift = number(numbers, 0, column, width), number(numbers, 1, column, width)
    return row, main, targets, lows, scale, shift


@triton.jit
def parts_at(view, first, rows, low, weights):  # type: ignore[no-untyped-def]
    """From row `first` on: the scaled values, their low parts, the shifts and the weights. Rows
    past the end have a shift of zero, so they are zeros in `Z`."""
    row, main, targets, lows, scale, shift = view
    present = row < tl.minimum(rows - first, 2**30).to(tl.int32)
    values = _read(main, first, present)
    if main[0].dtype != targets[0].dtype:
        values += _read(targets, first, present)
    rest, weight = tl.zeros_like(scale), tl.full(row.shape, 1.0, tl.float64)
    if low is not None:
        rest = _read(lows, first, present) * scale
    if weights is not None:
        weight = tl.load(weights + first + row, present, 0.0)
    return values * scale, rest, tl.where(present, shift, 0.0), weight


@triton.jit
def framed(view, first, rows, low, weights):  # type: ignore[no-untyped-def]
    """A tile of `sqrt(W) Z`."""
    scaled, rest, shift, weight = parts_at(view, first, rows, low, weights)
    z = scaled - shift
    if low is not None:
        z += rest
    if weights is not None:
        z *= tl.sqrt(weight)
    return z

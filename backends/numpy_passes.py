"""numpy's passes for `direct`: one subtraction a block, then BLAS. The scales come last."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from linbench.backends import sharing, thread_limit
from linbench.backends.array_backend import least_gram_rows
from linbench.backends.data import Array, Data, Frame, Pair
from linbench.backends.numerics import double_double, split_products
from linbench.backends.numerics.tree_sums import merge_as_tree

_BLOCK_ELEMENTS, _PART_ELEMENTS, _MOST_PARTS = 2**17, 2**19, 32
# BLAS's rounding grows with the length of its sums.
_MOST_ROWS = 2**14
# With fewer features BLAS's threads get in each other's way. With more, so do the parts' matrices.
_SHARED_BY_BLAS, _TOO_WIDE = 400, 1200
# On short rows, more threads would wait for the interpreter's lock.
_MOST_THREADS = 8


def empty_block(x: Any, columns: int, rows: int) -> Array:
    """Columns by rows. Transposing pays only while rows are too short to vectorise over."""
    by_rows = x.shape[1] >= 32 and isinstance(x, np.ndarray) and x.strides[0] > x.strides[1]
    return np.empty((columns, rows), order="F" if by_rows else "C")


def _blocks(data: Data, shift: Array, height: int) -> Iterator[Array]:
    """`sqrt(W) Z` before its scaling, columns by rows. Each takes the place of the last."""
    rows, features = data.x.shape
    room = empty_block(data.x, 1 + len(shift), min(rows, height))
    for start in range(0, rows, height):
        x, y, weights, _ = data.take(slice(start, start + height)) if rows > height else data
        z = room if len(y) == room.shape[1] else empty_block(x, len(room), len(y))
        z[0] = 1.0
        np.subtract(np.asarray(x).T, shift[:features, None], z[1 : features + 1])
        np.subtract(y.T, shift[features:, None], z[features + 1 :])
        if weights is not None:
            z *= np.sqrt(weights)
        yield z


def _shared[T](
    total_of: Callable[[Data], T], merge: Callable[[T, T], T], data: Data, height: int
) -> T:
    """`total_of` all the rows. Each thread takes its own, `height` or more at a time."""
    rows, features = data.x.shape
    count = min(rows // height, data.x.size // _PART_ELEMENTS, _MOST_PARTS) // 2 * 2
    threads = thread_limit.of_blas() if count else 0
    if not count or features > _TOO_WIDE or (features >= _SHARED_BY_BLAS and count < threads):
        return total_of(data)
    count = max(count, data.x.size // 2**24 * (features < _SHARED_BY_BLAS))
    totals: list[Any] = [None] * count

    def task(first: int, last: int) -> None:
        for index in range(first, last):
            with np.errstate(all="ignore"):
                part = slice(rows * index // count, rows * (index + 1) // count)
                totals[index] = total_of(data.take(part))

    most = count if features >= _SHARED_BY_BLAS else min(count, _MOST_THREADS)
    with thread_limit.one_for_blas() if threads > 1 else nullcontext():
        sharing.share(task, count, min(threads, most, thread_limit.current.get()), count)
    return merge_as_tree(merge, totals)


def _total(term: Callable[[Array], Array], data: Data, frame: Frame, height: int) -> Array:
    """The sum of `term` over the blocks."""
    shift = frame.shift / frame.scale

    def total_of(part: Data) -> Array:
        return merge_as_tree(iadd, map(term, _blocks(part, shift, height)))

    return _shared(total_of, iadd, data, height)


def _height(features: int) -> int:
    return min(max(_BLOCK_ELEMENTS // (features + 2), 64), _MOST_ROWS)


def gram(data: Data, frame: Frame) -> Array:
    features, scale = data.x.shape[1], np.concatenate([[1.0], frame.scale])
    # Unlike `@`, `dot` lets other threads run even when its result is small.
    gram = _total(
        lambda z: z.dot(z.T), data, frame, max(_height(features), least_gram_rows(features))
    )
    gram *= scale
    gram *= scale[:, None]
    return gram


def gram_product(data: Data, frame: Frame, vector: Array) -> Array:
    scale = np.concatenate([[1.0], frame.scale])
    model = vector * scale
    return _total(lambda z: z.dot(model.dot(z)), data, frame, _height(data.x.shape[1])) * scale


def finer_product(data: Data, frame: Frame, lengths: Array, vector: Pair) -> Array:
    """By `split_products`."""
    features = data.x.shape[1]
    height = _height(2 * features)  # it keeps two blocks

    def term(x: Any, y: Array) -> Pair:
        block = empty_block(x, len(lengths), len(y)).T
        block[:, :features], block[:, features:] = x, y
        return split_products.product(block, frame, lengths, vector)

    def total_of(part: Data) -> Pair:
        runs = (slice(start, start + height) for start in range(0, len(part.y), height))
        return reduce(double_double.add, (term(part.x[run], part.y[run]) for run in runs))

    high, low = _shared(total_of, double_double.add, data, height)
    return high + low

"""Merging blocks' results as a balanced tree, so that rounding hardly grows with their number."""

from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np

from linbench.backends.data import Array


def merge_as_tree[T](merge: Callable[[T, T], T], items: Iterable[T]) -> T:
    """Holds only one item for each level of the tree at a time."""
    levels: list[tuple[int, T]] = []
    for item in items:
        depth = 0
        while levels and levels[-1][0] == depth:
            item, depth = merge(levels.pop()[1], item), depth + 1
        levels.append((depth, item))
    return reduce(merge, (item for _, item in reversed(levels)))


def stack_triangles(triangles: Iterable[Array]) -> Array:
    """The R factor of all rows from that of each block: a tall-skinny QR."""
    return merge_as_tree(lambda a, b: np.asarray(np.linalg.qr(np.vstack([a, b]), "r")), triangles)

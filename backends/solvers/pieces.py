"""Rows in several pieces, each passed over on its own. Only the small results are merged."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from operator import methodcaller

import numpy as np

from linbench.backends.data import Array, Frame, Layout, Native, Pair
from linbench.backends.numerics.double_double import add_up
from linbench.backends.numerics.tree_sums import merge_as_tree, stack_triangles
from linbench.backends.solvers.moments import Moments
from linbench.backends.solvers.source import Source


class Pieces(Source):
    """The pieces' merged moments are given, since those of one pass can serve many fits."""

    def __init__(self, moments: Moments, features: int) -> None:
        self._moments, self.rows = moments, moments.rows
        self.features, self.targets = features, len(moments.offset) - features

    @abstractmethod
    def reduce[T](self, function: Callable[[Source], T], merge: Callable[[T, T], T]) -> T:
        """`function` of each piece, merged."""

    def moments(self, single: bool = False, complete: bool | None = None) -> Moments:
        return self._moments

    def gram_of(self, picked: np.ndarray, frame: Frame, single: bool) -> Array:
        return self.reduce(methodcaller("gram_of", picked, frame, single), np.add)

    def triangle(self, frame: Frame) -> Array:
        return self.reduce(methodcaller("triangle", frame), lambda a, b: stack_triangles([a, b]))

    def gram_product(self, frame: Frame, vector: Pair, exact: bool) -> Pair:
        product = methodcaller("gram_product", frame, vector, exact)
        return self.reduce(product, lambda a, b: add_up([a, b]))


class LocalPieces(Pieces):
    """Pieces that one backend holds, for the solvers that need no copy of the rows."""

    def __init__(self, pieces: Sequence[Source], moments: Moments) -> None:
        super().__init__(moments, pieces[0].features)
        self.pieces, self.backend = pieces, pieces[0].backend

    def reduce[T](self, function: Callable[[Source], T], merge: Callable[[T, T], T]) -> T:
        return merge_as_tree(merge, map(function, self.pieces))

    def design(self, layout: Layout) -> Native:
        raise TypeError("joined pieces serve direct and cd-gram only")

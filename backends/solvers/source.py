"""Rows together with the backend that holds them: all that a solver sees of the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from linbench.backends.base import LARGE_MATRIX, Backend
from linbench.backends.data import Array, Data, Frame, Layout, Native, Pair
from linbench.backends.solvers.moments import Moments, measure

# With no more features than this, their covariance costs no more than reading them.
_CHEAP_FEATURES = 16
# Beyond this, refining a float32 factor costs more than it saved, or fails.
_MOST_SINGLE_INVERSE = 2e4
_NEIGHBOURS = 24


class Source(ABC):
    """The passes over the data, as `Backend` describes them."""

    backend: Backend
    rows: int
    features: int
    targets: int

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return self.backend.compiler_for(self.rows, self.features)(function)

    def prefers_single(self) -> bool:
        """Whether a float32 Gram matrix and refinement would be the faster way."""
        return False

    @abstractmethod
    def moments(self, single: bool = False, complete: bool | None = None) -> Moments:
        """`complete` says whether the features' covariance is needed; by default, unless wide."""

    @abstractmethod
    def gram_of(self, picked: np.ndarray, frame: Frame, single: bool) -> Array:
        """`Backend.gram` without the features whose positions are not `picked`."""

    @abstractmethod
    def triangle(self, frame: Frame) -> Array: ...

    @abstractmethod
    def gram_product(self, frame: Frame, vector: Pair, exact: bool) -> Pair: ...

    def product_within(
        self, rounding: float, moments: Moments, vector: Pair
    ) -> tuple[Array, float]:
        """`gram_product` by the cheapest pass that rounds at most this share of what float64
        does, and that pass's share."""
        return self.gram_product(moments.frame, vector, rounding < 1)[0], float(rounding >= 1)

    def on_host(self) -> Data | None:
        """The rows as numpy arrays, if they lie in one piece and have no low parts."""
        return None

    @abstractmethod
    def design(self, layout: Layout) -> Native: ...


class Rows(Source):
    """Data that one backend holds whole."""

    def __init__(self, backend: Backend, data: Data) -> None:
        self.backend = backend
        self.rows, self.features = data.x.shape
        self.targets = data.y.shape[1]
        self.data = backend.hold(data)
        self._moments: dict[tuple[bool, bool], Moments] = {}

    def prefers_single(self) -> bool:
        rows, features = self.rows, self.features
        if features < self.backend.single_gram_from * self.targets:
            return False
        if rows >= max(4096, 4 * features) * self.targets:
            return True
        if not LARGE_MATRIX * self.targets < features < rows:
            return False
        # The norm of the inverse for independent columns, by the inverse Wishart's variances.
        squareness = features * rows / (rows - features) ** 1.5
        return squareness * self._local_inverse_norm() < _MOST_SINGLE_INVERSE

    def _local_inverse_norm(self) -> float:
        """How much correlation adds to that norm, judged by a few neighbouring columns."""
        sample = self.backend.to_host(self.data.x[:: self.rows // 512])[:, -_NEIGHBOURS:]
        correlation = np.corrcoef(sample[:, sample.std(axis=0) > 0], rowvar=False)
        if correlation.ndim < 2 or not np.isfinite(correlation).all():
            return np.inf
        return 1 / np.linalg.eigvalsh(correlation).min(initial=1.0).clip(1e-9)

    def moments(self, single: bool = False, complete: bool | None = None) -> Moments:
        if complete is None or (not complete and self.features <= _CHEAP_FEATURES):
            complete = self.features <= self.rows
        key = single, not (complete or (single, False) in self._moments)
        if key not in self._moments:
            self._moments[key] = measure(self.backend, self.data, *key)
        return self._moments[key]

    def gram_of(self, picked: np.ndarray, frame: Frame, single: bool) -> Array:
        kept = np.append(picked, np.arange(self.features, len(frame.scale)))
        if 2 * len(picked) > self.features:  # copying them would cost more than it saves
            with_ones = np.append(0, kept + 1)
            return self.backend.gram(self.data, frame, single)[np.ix_(with_ones, with_ones)]
        data = self.backend.of_features(self.data, picked)
        return self.backend.gram(data, Frame(frame.scale[kept], frame.shift[kept]), single)

    def triangle(self, frame: Frame) -> Array:
        return self.backend.triangle(self.data, frame)

    def gram_product(self, frame: Frame, vector: Pair, exact: bool) -> Pair:
        return self.backend.gram_product(self.data, frame, vector, exact)

    def product_within(
        self, rounding: float, moments: Moments, vector: Pair
    ) -> tuple[Array, float]:
        finer = rounding < 1 and self.backend.finer_product(self.data, rounding, moments, vector)
        return finer or super().product_within(rounding, moments, vector)

    def on_host(self) -> Data | None:
        return self.backend.on_host(self.data) if self.data.low is None else None

    def design(self, layout: Layout) -> Native:
        return self.backend.design(self.data, layout)

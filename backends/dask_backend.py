"""Dask: the driver runs here on numpy, and each pass over the data runs in the workers."""

from typing import Any, NamedTuple

import distributed
import numpy as np

from linbench.backends.data import Array, Layout, Native
from linbench.backends.numpy_backend import NumpyBackend
from linbench.backends.source import Source


class RemoteDesign(NamedTuple):
    """Stands for the standardised copy, which there may be no room for."""

    source: Source
    layout: Layout


class DaskBackend(NumpyBackend):
    name = "dask"
    # `sgd` and `cd` would need a round trip to the workers for each batch or coordinate.
    solvers = ("gd", "momentum", "adam", "cd-gram", "direct")
    dtypes = ("float64",)

    @classmethod
    def version(cls) -> str:
        return str(distributed.__version__)

    def gradient(self, design: Native, theta: Array, out: Array) -> tuple[Array, Any]:
        source, layout = design
        first = int(layout.intercept)
        slopes = np.append(theta[first:], -1.0) * layout.gain
        model = np.append(first * theta[0] - slopes @ layout.offset, slopes)
        product = source.gram_product(layout.frame, (model, np.zeros_like(model)), False)[0]
        product = product / source.moments().weight
        gradient = np.append(product[0], (product[1:] - layout.offset * product[0]) * layout.gain)
        return gradient[1 - first : -1], float(model @ product) / 2

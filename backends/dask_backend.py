"""Dask: the driver runs here on numpy, and each pass over the data runs in the workers."""

from typing import Any, NamedTuple

import distributed
import numpy as np

from linbench.backends.data import Array, Layout, Native
from linbench.backends.numpy_backend import NumpyBackend
from linbench.backends.solvers.catalog import SOLVERS
from linbench.backends.solvers.source import Source
from linbench.backends.traits import DASK


class RemoteDesign(NamedTuple):
    """Stands for the standardised copy, which there may be no room for."""

    source: Source
    layout: Layout


class DaskBackend(NumpyBackend):
    name = "dask"
    traits = DASK
    # Each batch or column would need a round trip to the workers.
    solvers = tuple(name for name, one in SOLVERS.items() if one.walk not in ("batches", "columns"))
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

"""The host side of `numba-loops`: lays out the data, and calls the compiled loops."""

import numba
import numpy as np

from linbench.backends.data import Array, Data, Layout, Native
from linbench.backends.numba_backend import loop
from linbench.backends.numba_loops import kernels, ops, threading_layer
from linbench.backends.numba_loops.ops import Rows
from linbench.backends.numpy_backend import NumpyBackend
from linbench.backends.solvers.iterative.state import Constants, Program, State
from linbench.backends.traits import NUMBA_LOOPS

# Keeps one thread's sums out of the next one's cache lines.
_SPACING = 16


class NumbaLoopsBackend(NumpyBackend):
    """Matrix products, and so all of `direct`, stay with numpy: plain loops do not beat BLAS."""

    name = "numba-loops"
    traits = NUMBA_LOOPS

    @classmethod
    def version(cls) -> str:
        return str(numba.__version__)

    def design(self, data: Data, layout: Layout) -> Native:
        if layout.walk == "columns":
            return super().design(data, layout)
        x, y = self._standardised(data, layout)
        return Rows(x, y, len(y), layout.batch_size, np.empty((1, x.shape[1] + _SPACING)))

    def _standardised(self, data: Data, layout: Layout) -> tuple[Array, Array]:
        rows, features = data.x.shape
        if data.weights is not None or data.low is not None:
            return self.join(self.standardised_blocks(data, layout), rows, by_rows=True)
        if layout.order is not None:
            data = data.take(layout.order)
        x = np.empty((rows, layout.intercept + features), layout.dtype)
        y = np.empty(rows, layout.dtype)
        numbers = np.array([*layout.frame, layout.offset, layout.gain])
        count = threading_layer.count(x.size)
        with threading_layer.using(count):
            if count == 1:
                kernels.standardise(data.x, data.y[:, 0], numbers, x, y)
            else:
                kernels.standardise_chunks(data.x, data.y[:, 0], numbers, x, y, count)
        return x, y

    def heaviest_row(self, design: Native) -> float:
        return float(np.einsum("rc,rc->r", design.x, design.x).max())

    def advance(
        self, program: Program, design: Native, constants: Constants, state: State
    ) -> State:
        count = threading_layer.count(design.x.size) if isinstance(design, Rows) else 1
        if count > 1:
            design = design._replace(sums=np.zeros((count, design.sums.shape[1])))
        with threading_layer.using(count):
            return loop.advance(ops, program, design, constants, state)

"""Vectorised numpy."""

from typing import Any

import numpy as np

from linbench.backends.array_backend import ArrayBackend
from linbench.backends.data import Data, Native


class NumpyBackend(ArrayBackend):
    name = "numpy"
    xp = np

    @classmethod
    def version(cls) -> str:
        return np.__version__

    def to_device(self, array: Any) -> Native:
        return np.asarray(array)

    def stacked(self, block: Data) -> Native:
        rows, features = block.x.shape
        # Transposing pays only while rows are too short to vectorise over.
        order = "F" if features >= 32 and not block.x.flags.f_contiguous else "C"
        z = np.empty((1 + features + block.y.shape[1], rows), order=order)  # type: ignore[call-overload]
        z[0], z[1 : features + 1], z[features + 1 :] = 1.0, block.x.T, block.y.T
        return z

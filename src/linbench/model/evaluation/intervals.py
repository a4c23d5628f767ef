"""How far a new observation may lie from a least-squares model's prediction."""

from typing import Any, NamedTuple

import numpy as np

from linbench.backends import forks
from linbench.backends.data import Array
from linbench.errors import InputError
from linbench.model import inputs
from linbench.model.options import real_number
from linbench.model.polynomial import Polynomial

_BLOCK_ELEMENTS = 2**18


def t_quantile(degrees_of_freedom: int, level: float) -> float:
    """The standard errors on each side of an interval."""
    with forks.importing:  # only now, as a prediction alone does not need SciPy
        from scipy.special import stdtrit

    level = real_number("level", level, zero=False, below=1)
    return -float(stdtrit(degrees_of_freedom, (1 - level) / 2))


class PredictionError(NamedTuple):
    degrees_of_freedom: int
    residual: float  # the standard error of an observation whose weight is one
    # The norm of this model's outputs is a prediction's standard error, over `residual`.
    leverage: Polynomial
    weighted: bool

    def reach(self, X: Any, level: float, sample_weight: Any = None) -> Array:
        """Half the width of each row's prediction interval."""
        x, quantile = inputs.matrix("X", X), t_quantile(self.degrees_of_freedom, level)
        if self.weighted and sample_weight is None:
            raise InputError(
                "the fit was weighted, so an interval needs each new row's weight: "
                "give sample_weight, or --weights COLUMN"
            )
        weights = inputs.weights(1.0 if sample_weight is None else sample_weight, len(x))
        step = _BLOCK_ELEMENTS // len(self.leverage.coef) + 1
        with np.errstate(all="ignore"):
            variances = 1 / weights
            for start in range(0, len(x), step):
                outputs = self.leverage.predict(x[start : start + step])
                variances[start : start + step] += np.einsum("rc,rc->r", outputs, outputs)
            return quantile * self.residual * np.sqrt(variances)

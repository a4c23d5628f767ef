"""Polynomial features, with what rounding takes from each power kept beside it."""

from typing import Any

import numpy as np

from linbench.backends.data import Data, Native, power_of_two_scale
from linbench.backends.errors import InputError
from linbench.backends.extended import multiply, two_sum
from linbench.backends.solvers.moments import refuse_non_finite

# Beyond this, a power's low half leaves float64's range.
_WIDEST_EXPONENT = 1000
_BLOCK_ELEMENTS = 2**14


def _powers(x: Native, scale: Native, degree: int) -> list[tuple[Native, Native]]:
    """Each power as a pair. Products are formed near one, where none can overflow."""
    base = power = x * scale, x * 0
    unit = 1 / scale
    pairs = [(x, base[1])]
    for _ in range(degree - 1):
        power, unit = two_sum(*multiply(power, base)), unit / scale
        pairs.append((power[0] * unit, power[1] * unit))
    return pairs


def _scale(magnitudes: Any, degree: int) -> Any:
    exponents = np.frexp(magnitudes)[1]
    if (exponents * degree > _WIDEST_EXPONENT).any() or (
        (exponents - 1) * degree < -_WIDEST_EXPONENT
    ).any():
        column = np.abs(exponents).argmax()
        raise InputError(
            f"column {column} to the power {degree} is beyond float64's range; "
            "rescale it or lower the degree"
        )
    return power_of_two_scale(magnitudes)


def expand(data: Data, degree: int) -> Data:
    """`data` with the features x1..xp, x1^2..xp^2 and so on, up to `degree`."""
    if degree == 1:
        return data
    rows, features = data.x.shape
    magnitudes = np.maximum(data.x.max(axis=0), -data.x.min(axis=0)).astype(np.float64)
    if not np.isfinite(magnitudes).all():
        refuse_non_finite(data.x, data.y)
    scale = _scale(magnitudes, degree)[:, None]
    high, low = np.empty((2, degree, features, rows))
    step = max(_BLOCK_ELEMENTS // features, 16)
    for start in range(0, rows, step):
        block = slice(start, start + step)
        x = np.array(data.x[block].T, dtype=np.float64, order="C")
        for index, pair in enumerate(_powers(x, scale, degree)):
            high[index, :, block], low[index, :, block] = pair
    return data._replace(x=high.reshape(-1, rows).T, low=low.reshape(-1, rows).T)


def expand_on_device(backend: Any, data: Data, degree: int) -> Data:
    """`expand` for data that lives on an `ArrayBackend`'s device."""
    data = backend.hold(data)
    magnitudes = backend.magnitudes(data)
    if not np.isfinite(magnitudes).all():
        refuse_non_finite(backend.to_host(data.x), backend.to_host(data.y))
    scale = backend.to_device(_scale(magnitudes[: data.x.shape[1]], degree))
    pairs = _powers(backend.cast(data.x, "float64"), scale, degree)
    high, low = (backend.xp.concatenate(halves, 1) for halves in zip(*pairs, strict=True))
    return data._replace(x=high, low=low)

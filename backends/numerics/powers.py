"""Polynomial features, with what rounding takes from each power kept beside it."""

from typing import Any, NamedTuple

import numpy as np

from linbench.backends.data import Array, Data, Native, Pair, power_of_two_scale
from linbench.backends.numerics.double_double import add_up, multiply, two_sum
from linbench.backends.solvers.moments import refuse_non_finite
from linbench.errors import InputError

# Beyond this, a power's low half leaves float64's range.
WIDEST_EXPONENT = 990
_BLOCK_ELEMENTS = 2**14


class Powers(NamedTuple):
    """Each feature's columns: the powers of `(x - centre) / scale`, or sums of them."""

    degree: int
    centre: Array | None = None
    scale: Array | None = None  # powers of two
    # Column k is the sum over j of `mix[k, j]` times power j, from 0; each holds all features'.
    mix: Pair | None = None


def out_of_range(column: int, degree: int) -> InputError:
    return InputError(
        f"column {column} to the power {degree} is beyond float64's range; "
        "rescale it or lower the degree"
    )


def _centred(x: Native, centre: Native | None, scale: Native) -> Pair:
    return (x, x * 0) if centre is None else two_sum(x / scale, -centre / scale)


def _powers(base: Pair, near_one: Native, degree: int) -> list[Pair]:
    """Each power as a pair. Products are formed near one, where none can overflow."""
    pairs = [base]
    base = power = base[0] * near_one, base[1] * near_one
    unit = 1 / near_one
    for _ in range(degree - 1):
        power, unit = two_sum(*multiply(power, base)), unit / near_one
        pairs.append((power[0] * unit, power[1] * unit))
    return pairs


def _mixed(pairs: list[Pair], mix: Pair, used: np.ndarray) -> list[Pair]:
    zero = pairs[0][1] * 0
    pairs, (high, low) = [(zero + 1, zero), *pairs], mix
    return [
        add_up(multiply(pairs[j], (high[k, j], low[k, j])) for j in np.flatnonzero(row).tolist())
        if row.any()
        else (zero, zero)
        for k, row in enumerate(used)
    ]


def _near_one(magnitudes: Any, degree: int) -> Any:
    exponents = np.frexp(magnitudes)[1]
    beyond = np.maximum(exponents, 1 - exponents) * degree > WIDEST_EXPONENT
    if beyond.any():
        raise out_of_range(int(beyond.argmax()), degree)
    return power_of_two_scale(magnitudes)


def expand(data: Data, powers: Powers) -> Data:
    """`data` with the features x1..xp, x1^2..xp^2 and so on, up to the degree."""
    degree, mix = powers.degree, powers.mix
    if degree == 1:
        return data
    rows, features = data.x.shape
    ends = np.array([data.x.min(axis=0), data.x.max(axis=0)], dtype=np.float64)
    if not np.isfinite(ends).all():
        refuse_non_finite(data.x, data.y)
    magnitudes = np.abs(_centred(ends, powers.centre, powers.scale)[0]).max(axis=0)
    near_one = _near_one(magnitudes, degree)[:, None]
    centre, scale = (None if part is None else part[:, None] for part in powers[1:3])
    high, low = np.empty((2, degree, features, rows))
    step = max(_BLOCK_ELEMENTS // features, 16)
    for start in range(0, rows, step):
        block = slice(start, start + step)
        x = np.array(data.x[block].T, dtype=np.float64, order="C")
        pairs = _powers(_centred(x, centre, scale), near_one, degree)
        if mix is not None:
            pairs = _mixed(pairs, (mix[0][..., None], mix[1][..., None]), mix[0].any(axis=2))
        for index, pair in enumerate(pairs):
            high[index, :, block], low[index, :, block] = pair
    return data._replace(x=high.reshape(-1, rows).T, low=low.reshape(-1, rows).T)


def expand_on_device(backend: Any, data: Data, powers: Powers) -> Data:
    """`expand` for data that lives on an `ArrayBackend`'s device."""
    data, mix = backend.hold(data), powers.mix
    centre, scale = (None if part is None else backend.to_device(part) for part in powers[1:3])
    base = _centred(backend.cast(data.x, "float64"), centre, scale)
    magnitudes = backend.magnitudes(data._replace(x=base[0]))
    if not np.isfinite(magnitudes).all():
        refuse_non_finite(backend.to_host(data.x), backend.to_host(data.y))
    near_one = backend.to_device(_near_one(magnitudes[: data.x.shape[1]], powers.degree))
    pairs = _powers(base, near_one, powers.degree)
    if mix is not None:
        on_device = backend.to_device(mix[0]), backend.to_device(mix[1])
        pairs = _mixed(pairs, on_device, mix[0].any(axis=2))
    high, low = (backend.xp.concatenate(halves, 1) for halves in zip(*pairs, strict=True))
    return data._replace(x=high, low=low)

"""Telling that a contender computes in float32."""

import numpy as np

from linbench.bench.diagnosis.case import sample
from linbench.bench.diagnosis.probe import Probe, Schedule

# Far above float64's rounding, and far under float32's.
_NUDGE = 1e-11
_LAST_BITS = 1e-15
_SINGLE_NOISE = 1e-9, 1e-5


def is_single(probe: Probe, schedule: Schedule) -> bool:
    """It is blind to a nudge of the data, or its sums round as float32's do."""
    case = sample(probe.features)
    X, y = (one.astype(np.float32).astype(np.float64) for one in case[:2])

    def answer(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return probe(case._replace(X=X, y=y), schedule)

    theta = answer(X, y)
    if not np.isfinite(theta).all() or not theta[1:].any():
        return False
    if np.array_equal(theta, theta.astype(np.float32)):
        return True
    if np.array_equal(theta, answer(X * (1 + _NUDGE), y * (1 - _NUDGE))):
        return not np.array_equal(theta, answer(X, -y))
    noise = np.abs(answer(X[::-1], y[::-1]) - theta).max() / np.abs(theta).max()
    if not _SINGLE_NOISE[0] < noise < _SINGLE_NOISE[1]:
        return False
    # Finite differences are as noisy, but feel the last bits of float64 too.
    felt = np.abs(answer(X, y * (1 - _LAST_BITS)) - theta).max() / np.abs(theta).max()
    return bool(felt < _NUDGE)

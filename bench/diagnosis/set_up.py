"""Telling a set-up step that only moves the data from one that begins the fit."""

from typing import Any

import numpy as np

from linbench.bench.diagnosis.case import sample
from linbench.bench.diagnosis.probe import Probe, seed
from linbench.bench.entrants.base import as_numbers, as_theta


def only_moves_data(probe: Probe) -> bool:
    """It returns X and y with their values, and the fit needs nothing that it put elsewhere."""
    case, caller = sample(probe.features), probe.contender.caller
    setup, schedule = caller.setup, {"epochs": 3, "learning_rate": 1e-3}
    assert setup
    placed: list[Any] = []

    def watched(X: np.ndarray, y: np.ndarray) -> Any:
        placed.append(setup(X, y))
        return placed[-1]

    def holds_data() -> bool:
        return all(map(_holds, placed[0], case[:2]))

    caller.setup = watched
    try:
        seed()
        options = {"l1": 0.0, "l2": 0.0} | schedule
        rest = probe.contender.prepare(case.X.copy(), case.y.copy(), options)
        if not holds_data():
            return False
        setup(case.X[::-1] * 2, -case.y)
        if not holds_data():  # it fills the same arrays each time
            return True
        seed()
        theta = as_theta(rest().theta, probe.features)
        # An unseeded start differs from call to call by itself.
        one, other = probe(case, schedule), probe(case, schedule)
        return case.distance(theta, one) <= max(10 * case.distance(other, one), 1e-4)
    except Exception:  # what cannot be read cannot be vouched for
        return False
    finally:
        caller.setup = setup


def _holds(placed: Any, values: np.ndarray) -> bool:
    """In any precision, transposed or not, and with or without a column of ones."""
    table, numbers = values.reshape(len(values), -1), as_numbers(placed, 0)
    ones = np.ones(len(table))
    forms = table, np.column_stack([ones, table]), np.column_stack([table, ones])
    return any(
        form.size == numbers.size and np.allclose(numbers.ravel(), form.ravel(order), 1e-6, 0)
        for form in forms
        for order in ("C", "F")
    )

import numpy as np
import pytest

import linbench
from linbench.bench.check import nist

NAMES = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NAMES += [f"Wampler{k}" for k in range(1, 6)]


@pytest.mark.parametrize("name", NAMES)
def test_every_coefficient_has_thirteen_digits(shared_data, place, name):
    problem = nist.read(shared_data / "nist" / f"{name}.dat")
    fit = linbench.fit(problem.X, problem.y, **problem.options, **place)
    np.testing.assert_allclose(fit.theta, problem.certified, rtol=1e-13, atol=0)

"""What every backend must do, as checks that any test runner can call.

@pytest.mark.parametrize("check", contract.CHECKS)
def test_contract(check):
    contract.CHECKS[check]("mine")
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from linbench.backends import registry
from linbench.backends.solvers import catalog
from linbench.bench.check.judge import standardised_error
from linbench.bench.check.problem import KnownProblem
from linbench.bench.oracle import exact, textbook
from linbench.errors import FitError, InputError
from linbench.model.fitting import fit

# One shape throughout, so that a backend which compiles for each shape does so once.
_ROWS, _FEATURES = 45, 3
_EPOCHS = 7


def _problem(seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    X = random.normal([0.5, -1, 2], [1, 2, 0.5], (_ROWS, _FEATURES))
    return X, 3 + X @ [2.0, -1.0, 0.1] + 0.3 * random.standard_normal(_ROWS)


def _is_variant(solver: str) -> bool:
    return catalog.SOLVERS[solver].iterative and textbook.statement(solver).variant


def _reaches_the_answer(solver: str, dtypes: tuple[str, ...], **place: Any) -> None:
    X, y = _problem()
    variants: list[dict[str, Any]] = [{}, {"l2": 0.2}]
    if not _is_variant(solver):
        variants += [{"intercept": False}, {"sample_weight": np.arange(_ROWS) % 4 + 0.5}]
    if solver in catalog.taking("l1"):
        variants.append({"l1": 0.2})
    for dtype in dtypes:
        for options in variants if dtype == "float64" else variants[:1]:
            problem = KnownProblem("contract", X, y, options=options)
            result = fit(X, y, solver=solver, dtype=dtype, **options, **place)
            # Weights and a ridge change what standardised means by a factor under two.
            bound = 2 * textbook.expected_tol(solver, dtype)
            error = standardised_error(problem, result.theta)
            assert_allclose(error, 0, atol=bound, err_msg=f"theta is {result.theta}")
            assert_array_equal(result.theta == 0, problem.solution.theta == 0)
            assert_array_equal([result.backend, result.status], [place["backend"], "converged"])


def _takes_the_textbook_steps(solver: str, dtypes: tuple[str, ...], **place: Any) -> None:
    stated = textbook.statement(solver)
    # There are fewer steps than in `linbench check`, so they can be longer.
    rate = stated.checked_rate and 3 * stated.checked_rate
    epochs = min(_EPOCHS, stated.checked_steps)
    for seed, dtype in enumerate(dtypes):
        X, y = _problem(seed + 1)
        steps: dict[str, Any] = {"learning_rate": rate, "epochs": epochs, "standardize": False}
        result = fit(X, y, solver=solver, dtype=dtype, history=1, **steps, **place)
        right = textbook.iterates(X, y, solver, rate, epochs, standardize=False)
        # Each step rounds sums over the rows.
        bound = np.finfo(dtype).eps * _EPOCHS * _ROWS * np.abs(right).max()
        assert_allclose([one.theta for one in result.history[1:]], right, rtol=0, atol=bound)


def _raises(kind: type[Exception], pattern: str, *data: Any, **options: Any) -> None:
    with np.testing.assert_raises_regex(kind, pattern):
        fit(*data, **options)


def _reports_divergence(solver: str, dtypes: tuple[str, ...], **place: Any) -> None:
    _raises(FitError, "diverged", *_problem(), solver=solver, learning_rate=1e9, **place)


def _survives_hard_data(solver: str, dtypes: tuple[str, ...], **place: Any) -> None:
    X, y = _problem()
    nearly_dependent = np.c_[X[:, :2], X[:, 0] + 1e-6 * X[:, 2]]
    dependent = np.c_[X[:, :2], 2 * X[:, 0]]
    for hard in X * [1e-200, 1, 1e200], X + 1e9, nearly_dependent, dependent:
        right = exact.solve(hard, y)
        result = fit(hard, y, solver=solver, **place)
        assert_allclose(result.theta, right.theta, rtol=1e-11)
        assert_array_equal(result.rank, right.rank)


def _respects_its_input(solver: str, dtypes: tuple[str, ...], **place: Any) -> None:
    X, y = _problem()
    first = fit(X, y, solver=solver, **place).theta
    assert_array_equal(np.c_[X, y], np.c_[_problem()], "the input was changed")
    assert_array_equal(fit(X, y, solver=solver, **place).theta, first, "two runs differ")
    X, y = np.tile(X, (35, 1)), np.tile(y, 35)
    X[1570, 1] = np.nan
    _raises(InputError, "NaN at row 1570, column 1", X, y, solver=solver, **place)


def _check(rule: Callable[..., None], solver: str, backend: str, device: str = "cpu") -> None:
    loaded = registry.load(backend, device)
    if solver in loaded.solvers:
        rule(solver, loaded.dtypes, backend=backend, device=device)
    else:
        _raises(InputError, "cannot run", *_problem(), solver, backend, device)


# Each rule, and whether it holds for a solver.
_RULES: dict[Callable[..., None], Callable[[catalog.Solver], bool]] = {
    _reaches_the_answer: lambda solver: True,
    _takes_the_textbook_steps: lambda solver: solver.iterative,
    _reports_divergence: lambda solver: "learning_rate" in solver.options,
    _survives_hard_data: lambda solver: not solver.iterative,
    _respects_its_input: lambda solver: (
        solver.walk in (None, "whole", "columns") and not _is_variant(solver.name)
    ),
}
# Each takes a backend's name and, optionally, a device, and raises if the backend falls short.
CHECKS: dict[str, Callable[..., None]] = {
    solver.name + rule.__name__: partial(_check, rule, solver.name)
    for rule, holds in _RULES.items()
    for solver in filter(holds, catalog.SOLVERS.values())
}

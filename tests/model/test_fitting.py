import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

import linbench
from linbench.backends.solvers.catalog import SOLVERS
from linbench.backends.solvers.iterative import pacing
from linbench.backends.solvers.iterative.pacing import Stretches
from linbench.bench.oracle import exact

random = np.random.default_rng(0)
X = random.normal([10, -3], [2, 0.5], (40, 2))
Y = 1 + X @ [2, -4] + random.normal(size=40)
ITERATIVE = [solver for solver in SOLVERS if solver != "direct"]


def cost(theta):
    return np.mean((theta[0] + X @ theta[1:] - Y) ** 2) / 2


@pytest.mark.parametrize("solver", SOLVERS)
def test_history_holds_the_true_cost_in_the_callers_units(solver):
    fit = linbench.fit(X, Y, solver=solver, backend="numpy", history=3)
    assert [one.epoch for one in fit.history] == sorted({*range(0, fit.epochs, 3), fit.epochs})
    assert [one.cost for one in fit.history] == pytest.approx(
        [cost(one.theta) for one in fit.history], rel=1e-10
    )
    assert np.array_equal(fit.theta, linbench.fit(X, Y, solver=solver, backend="numpy").theta)


@pytest.mark.parametrize("solver", ITERATIVE)
def test_start_and_stop_cost(solver):
    best = linbench.fit(X, Y).theta
    assert linbench.fit(X, Y, solver=solver, start=best).epochs == 0
    early = linbench.fit(X, Y, solver=solver, start="random", stop_cost=2 * cost(best), history=1)
    assert early.status == "stopped"
    assert early.history[-1].cost <= 2 * cost(best) < early.history[-2].cost


def test_a_cost_out_of_reach_is_an_error():
    with pytest.raises(linbench.FitError, match="did not reach stop_cost"):
        linbench.fit(X, Y, stop_cost=1e-9)


def test_an_unconverged_run_carries_its_partial_result():
    with pytest.raises(linbench.FitError, match="raise max_epochs") as caught:
        linbench.fit(X, Y, solver="gd", max_epochs=1)
    assert (caught.value.fit.status, caught.value.fit.epochs) == ("unconverged", 1)


@pytest.mark.parametrize("shape", [(200, 8), (10, 30)])
@pytest.mark.parametrize("history", [None, 7])
def test_bounded_fits_converge_on_nearly_equal_columns(shape, history):
    close = random.normal(size=(shape[0], 1)) + 0.01 * random.normal(size=shape)
    y = close.sum(axis=1) + 0.01 * random.normal(size=shape[0])
    fit = linbench.fit(close, y, positive=True, intercept=False, history=history, backend="numpy")
    np.testing.assert_allclose(fit.predict(close), close @ nnls(close, y)[0], atol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "newton"}, "unknown solver 'newton'"),
        ({"backend": "cupy"}, "unknown backend 'cupy'"),
        ({"device": "tpu"}, "unknown device"),
        ({"backend": "numpy", "device": "cuda"}, "no device 'cuda'"),
        ({"backend": "python", "dtype": "float32"}, "no float32"),
        ({"dtype": "float16"}, "unknown dtype"),
        ({"solver": "direct", "l1": 1}, "these can: gd, cd, cd-gram"),
        ({"l2": float("nan")}, "l2 must be"),
        ({"learning_rate": 0}, "learning_rate must be"),
        ({"epochs": 1.5}, "epochs must be"),
        ({"epochs": 3, "tol": 1e-3}, "epochs runs exactly"),
        ({"solver": "gd", "start": [1, 2]}, "start must hold 3"),
        ({"degree": 10**9}, "GiB of memory"),
        ({"sample_weight": -np.ones(40)}, "sample_weight is -1.0 at row 0"),
        ({"sample_weight": 0}, "every sample_weight is zero"),
    ],
)
def test_impossible_options_are_named(options, message):
    with pytest.raises(linbench.InputError, match=message):
        linbench.fit(X, Y, **options)


def test_auto_loads_numba_only_once_it_would_pay():
    script = """
import sys, linbench
from linbench.model import auto_backend
print(linbench.fit(range(30), range(30)).backend, "numba" in sys.modules)
auto_backend.record("numpy", 60.0)
print(linbench.fit(range(30), range(30)).backend)
"""
    linbench.fit(range(30), range(30), backend="numba")  # so that its kernels are on disk
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["numpy", "False", "numba"]


def test_a_lasso_converges_once_it_has_dropped_a_near_copy():
    random = np.random.default_rng(6)
    close = random.normal(size=(8, 3))
    close[:, 1] = close[:, 0] + 1e-7 * random.normal(size=8)
    y = close @ [1, 1, 2] + random.normal(size=8)
    fit = linbench.fit(close, y, l1=1e-4, backend="numpy")
    np.testing.assert_allclose(fit.theta, exact.solve(close, y, l1=1e-4).theta, rtol=1e-8)


def test_a_run_that_rounding_stalls_gives_up_soon():
    close = np.c_[X[:, 0], X[:, 0] + 0.2 * X[:, 1]]
    condition = np.linalg.cond(np.corrcoef(close.T))
    with pytest.raises(linbench.FitError, match="float64") as caught:
        linbench.fit(close, Y, "gd", "numpy", dtype="float32", tol=1e-7)
    assert caught.value.fit.epochs < 10_000 + 20 * condition


def test_named_columns_are_matched_by_name():
    table = pd.DataFrame(X, columns=["a", "b"])
    fit, swapped = linbench.fit(table, Y), table[["b", "a"]]
    for same in swapped, X, table.set_axis(["c", "d"], axis=1):
        np.testing.assert_allclose(fit.predict(same), fit.intercept + X @ fit.coef)
    assert linbench.score(fit, swapped, Y) == linbench.score(fit, table, Y)
    np.testing.assert_allclose(*(linbench.uncertainty(fit, one, Y) for one in (swapped, table)))
    with pytest.raises(linbench.InputError, match="'c'"):
        fit.predict(table.set_axis(["b", "c"], axis=1))


@pytest.mark.parametrize(
    "option", [{"max_epochs": 10**5}, {"start": "random"}, {"standardize": False}], ids=str
)
def test_an_option_of_descent_selects_it_and_direct_refuses_it(option):
    assert linbench.fit(X - X.mean(axis=0), Y, **option).solver == "gd"
    with pytest.raises(linbench.InputError, match=f"'direct' cannot take {next(iter(option))}"):
        linbench.fit(X, Y, "direct", **option)


def test_direct_honours_tol_and_a_callback():
    many = np.tile(X, (30, 1)) + [0, 1e3] + 1e-3 * np.random.default_rng(1).normal(size=(1200, 2))
    many[:, 1] += 30 * many[:, 0]
    y, seen = np.tile(Y, 30), []
    fit = linbench.fit(many, y, tol=1e-15, callback=seen.append, backend="numpy")
    np.testing.assert_allclose(fit.theta, exact.solve(many, y).theta, rtol=1e-15)
    assert [2 * one.cost for one in seen] == [pytest.approx(linbench.score(fit, many, y).mse)]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (X, {"solver": "sgd", "l2": 1e5, "learning_rate": 0.1}),
        (X, {"solver": "sgd", "learning_rate": 0.3, "batch_size": 4}),
        (np.c_[X[:, 0], X[:, 0] + 1e-5 * X[:, 1]], {"solver": "gd"}),
        (np.c_[X[:, 0], X[:, 0] + 1e-5 * X[:, 1]], {"solver": "cd"}),
    ],
    ids=["sgd with a ridge", "sgd", "gd", "cd"],
)
def test_a_run_that_cannot_converge_says_so_early(data, options):
    with pytest.raises(linbench.FitError, match="did not converge") as caught:
        linbench.fit(data, Y, backend="numpy", **options)
    assert caught.value.fit.epochs <= 2048


def test_a_compiled_loop_hands_back_more_often_the_slower_it_is():
    stretches = Stretches(elements=10**7, steps=10**6)
    assert stretches.epochs == 1
    for _ in range(5):
        stretches.record(stretches.epochs, 0.01 * stretches.epochs)
    assert 0.3 < 0.01 * stretches.epochs < 1
    stretches.record(stretches.epochs, 5.0 * stretches.epochs)
    assert stretches.epochs == 1


@pytest.mark.parametrize("backend", ["numba", "numpy"])
def test_stretches_change_no_step(backend, monkeypatch):
    options = {"solver": "sgd", "batch_size": 7, "backend": backend}
    whole = linbench.fit(X, Y, **options)
    monkeypatch.setattr(pacing, "_FIRST_STRETCH_ELEMENTS", 1)
    cut = linbench.fit(X, Y, **options)
    assert (cut.epochs, cut.theta.tolist()) == (whole.epochs, whole.theta.tolist())


@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
def test_masked_cells_are_called_masked(name):
    data = {"X": X, "y": Y, "sample_weight": np.arange(1.0, 41)}
    data[name] = np.ma.masked_equal(data[name], data[name].flat[6])
    place = "row 3, column 0" if name == "X" else "row 6"
    with pytest.raises(linbench.InputError, match=f"{name} has a masked cell at {place} "):
        linbench.fit(**data)


def test_a_series_in_another_order_is_not_matched_by_position():
    table, y = pd.DataFrame(X), pd.Series(Y)
    fit, shuffled = linbench.fit(table, y), y.sample(frac=1, random_state=0)
    for call in (
        lambda: linbench.fit(table, shuffled),
        lambda: linbench.fit(table, y, sample_weight=shuffled**2),
        lambda: linbench.score(fit, table, shuffled),
        lambda: linbench.hold_out(table, shuffled),
        lambda: linbench.metrics(y, shuffled),
    ):
        with pytest.raises(linbench.InputError, match="in another order"):
            call()
    assert np.array_equal(linbench.fit(table, y.set_axis(range(7, 47))).theta, fit.theta)


@pytest.mark.parametrize("solver", ["gd", "momentum", "adam", "cg", "cd"])
def test_a_constant_target_is_reached_from_any_start(solver):
    fit = linbench.fit(X, np.full(40, 3.0), solver, "numpy", start="random")
    np.testing.assert_allclose(fit.theta, [3, 0, 0], rtol=0, atol=1e-13)


def test_a_gradient_whose_square_underflows_is_not_zero():
    with pytest.raises(linbench.FitError, match="did not converge"):
        linbench.fit(X, 1e-25 * Y, "gd", "numpy", dtype="float32", standardize=False)

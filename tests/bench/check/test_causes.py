"""Each mistake gets its cause, in words that lead to its line, and sound code gets none."""

import re
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.linear_model import Lasso, LinearRegression

import linbench
from linbench.bench.diagnosis.case import solved
from linbench.bench.diagnosis.causes import Diagnostician
from linbench.bench.diagnosis.habits import observe
from linbench.bench.entrants.contenders import parse_all

DESCENTS = Path(__file__).with_name("descents.py")
PLANTED = DESCENTS.with_name("planted_functions.py")
mine = runpy.run_path(str(DESCENTS))
NO_VERDICT = "only its answer is judged"


def check(name, problems="ordinary", file=DESCENTS, **options):
    return linbench.check(f"{file}:{name}", problems=problems, **options)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("plain", "half the mean squared error"),
        ("whole", "twice linbench's, which is right too"),
        ("summed", "half the sum of squares"),
        ("scaled", "standardised columns"),
        ("random_start", "textbook's steps"),
        ("unseeded", "give its random generator a seed"),
        ("batches", "batches of rows"),
        *((name, NO_VERDICT) for name in ["decaying", "clipped", "jacobi", "lipschitz"]),
        ("in_tens", NO_VERDICT),
        ("scaled(guard=1e-3)", NO_VERDICT),
        ("heavy_ball", "a momentum"),
        ("annealed", "a changing rate"),
        ("logs_tenths", "fewer than 10 epochs"),
        ("in_turn(together=[True, False])", "in its own order"),
    ],
)
def test_a_sound_descent_is_described_and_gets_no_cause(name, said):
    result = check(name, ["ordinary", "one feature"])
    assert result.ok and result.table.ok.all() and set(result.table.cause) == {""}, result
    assert said in repr(result)


@pytest.mark.parametrize(
    ("name", "cause", "said"),
    [
        ("column_zero", "wrong step", r"step 1 slope 1 .* does not use its own column"),
        ("hidden_column_zero", "wrong answer", "that slope's own column of X"),
        ("x_for_y", "wrong step", r"step 1 the intercept .* does not use y"),
        ("hidden_x_for_y", "wrong answer", r"subtracts X\[:, 0\] where y belongs"),
        ("fixed_count", "not converged", "times as many epochs.* not after a fixed count"),
        ("ones_and_bias", "wrong answer", "both a column of ones and a bias"),
        ("hidden_ones_and_bias", "wrong answer", "both a column of ones and a bias"),
        ("hidden_rate", "diverged", r"largest stable rate on this data is 0\.0856"),
        ("climbs", "diverged", "subtract the gradient"),
        ("halved", "wrong step", r"0\.5 times as long"),
        ("one_slope_off", "wrong step", "step 1 slope 2"),
        ("late_slip", "wrong step", "step 37 slope 1"),
        ("one_short", "wrong step", "one step fewer"),
        ("backwards", "intercept last", "intercept first"),
        ("warm", "keeps state", "answer of the call before"),
        ("hidden_warm", "keeps state", "answer of the call before"),
        ("cached", "keeps state", "cached"),
        ("added_means", "wrong answer", "subtract it"),
        ("mixed_counts", "wrong answer", r"n / \(n - 1\)"),
        ("each_alone", "wrong answer", "each column alone"),
        ("last_row_lost", "wrong answer", "ignores the last row"),
        ("rounds", "wrong answer", "4 decimals"),
        ("integers", "wrong answer", "array of integers"),
        ("row_by_row", "not converged", "a rate that does not fall"),
    ],
)
def test_a_mistake_gets_its_cause(name, cause, said):
    result = check(name, "one feature" if "x_for_y" in name else "ordinary")
    (row,) = result.table.itertuples()
    assert (result.ok, row.ok, row.cause) == (False, False, cause), result
    assert re.search(said, row.detail), row.detail


@pytest.mark.parametrize(
    ("name", "problem", "cause", "said"),
    [
        ("single_precision", "ordinary", "float32", "tolerance of 1e-04"),
        ("overwrites", "ordinary", "changes input", "in place"),
        ("no_intercept", "ordinary", "not theta", "4 numbers"),
        ("uncentred", "offsets", "loses digits", "relative error"),
        ("raises", "int32", "raised", r"TypeError at planted_functions\.py, line \d+"),
    ],
)
def test_a_direct_solvers_fault_gets_its_cause(name, problem, cause, said):
    (row,) = check(name, problem, PLANTED).table.itertuples()
    assert row.cause == cause and re.search(said, row.detail), row.detail


def test_the_epochs_that_it_is_said_to_need_are_enough_and_not_lavish():
    (row,) = check("plain(epochs=100, learning_rate=0.05)").table.itertuples()
    assert row.cause == "not converged"
    needed = int(re.search(r"needs about ([\d,]+) epochs", row.detail)[1].replace(",", ""))
    swept = check(f"plain(epochs={[needed, needed * 4 // 5]}, learning_rate=0.05)")
    assert swept.table.ok.tolist() == [True, False]


def test_the_largest_stable_rate_is_the_border():
    (row,) = check("whole(learning_rate=0.1, epochs=5000)").table.itertuples()
    rate = float(re.search(r"stable rate on this data is (\d\.\d+)", row.detail)[1])
    swept = check(f"whole(learning_rate={[0.98 * rate, 1.02 * rate]}, epochs=5000)")
    assert swept.table.cause.tolist() == ["", "diverged"]


def test_the_housing_recipes_fixed_count_is_named(shared_data):
    from linbench.model.tables import read_dataset

    data = read_dataset(str(shared_data / "tutorials" / "housing_rooms.csv"))
    (contender,) = parse_all([mine["hidden"](mine["plain"], 5000, 0.047)])
    case, expert = solved(data.X, data.y), Diagnostician(contender, observe(contender).steps)
    theta = expert.probe(case, {})
    assert theta[0] / case.right[0] == pytest.approx(0.94, abs=0.01)
    assert "not after a fixed count" in expert.diagnose(case, theta, {}).advice


@given(st.floats(0, 0.95), st.floats(0, 1), st.booleans(), st.sampled_from([1, 2]), st.booleans())
def test_no_momentum_or_decay_is_taken_for_a_wrong_step(beta, decay, nesterov, times, single):
    def descend(X, y, epochs, learning_rate):
        A = mine["ones"](X).astype("f4" if single else "f8")
        y, theta = y.astype(A.dtype), np.zeros(A.shape[1], A.dtype)
        move = 0 * theta
        for step in range(epochs):
            slope = times * mine["gradient"](A, y, theta + nesterov * beta * move)
            move = beta * move - learning_rate / (1 + decay * step) * slope
            theta = theta + move
        return theta

    assert observe(*parse_all([descend])).steps.flaw is None


def test_hard_data_fails_a_descent_only_when_it_is_named():
    usual, named = check("scaled", None), check("scaled", "collinear")
    assert usual.ok and not named.ok
    assert "right on ordinary data, but loses digits on hard data" in repr(usual)
    short = usual.table.query("not ok")
    assert short.hard.all() and set(short.cause) == {"not converged"}
    assert not check("uncentred", None, PLANTED).ok


def test_a_function_that_takes_penalties_gets_their_problems():
    def summed_ridge(X, y, epochs, learning_rate, l2):
        return mine["proximal"](X, y, epochs, learning_rate, l2=l2 / len(y))

    table = linbench.check(mine["proximal"], summed_ridge, problems="ridge,elastic net").table
    assert table.problem.tolist() == ["ridge", "elastic net", "ridge"]
    assert table.cause.tolist() == ["", "", "wrong answer"]
    assert "l2=0.0075, not 0.3" in table.detail[2]


def test_a_penalised_intercept_is_named():
    def ridge(X, y, l2):
        A = mine["ones"](X)
        return np.linalg.solve(A.T @ A + len(y) * l2 * np.eye(A.shape[1]), A.T @ y)

    assert "penalises the intercept" in repr(linbench.check(ridge, problems="ridge"))


def test_a_lasso_is_named():
    assert "l1=0.1, not 0" in repr(linbench.check(Lasso(0.1, tol=1e-9), problems="ordinary"))


def test_finite_differences_are_not_float32_but_its_sums_are():
    def by_bfgs(X, y):
        A = mine["ones"](X)
        return minimize(lambda theta: ((A @ theta - y) ** 2).mean(), np.zeros(A.shape[1])).x

    def single_inside(X, y):
        means, level = X.mean(axis=0), y.mean()
        A, b = (X - means).astype("f4"), (y - level).astype("f4")
        slopes = np.linalg.solve(A.T @ A, A.T @ b)
        return level - means @ slopes, slopes

    causes = linbench.check(by_bfgs, single_inside, problems="ordinary").table.cause
    assert causes.tolist() == ["loses digits", "float32"]


def test_a_fit_of_one_feature_is_told_its_problem():
    result = linbench.check(lambda X, y: np.polyfit(X[:, 0], y, 1)[::-1])
    assert "--problems one-feature" in repr(result)


def test_assert_fits_passes_sound_code_and_explains_the_rest(capsys):
    def noisy(X, y):
        print("the loss is falling")
        return 0.9 * np.linalg.lstsq(mine["ones"](X), y)[0]

    linbench.testing.assert_fits(LinearRegression)
    linbench.testing.assert_fits(partial(mine["plain"], learning_rate=0.05))
    with pytest.raises(AssertionError, match=r"0\.9 times the right one"):
        linbench.testing.assert_fits(noisy)
    assert "the loss is falling" in capsys.readouterr().out


def test_optax_loops():
    pytest.importorskip("optax")
    result = check("with_optax(double=[True, False])")
    assert result.table.cause.tolist() == ["", "float32"], result
    assert repr(result).count("takes the textbook's steps") == 2


@pytest.mark.thorough
def test_torch_loops():
    pytest.importorskip("torch")
    forms = "", "dtype='float32'", "zeroes=False", "column=False"
    result = linbench.check([f"{DESCENTS}:with_torch({one})" for one in forms], problems="ordinary")
    assert result.table.cause.tolist() == ["", "float32", "wrong step", "wrong answer"], result
    assert "zero_grad()" in result.table.detail[2] and "broadcasts" in result.table.detail[3]


def test_dividing_by_a_constant_columns_spread_is_named():
    def unguarded(X, y):
        return mine["scaled"](np.round(X), y, 500, 0.5, guard=0)

    (row,) = linbench.check(unguarded, problems="constant").table.itertuples()
    assert row.cause == "not finite" and "constant column's spread" in row.detail

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_triangular

from linbench.bench.check import built_in, judge, nist
from linbench.bench.check.problem import KnownProblem

PROBLEMS = built_in.problems()
each_problem = pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)


def centred_qr(problem):
    X, y = problem.X.astype(np.float64), problem.y.astype(np.float64)
    Q, R = np.linalg.qr(X - X.mean(axis=0))
    slopes = solve_triangular(R, Q.T @ (y - y.mean()))
    return np.r_[y.mean() - X.mean(axis=0) @ slopes, slopes]


@each_problem
def test_the_exact_answer_passes_and_a_shrunk_one_fails(problem):
    theta = problem.solution.theta
    assert judge.to_all_digits(problem, theta) == (15, "", False)
    assert not judge.to_tolerance(problem, theta, 1e-9).fault
    assert judge.to_all_digits(problem, 0.9 * theta).fault
    assert judge.to_tolerance(problem, 0.9 * theta, 1e-3).fault


def test_centred_qr_reaches_a_contenders_bar_on_generated_problems():
    for problem in PROBLEMS:
        if problem.for_contenders and problem.unique:
            given = problem.without_options()
            assert not judge.to_tolerance(given, centred_qr(given), 1e-9).fault, problem.name


def test_centred_qr_reaches_a_contenders_bar_on_nist(shared_data):
    for problem in nist.read_folder(shared_data / "nist"):
        given = problem.without_options()
        assert not judge.to_tolerance(given, centred_qr(given), 1e-9).fault, problem.name
        assert judge.to_tolerance(given, 0.99 * centred_qr(given), 1e-9).fault, problem.name


@given(st.integers(0, 3), st.integers(1, 13))
def test_digits_are_those_of_the_worst_coefficient(index, digits):
    problem = built_in.ordinary()
    theta = problem.solution.theta.copy()
    theta[index] *= 1 + 10.0**-digits
    assert judge.correct_digits(problem, theta) == pytest.approx(digits, abs=0.01)


def test_a_zero_coefficient_is_judged_against_a_thousandth_of_the_largest():
    X = np.array([[-1.0, -1], [1, -1], [-1, 1], [1, 1]]) * [1, 1e6]
    problem = KnownProblem("", X, 5 + X[:, 0])
    assert judge.correct_digits(problem, np.array([5, 1, 1e-16])) == pytest.approx(7)


def test_a_huge_intercept_hides_no_error_in_a_slope_nor_in_the_height():
    x = 1.7e9 + np.arange(4.0)
    problem = KnownProblem("", x, np.array([1.0, 3, 5, 7]))
    assert judge.to_tolerance(problem, np.array([4 - 2.001 * x.mean(), 2.001]), 1e-9).fault
    assert judge.to_tolerance(problem, np.array([-3399999999.01, 2]), 1e-9).fault


def test_any_minimiser_passes_by_predictions_but_only_the_least_by_digits():
    problem = KnownProblem("", np.array([[1.0, 1], [2, 2], [3, 3]]), np.array([3.0, 5, 7]))
    assert judge.to_tolerance(problem, np.array([1.0, 2, 0]), 1e-9) == (15, "", True)
    assert judge.to_tolerance(problem, np.array([1.0, 2, 0.001]), 1e-9).fault
    assert judge.to_all_digits(problem, np.array([1.0, 2, 0])).fault


def test_mirroring_gives_a_function_the_problem_without_an_intercept():
    problem = next(problem for problem in PROBLEMS if not problem.intercept)
    assert problem.without_options().solution.theta.tolist() == [0, *problem.solution.theta]

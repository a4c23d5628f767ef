from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linbench.bench.oracle import reference, textbook
from linbench.bench.run.datasets import Synthetic, block_rows
from linbench.bench.run.workloads import fixed_work

seeds = st.integers(0, 2**32)


def problem(seed, rows=40, features=4):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features)) + random.normal(size=(rows, 1))
    return X, 1 + X @ random.normal(size=features) + random.normal(size=rows)


def exact(X, y):
    A = np.array([[Fraction(v) for v in (1, *row)] for row in X.tolist()])
    system = np.column_stack([A.T @ A, A.T @ np.array([Fraction(v) for v in y.tolist()])])
    for i in range(len(system)):
        pivot = system[i] / system[i, i]
        system -= np.outer(system[:, i], pivot)
        system[i] = pivot
    return system[:, -1].astype(float)


@given(seeds, st.sampled_from([0, 1e3, 1e9]), st.sampled_from([1e-200, 1, 1e200]))
def test_offsets_and_scales_cost_no_accuracy(seed, offset, scale):
    X, y = problem(seed, 20, 3)
    X = (X + offset) * [scale, 1, 1]
    answer, right = reference.solve(X, y), exact(X, y)
    assert answer.target(tol=0).error(right) <= answer.target(tol=0).tolerance
    np.testing.assert_allclose(answer.theta[1:], right[1:], rtol=1e-10)


@pytest.mark.parametrize("degree", [4, 8])
def test_ill_conditioned_data_is_within_its_own_tolerance(degree):
    x = np.linspace(1, 3, 30)
    X = np.vander(x, degree + 1, increasing=True)[:, 1:]
    y = np.sin(3 * x) + np.random.default_rng(0).normal(size=30) / 100
    target = reference.solve(X, y).target()
    assert target.error(exact(X, y)) <= target.tolerance < target.error(0.9 * exact(X, y))


def test_dependent_columns_give_the_shortest_answer_and_compare_predictions():
    x, z = np.arange(1.0, 5), np.array([1.0, 0, 0, 1])
    answer = reference.solve(np.column_stack([x, x, z, 0 * x + 7]), np.array([6.0, 5, 7, 12]))
    np.testing.assert_allclose(answer.theta, [1, 1, 1, 3, 0], atol=1e-13)
    assert (answer.rank, answer.unique) == (2, False)
    target = answer.target()
    assert target.error(np.array([-6.0, 2, 0, 3, 1])) < 1e-13
    assert target.error(np.array([1.0, 2, 1, 3, 0])) > 0.1


@given(
    seeds, st.sampled_from([0, 1e-3, 0.3, 50]), st.sampled_from([0, 0.2]), st.sampled_from([6, 40])
)
def test_penalised_answers_meet_the_optimality_conditions(seed, l1, l2, rows):
    X, y = problem(seed, rows, 8)
    X *= np.linspace(0.2, 3, 8)
    theta = reference.solve(X, y, l1, l2).theta
    residual = theta[0] + X @ theta[1:] - y
    gradient, free = X.T @ residual / rows + l2 * theta[1:], theta[1:] != 0
    assert abs(residual.mean()) < 1e-11
    np.testing.assert_allclose(gradient[free], -l1 * np.sign(theta[1:][free]), atol=1e-11)
    assert (np.abs(gradient[~free]) <= l1 + 1e-11).all()


def test_blocks_give_the_answer_of_the_whole():
    X, y = problem(1, 50)
    pieces = reference.solve_blocks(lambda: [(X[:1], y[:1]), (X[1:9], y[1:9]), (X[9:], y[9:])])
    np.testing.assert_allclose(pieces.theta, exact(X, y), rtol=1e-12)
    np.testing.assert_allclose(pieces.scaling.std, np.column_stack([X, y]).std(axis=0))


def test_easy_data_is_held_to_eight_digits_so_float32_shows():
    answer = reference.solve(*problem(2))
    target = answer.target()
    assert target.tolerance == pytest.approx(1e-8)
    assert target.error(answer.theta.astype("float32").astype(float)) > target.tolerance
    assert target.error(answer.theta * np.nan) == np.inf


@pytest.mark.parametrize(("solver", "optimiser"), [("momentum", "SGD"), ("adam", "Adam")])
def test_the_textbook_follows_pytorch(solver, optimiser):
    torch = pytest.importorskip("torch")
    X, y = problem(3)
    theta = torch.zeros(5, dtype=torch.float64, requires_grad=True)
    extra = {"momentum": 0.9} if solver == "momentum" else {}
    stepper = getattr(torch.optim, optimiser)([theta], lr=0.01, **extra)
    for expected in textbook.iterates(X, y, solver, 0.01, 10, standardize=False):
        stepper.zero_grad()
        ((theta[0] + torch.tensor(X) @ theta[1:] - torch.tensor(y)).square().mean() / 2).backward()
        stepper.step()
        np.testing.assert_allclose(theta.detach(), expected, rtol=1e-12)


def test_the_textbook_weighs_rows_alike_in_a_short_batch():
    X, y = problem(4, rows=37)
    tiny = 1e-9
    stochastic = textbook.iterates(X, y, "sgd", tiny * 32 / 37, 2)[-1]
    np.testing.assert_allclose(stochastic, textbook.iterates(X, y, "gd", tiny, 2)[-1], rtol=1e-7)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("solver", [name for name, one in textbook.STATEMENTS.items() if one.timed])
def test_fixed_work_shows_one_missing_epoch(solver, dtype):
    data = Synthetic(1000, 5, 0.5, 1.5, 0)
    X, y = data.part(0, 1000, dtype)
    task = fixed_work(data, reference.solve(X, y), solver, dtype)
    rate, epochs = task.options["learning_rate"], task.options["epochs"]
    *_, early, last = textbook.iterates(X, y, solver, rate, epochs, start=task.options.get("start"))
    assert epochs <= 20
    assert task.target.error(last) <= task.target.tolerance < task.target.error(early) / 10


@given(st.integers(0, 3000), st.integers(1, 3000))
def test_any_rows_of_synthetic_data_can_be_made_alone(start, length):
    data = Synthetic(6000, 400, 0.5, 3, 7) if start % 8 == 0 else Synthetic(6000, 2, 0.5, 3, 7)
    assert block_rows(400) < 3000
    X, y = data.part(0, 6000, "float64")
    part_X, part_y = data.part(start, start + length, "float64")
    assert np.array_equal(part_X, X[start : start + length])
    assert np.array_equal(part_y, y[start : start + length])


def test_synthetic_data_has_the_condition_and_noise_asked_for():
    X, y = Synthetic(50_000, 5, 0.25, 20, 1).part(0, 50_000, "float64")
    answer = reference.solve(X, y)
    predicted = answer.theta[0] + X @ answer.theta[1:]
    assert answer.condition == pytest.approx(20, rel=0.03)
    assert (y - predicted).std() / predicted.std() == pytest.approx(0.25, rel=0.03)

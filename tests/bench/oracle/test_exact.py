import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet, Ridge

from linbench.bench.oracle import exact


def sample(seed, rows=12, features=3):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, features)), rng.normal(size=rows)


@pytest.mark.parametrize(
    ("X", "y", "theta", "rank"),
    [
        (1.7e9 + np.arange(4), [1, 3, 5, 7], [-3399999999, 2], 1),
        ([[1, 1, 1], [2, 2, 0], [3, 3, 0], [4, 4, 1]], [6, 5, 7, 12], [1, 1, 1, 3], 2),
        ([[1, 2], [2, 4], [3, 6]], [5, 10, 15], [0, 1, 2], 1),
        ([[0.1, 1], [0.1, 2], [0.1, 3]], [3, 5, 7], [1, 0, 2], 1),
        ([[4, 5]], [7], [7, 0, 0], 0),
        (2.0**-1000 * np.arange(3), [1, 2, 3], [1, 2.0**1000], 1),
    ],
)
def test_known_answers_are_met_to_the_last_bit(X, y, theta, rank):
    solution = exact.solve(X, y)
    assert (solution.theta.tolist(), solution.rank) == (theta, rank)


@given(st.integers(0, 999), st.integers(2, 8), st.integers(1, 8))
def test_any_shape_gives_the_pseudoinverse_answer(seed, rows, features):
    X, y = sample(seed, rows, features)
    slopes = np.linalg.pinv(X - X.mean(0), rcond=1e-12) @ (y - y.mean())
    solution = exact.solve(X, y)
    np.testing.assert_allclose(solution.theta, [y.mean() - X.mean(0) @ slopes, *slopes], rtol=1e-8)
    assert solution.rank == min(rows - 1, features)


def test_powers_are_ordered_by_exponent_then_feature():
    X = np.random.default_rng(0).integers(-9, 9, size=(12, 2))
    y = np.c_[X, X**2] @ [1, 2, 3, 4]
    assert exact.solve(X, y, degree=2, intercept=False).theta.tolist() == [1, 2, 3, 4]


@given(st.integers(0, 999))
def test_whole_weights_repeat_rows(seed):
    X, y = sample(seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    weighted = exact.solve(X, y, l2=0.1, sample_weight=counts)
    repeated = exact.solve(X.repeat(counts, 0), y.repeat(counts), l2=0.1)
    assert weighted.theta.tolist() == repeated.theta.tolist()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({"l2": 0.5}, Ridge(alpha=0.5 * 12)),
        ({"l1": 0.1, "l2": 0.1}, ElasticNet(alpha=0.2, tol=1e-14)),
        ({"l1": 0.01, "l2": 0.01, "positive": True}, ElasticNet(0.02, positive=True, tol=1e-14)),
    ],
)
def test_penalties_agree_with_scikit_learn(seed, options, peer):
    X, y = sample(seed)
    peer.fit(X, y)
    theta = exact.solve(X, y, **options).theta
    np.testing.assert_allclose(theta, [peer.intercept_, *peer.coef_], rtol=1e-9)

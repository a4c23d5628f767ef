"""Penalties against scikit-learn, and momentum and Adam against torch.optim."""

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet, Ridge

import linbench
from linbench.bench.oracle import exact

RNG = np.random.default_rng(0)
X = RNG.normal([0, 5, -2], [1, 3, 0.5], size=(24, 3))
Y = 4 + X @ [2, -1, 0.2] + RNG.normal(size=24)


def assert_same_model(fit, peer):
    """Within the default tol, which bounds the standardised slopes' relative error."""
    spreads = X.std(axis=0)
    allowed = 1e-9 * np.linalg.norm(peer.coef_ * spreads)
    assert np.linalg.norm((fit.coef - peer.coef_) * spreads) <= allowed
    assert fit.intercept == pytest.approx(
        peer.intercept_, rel=1e-14, abs=allowed * (1 + np.linalg.norm(X.mean(axis=0) / spreads))
    )
    assert np.array_equal(fit.coef == 0, peer.coef_ == 0)


@pytest.mark.parametrize("solver", ["gd", "cd", "cd-gram"])
def test_lasso_and_elastic_net_have_the_same_zeros(place, solver):
    for l1, l2, zeros in [(0.01, 0, 0), (0.5, 0, 1), (0.5, 0.3, 1), (50, 0, 3)]:
        peer = ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-15).fit(X, Y)
        assert (peer.coef_ == 0).sum() == zeros
        assert_same_model(linbench.fit(X, Y, solver=solver, l1=l1, l2=l2, **place), peer)


@pytest.mark.parametrize(("l1", "l2"), [(1e-6, 0.0), (1e-2, 1e-5)])
def test_a_light_penalty_on_dependent_columns(l1, l2):
    indicators = np.c_[np.eye(3)[np.arange(len(Y)) % 3], X[:, 0], X[:, 0]]
    fit = linbench.fit(indicators, Y, l1=l1, l2=l2, backend="numpy")
    right = exact.solve(indicators, Y, l1=l1, l2=l2).theta
    np.testing.assert_allclose(
        fit.predict(indicators), right[0] + indicators @ right[1:], atol=1e-7
    )


@pytest.mark.parametrize("solver", ["direct", "gd", "momentum", "adam", "cg", "cd", "cd-gram"])
def test_ridge(place, solver):
    peer = Ridge(alpha=0.3 * len(Y)).fit(X, Y)
    assert_same_model(linbench.fit(X, Y, solver=solver, l2=0.3, **place), peer)


@pytest.mark.parametrize("solver", ["direct", "sgd", "momentum", "adam"])
def test_a_solver_without_l1_names_those_with_it(solver):
    with pytest.raises(linbench.InputError, match="cd-gram"):
        linbench.fit(X, Y, solver=solver, l1=0.1)


@pytest.mark.parametrize("l2", [0.0, 0.3])
@pytest.mark.parametrize("solver", ["momentum", "adam"])
def test_fixed_rates_follow_torch_optim_step_for_step(place, solver, l2):
    torch = pytest.importorskip("torch")
    rate, steps = 0.01, 30
    A, y = torch.tensor(np.c_[np.ones(len(Y)), X]), torch.tensor(Y)
    theta = torch.zeros(4, dtype=torch.float64, requires_grad=True)
    if solver == "adam":
        optimiser = torch.optim.Adam([theta], lr=rate)
    else:
        optimiser = torch.optim.SGD([theta], lr=rate, momentum=0.9)
    options = {"learning_rate": rate, "epochs": steps, "standardize": False, "history": 1}
    fit = linbench.fit(X, Y, solver=solver, l2=l2, **options, **place)
    assert [snapshot.epoch for snapshot in fit.history] == list(range(steps + 1))
    for snapshot in fit.history:
        optimiser.zero_grad()
        cost = ((A @ theta - y) ** 2).mean() / 2 + l2 / 2 * (theta[1:] ** 2).sum()
        np.testing.assert_allclose(snapshot.theta, theta.detach(), rtol=0, atol=1e-12)
        assert snapshot.cost == pytest.approx(cost.item(), rel=1e-12)
        cost.backward()
        optimiser.step()

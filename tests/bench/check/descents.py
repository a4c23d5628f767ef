"""Descents as people write them: first the sound ones, and then one for each mistake."""

import numpy as np


def ones(X):
    return np.column_stack([np.ones(len(X)), X])


def gradient(A, y, theta):
    return A.T @ (A @ theta - y) / len(y)


def stepping(move, start=np.zeros):
    """A descent whose step is `rate * move(A, y, theta, step)`."""

    def descend(X, y, epochs, learning_rate):
        A = ones(X)
        theta = start(A.shape[1])
        for step in range(1, epochs + 1):
            theta = theta - learning_rate * move(A, y, theta, step)
        return theta

    return descend


def _right(A, y, theta, step):
    return gradient(A, y, theta)


plain = stepping(_right)
whole = stepping(lambda *state: 2 * _right(*state))
summed = stepping(lambda A, *state: len(A) * _right(A, *state))
random_start = stepping(_right, np.random.randn)
unseeded = stepping(_right, lambda size: np.random.default_rng().normal(size=size))
decaying = stepping(lambda *state: _right(*state) * (0.5 + 0.5 / state[-1]))
clipped = stepping(lambda *state: np.clip(_right(*state), -7, 7))
jacobi = stepping(lambda A, *state: _right(A, *state) / (A**2).mean(axis=0))
lipschitz = stepping(lambda A, *state: _right(A, *state) * len(A) / np.vdot(A, A))


def in_tens(X, y, epochs, learning_rate):
    theta = plain(X / 10, y, epochs, learning_rate)
    return theta[0], theta[1:] / 10


def scaled(X, y, epochs, learning_rate, guard=1e-6):
    means, spreads = X.mean(axis=0), X.std(axis=0) + guard
    theta = plain((X - means) / spreads, y, epochs, learning_rate)
    return theta[0] - means @ (theta[1:] / spreads), theta[1:] / spreads


def heavy_ball(X, y, epochs, learning_rate):
    A = ones(X)
    theta = velocity = np.zeros(A.shape[1])
    for _ in range(epochs):
        velocity = 0.7 * velocity + gradient(A, y, theta)
        theta = theta - learning_rate * velocity
    return theta


def batches(X, y, epochs, learning_rate):
    A = ones(X)
    theta = np.zeros(A.shape[1])
    for _ in range(epochs):
        for first in range(0, len(y), 64):
            theta -= learning_rate * gradient(A[first : first + 64], y[first : first + 64], theta)
    return theta


def in_turn(X, y, epochs, learning_rate, together=True):
    A = ones(X)
    theta = np.zeros(A.shape[1])
    for _ in range(epochs):
        for part in (slice(1, None), 0) if together else np.random.permutation(len(theta)):
            theta[part] -= learning_rate * gradient(A, y, theta)[part]
    return theta


def annealed(X, y, epochs, learning_rate):
    def move(A, y, theta, step):
        return (1 + np.cos(np.pi * (step - 1) / epochs)) / 2 * gradient(A, y, theta)

    return stepping(move)(X, y, epochs, learning_rate)


def logs_tenths(X, y, epochs, learning_rate):
    print(epochs % (epochs // 10))
    return plain(X, y, epochs, learning_rate)


def proximal(X, y, epochs, learning_rate, l1=0.0, l2=0.0):
    A = ones(X)
    theta = np.zeros(A.shape[1])
    for _ in range(epochs):
        theta = theta - learning_rate * (gradient(A, y, theta) + l2 * np.r_[0, theta[1:]])
        theta[1:] -= np.clip(theta[1:], -learning_rate * l1, learning_rate * l1)
    return theta


def with_optax(X, y, epochs, learning_rate, adam=False, double=True):
    import jax
    import optax

    optimiser = (optax.adam if adam else optax.sgd)(learning_rate)

    def step(_, carried):
        theta, state = carried
        slope = jax.grad(lambda t: optax.l2_loss(X @ t[1:] + t[0], y).mean())(theta)
        updates, state = optimiser.update(slope, state)
        return optax.apply_updates(theta, updates), state

    with jax.enable_x64(double):
        theta = jax.numpy.zeros(X.shape[1] + 1)
        return np.asarray(jax.lax.fori_loop(0, epochs, step, (theta, optimiser.init(theta)))[0])


def with_torch(X, y, epochs, learning_rate, dtype="float64", zeroes=True, column=True):
    import torch

    X, y = (torch.as_tensor(one, dtype=getattr(torch, dtype)) for one in (X, y))
    model = torch.nn.Linear(X.shape[1], 1, dtype=X.dtype)
    optimiser = torch.optim.SGD(model.parameters(), lr=learning_rate)
    for _ in range(epochs):
        if zeroes:
            optimiser.zero_grad()
        torch.nn.functional.mse_loss(model(X), y[:, None] if column else y).backward()
        optimiser.step()
    return model


def column_zero(X, y, epochs, learning_rate):
    A = ones(X)
    theta = np.zeros(A.shape[1])
    for _ in range(epochs):
        for j in range(len(theta)):
            theta[j] -= learning_rate * (A @ theta - y) @ A[:, 0]
    return theta


def x_for_y(X, y, epochs, learning_rate):
    (x,), bias, slope = X.T, 0.0, 0.0
    for _ in range(epochs):
        of_bias, of_slope = (
            -2 * np.mean(x - slope * x - bias),
            -2 * np.mean(x * (y - slope * x - bias)),
        )
        bias, slope = bias - learning_rate * of_bias, slope - learning_rate * of_slope
    return bias, slope


def fixed_count(X, y):
    return plain(X, y, 5000, 0.001)


def ones_and_bias(X, y, epochs, learning_rate):
    A = ones(X)
    weights, bias = np.random.randn(A.shape[1]), np.random.randn()
    for _ in range(epochs):
        misses = A @ weights + bias - y
        weights -= learning_rate * 2 * A.T @ misses / len(y)
        bias -= learning_rate * 2 * misses.mean()
    return bias, weights[1:]


def hidden(descend, epochs, rate):
    """With its schedule written into it."""
    return lambda X, y: descend(X, y, epochs, rate)


hidden_column_zero = hidden(column_zero, 1500, 0.001)
hidden_x_for_y = hidden(x_for_y, 3000, 0.1)
hidden_ones_and_bias = hidden(ones_and_bias, 8000, 0.025)
hidden_rate = hidden(plain, 1000, 0.5)
climbs = stepping(lambda *state: -_right(*state))
halved = stepping(lambda *state: _right(*state) / 2)
one_slope_off = stepping(
    lambda A, *state: _right(A, *state) * (1 + 0.1 * (np.arange(A.shape[1]) == 2))
)
late_slip = stepping(
    lambda A, *state: _right(A, *state) + (state[-1] == 37) * np.eye(A.shape[1])[1]
)


def one_short(X, y, epochs, learning_rate):
    return plain(X, y, epochs - 1, learning_rate)


def backwards(X, y, epochs, learning_rate):
    return np.roll(plain(X, y, epochs, learning_rate), -1)


kept = {}


def warm(X, y, epochs, learning_rate):
    start = kept.setdefault(X.shape[1], np.zeros(X.shape[1] + 1))
    start[:] = stepping(_right, lambda _: start)(X, y, epochs, learning_rate)
    return start


hidden_warm = hidden(warm, 300, 0.02)


def cached(X, y):
    return kept.setdefault(X.shape, np.linalg.pinv(ones(X))) @ y


def exact(X, y):
    return np.linalg.lstsq(ones(X), y)[0]


def through_the_means(slopes_of, sign=-1):
    def fit(X, y):
        slopes = slopes_of(X, y)
        return y.mean() + sign * X.mean(axis=0) @ slopes, slopes

    return fit


added_means = through_the_means(lambda X, y: exact(X, y)[1:], sign=1)
mixed_counts = through_the_means(lambda X, y: exact(X, y)[1:] * len(y) / (len(y) - 1))
each_alone = through_the_means(lambda X, y: y @ (X - X.mean(axis=0)) / len(y) / X.var(axis=0))
last_row_lost = stepping(lambda A, y, theta, _: gradient(A[:-1], y[:-1], theta))


def rounds(X, y):
    return exact(X, y).round(4)


def integers(X, y, epochs, learning_rate):
    theta = np.zeros(X.shape[1] + 1, int)
    for _ in range(epochs):
        theta[:] = theta - learning_rate * gradient(ones(X), y, theta)
    return theta


def row_by_row(X, y, epochs=50, learning_rate=0.01):
    A = ones(X)
    theta = np.zeros(A.shape[1])
    for _ in range(epochs):
        for row, target in zip(A, y, strict=True):
            theta -= learning_rate * row * (row @ theta - target)
    return theta

"""Contenders for the tests: one that is sound, and one for each fault."""

import os
import signal
import time

import numpy as np


def sound(X, y):
    """A backward-stable solve of the centred, scaled columns."""
    X, y = np.asarray(X, np.float64), np.asarray(y, np.float64)
    means = X[0] + (X - X[0]).mean(axis=0)
    scales = np.abs(X - means).max(axis=0)
    scales[scales == 0] = 1
    slopes = np.linalg.lstsq((X - means) / scales, y - y.mean(), rcond=1e-13)[0] / scales
    return np.r_[y.mean() - means @ slopes, slopes]


def _descend(X, y, gradient, steps):
    """Gradient descent on standardised columns, so that only the gradient or `steps` can err."""
    means, spreads = X.mean(axis=0), np.where(np.ptp(X, axis=0), X.std(axis=0), np.inf)
    A = np.c_[np.ones(len(y)), (X - means) / spreads]
    theta, rate = np.zeros(A.shape[1]), len(y) / np.linalg.norm(A, 2) ** 2
    for _ in range(steps if len(y) < 100 else 100):
        theta -= rate * gradient(A, y, theta) / len(y)
    return np.r_[theta[0] - means @ (theta[1:] / spreads), theta[1:] / spreads]


def column_zero(X, y):
    return _descend(X, y, lambda A, y, theta: A[:, 0] @ (A @ theta - y), 300)


def x_for_y(X, y):
    def gradient(A, y, theta):
        return np.r_[(A @ theta - X[:, 0]).sum(), A[:, 1:].T @ (A @ theta - y)]

    return _descend(X, y, gradient, 300)


def fixed_steps(X, y):
    return _descend(X, y, lambda A, y, theta: A.T @ (A @ theta - y), 5000)


def split_intercept(X, y):
    """A column of ones beside a bias: each gets a part of the intercept, and one is returned."""
    theta = sound(X, y)
    bias, weight_of_ones = np.random.default_rng(0).normal(size=2)
    return np.r_[bias + (theta[0] - bias - weight_of_ones) / 2, theta[1:]]


def shrunk(X, y):
    return 0.9 * sound(X, y)


def not_a_number(X, y):
    return sound(X, y) * np.nan


def no_intercept(X, y):
    return sound(X, y)[1:]


def single_precision(X, y):
    return sound(X.astype(np.float32), y.astype(np.float32))


def overwrites(X, y):
    theta = sound(X, y)
    y[:] = 0
    return theta


def uncentred(X, y):
    return np.linalg.lstsq(np.c_[np.ones(len(y)), X], y)[0]


def raises(X, y):
    if X.dtype.kind == "i":
        raise TypeError("\x1b[2J<b>floats</b> only")
    return sound(X, y)


def crashes(X, y):
    if X.shape[1] == 1:
        os.kill(os.getpid(), signal.SIGSEGV)
    return sound(X, y)


def hangs(X, y):
    if X.shape[1] == 1:
        time.sleep(1000)
    return sound(X, y)


def always_hangs(X, y):
    time.sleep(1000)


def chatters(X, y):
    print("chatter")
    return sound(X, y).tolist()

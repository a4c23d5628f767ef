"""Gradient descent as a careful user of each library would write it, with the data in place.

Each function takes X and y and returns a function of the number of epochs, which returns theta.
"""

from functools import partial
from operator import mul

import jax
import numba
import numpy as np
import torch

RATE = 0.02


def python(X, y):
    columns, y, step = X.T.tolist(), y.tolist(), RATE / len(y)

    def descend(epochs):
        b, w = 0.0, [0.0] * len(columns)
        for _ in range(epochs):
            residual = [b - value for value in y]
            for column, slope in zip(columns, w, strict=True):
                residual = [r + slope * x for r, x in zip(residual, column, strict=True)]
            b -= step * sum(residual)
            w = [s - step * sum(map(mul, c, residual)) for s, c in zip(w, columns, strict=True)]
        return np.array([b, *w])

    return descend


def numpy(X, y):
    def descend(epochs):
        b, w, step = 0.0, np.zeros(X.shape[1]), RATE / len(y)
        for _ in range(epochs):
            residual = X @ w
            residual += b
            residual -= y
            b -= step * residual.sum()
            w -= step * (residual @ X)
        return np.append(b, w)

    return descend


def _numba_loops(X, y, shares, epochs):
    rows, features = X.shape
    theta = np.zeros(features + 1)
    for _ in range(epochs):
        sums = np.zeros((shares, features + 17))
        for share in numba.prange(shares):
            total = sums[share]
            for i in range(rows * share // shares, rows * (share + 1) // shares):
                residual = theta[0] - y[i]
                for j in range(features):
                    residual += X[i, j] * theta[j + 1]
                total[0] += residual
                for j in range(features):
                    total[j + 1] += residual * X[i, j]
        for share in range(shares):
            for j in range(features + 1):
                theta[j] -= RATE / rows * sums[share, j]
    return theta


_serial, _parallel = (numba.njit(_numba_loops, fastmath=True, parallel=p) for p in (False, True))


def numba_serial(X, y):
    return partial(_serial, X, y, 1)


def numba_parallel(X, y):
    return partial(_parallel, X, y, numba.get_num_threads())


@partial(jax.jit, static_argnums=2)
def _jax_loop(X, y, transposed, epochs):
    def loss(theta):
        residual = (theta[1:] @ X if transposed else X @ theta[1:]) + theta[0] - y
        return (residual**2).mean() / 2

    start = jax.numpy.zeros(X.shape[not transposed] + 1)
    return jax.lax.fori_loop(0, epochs, lambda _, t: t - RATE * jax.grad(loss)(t), start)


def jax_autograd(X, y):
    transposed = X.flags.f_contiguous
    with jax.enable_x64(True):
        placed = jax.device_put((X.T if transposed else X, y))

    def descend(epochs):
        with jax.enable_x64(True):
            return np.asarray(_jax_loop(*placed, transposed, epochs))

    return descend


def torch_autograd(X, y):
    X, y = torch.from_numpy(X), torch.from_numpy(y)

    def descend(epochs):
        w, b = (torch.zeros(n, dtype=X.dtype, requires_grad=True) for n in (X.shape[1], 1))
        for _ in range(epochs):
            loss = torch.nn.functional.mse_loss(X @ w + b, y)
            w_slope, b_slope = torch.autograd.grad(loss, (w, b))
            with torch.no_grad():
                w.sub_(w_slope, alpha=RATE / 2)
                b.sub_(b_slope, alpha=RATE / 2)
        return torch.cat([b, w]).detach().numpy()

    return descend


# Each library's loops, with the memory orders to try.
LOOPS = {
    "python": [(python, "C")],
    "numpy": [(numpy, "C"), (numpy, "F")],
    "numba": [(numba_serial, "C"), (numba_parallel, "C")],
    "jax": [(jax_autograd, "C"), (jax_autograd, "F")],
    "torch": [(torch_autograd, "C"), (torch_autograd, "F")],
}


@numba.njit(parallel=True, fastmath=True)
def read(values):
    """Four streams on each thread, which is the quickest way to read memory once."""
    total, quarter = 0.0, len(values) // 4
    a, b, c, d = values, values[quarter:], values[2 * quarter :], values[3 * quarter :]
    for i in numba.prange(quarter):
        total += a[i] + b[i] + c[i] + d[i]
    return total

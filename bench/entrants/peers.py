"""Other libraries' solvers, each called as its documentation suggests, as `fit(X, y) -> theta`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

FitFunction = Callable[[np.ndarray, np.ndarray], Any]
# Iterative peers stop far earlier by default than the accuracy at which cells are ranked.
_TIGHT = {"tol": 1e-12, "max_iter": 100_000}


@dataclass(frozen=True)
class PeerRecipe:
    module: str
    package: str
    build: Callable[[float, float], FitFunction]  # imports the library; takes l1 and l2
    penalty: str = "none"  # "none", "l2" (optional) or "l1" (required, with or without l2)
    solver: str = "own"


def _with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X), X.dtype), X])


def _estimator(make: Callable[[int], Any]) -> FitFunction:
    def fit(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        model = make(len(y)).fit(X, y)
        return np.append(model.intercept_, model.coef_)

    return fit


def _ordinary(module: str, **options: Any) -> Callable[[float, float], FitFunction]:
    def build(l1: float, l2: float) -> FitFunction:
        model = import_module(module).LinearRegression
        return _estimator(lambda rows: model(**options))

    return build


def _ridge(l1: float, l2: float) -> FitFunction:
    from sklearn.linear_model import Ridge

    return _estimator(lambda rows: Ridge(alpha=rows * l2, solver="cholesky"))


def _sparse(module: str, **options: Any) -> Callable[[float, float], FitFunction]:
    def build(l1: float, l2: float) -> FitFunction:
        library = import_module(module)
        if l2:
            mix = {"alpha": l1 + l2, "l1_ratio": l1 / (l1 + l2)}
            return _estimator(lambda rows: library.ElasticNet(**mix, **options))
        return _estimator(lambda rows: library.Lasso(alpha=l1, **options))

    return build


def _sgd(l1: float, l2: float) -> FitFunction:
    from sklearn.linear_model import SGDRegressor
    from sklearn.preprocessing import StandardScaler

    def fit(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        scaler = StandardScaler()
        model = SGDRegressor(penalty=None, learning_rate="adaptive", random_state=0)
        coef = model.fit(scaler.fit_transform(X), y).coef_ / scaler.scale_
        return np.append(model.intercept_ - scaler.mean_ @ coef, coef)

    return fit


def _lstsq(module: str, **options: Any) -> Callable[[float, float], FitFunction]:
    def build(l1: float, l2: float) -> FitFunction:
        lstsq = import_module(module).lstsq
        return lambda X, y: lstsq(_with_ones(X), y, **options)[0]

    return build


def _statsmodels(l1: float, l2: float) -> FitFunction:
    from statsmodels.regression.linear_model import OLS

    return lambda X, y: OLS(y, _with_ones(X)).fit().params


def _jax(l1: float, l2: float, device: str = "cpu") -> FitFunction:
    import jax

    kind, _, index = device.partition(":")
    target = jax.devices(kind)[int(index or 0)]

    def fit(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        with jax.enable_x64(True):
            return np.asarray(
                jax.numpy.linalg.lstsq(*jax.device_put((_with_ones(X), y), target))[0]
            )

    return fit


def _torch(l1: float, l2: float, device: str = "cpu") -> FitFunction:
    import torch

    def fit(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        design = torch.as_tensor(_with_ones(X), device=device)
        target = torch.tensor(y[:, None], device=device)
        return torch.linalg.lstsq(design, target).solution[:, 0].cpu().numpy()

    return fit


PEERS = {
    "sklearn": PeerRecipe("sklearn", "scikit-learn", _ordinary("sklearn.linear_model")),
    # Its default `tol` drops the directions whose singular values are under 1e-6 of the largest.
    "sklearn-tol0": PeerRecipe(
        "sklearn", "scikit-learn", _ordinary("sklearn.linear_model", tol=0.0)
    ),
    "sklearn-ridge": PeerRecipe("sklearn", "scikit-learn", _ridge, "l2"),
    "sklearn-lasso": PeerRecipe(
        "sklearn", "scikit-learn", _sparse("sklearn.linear_model", **_TIGHT), "l1"
    ),
    "sklearn-sgd": PeerRecipe("sklearn", "scikit-learn", _sgd, solver="sgd"),
    "sklearnex": PeerRecipe(
        "sklearnex", "scikit-learn-intelex", _ordinary("sklearnex.linear_model")
    ),
    "skglm": PeerRecipe("skglm", "skglm", _sparse("skglm", tol=1e-10), "l1"),
    "numpy-lstsq": PeerRecipe("numpy", "numpy", _lstsq("numpy.linalg")),
    "scipy-lstsq": PeerRecipe("scipy", "scipy", _lstsq("scipy.linalg")),
    "scipy-gelsy": PeerRecipe("scipy", "scipy", _lstsq("scipy.linalg", lapack_driver="gelsy")),
    "statsmodels": PeerRecipe("statsmodels", "statsmodels", _statsmodels),
    "jax-lstsq": PeerRecipe("jax", "jax", _jax),
    "torch-lstsq": PeerRecipe("torch", "torch", _torch),
}
ON_CUDA: dict[str, Callable[[float, float, str], FitFunction]] = {
    "jax-lstsq": _jax,
    "torch-lstsq": _torch,
}


def names() -> list[str]:
    return list(PEERS)


def missing(name: str) -> str | None:
    """Why the peer cannot be imported, found without importing it."""
    peer = PEERS[name]
    if find_spec(peer.module) is None:
        return f"{peer.package} is not installed: pip install {peer.package}"
    return None


def unsuited(name: str, l1: float = 0.0, l2: float = 0.0) -> str | None:
    """Why the peer would solve another problem than the one with these penalties."""
    penalty = PEERS[name].penalty
    if penalty == "l1":
        return None if l1 else "solves the lasso only: give --l1"
    if l1 or (l2 and penalty == "none"):
        return f"takes no {'l1' if l1 else 'l2'} penalty"
    return None


def load(name: str, l1: float = 0.0, l2: float = 0.0, device: str = "cpu") -> FitFunction:
    """Import the peer's library and return its `fit(X, y)`."""
    return PEERS[name].build(l1, l2) if device == "cpu" else ON_CUDA[name](l1, l2, device)

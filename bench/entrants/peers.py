"""Other libraries' solvers, each called as its documentation suggests, as `fit(X, y) -> theta`."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from linbench.backends import registry
from linbench.backends.traits import Traits
from linbench.bench.entrants.base import Entrant
from linbench.bench.sessions.record import OWN
from linbench.model.sklearn_peer import elastic_net, ridge

_LIBRARY_CALL = Traits("one call to its library")


class PeerEntrant(Entrant):
    kind = "peer"
    can_fail = False

    @property
    def traits(self) -> Traits:
        return PEERS[self.name].traits

    def obstacle(self) -> str | None:
        penalty = PEERS[self.name].penalty
        if penalty == "l1" and not self.l1:
            return "it solves only penalised problems, as in `linbench run --l1`"
        if (self.l1 and penalty != "l1") or (self.l2 and penalty == "none"):
            return f"takes no {'l1' if self.l1 else 'l2'} penalty"
        return self.missing()

    def missing(self) -> str | None:
        module, package, *_ = PEERS[self.name]
        if find_spec(module.partition(".")[0]) is None:
            return f"{package} is not installed: pip install {package}"
        return None

    def solvers(self, wanted: list[str]) -> list[str]:
        return [PEERS[self.name].solver]

    @cached_property
    def function(self) -> Callable[..., Any]:
        recipe = PEERS[self.name]
        return partial(recipe.fit, import_module(recipe.module), self)

    # On a GPU a peer's memory is its library's, which the backend of that name counts.

    def reset_peak_memory(self) -> None:
        if self.device != "cpu":
            registry.load(PEERS[self.name].module, self.device).reset_peak_memory()

    def peak_device_bytes(self) -> int | None:
        if self.device == "cpu":
            return None
        return registry.load(PEERS[self.name].module, self.device).peak_device_bytes()


class Recipe(NamedTuple):
    module: str
    package: str
    fit: Callable[..., Any]  # takes the imported module, the entrant, X and y
    penalty: str = "none"  # "none", "l2" (optional) or "l1" (required, with or without l2)
    solver: str = OWN  # or that of ours to whose looser tolerance it is held
    traits: Traits = _LIBRARY_CALL


def _with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X), X.dtype), X])


def _theta(model: Any) -> np.ndarray:
    return np.append(model.intercept_, model.coef_)


def _ordinary(library: Any, peer: Entrant, X: np.ndarray, y: np.ndarray, **options: Any) -> Any:
    return _theta(library.LinearRegression(**options).fit(X, y))


def _ridge(library: Any, peer: Entrant, X: np.ndarray, y: np.ndarray) -> Any:
    return _theta(ridge(library, len(y), peer.l2, solver="cholesky").fit(X, y))


def _lasso(library: Any, peer: Entrant, X: np.ndarray, y: np.ndarray, **options: Any) -> Any:
    return _theta(elastic_net(library, peer.l1, peer.l2, **options).fit(X, y))


def _sklearn_lasso(library: Any, peer: Entrant, X: np.ndarray, y: np.ndarray) -> Any:
    # On tall data its epochs are far cheaper on the Gram matrix.
    return _lasso(library, peer, X, y, tol=1e-12, max_iter=100_000, precompute=len(X) > X.shape[1])


def _sgd(library: Any, peer: Entrant, X: np.ndarray, y: np.ndarray) -> Any:
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler()
    model = library.SGDRegressor(penalty=None, learning_rate="adaptive", random_state=0)
    coef = model.fit(scaler.fit_transform(X), y).coef_ / scaler.scale_
    return np.append(model.intercept_ - scaler.mean_ @ coef, coef)


def _lstsq(library: Any, peer: Entrant, X: np.ndarray, y: np.ndarray, **options: Any) -> Any:
    return library.lstsq(_with_ones(X), y, **options)[0]


def _statsmodels(library: Any, peer: Entrant, X: np.ndarray, y: np.ndarray) -> Any:
    return library.OLS(y, _with_ones(X)).fit().params


@cache  # finding the device is no part of a fit
def _jax_device(jax: Any, name: str) -> Any:
    kind, _, index = name.partition(":")
    return jax.devices(kind)[int(index or 0)]


def _jax(jax: Any, peer: Entrant, X: np.ndarray, y: np.ndarray) -> Any:
    with jax.enable_x64(True):
        X, y = jax.device_put((X, y), _jax_device(jax, peer.device))
        design = jax.numpy.pad(X, ((0, 0), (1, 0)), constant_values=1)
        return np.asarray(jax.numpy.linalg.lstsq(design, y)[0])


def _torch(torch: Any, peer: Entrant, X: np.ndarray, y: np.ndarray) -> Any:
    design = torch.nn.functional.pad(torch.as_tensor(X, device=peer.device), (1, 0), value=1)
    target = torch.tensor(y[:, None], device=peer.device)
    return torch.linalg.lstsq(design, target).solution[:, 0].cpu().numpy()


_SKLEARN = "sklearn.linear_model", "scikit-learn"
_COMPILES = _LIBRARY_CALL._replace(compiles=True)
_ON_GPUS = _COMPILES._replace(devices=("cpu", "cuda"))
PEERS = {
    "sklearn": Recipe(*_SKLEARN, _ordinary),
    # Its default `tol` drops the directions whose singular values are under 1e-6 of the largest.
    "sklearn-tol0": Recipe(*_SKLEARN, partial(_ordinary, tol=0.0)),
    "sklearn-ridge": Recipe(*_SKLEARN, _ridge, "l2"),
    # Iterative peers stop far earlier by default than the accuracy at which cells are ranked.
    "sklearn-lasso": Recipe(*_SKLEARN, _sklearn_lasso, "l1"),
    "sklearn-sgd": Recipe(*_SKLEARN, _sgd, solver="sgd"),
    "sklearnex": Recipe("sklearnex.linear_model", "scikit-learn-intelex", _ordinary),
    "skglm": Recipe("skglm", "skglm", partial(_lasso, tol=1e-10), "l1", traits=_COMPILES),
    "numpy-lstsq": Recipe("numpy.linalg", "numpy", _lstsq),
    "scipy-lstsq": Recipe("scipy.linalg", "scipy", _lstsq),
    "scipy-gelsy": Recipe("scipy.linalg", "scipy", partial(_lstsq, lapack_driver="gelsy")),
    "statsmodels": Recipe("statsmodels.regression.linear_model", "statsmodels", _statsmodels),
    "jax-lstsq": Recipe("jax", "jax", _jax, traits=_ON_GPUS),
    "torch-lstsq": Recipe("torch", "torch", _torch, traits=_ON_GPUS),
}

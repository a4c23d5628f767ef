"""Linear regression on many backends, verified and timed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from linbench.backends import forks, late_threads  # noqa: F401
from linbench.backends.errors import FitError, InputError

if TYPE_CHECKING:
    from linbench.bench.sessions.record import load
    from linbench.model.estimator import LinearRegression
    from linbench.model.fitting import fit
    from linbench.model.folds import hold_out
    from linbench.model.inference import summary, uncertainty
    from linbench.model.partitions import Partitions
    from linbench.model.plots import plot
    from linbench.model.result import Fit
    from linbench.model.scoring import metrics, score
    from linbench.model.validation import cross_validate

__all__ = [
    "Fit",
    "FitError",
    "InputError",
    "LinearRegression",
    "Partitions",
    "cross_validate",
    "fit",
    "hold_out",
    "load",
    "metrics",
    "plot",
    "score",
    "summary",
    "uncertainty",
]

# Names load on first use, so that `linbench --help` imports no numerical library.
_HOMES = {
    "Fit": "model.result",
    "LinearRegression": "model.estimator",
    "Partitions": "model.partitions",
    "cross_validate": "model.validation",
    "fit": "model.fitting",
    "hold_out": "model.folds",
    "load": "bench.sessions.record",
    "metrics": "model.scoring",
    "plot": "model.plots",
    "score": "model.scoring",
    "summary": "model.inference",
    "uncertainty": "model.inference",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'linbench' has no attribute {name!r}")
    with forks.importing:
        value = globals()[name] = getattr(import_module(f"linbench.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__

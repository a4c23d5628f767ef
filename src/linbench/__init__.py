"""Linear regression on many backends, verified and timed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from linbench.backends import forks, late_threads  # noqa: F401
from linbench.errors import FitError, InputError

if TYPE_CHECKING:
    from linbench import testing
    from linbench.bench.api import compare, load, run
    from linbench.bench.check.api import check
    from linbench.model.distributed.partitions import Partitions
    from linbench.model.estimator import LinearRegression
    from linbench.model.evaluation.cross_validation import cross_validate
    from linbench.model.evaluation.folds import hold_out
    from linbench.model.evaluation.inference import summary, uncertainty
    from linbench.model.evaluation.scoring import metrics, score
    from linbench.model.fitting import fit
    from linbench.model.plots import plot
    from linbench.model.result import Fit

__all__ = [
    "Fit",
    "FitError",
    "InputError",
    "LinearRegression",
    "Partitions",
    "check",
    "compare",
    "cross_validate",
    "fit",
    "hold_out",
    "load",
    "metrics",
    "plot",
    "run",
    "score",
    "summary",
    "testing",
    "uncertainty",
]

# Names load on first use, so that `linbench --help` imports no numerical library.
_HOMES = {
    "Fit": "model.result",
    "LinearRegression": "model.estimator",
    "Partitions": "model.distributed.partitions",
    "compare": "bench.api",
    "check": "bench.check.api",
    "cross_validate": "model.evaluation.cross_validation",
    "fit": "model.fitting",
    "hold_out": "model.evaluation.folds",
    "load": "bench.api",
    "metrics": "model.evaluation.scoring",
    "plot": "model.plots",
    "run": "bench.api",
    "score": "model.evaluation.scoring",
    "summary": "model.evaluation.inference",
    "uncertainty": "model.evaluation.inference",
}


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("linbench.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'linbench' has no attribute {name!r}")
    with forks.importing:
        value = globals()[name] = getattr(import_module(f"linbench.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__

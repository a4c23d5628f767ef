"""`backend="auto"`: the fastest backend, counting the import and compile time not yet paid."""

import sys
from functools import cache

from linbench.backends import registry
from linbench.backends.numba_backend import cache_files
from linbench.backends.solvers.catalog import DEFAULT_BATCH_SIZE, SOLVERS
from linbench.backends.solvers.direct.least_squares import SMALL_ROWS
from linbench.errors import InputError
from linbench.model.options import Options

# Rough costs on an ordinary core, in seconds. Only their order of magnitude matters.
_LOAD, _COMPILE = 0.6, 10.0
_NUMPY_PER_ELEMENT, _NUMPY_PER_STEP = 5e-9, 2e-5
_TYPICAL_EPOCHS = 50

_spent_in_numpy = 0.0
_numba_ready: set[tuple[str, str]] = set()


def _numpy_seconds(options: Options, solver: str, rows: int, features: int) -> float:
    """About what numpy would take beyond what Numba would."""
    elements = rows * (features + 1)
    record = SOLVERS[solver]
    if not record.iterative:
        return elements * _NUMPY_PER_ELEMENT
    batches = rows / (options.batch_size or DEFAULT_BATCH_SIZE) if record.walk == "batches" else 1
    epoch = (features if record.by_coordinates else batches) * _NUMPY_PER_STEP
    if record.reads_rows:
        epoch += elements * _NUMPY_PER_ELEMENT / 4
    return 2 * elements * _NUMPY_PER_ELEMENT + epoch * (options.epochs or _TYPICAL_EPOCHS)


def _gpu_backend(device: str) -> str:
    reasons = []
    for name in registry.gpu_backends():
        try:
            registry.load(name, device)
        except InputError as error:
            reasons.append(str(error))
        else:
            return name
    raise InputError("\n".join(dict.fromkeys(reasons)))


@cache
def _numba_works() -> bool:
    return registry.describe("numba").usable


def _loads_at_once(solver: str, dtype: str, few_rows: bool) -> bool:
    return cache_files.exist() and _numba_works() and cache_files.is_cached(solver, dtype, few_rows)


def backend_name(options: Options, solver: str, rows: int, features: int) -> str:
    if options.backend != "auto":
        return options.backend
    if options.device != "cpu":
        return _gpu_backend(options.device)
    if (solver, options.dtype) in _numba_ready:
        return "numba"
    at_stake = _spent_in_numpy + _numpy_seconds(options, solver, rows, features)
    unpaid = 0.0 if "numba" in sys.modules else _LOAD
    pays = at_stake >= _COMPILE or (
        at_stake >= unpaid and _loads_at_once(solver, options.dtype, rows <= SMALL_ROWS)
    )
    return "numba" if pays and _numba_works() else "numpy"


def record(backend: str, solver: str, dtype: str, seconds: float) -> None:
    """Note what a finished fit cost."""
    global _spent_in_numpy
    if backend == "numba":
        _numba_ready.add((solver, dtype))
    elif backend == "numpy":
        _spent_in_numpy += seconds

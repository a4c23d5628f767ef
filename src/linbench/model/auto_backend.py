"""`backend="auto"`: the fastest backend, of those that need no waiting for a compiler."""

import sys
from collections.abc import Callable, Hashable
from functools import partial, wraps

from linbench.backends import attempts, registry
from linbench.backends.numba_backend import cache_files
from linbench.backends.solvers.catalog import DEFAULT_BATCH_SIZE, SOLVERS
from linbench.errors import InputError
from linbench.model.options import Options
from linbench.model.warming import background
from linbench.model.warming.rehearsal import rehearse

# Rough costs on an ordinary core, in seconds. Only their order of magnitude matters.
_LOAD, _WORTH_A_CHILD = 0.6, 0.15
_NUMPY_PER_ELEMENT, _NUMPY_PER_STEP = 5e-9, 2e-5
_TYPICAL_EPOCHS = 50

_spent_in_numpy = 0.0
_seen_kernels = False
_numba_is_usable: bool | None = None
# For each kind of fit, the kernel that it lacked. It stays on numpy until that is on disk.
_misses: dict[Hashable, attempts.NotCompiled] = {}
_MOST_MISSES = 256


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


def _numba_works() -> bool:
    global _numba_is_usable
    if _numba_is_usable is None:
        _numba_is_usable = False  # for good if Ctrl-C leaves Numba half imported
        _numba_is_usable = registry.describe("numba").usable
    return _numba_is_usable


def _may_be_compiled() -> bool:
    global _seen_kernels
    _seen_kernels = _seen_kernels or cache_files.exist()
    return _seen_kernels and _numba_works()


def backend_name(
    options: Options, solver: str, rows: int, features: int, may_ask: bool = True
) -> str:
    """Only within `never_waiting` does "auto" give Numba. `may_ask` is for a child's help."""
    if options.backend != "auto":
        return options.backend
    if options.device != "cpu":
        return _gpu_backend(options.device)
    attempt, kind = attempts.current.get(), (solver, options.dtype, rows, features)
    if attempt is None:
        return "numpy"
    miss = _misses.get(kind)
    if miss and cache_files.has(miss.name):
        _misses.pop(kind, None)
        miss = None
    paid = "numba" in sys.modules or background.has_delivered()
    at_stake = _spent_in_numpy + _numpy_seconds(options, solver, rows, features)
    if (paid or at_stake >= _LOAD) and not (miss or attempt.is_last) and _may_be_compiled():
        attempt.fits_on_trial += (kind,)
        return "numba"
    if may_ask and at_stake >= _WORTH_A_CHILD and (miss or not cache_files.exist()):
        if miss and miss.job:
            background.ask(miss.name, miss.job)
        # A miss tells of one kernel only. A rehearsal finds most of the rest.
        background.ask(kind[:2], partial(rehearse, *kind))
    return "numpy"


def never_waiting[**P, T](work: Callable[P, T]) -> Callable[P, T]:
    """If "auto" gives `work` to Numba and a kernel is not compiled, numpy starts it again."""

    @wraps(work)
    def attempted(*arguments: P.args, **named: P.kwargs) -> T:
        if not attempts.may_compile():  # a miss is the outer attempt's
            return work(*arguments, **named)
        with attempts.Attempt() as attempt:
            try:
                return work(*arguments, **named)
            except attempts.NotCompiled as miss:
                if len(_misses) > _MOST_MISSES:
                    _misses.clear()
                if miss.job:  # kept without its traceback, which holds the caller's data
                    kept = attempts.NotCompiled(miss.name, miss.job)
                    _misses.update(dict.fromkeys(attempt.fits_on_trial, kept))
            attempt.again()
            return work(*arguments, **named)

    return attempted


def record(backend: str, seconds: float) -> None:
    """Note what a finished fit cost."""
    global _spent_in_numpy, _seen_kernels
    if backend == "numba":
        _seen_kernels = True  # if only in memory
    elif backend == "numpy":
        _spent_in_numpy += seconds

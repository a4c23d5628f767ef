"""How the kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from numba import njit
from numba.extending import register_jitable

from linbench.backends.numba_backend.cache_files import source_digest

F = TypeVar("F", bound=Callable[..., Any])

# Callees inherit their caller's fastmath, which would erase compensated sums, so each sets it.
_STRICT = {"fastmath": False, "error_model": "numpy"}
# Without the runtime there is no reference counting, which would dominate small problems.
INLINED = {**_STRICT, "_nrt": False, "forceinline": True}
# Machine code lives as long as its dispatcher.
_OWNERS: list[Any] = []


def inlined(function: F) -> F:
    """Make a function that allocates nothing callable from compiled code.

    Arrays that it returns carry no new reference, so only such functions may receive them.
    """
    register_jitable(**INLINED)(function)
    return function


def vectorised(function: F) -> F:
    """As `inlined`, and its sums may be reordered. NaN still spreads."""
    register_jitable(**INLINED | {"fastmath": {"reassoc", "contract"}})(function)
    return function


def callable_from_numba(function: F) -> F:
    register_jitable(**_STRICT)(function)
    return function


def compile_checked(
    function: Any, signature: tuple[Any, ...], label: str = "", **flags: bool
) -> Any:
    """Machine code for `function`, from the disk cache if it is there.

    Each signature gets cache files of its own, as processes that add to one index at once can
    be handed each other's code.
    """
    types_digest = hashlib.sha256(repr(signature).encode()).hexdigest()[:8]
    clone = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    clone.__qualname__ = f"{label or function.__name__}_{source_digest()}_{types_digest}"
    options = {**_STRICT, "nogil": True, "no_cfunc_wrapper": True, **flags}
    try:
        dispatcher = njit(cache=True, **options)(clone)
    except RuntimeError:  # nowhere to write
        dispatcher = njit(**options)(clone)
    dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


def compile_entry(function: Any, signature: tuple[Any, ...], label: str = "", **flags: bool) -> Any:
    """As `compile_checked`, but quicker to call: it does not check its arguments' types."""
    _OWNERS.append(compile_checked(function, signature, label, **flags))
    return _OWNERS[-1].overloads[signature].entry_point

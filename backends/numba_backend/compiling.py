"""How the kernels are compiled and cached."""

import pickle
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial
from types import FunctionType
from typing import Any

from numba import config, njit
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from linbench.backends import attempts, forks, registry
from linbench.backends.numba_backend import cache_files, linking
from linbench.errors import InputError

if config.DISABLE_JIT:
    raise InputError(
        "its kernels run only when compiled, and NUMBA_DISABLE_JIT is set; "
        'unset it, or use backend="numpy"'
    )


# Callees inherit their caller's fastmath, which would erase compensated sums, so each sets it.
_STRICT = {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Without the runtime there is no reference counting, which would dominate small problems.
INLINED = {**_STRICT, "_nrt": False, "forceinline": True}
# Machine code lives as long as its dispatcher.
_OWNERS: list[Any] = []
_CALLABLE: dict[Callable[..., Any], dict[str, Any]] = {}
_LOADING_SECONDS = 0.02


def _make_callable[F: Callable[..., Any]](function: F, options: dict[str, Any]) -> F:
    if function not in _CALLABLE:
        _CALLABLE[function] = options
        register_jitable(**options)(function)
    return function


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Make a function that allocates nothing callable from compiled code.

    Arrays that it returns carry no new reference, so only such functions may receive them.
    """
    return _make_callable(function, INLINED)


def vectorised[F: Callable[..., Any]](function: F) -> F:
    """As `inlined`, and its sums may be reordered. NaN still spreads."""
    return _make_callable(function, INLINED | {"fastmath": {"reassoc", "contract"}})


def callable_from_numba[F: Callable[..., Any]](function: F) -> F:
    return _make_callable(function, _STRICT)


class _DiskCache(NullCache):
    """What a dispatcher asks of its cache, answered from `cache_files`."""

    def __init__(self, name: Callable[[Any], str]) -> None:
        """`name` gives the file's name for a signature."""
        self.name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        content = cache_files.read(self.name(signature))
        return content and CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            cache_files.write(self.name(signature), serialize.dumps(compiled._reduce()))


def _file_name(label: str, function: Any, signature: Any) -> str:
    identity = repr((function.__module__, function.__qualname__, signature)).encode()
    return f"{label or function.__name__}-{cache_files.digest(identity)}"


def cached(dispatcher: Any) -> Any:
    """As `cache=True` for a function under `njit`, but in the folders of `cache_files`."""
    dispatcher._cache = _DiskCache(partial(_file_name, "", dispatcher.py_func))
    return dispatcher


def compile_checked(
    function: Any,
    signature: tuple[Any, ...],
    label: str = "",
    stored: bool = True,
    level: int | None = 2,
    **flags: bool,
) -> Any:
    """Machine code for `function`, from the disk cache if it is there.

    `level` is as in `linking`. None leaves it to Numba, as code that calls `njit` functions must.

    Raises:
        NotCompiled: It is not there, and the current attempt may not wait for it.
    """
    name = _file_name(label, function, signature)
    options = {**_STRICT, "nogil": True, **flags}
    if attempts.may_compile():
        return _load_or_compile(function, signature, name, stored, level, options)
    with ExitStack() as held:
        # Another thread may be compiling, for us or for the caller, and hold these for seconds.
        for lock in forks.compiling, global_compiler_lock._lock:
            if not lock.acquire(timeout=_LOADING_SECONDS):
                raise attempts.NotCompiled(name, None)
            held.callback(lock.release)
        if cache_files.read(name):
            return _load_or_compile(function, signature, name, stored, level, options)
    # Unlike pickle, this takes closures.
    request = serialize.dumps((dict(_CALLABLE), function, signature, name, stored, level, options))
    raise attempts.NotCompiled(name, partial(_fulfil, request))


def _fulfil(request: bytes) -> None:
    """Compile what another process lacks. It may have made more functions callable than this."""
    registry.load("numba")
    callable_there, *arguments = pickle.loads(request)
    for function, options in callable_there.items():
        _make_callable(function, options)
    _load_or_compile(*arguments)


def _load_or_compile(
    function: Any,
    signature: tuple[Any, ...],
    name: str,
    stored: bool,
    level: int | None,
    options: dict[str, Any],
) -> Any:
    # Symbols are named after the function, and those loaded from different files must not clash.
    clone = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    clone.__qualname__ = name.replace("-", "_")
    with forks.compiling:
        dispatcher = njit(**options)(clone)
        disk = _DiskCache(lambda _: name) if stored else NullCache()
        with global_compiler_lock:
            if found := disk.load_overload(signature, dispatcher.targetctx):
                dispatcher.add_overload(found)
            else:
                with linking.once_for_each_kernel(level) if level else nullcontext():
                    dispatcher.compile(signature)
                disk.save_overload(signature, dispatcher.overloads[signature])
    dispatcher.disable_compile()
    return dispatcher


def compile_entry(function: Any, signature: tuple[Any, ...], *naming: Any, **flags: Any) -> Any:
    """As `compile_checked`, but quicker to call: it does not check its arguments' types."""
    _OWNERS.append(compile_checked(function, signature, *naming, **flags))
    return _OWNERS[-1].overloads[signature].entry_point

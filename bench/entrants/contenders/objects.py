"""Carrying a Python object to a worker as it is now, without running its file again."""

import inspect
import io
import sys
import threading
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import cloudpickle

from linbench.bench.entrants.user_code import is_users
from linbench.errors import InputError

_LONGEST_NAME = 40
_CACHED_FUNCTION = type(lru_cache(print))
_registry_lock = threading.Lock()  # cloudpickle's list of modules is the whole process's


def name_of(item: Any) -> str:
    if isinstance(item, partial):
        plain = (bool, int, float, str, type(None))
        shown = [f"{key}={value!r}" for key, value in item.keywords.items() if type(value) in plain]
        return name_of(item.func) + (f"({', '.join(shown)})" if shown else "")
    if isinstance(name := getattr(item, "__name__", None), str):
        return name.strip("<>")
    # scikit-learn's own text for an estimator shows the parameters that were changed.
    if getattr(type(item).__repr__, "__module__", "") == "sklearn.base":
        text = repr(item).removesuffix("()")
        if len(text) <= _LONGEST_NAME:
            return text
    return type(item).__name__


def file_of(item: Any) -> Path | None:
    """The user's file that defines it, if there is one."""
    while isinstance(item, partial):
        item = item.func
    item = inspect.unwrap(item)
    if code := getattr(item, "__code__", None):
        file = code.co_filename
    else:
        file = getattr(sys.modules.get(getattr(item, "__module__", "")), "__file__", None)
    return Path(file).resolve() if file and is_users(file) and Path(file).is_file() else None


def pickled(item: Any, name: str) -> bytes:
    with _registry_lock:
        try:
            return _by_value(item)
        except Exception:
            # Its module may hold what cannot be copied, such as a C library, and yet be importable.
            try:
                return cloudpickle.dumps(item)
            except Exception as error:
                raise InputError(
                    f"{name} cannot be sent to a worker process ({error}): have it make that "
                    "object itself, or put it in a file and name it as FILE.py:FUNCTION"
                ) from None


def _by_value(item: Any) -> bytes:
    """With copies of the user's own functions and classes, whose modules a worker need not find."""
    with ExitStack() as undo, io.BytesIO() as file:

        class Copier(cloudpickle.Pickler):
            def reducer_override(self, value: Any) -> Any:
                if isinstance(value, FunctionType | type | _CACHED_FUNCTION):
                    home = getattr(value, "__module__", None) or ""
                    if isinstance(value, _CACHED_FUNCTION) and _is_own(home):
                        return _cached, (value.__wrapped__, value.cache_parameters())
                    if _is_own(home) and home not in cloudpickle.list_registry_pickle_by_value():
                        cloudpickle.register_pickle_by_value(sys.modules[home])
                        undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[home])
                return super().reducer_override(value)

        Copier(file).dump(item)
        return file.getvalue()


def _is_own(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module == "__main__" or (file.endswith(".py") and is_users(file))


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)

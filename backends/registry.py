"""Which backends exist, whether each can be used, and loading one. Imports none until asked."""

import re
from functools import cache
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from linbench.backends import forks
from linbench.backends.traits import (
    DASK,
    JAX,
    NUMBA,
    NUMBA_LOOPS,
    NUMPY,
    PYTHON,
    TORCH,
    TORCH_COMPILE,
    TRITON,
    Traits,
)
from linbench.errors import InputError

if TYPE_CHECKING:
    from linbench.backends.base import Backend


class _Entry(NamedTuple):
    target: str
    traits: Traits | None = None  # a plug-in's are known only once it is imported
    needs: tuple[str, ...] = ()
    extra: str = ""


def _built_in(target: str, *rest: Any) -> _Entry:
    return _Entry(f"linbench.backends.{target}", *rest)


_BUILT_IN = {
    "python": _built_in("python_backend:PythonBackend", PYTHON),
    "numpy": _built_in("numpy_backend:NumpyBackend", NUMPY),
    "numba": _built_in("numba_backend.backend:NumbaBackend", NUMBA, ("numba",)),
    "numba-loops": _built_in("numba_loops.backend:NumbaLoopsBackend", NUMBA_LOOPS, ("numba",)),
    "jax": _built_in("jax_backend:JaxBackend", JAX, ("jax",), "jax"),
    "torch": _built_in("torch_backend.backend:TorchBackend", TORCH, ("torch",), "torch"),
    "torch-compile": _built_in(
        "torch_backend.compiled_backend:TorchCompileBackend", TORCH_COMPILE, ("torch",), "torch"
    ),
    "triton": _built_in(
        "torch_backend.triton_backend:TritonBackend", TRITON, ("torch", "triton"), "cuda"
    ),
    "dask": _built_in("dask_backend:DaskBackend", DASK, ("dask", "distributed"), "dask"),
}


class Availability(NamedTuple):
    name: str
    usable: bool
    version: str | None
    devices: tuple[str, ...]
    remedy: str | None


@cache
def _plugins() -> dict[str, _Entry]:
    from importlib.metadata import entry_points

    return {point.name: _Entry(point.value) for point in entry_points(group="linbench.backends")}


def names() -> tuple[str, ...]:
    """The built-in backends, then those that other packages add."""
    return tuple(_BUILT_IN | _plugins())


def _entry(name: str) -> _Entry:
    entry = _BUILT_IN.get(name) or _plugins().get(name)
    if entry is None:
        raise InputError(f"unknown backend {name!r}; choose from {', '.join(names())}")
    return entry


def _install_command(extra: str) -> str:
    return f'pip install ".[{extra}]"' if extra else "pip install ."


def missing(name: str) -> str | None:
    """Why `name` is not installed and how to install it, or None if it is."""
    entry = _entry(name)
    absent = [module for module in entry.needs if find_spec(module) is None]
    if not absent:
        return None
    return (
        f"{' and '.join(absent)} {'is' if len(absent) == 1 else 'are'} not installed; "
        f"in the linbench checkout, run: {_install_command(entry.extra)}"
    )


def _backend_class(name: str) -> "type[Backend]":
    if reason := missing(name):
        raise InputError(f"backend {name!r} cannot be used: {reason}")
    try:
        with forks.importing:
            found: type[Backend] = resolve_name(_entry(name).target)
    except InputError as error:
        raise InputError(f"backend {name!r} cannot be used: {error}") from None
    except Exception as error:  # a broken library or plug-in can raise anything
        raise InputError(f"backend {name!r} failed to load: {error!r}") from error
    return found


def traits(name: str) -> Traits:
    """A plug-in that cannot be imported has the default ones; `load` says why."""
    try:
        return _entry(name).traits or _backend_class(name).traits
    except InputError:
        return Traits()


def gpu_backends() -> tuple[str, ...]:
    """Those that need not be named: the built-in ones, the fastest first, then the plug-ins."""
    ordered = {name: traits(name) for name in [*reversed(_BUILT_IN), *_plugins()]}
    return tuple(
        k for k, found in ordered.items() if "cuda" in found.devices and not found.on_request
    )


def _no_gpu(name: str) -> str:
    return (
        f"{name} finds no CUDA device; it needs an NVIDIA GPU, its driver, "
        f"and the CUDA builds from: {_install_command('cuda')}"
    )


def describe(name: str) -> Availability:
    """Import a backend's library and report what it can use."""
    _entry(name)
    try:
        backend = _backend_class(name)
    except InputError as error:
        return Availability(name, False, None, (), missing(name) or str(error))
    found = backend.devices()
    devices = tuple(key if key == text else f"{key} ({text})" for key, text in found.items())
    lacks_gpu = "cuda" in backend.traits.devices and "cuda:0" not in found
    return Availability(
        name, bool(found), backend.version(), devices, _no_gpu(name) if lacks_gpu else None
    )


@cache
def load(name: str, device: str = "cpu") -> "Backend":
    """The backend `name` on `device`. Nothing ever stands in for either."""
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise InputError(f"unknown device {device!r}; choose cpu, cuda or cuda:N")
    backend = _backend_class(name)
    found = backend.devices()
    wanted = "cuda:0" if device == "cuda" else device
    if wanted in found:
        return backend(wanted)
    if "cuda" in backend.traits.devices and "cuda:0" not in found:
        raise InputError(f"backend {name!r} on {device!r} cannot be used: {_no_gpu(name)}")
    raise InputError(
        f"backend {name!r} has no device {device!r}, only {', '.join(found)}; "
        f"the backends for a GPU are {', '.join(gpu_backends())}"
    )

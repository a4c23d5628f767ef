"""Which backends exist, whether each can be used, and loading one. Imports none until asked."""

import re
from functools import cache
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from linbench.backends import forks
from linbench.backends.errors import InputError

if TYPE_CHECKING:
    from linbench.backends.base import Backend

SOLVERS = ("gd", "sgd", "momentum", "adam", "cd", "cd-gram", "direct")


class _Entry(NamedTuple):
    target: str
    needs: tuple[str, ...] = ()
    extra: str = ""


_BUILT_IN = {
    "python": _Entry("linbench.backends.python_backend:PythonBackend"),
    "numpy": _Entry("linbench.backends.numpy_backend:NumpyBackend"),
    "numba": _Entry("linbench.backends.numba_backend.backend:NumbaBackend", ("numba",)),
    "jax": _Entry("linbench.backends.jax_backend:JaxBackend", ("jax",), "jax"),
    "torch": _Entry("linbench.backends.torch_backend:TorchBackend", ("torch",), "torch"),
    "triton": _Entry("linbench.backends.triton_backend:TritonBackend", ("torch", "triton"), "cuda"),
    "dask": _Entry("linbench.backends.dask_backend:DaskBackend", ("dask", "distributed"), "dask"),
}
GPU_BACKENDS = ("triton", "torch", "jax")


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
    lacks_gpu = name in GPU_BACKENDS and "cuda:0" not in found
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
    if name in GPU_BACKENDS and "cuda:0" not in found:
        raise InputError(f"backend {name!r} on {device!r} cannot be used: {_no_gpu(name)}")
    raise InputError(
        f"backend {name!r} has no device {device!r}, only {', '.join(found)}; "
        f"the backends for a GPU are {', '.join(GPU_BACKENDS)}"
    )

"""JAX: gradients from autograd, and the whole loop compiled as one XLA program."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from linbench.backends import forks
from linbench.backends.array_backend import ArrayBackend
from linbench.backends.base import Backend, sample_step
from linbench.backends.data import Data, Design, Frame, Layout, Native
from linbench.backends.solvers.iterative.state import Constants, Program, Run, State
from linbench.backends.traits import JAX
from linbench.errors import InputError

# Compiled programs kept, of a few MB each. A fit takes about six.
_MOST_PROGRAMS = 48
_IMPORTED_BY = os.getpid()
# On a GPU, XLA rejects a view that starts elsewhere, such as `y[1:]`.
_ALIGNMENT = 16


def _flat(function: Callable[..., Any], *bound: Any) -> Callable[..., Any]:
    """A new function, traced without `jnp`'s own `jit`s, which keep each shape's trace for good."""

    def traced(*arguments: Any) -> Any:
        with jax.disable_jit():
            return function(*bound, *arguments)

    return traced


@lru_cache(_MOST_PROGRAMS)
def _program(function: Callable[..., Any], static: tuple[int, ...], shapes: Any) -> Any:
    """JAX keeps a function's code for every shape while it lives, so each shape gets its own."""
    return jax.jit(_flat(function), static_argnums=static)


def _run(function: Callable[..., Any], static: tuple[int, ...], *arguments: Any) -> Any:
    shapes = [leaf.shape for leaf in jax.tree.leaves(arguments) if getattr(leaf, "ndim", 0)]
    fixed = [arguments[position] for position in static]
    return _program(function, static, (*shapes, *fixed))(*arguments)


def _gpus() -> list[Any]:
    return [device for device in jax.local_devices() if device.platform == "gpu"]


class JaxBackend(ArrayBackend):
    name = "jax"
    traits = JAX
    xp = jnp
    branches = False

    def __init__(self, device: str = "cpu") -> None:
        super().__init__(device)
        self.place = jax.devices("cpu")[0] if device == "cpu" else _gpus()[int(device[5:])]
        self.block_elements = 2**20 if device == "cpu" else 2**25
        self._earlier_peak = 0

    @classmethod
    def version(cls) -> str:
        return str(jax.__version__)

    @classmethod
    def devices(cls) -> dict[str, str]:
        return {"cpu": "cpu"} | {f"cuda:{n}": gpu.device_kind for n, gpu in enumerate(_gpus())}

    @contextmanager
    def scope(self) -> Iterator[None]:
        if os.getpid() != _IMPORTED_BY:
            raise InputError(
                "JAX hangs in a process forked from one that has used it; "
                'start processes with the "spawn" method, or use another backend'
            )
        # Left alone, JAX turns float64 into float32, and float32 products on a GPU into TF32.
        with (
            super().scope(),
            jax.enable_x64(True),
            jax.default_matmul_precision("highest"),
            jax.default_device(self.place),
        ):
            try:
                yield
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" in str(error):
                    raise MemoryError(f"out of memory on {self.device}") from error
                raise

    def _peak_so_far(self) -> int:
        return int((self.place.memory_stats() or {}).get("peak_bytes_in_use", 0))

    def reset_peak_memory(self) -> None:
        self._earlier_peak = self._peak_so_far()

    def peak_device_bytes(self) -> int | None:
        """XLA never resets its peak, so one that is lower than an earlier one cannot be known."""
        peak = self._peak_so_far()
        return peak if peak > self._earlier_peak else None

    def to_device(self, array: Any) -> Native:
        if hasattr(array, "detach"):  # PyTorch
            array = array.detach().resolve_neg().contiguous()
        if not isinstance(array, np.ndarray | jax.Array):
            view = getattr(array, "__cuda_array_interface__", None)
            if view and (view["data"][0] % _ALIGNMENT or view["strides"]):
                array = array * 1  # a dense copy, in any library
            array = jnp.from_dlpack(array)
        return jax.device_put(array, self.place)

    def wait(self, design: Native) -> None:
        jax.block_until_ready(design)

    def kernel(self, method: Callable[..., Any], *static: int) -> Callable[..., Any]:
        return partial(_run, method, static)

    def rows_of(self, data: Data, start: int, count: int) -> Data:
        return jax.tree.map(lambda part: jax.lax.dynamic_slice_in_dim(part, start, count), data)

    def guess_frame(self, data: Data) -> Frame:
        sample = self.kernel(_every, 1)(data, sample_step(len(data.x)))
        return self.frame_of(self.to_host(sample.x), self.to_host(sample.y))

    def join(self, blocks: Iterator[Native], rows: int, by_rows: bool) -> tuple[Native, Native]:
        return self.kernel(_join, 1, 2)(list(blocks), rows, by_rows)

    def advance(
        self, program: Program, design: Design, constants: Constants, state: State
    ) -> State:
        # The data is an argument: XLA would fold a captured array into a constant.
        forks.allow()
        return self.kernel(Backend.advance, 0, 1)(self, program, design, constants, state)

    def design(self, data: Data, layout: Layout) -> Native:
        if layout.walk == "whole":
            # As one batch, by rows: on long columns XLA's CPU product is several times slower.
            layout = layout._replace(walk="batches", batch_size=len(data.x))
        return super().design(data, layout)

    def mean_gradient(self, x: Native, y: Native, rows: Any, theta: Native) -> tuple[Native, Any]:
        def half_mean_square(theta: Native) -> Native:
            residual = x @ theta - y
            return residual @ residual / (2 * rows)

        loss, gradient = jax.value_and_grad(half_mean_square)(theta)
        return gradient, loss

    def scalar(self, value: Native) -> Any:
        return value

    def put(self, vector: Native, index: Any, value: Any) -> Native:
        return vector.at[index].set(value)

    def choose(self, condition: Any, if_true: Any, if_false: Any) -> Any:
        return jnp.where(condition, if_true, if_false)

    def repeat(
        self, going: Callable[..., Any], step: Callable[..., State], run: Run, state: State
    ) -> State:
        with jax.disable_jit(False):  # or the loop would run in Python
            return State(*jax.lax.while_loop(_flat(going, run), _flat(step, run), state))

    once = repeat

    def sweep(self, count: int, step: Callable[..., State], run: Run, state: State) -> State:
        with jax.disable_jit(False):
            return State(*jax.lax.fori_loop(0, count, _flat(step, run), state))


def _every(data: Data, step: int) -> Data:
    return data.take(slice(None, None, step))


def _join(blocks: list[Native], rows: int, by_rows: bool) -> tuple[Native, Native]:
    joined = jnp.concatenate(blocks, axis=1)
    joined = jnp.pad(joined, ((0, 0), (0, rows - joined.shape[1])))
    return joined[:-1].T if by_rows else joined[:-1], joined[-1]

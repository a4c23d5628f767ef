"""JAX: gradients from autograd, and the whole loop compiled as one XLA program."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from linbench.backends.array_backend import ArrayBackend
from linbench.backends.data import Design, Native
from linbench.backends.solvers.state import Method, Plan, Run, State


def _gpus() -> list[Any]:
    return [device for device in jax.local_devices() if device.platform == "gpu"]


def _autograd(
    predict: Callable[..., Native], y: Native, rows: Any, theta: Native
) -> tuple[Native, Any]:
    def half_mean_square(theta: Native) -> Native:
        residual = predict(theta) - y
        return residual @ residual / (2 * rows)

    loss, gradient = jax.value_and_grad(half_mean_square)(theta)
    return gradient, loss


class JaxBackend(ArrayBackend):
    name = "jax"
    xp = jnp

    def __init__(self, device: str = "cpu") -> None:
        super().__init__(device)
        self.place = jax.devices("cpu")[0] if device == "cpu" else _gpus()[int(device[5:])]
        self.block_elements = 2**20 if device == "cpu" else 2**25
        self._kernels: dict[str, Callable[..., Any]] = {}

    @classmethod
    def version(cls) -> str:
        return str(jax.__version__)

    @classmethod
    def devices(cls) -> dict[str, str]:
        return {"cpu": "cpu"} | {f"cuda:{n}": gpu.device_kind for n, gpu in enumerate(_gpus())}

    @contextmanager
    def scope(self) -> Iterator[None]:
        # Left alone, JAX turns float64 into float32, and float32 products on a GPU into TF32.
        with (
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

    def peak_device_bytes(self) -> int | None:
        return (self.place.memory_stats() or {}).get("peak_bytes_in_use")

    def to_device(self, array: Any) -> Native:
        if hasattr(array, "detach"):  # PyTorch
            array = array.detach().resolve_neg().contiguous()
        if not isinstance(array, np.ndarray | jax.Array):
            array = jnp.from_dlpack(array)
        return jax.device_put(array, self.place)

    def wait(self, design: Native) -> None:
        jax.block_until_ready(design)

    def kernel(self, method: Callable[..., Any], *static: int) -> Callable[..., Any]:
        if method.__name__ not in self._kernels:
            self._kernels[method.__name__] = jax.jit(method, static_argnums=static)
        return self._kernels[method.__name__]

    def join(self, blocks: Iterator[Native], rows: int, by_rows: bool) -> tuple[Native, Native]:
        return _join(list(blocks), rows, by_rows)

    def advance(self, method: Method, design: Design, plan: Plan, state: State) -> State:
        # The data is an argument: XLA would fold a captured array into a constant.
        return self.kernel(super().advance, 0)(method, design, plan, state)

    def mean_gradient(self, x: Native, y: Native, rows: Any, theta: Native) -> tuple[Native, Any]:
        return _autograd(lambda theta: x @ theta, y, rows, theta)

    def gradient(self, design: Design, theta: Native, out: Native) -> tuple[Native, Any]:
        if design.x.ndim == 3:
            return super().gradient(design, theta, out)
        # Given the transpose, XLA would form it again on every epoch.
        return _autograd(lambda theta: theta @ design.x, design.y, design.rows, theta)

    def scalar(self, value: Native) -> Any:
        return value

    def put(self, vector: Native, index: Any, value: Any) -> Native:
        return vector.at[index].set(value)

    def choose(self, condition: Any, if_true: Any, if_false: Any) -> Any:
        return jnp.where(condition, if_true, if_false)

    def repeat(
        self, going: Callable[..., Any], step: Callable[..., State], run: Run, state: State
    ) -> State:
        return State(*jax.lax.while_loop(partial(going, run), partial(step, run), state))

    def sweep(self, count: int, step: Callable[..., State], run: Run, state: State) -> State:
        return State(*jax.lax.fori_loop(0, count, partial(step, run), state))


@partial(jax.jit, static_argnums=(1, 2))
def _join(blocks: list[Native], rows: int, by_rows: bool) -> tuple[Native, Native]:
    joined = jnp.concatenate(blocks, axis=1)
    joined = jnp.pad(joined, ((0, 0), (0, rows - joined.shape[1])))
    return joined[:-1].T if by_rows else joined[:-1], joined[-1]

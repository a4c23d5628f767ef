"""PyTorch with its gradient under `torch.compile`. The rest is the eager backend's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from linbench.backends.data import Native
from linbench.backends.torch_backend.backend import TorchBackend
from linbench.backends.traits import TORCH_COMPILE
from linbench.errors import InputError

# Each shape is compiled apart, which is fastest. PyTorch would stop at eight.
_MOST_SHAPES = 10_000


def _half_squared_error(theta: Native, x: Native, y: Native) -> Native:
    return ((x @ theta - y) ** 2).sum() / 2


@torch.compile(fullgraph=True, dynamic=False)
def _mean_gradient(x: Native, y: Native, rows: int, theta: Native) -> tuple[Native, Native]:
    gradient, error = torch.func.grad_and_value(_half_squared_error)(theta, x, y)
    return gradient / rows, error / rows


class TorchCompileBackend(TorchBackend):
    name = "torch-compile"
    traits = TORCH_COMPILE

    @contextmanager
    def scope(self) -> Iterator[None]:
        limits = dict.fromkeys(["recompile_limit", "accumulated_recompile_limit"], _MOST_SHAPES)
        with super().scope(), torch._dynamo.config.patch(**limits):
            try:
                yield
            except torch._dynamo.exc.BackendCompilerFailed as error:
                cause = str(error).partition("\n")[0]
                raise InputError(
                    f"torch.compile needs a C++ compiler, and failed: {cause}"
                ) from error

    def mean_gradient(self, x: Native, y: Native, rows: Any, theta: Native) -> tuple[Native, Any]:
        gradient, loss = _mean_gradient(x, y, rows, theta)
        return gradient, self.scalar(loss)

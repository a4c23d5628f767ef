"""Triton: fused kernels on PyTorch's tensors, which read the data once for each gradient."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
import triton

from linbench.backends.data import Array, Data, Design, Frame, Layout, Native, Pair
from linbench.backends.numerics.double_double import add_up
from linbench.backends.solvers.iterative.state import Run, State
from linbench.backends.torch_backend import (
    cuda_graph,
    triton_design,
    triton_gradient,
    triton_gram,
    triton_product,
    triton_step,
)
from linbench.backends.torch_backend.backend import TorchBackend
from linbench.backends.torch_backend.triton_gradient import DeviceTiles
from linbench.backends.torch_backend.triton_rows import is_readable
from linbench.backends.traits import TRITON

# The data-centre GPUs, whose tensor cores multiply float64 as fast as their plain cores do float32.
_FAST_IN_FLOAT64 = (8, 0), (9, 0), (10, 0)
# Triton settles this for each kernel as it is defined, so a later change must not count.
_INTERPRETED = bool(triton.knobs.runtime.interpret)


class _Square(NamedTuple):
    """A `Design` that is known to be small."""

    x: torch.Tensor
    y: torch.Tensor
    rows: int


class TritonBackend(TorchBackend):
    name = "triton"
    traits = TRITON

    def __init__(self, device: str = "cpu") -> None:
        super().__init__(device)
        self.processors, self.fast_in_float64 = 1, False
        if self.on_gpu:
            self.processors = torch.cuda.get_device_properties(device).multi_processor_count
            self.fast_in_float64 = torch.cuda.get_device_capability(device) in _FAST_IN_FLOAT64

    @classmethod
    def version(cls) -> str:
        return str(triton.__version__)

    @classmethod
    def devices(cls) -> dict[str, str]:
        if _INTERPRETED:
            return {"cpu": "Triton's interpreter"}
        return {name: text for name, text in super().devices().items() if name != "cpu"}

    def gram(self, data: Data, frame: Frame, single: bool) -> Array:
        if not is_readable(data):
            return super().gram(data, frame, single)
        sums = triton_gram.gram(data, frame, single and not self.fast_in_float64, self.processors)
        return triton_gram.unpacked(self.to_host(sums), len(frame.scale) + 1)

    def gram_product(self, data: Data, frame: Frame, vector: Pair, exact: bool) -> Pair:
        if len(vector[0]) > triton_product.WIDEST or not is_readable(data):
            return super().gram_product(data, frame, vector, exact)
        if exact:
            parts = triton_product.exact_parts(data, frame, vector, self.processors)
            return add_up(self.to_host(parts))
        product = self.to_host(triton_product.plain(data, frame, vector, self.processors))
        return product, np.zeros_like(product)

    def design(self, data: Data, layout: Layout) -> Native:
        if layout.walk != "whole":
            return super().design(data, layout)
        if not is_readable(data):
            data = data._replace(x=_floats(data.x), y=_floats(data.y))
        return triton_design.tiled(data, layout)

    def square(self, matrix: Array, target: Array, dtype: str) -> Native:
        return _Square(*super().square(matrix, target, dtype))

    def gradient(
        self, design: Design | DeviceTiles, theta: Native, out: Native, wanted: Native = None
    ) -> tuple[Native, Any]:
        by_rows = not isinstance(design, DeviceTiles)
        tiles = design if isinstance(design, DeviceTiles) else DeviceTiles(*design, ones=False)
        gradient, loss = triton_gradient.mean_gradient(
            tiles, theta, design.rows, self.processors, by_rows, wanted=wanted
        )
        return gradient, self.scalar(loss)

    def batch_gradient(self, design: Design, index: Any, theta: Native, out: Native) -> Native:
        size = design.y.shape[1]
        batch = torch.as_tensor(index, device=theta.device)
        return triton_gradient.mean_gradient(
            DeviceTiles(design.x, design.y, size, False), theta, size, self.processors, True, batch
        )[0]

    def stepper(
        self, going: Callable[..., Any], step: Callable[..., State], run: Run, state: State
    ) -> cuda_graph.Stepper:
        fused = triton_step.FusedStep if _is_fusable(run, state) else cuda_graph.EagerStep
        return fused(going, step, run, state)


def _floats(values: torch.Tensor) -> torch.Tensor:
    """In the narrower type that holds them exactly."""
    return (
        values.float() if values.itemsize < 4 or values.dtype == torch.float32 else values.double()
    )


def _is_fusable(run: Run, state: State) -> bool:
    """Whether one program is enough for all but the pass over the data."""
    size, design = len(state.theta), run.design
    if size > triton_step.WIDEST:
        return False
    if isinstance(design, Design) and design.x.ndim == 3:
        too_many = len(design.x) > cuda_graph.MOST_STEPS_IN_GRAPH
        return too_many or design.x[0].numel() <= triton_step.LARGEST_BATCH
    return isinstance(design, DeviceTiles | _Square)

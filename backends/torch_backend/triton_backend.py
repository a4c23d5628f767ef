"""Triton: fused kernels on PyTorch's tensors, which read the data once for each gradient."""

from typing import Any

import numpy as np
import torch
import triton

from linbench.backends.data import Array, Data, Design, Frame, Layout, Native, Pair
from linbench.backends.torch_backend import triton_gradient, triton_gram
from linbench.backends.torch_backend.backend import TorchBackend
from linbench.backends.torch_backend.triton_gradient import DeviceTiles
from linbench.backends.traits import TRITON

# Triton settles this for each kernel as it is defined, so a later change must not count.
_INTERPRETED = bool(triton.knobs.runtime.interpret)


class TritonBackend(TorchBackend):
    name = "triton"
    traits = TRITON

    def __init__(self, device: str = "cpu") -> None:
        super().__init__(device)
        self.processors = (
            torch.cuda.get_device_properties(device).multi_processor_count if self.on_gpu else 1
        )

    @classmethod
    def version(cls) -> str:
        return str(triton.__version__)

    @classmethod
    def devices(cls) -> dict[str, str]:
        if _INTERPRETED:
            return {"cpu": "Triton's interpreter"}
        return {name: text for name, text in super().devices().items() if name != "cpu"}

    def gram(self, data: Data, frame: Frame, single: bool) -> Array:
        if not _readable(data):
            return super().gram(data, frame, single)
        return self.to_host(triton_gram.gram(data, frame, single, self.processors))

    def gram_product(self, data: Data, frame: Frame, vector: Pair, exact: bool) -> Pair:
        if exact or len(vector[0]) > triton_gram.WIDEST_PRODUCT or not _readable(data):
            return super().gram_product(data, frame, vector, exact)
        product = self.to_host(triton_gram.gram_product(data, frame, vector[0], self.processors))
        return product, np.zeros_like(product)

    def design(self, data: Data, layout: Layout) -> Native:
        if layout.walk != "whole":
            return super().design(data, layout)
        ones = layout.implies_ones(data)
        layout = layout._replace(intercept=layout.intercept and not ones)
        rows, width = len(data.x), data.x.shape[1] + layout.intercept
        dtype = getattr(torch, layout.dtype)
        tile_rows = triton_gradient.tile_shape(width, dtype.itemsize)[1]
        x = data.x.new_empty((triton.cdiv(rows, tile_rows), width, tile_rows), dtype=dtype)
        y = x.new_empty((len(x), tile_rows))
        step = triton.cdiv(self.block_elements, width * tile_rows)
        for start in range(0, len(x), step):
            stop = start + step
            block = super().design(data.take(slice(start * tile_rows, stop * tile_rows)), layout)
            x[start:stop] = _in_tiles(block.x, tile_rows).transpose(0, 1)
            y[start:stop] = _in_tiles(block.y, tile_rows)
        return DeviceTiles(x, y, rows, ones)

    def gradient(
        self, design: Design | DeviceTiles, theta: Native, out: Native
    ) -> tuple[Native, Any]:
        by_rows = not isinstance(design, DeviceTiles)
        tiles = design if isinstance(design, DeviceTiles) else DeviceTiles(*design, ones=False)
        gradient, loss = triton_gradient.mean_gradient(
            tiles, theta, design.rows, self.processors, by_rows
        )
        return gradient, self.scalar(loss)

    def batch_gradient(self, design: Design, index: Any, theta: Native, out: Native) -> Native:
        size = design.y.shape[1]
        batch = torch.as_tensor(index, device=theta.device)
        return triton_gradient.mean_gradient(
            DeviceTiles(design.x, design.y, size, False), theta, size, self.processors, True, batch
        )[0]


def _readable(data: Data) -> bool:
    """Other types are converted by PyTorch, a block at a time."""
    return {data.x.dtype, data.y.dtype} <= {torch.float32, torch.float64}


def _in_tiles(values: torch.Tensor, length: int) -> torch.Tensor:
    """`values` with its last axis cut into runs of `length`, the last one padded with zeros."""
    padded = torch.nn.functional.pad(values, (0, -values.shape[-1] % length))
    return padded.unflatten(-1, (-1, length))

"""Compile the kernels for an H100 as the backend launches them, and print what came out.

Needs no GPU. Run it without TRITON_INTERPRET; each line is one kernel, as JSON.
"""

import json
import re
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
import triton
from torch.utils._pytree import tree_map_only
from triton.backends.compiler import GPUTarget

from linbench.backends.data import Data, Design, Frame, Layout
from linbench.backends.solvers.catalog import SOLVERS
from linbench.backends.solvers.iterative import driver
from linbench.backends.solvers.iterative.state import Run, State
from linbench.backends.torch_backend import (
    triton_design,
    triton_gradient,
    triton_gram,
    triton_product,
    triton_step,
)
from linbench.backends.torch_backend.triton_backend import TritonBackend
from linbench.model.fitting import prepare

PROCESSORS = 132
DTYPES = torch.float64, torch.float32


class Absent:
    """A driver that names the target and nothing more."""

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)


def describe(kernel):
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        cubin.write_bytes(kernel.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    ptx = kernel.asm["ptx"]
    copies = re.findall(r"cp\.async\.c[ag]\.shared\.global[^;]*?\], (0x\w+|\d+)", ptx)
    return {
        "kernel": kernel.name,
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "spilled_bytes": int(re.search(r"STACK:(\d+)", usage)[1]),
        "shared_bytes": kernel.metadata.shared,
        "prefetch_bytes": sorted({int(size, 0) for size in copies}),
        "atomics": bool(re.search(r"\b(atom|red)\.", ptx)),
        "tf32": ".tf32" in ptx,
        "mma": "mma.sync" in ptx,
    }


def compile_instead_of_running(case):
    launch = triton.JITFunction.run

    def run(self, *arguments, grid, warmup, **options):
        kernel = launch(self, *arguments, grid=grid, warmup=True, **options)
        print(json.dumps({"case": case.name} | describe(kernel)), flush=True)

    triton.runtime.driver.set_active(Absent())
    triton.JITFunction.run = run


def empty(*shape, dtype):
    """Sizes matter to the compiler, and the meta device gives them no memory."""
    return torch.empty(shape, dtype=dtype, device="meta")


def whole(backend, rows, width, dtype, ones=True):
    tile_rows = triton_gradient.tile_shape(width, dtype.itemsize)[1]
    x = empty(triton.cdiv(rows, tile_rows), width, tile_rows, dtype=dtype)
    tiles = triton_gradient.DeviceTiles(x, empty(len(x), tile_rows, dtype=dtype), rows, ones)
    backend.gradient(tiles, empty(width + ones, dtype=dtype), None)


def batches(backend, size, width, dtype):
    design = Design(empty(99, size, width, dtype=dtype), empty(99, size, dtype=dtype), 99 * size)
    theta = empty(width, dtype=dtype)
    backend.gradient(design, theta, None)
    backend.batch_gradient(design, empty(dtype=torch.float64), theta, None)


def gram(backend, rows, width, dtype, by_columns=False, extras=False):
    x = empty(width, rows, dtype=dtype).T if by_columns else empty(rows, width, dtype=dtype)
    data = Data(x, empty(rows, 1, dtype=dtype))
    if extras:
        data = data._replace(y=data.y.double())
        weights, low = empty(rows, dtype=torch.float64), torch.empty_like(x, dtype=torch.float64)
        data = data._replace(weights=weights, low=low)
    frame = Frame(*np.ones((2, width + 1)))
    triton_gram.gram(data, frame, extras, PROCESSORS)
    for product_of in triton_product.plain, triton_product.exact_parts:
        product_of(data, frame, np.ones((2, width + 2)), PROCESSORS)
    triton_design.tiled(data, Layout("whole", frame, *frame, 1.0, True, str(dtype)[6:]))


def step(backend, solver, width, dtype, options):
    """The run is set up by numpy, and its arrays are then swapped for tensors."""
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(2 * width + 40, width + 1)), [width])
    descent = prepare(
        X, y, solver=solver, backend="numpy", dtype=str(dtype)[6:], **options
    )._descent
    setup = descent.setup
    state = State(setup.zeros(), setup.zeros(), descent.method.own_state(setup), 0, 0, 0, 0)
    design, constants, state = tree_map_only(
        np.ndarray, lambda a: empty(*a.shape, dtype=dtype), (setup.design, descent.constants, state)
    )
    state = State(*state[:3], *empty(4, dtype=torch.float64))
    if SOLVERS[solver].walk == "whole":
        design = triton_gradient.DeviceTiles(design[0], design[2], len(X), False)
    run = Run(backend, *descent.program, design, constants)
    triton_step.FusedStep(driver._going, driver._step, run, state)(run, state)


def cases():
    for dtype, width in product(DTYPES, (2, 10, 100, 1000)):
        yield "whole", whole, 4 * 10**8 // width + 1, width, dtype
    for dtype in DTYPES:
        yield "too-wide", whole, 10**5, 5000, dtype
        yield "batches", batches, 32, 11, dtype
    yield "gram", gram, 10**6, 20, torch.float32
    yield "gram", gram, 10**6, 1000, torch.float64
    for solver in "gd", "adam", "cg", "sgd", "cd-gram":
        yield "step", step, solver, 10, torch.float64, {}
    yield "step", step, "sgd", 300, torch.float32, {}
    yield "step", step, "cd-gram", 1000, torch.float32, {"l1": 0.1}
    yield "gram", gram, 10**6, 2, torch.float64
    yield "no-ones", whole, 3 * 10**9, 3, torch.float32, False
    yield "too-wide-batches", batches, 32, 5001, torch.float64
    yield "gram-extras", gram, 3 * 10**9, 100, torch.float64, True, True
    # Triton turns an argument of 1 into a constant, which its interpreter does not.
    yield "single", whole, 1, 1, torch.float64
    yield "single", batches, 1, 1, torch.float32
    yield "single", gram, 1, 1, torch.float32, False, True


def main(wanted):
    case = SimpleNamespace()
    compile_instead_of_running(case)
    backend = TritonBackend()
    backend.processors, backend.resident = PROCESSORS, True
    for kind, launch, *arguments in cases():
        if not wanted or kind in wanted:
            case.name = " ".join(map(str, [kind, *arguments]))
            launch(backend, *arguments)


if __name__ == "__main__":
    main(sys.argv[1:])

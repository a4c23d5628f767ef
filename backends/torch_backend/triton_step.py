"""An epoch's arithmetic and its tests as one kernel before the pass over the data and one after.

Their source is traced from the shared solver code. One program holds all of theta in registers.
"""

import hashlib
import linecache
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch.utils._pytree import tree_leaves, tree_map

from linbench.backends.solvers.iterative.state import Run, State
from linbench.backends.torch_backend.tracing import Trace, names_in

WIDEST = 8192
# One program takes a batch of this many elements about as fast as several launches do.
LARGEST_BATCH = 2**17
_ELEMENTS_PER_WARP, _MOST_WARPS = 256, 16
_BATCH_TILE = 2048


@triton.jit
def batch_gradient(x, y, batch, rows, theta, size, ROWS: tl.constexpr):  # type: ignore[no-untyped-def]
    lane, count = tl.arange(0, theta.shape[0])[None, :], rows.to(tl.int32)
    first = batch.to(tl.int64) * count
    products = tl.zeros((ROWS, theta.shape[0]), tl.float64)
    for start in range(0, count, ROWS):
        row = start + tl.arange(0, ROWS)[:, None]
        present = (row < count) & (lane < size)
        values = tl.load(x + first * size + (row * size + lane), present, 0.0).to(tl.float64)
        targets = tl.load(y + first + row, row < count, 0.0).to(tl.float64)
        fitted = tl.sum(tl.where(present, values * theta[None, :], 0.0), 1)[:, None]
        products += values * (fitted - targets)
    return tl.sum(products, 0) / rows


@triton.jit
def symmetric_product(matrix, vector, size):  # type: ignore[no-untyped-def]
    ROWS: tl.constexpr = min(vector.shape[0], max(16384 // vector.shape[0], 2), 16)
    lane = tl.arange(0, vector.shape[0])[None, :]
    product = tl.zeros_like(vector)
    for start in range(0, size, ROWS):
        row = start + tl.arange(0, ROWS)[:, None]
        present = (row < size) & (lane < size)
        values = tl.load(matrix + row * size + lane, present, 0.0).to(tl.float64)
        sums = tl.sum(tl.where(present, values * vector[None, :], 0.0), 1)[:, None]
        product += tl.sum(tl.where(row == lane, sums, 0.0), 0)
    return product


@cache
def _kernel(tensors: int, body: tuple[str, ...]) -> Any:
    arguments = [f"tensor{n}" for n in range(tensors)]
    arguments += ["numbers", "kept", "point", "active", "gradient", "loss", "size"]
    arguments += [f"{name}: tl.constexpr" for name in ("WIDTH", "ROWS", "DTYPE")]
    lines = [f"def _step_kernel({', '.join(arguments)}):\n"]
    lines += [f"    {line}\n" for line in ("lane = tl.arange(0, WIDTH)", "present = lane < size")]
    lines += [f"    {line}\n" for line in body]
    source = "".join(lines)
    # Triton reads a function's source, which `inspect` finds in this cache.
    name = f"linbench-step-{hashlib.sha256(source.encode()).hexdigest()}.py"
    linecache.cache[name] = len(source), None, lines, name
    scope = dict(globals())
    exec(compile(source, name, "exec"), scope)
    return triton.jit(scope["_step_kernel"], do_not_specialize=["size"])


def _whole_bodies(trace: Trace) -> tuple[list[tuple[str, ...]], int]:
    """Each with its loads, and stores of what a later one needs; and the count of those."""
    used = [names_in(body) for body in trace.bodies]
    born = {name: n for n, names in reversed([*enumerate(used)]) for name in names}
    late = (name for n, names in enumerate(used) for name in names if born[name] < n)
    kept = [name for name in dict.fromkeys(late) if name not in trace.loads]
    loads, stores = dict(trace.loads), {}
    for slot, name in enumerate(kept):
        place = f"kept + {slot} * WIDTH{' + lane' if len(trace.symbols[name]) else ''}"
        loads[name], stores[name] = f"tl.load({place})", f"tl.store({place}, {name})"
    bodies = []
    for n, (body, names) in enumerate(zip(trace.bodies, used, strict=True)):
        before = [f"{one} = {loads[one]}" for one in names if one in trace.loads or born[one] < n]
        bodies.append((*before, *body, *(stores[one] for one in kept if born[one] == n)))
    return bodies, len(kept)


def _traced(going: Callable[..., Any], step: Callable[..., State], run: Run, state: State) -> Trace:
    trace = Trace(len(state.theta))
    # The constants' numbers come first in the table, for `prepare`.
    constants, design, state = tree_map(trace.symbol, (run.constants, run.design, state))
    run = run._replace(ops=trace, design=design, constants=constants)  # type: ignore[arg-type]
    active = trace.active = going(run, state)
    after = [*map(trace.symbol, tree_leaves(step(run, state)))]
    trace.write("tl.debug_barrier()")  # every thread has read the state before any writes it
    trace.write(f"if {active.name} != 0:")
    for old, new in zip(tree_leaves(state), after, strict=True):
        lanes, mask = (" + lane", ", present") if len(old) else ("", "")
        trace.write(f"    tl.store({old.pointer}{lanes}, {new.name}{mask})")
    return trace


class FusedStep:
    """A `cuda_graph.Stepper`. After the end of the run, it skips the sweep and the pass."""

    capturable = True

    def __init__(
        self, going: Callable[..., Any], step: Callable[..., State], run: Run, state: State
    ) -> None:
        trace, theta = _traced(going, step, run, state), state.theta
        bodies, kept = _whole_bodies(trace)
        self.kernels = [_kernel(len(trace.tensors), body) for body in bodies]
        self.numbers, width = trace.numbers, max(triton.next_power_of_2(len(theta)), 16)
        self.table = theta.new_empty(len(self.numbers), dtype=torch.float64)
        self.kept = self.table.new_empty(max(kept, 1) * width)
        self.point, self.active = torch.empty_like(theta), self.table.new_empty(())
        rows = min(triton.next_power_of_2(trace.batch_size), max(_BATCH_TILE // width, 1))
        self.shape = {
            "WIDTH": width,
            "ROWS": rows,
            "DTYPE": tl.float32 if theta.dtype == torch.float32 else tl.float64,
            "num_warps": min(max(rows * width // _ELEMENTS_PER_WARP, 1), _MOST_WARPS),
            "enable_fp_fusion": False,  # the CPU's roundings, so that zeros are as exact
        }

    def prepare(self, run: Run) -> bool:
        given = [one for one in tree_leaves(run.constants) if not isinstance(one, torch.Tensor)]
        self.numbers[: len(given)] = map(float, given)
        self.table.copy_(torch.tensor(self.numbers, dtype=torch.float64))
        return True

    def __call__(self, run: Run, state: State) -> None:
        leaves = tree_leaves((run.constants, run.design, state))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        tensors += [self.table, self.kept, self.point, self.active]
        passed = None, None
        for index, kernel in enumerate(self.kernels):
            if index:
                passed = run.ops.gradient(run.design, self.point, None, self.active)  # type: ignore[call-arg]
            kernel[(1,)](*tensors, *passed, len(self.point), **self.shape)

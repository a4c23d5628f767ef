"""The GPU's speed targets, measured side by side on data that is already in place.

    PYTHONPATH=src python tests/benchmarks/gpu.py

Exits with 1 if one of linbench's results is wrong or a target is missed.
"""

import argparse
import os
import sys
from functools import partial
from statistics import geometric_mean, median
from time import perf_counter

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import numpy as np
import torch

import linbench
from linbench.backends import registry
from linbench.bench.run.settings import parse_size
from linbench.model.fitting import prepare

SIZES = "1000x10,1e8x2,2e7x10,4e6x100,4e5x1000"
ACCURACY = {"float64": 1e-9, "float32": 1e-4}
LARGE = 10**8  # elements
EPOCH_COLUMNS = ("one read", "triton", "jax", "torch", "torch-compile")
FIT_COLUMNS = ("fit", "lstsq")


class Case:
    """One shape and dtype, with answers from float64 sums that linbench has no part in."""

    def __init__(self, rows, features, dtype, device, epochs):
        self.dtype, self.device, self.epochs = dtype, device, epochs
        # So slow that the last epoch still moves theta, and a skipped one shows.
        self.rate = 1 / epochs
        random = {"generator": torch.Generator(device).manual_seed(0), "device": device}
        self.values = torch.randn(rows * (features + 1), dtype=getattr(torch, dtype), **random)
        self.X, self.y = self.values[:-rows].view(rows, features), self.values[-rows:]
        slopes = torch.randn(features, dtype=self.X.dtype, **random)
        self.y += self.X @ slopes + 1
        blocks = (
            torch.column_stack([torch.ones_like(y), X, y]).double()
            for X, y in zip(self.X.split(2**16), self.y.split(2**16), strict=True)
        )
        gram = sum(block.T @ block for block in blocks).cpu().numpy() / rows
        hessian, right = gram[:-1, :-1], gram[:-1, -1]
        self.optimum, self.iterate = np.linalg.solve(hessian, right), np.zeros(features + 1)
        for _ in range(epochs):
            self.iterate -= self.rate * (hessian @ self.iterate - right)

    def with_ones(self):
        return torch.column_stack([torch.ones_like(self.y), self.X])

    def read(self):
        for _ in range(self.epochs):
            total = self.values.sum()
        return total.item()

    def descent(self, backend):
        prepared = prepare(
            self.X, self.y, solver="gd", backend=backend, device=self.device, dtype=self.dtype,
            standardize=False, learning_rate=self.rate, epochs=self.epochs,
        )  # fmt: skip
        return lambda: prepared.solve().theta

    def fit(self):
        where = {"backend": "triton", "device": self.device, "dtype": self.dtype}
        return lambda: linbench.fit(self.X, self.y, **where).theta

    def lstsq(self):
        design = self.with_ones()
        return lambda: torch.linalg.lstsq(design, self.y[:, None]).solution[:, 0].cpu().numpy()

    def seconds(self, set_up, expected, repeats):
        """The median of warm calls, each ending on the host; or a word for why there is none."""
        try:
            call, times = set_up(), []
            for _ in range(repeats + 1):
                began = perf_counter()
                theta = call()
                times.append(perf_counter() - began)
                if expected is not None:
                    error = np.linalg.norm(theta - expected) / np.linalg.norm(expected)
                    if not error <= ACCURACY[self.dtype]:
                        return "wrong"
        except (RuntimeError, MemoryError, linbench.InputError) as error:
            print(f"  {type(error).__name__}: {error}"[:300], file=sys.stderr)
            return "failed"
        return median(times[1:])

    def measure(self, repeats):
        epochs = {name: partial(self.descent, name) for name in EPOCH_COLUMNS[1:]}
        found = {"one read": self.seconds(lambda: self.read, None, repeats)}
        found |= {name: self.seconds(one, self.iterate, repeats) for name, one in epochs.items()}
        found = {k: v if isinstance(v, str) else v / self.epochs for k, v in found.items()}
        return found | {
            k: self.seconds(getattr(self, k), self.optimum, repeats) for k in FIT_COLUMNS
        }


def targets(results):
    """Each target's text, measured value and whether it is met. Only verified times count."""
    timed = {
        key: {name: value for name, value in found.items() if not isinstance(value, str)}
        for key, found in results.items()
    }
    large = [found for (rows, features, _), found in timed.items() if rows * features >= LARGE]
    rivals = [min(found.get("jax", np.inf), found.get("torch", np.inf)) for found in large]
    if large and all("triton" in found for found in large) and np.isfinite(rivals).all():
        lead = geometric_mean(r / found["triton"] for r, found in zip(rivals, large, strict=True))
        yield "triton over the better of JAX and PyTorch, at least 2.5", lead, lead >= 2.5
        worst = max(found["triton"] / found["one read"] for found in large)
        yield "triton's time over one read's, at most 1.15", worst, worst <= 1.15
    if leads := [f["lstsq"] / f["fit"] for f in timed.values() if {"lstsq", "fit"} <= set(f)]:
        yield "a whole fit over lstsq, at least 2", min(leads), min(leads) >= 2


def table(device, sizes, epochs, repeats):
    print(f"Microseconds: for an epoch of gd, over {epochs}; then for a whole fit")
    print(" " * 22, *(f"{name:>13}" for name in EPOCH_COLUMNS + FIT_COLUMNS))
    results = {}
    for size in sizes.split(","):
        for dtype in ACCURACY:
            shape = parse_size(size)
            found = results[*shape, dtype] = Case(*shape, dtype, device, epochs).measure(repeats)
            cells = (v if isinstance(v, str) else f"{v * 1e6:,.0f}" for v in found.values())
            print(f"{size:<14} {dtype}", *(f"{cell:>13}" for cell in cells), flush=True)
            torch.cuda.empty_cache()
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--sizes", default=SIZES)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    try:
        backend = registry.load("triton", given.device)
    except linbench.InputError as error:
        parser.exit(2, f"{error}\n")
    print(f"{backend.devices()[backend.device]}, PyTorch {torch.__version__}", end=", ")
    print(f"Triton {backend.version()}")
    results = table(given.device, given.sizes, given.epochs, given.repeats)
    ours = ("triton", "jax", "torch", "fit")
    failed = any(isinstance(found[name], str) for found in results.values() for name in ours)
    for text, value, met in targets(results):
        print(f"{'met' if met else 'MISSED':<7}{text}: {value:.2f}")
        failed |= not met
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

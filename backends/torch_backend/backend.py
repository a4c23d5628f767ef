"""PyTorch: gradients from autograd. On a GPU the loop replays as a CUDA graph."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from linbench.backends.array_backend import ArrayBackend
from linbench.backends.data import Array, Design, Native
from linbench.backends.solvers.iterative.state import Run, State
from linbench.backends.torch_backend import cuda_graph
from linbench.backends.traits import TORCH


class _FullPrecision:
    """Keeps float32 products from dropping to TF32 or bfloat16, whatever the caller chose.

    The setting belongs to the whole process, so the last thread to leave restores it.
    """

    def __init__(self, matmul: Any) -> None:
        self.matmul, self.lock = matmul, threading.Lock()
        self.users: list[int] = []
        self.chosen: str | None = None

    def __enter__(self) -> None:
        with self.lock:
            if self.matmul.fp32_precision not in ("none", "ieee"):
                self.chosen, self.matmul.fp32_precision = self.matmul.fp32_precision, "ieee"
            self.users.append(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users.remove(threading.get_ident())
            self._restore_if_unused()

    def forget_other_threads(self) -> None:
        self.lock = threading.Lock()
        self.users = [user for user in self.users if user == threading.get_ident()]
        self._restore_if_unused()

    def _restore_if_unused(self) -> None:
        if self.chosen and not self.users:
            # "none" inherits from `torch.backends`, which may be where the caller set it.
            self.matmul.fp32_precision = "none"
            if self.matmul.fp32_precision != self.chosen:
                self.matmul.fp32_precision = self.chosen
            self.chosen = None


_GPU_PRECISION = _FullPrecision(torch.backends.cuda.matmul)
_CPU_PRECISION = _FullPrecision(torch.backends.mkldnn.matmul)
_IMPORTED_BY = os.getpid()

if hasattr(os, "register_at_fork"):
    for _precision in _GPU_PRECISION, _CPU_PRECISION:
        os.register_at_fork(after_in_child=_precision.forget_other_threads)


class TorchBackend(ArrayBackend):
    name = "torch"
    traits = TORCH
    xp = torch
    branches = False

    def __init__(self, device: str = "cpu") -> None:
        super().__init__(device)
        self.on_gpu = device != "cpu"
        # Whether the driver's scalars stay on the device, so that no step waits for the host.
        self.resident = self.on_gpu
        self.block_elements = 2**25 if self.on_gpu else 2**18

    @classmethod
    def version(cls) -> str:
        return str(torch.__version__)

    @classmethod
    def devices(cls) -> dict[str, str]:
        gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
        return {"cpu": "cpu"} | {f"cuda:{n}": torch.cuda.get_device_name(n) for n in gpus}

    @contextmanager
    def scope(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(super().scope())
            if os.getpid() != _IMPORTED_BY:
                # After a fork, OpenMP would wait for ever for the parent's threads.
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(1)
            # Autograd must work even where the caller has turned it off.
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            stack.enter_context(torch.autocast(self.device[:4], enabled=False))
            stack.enter_context(_GPU_PRECISION if self.on_gpu else _CPU_PRECISION)
            if self.on_gpu:
                stack.enter_context(torch.cuda.device(self.device))
                # Keeps the backward pass in the thread that captures the graph.
                stack.enter_context(torch.autograd.set_multithreading_enabled(False))
            try:
                yield
            except torch.OutOfMemoryError as error:
                raise MemoryError(f"out of memory on {self.device}") from error

    def reset_peak_memory(self) -> None:
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats(self.device)

    def peak_device_bytes(self) -> int | None:
        return int(torch.cuda.max_memory_allocated(self.device)) if self.on_gpu else None

    def to_device(self, array: Any) -> Native:
        # PyTorch cannot view negative strides. DLPack shares read-only arrays without a warning.
        if min(getattr(array, "strides", ()), default=0) < 0:
            array = array.copy()
        tensor = array if isinstance(array, torch.Tensor) else torch.from_dlpack(array)
        # A lazily negated view would show Triton's kernels the wrong sign.
        return tensor.detach().resolve_neg().to(self.device)

    def to_host(self, array: Native) -> Array:
        return super().to_host(array.cpu().double().numpy())  # numpy has no bfloat16

    def wait(self, design: Native) -> None:
        if self.on_gpu:
            # Waiting for the whole device would break a capture in another thread.
            torch.cuda.current_stream(self.device).synchronize()

    def cast(self, array: Native, dtype: str) -> Native:
        return array.to(getattr(torch, dtype))

    def upper_factor(self, matrix: Native) -> Native:
        return torch.linalg.qr(matrix, mode="r").R

    def mean_gradient(self, x: Native, y: Native, rows: Any, theta: Native) -> tuple[Native, Any]:
        theta = theta.detach().requires_grad_()
        residual = torch.addmv(y, x, theta, beta=-1)
        # The residual is half the squared error's slope in itself, so autograd starts from it.
        errors = residual.detach()
        (gradient,) = torch.autograd.grad(residual, theta, errors)
        return gradient / rows, self.dot(errors, errors) / (2 * rows)

    def batch_gradient(self, design: Design, index: Any, theta: Native, out: Native) -> Native:
        if isinstance(index, torch.Tensor):  # plain indexing would read it back to the host
            chosen = index.reshape(1).long()
            design = Design(design.x[chosen], design.y[chosen], design.rows)
            index = 0
        return super().batch_gradient(design, index, theta, out)

    def column_add(self, design: Design, column: Any, step: Any, residual: Native) -> Native:
        # A step after the end of a resident run must leave the state as it was.
        add = residual.addcmul if self.resident else residual.addcmul_
        return add(design.x[column], step)

    def scalar(self, value: Native) -> Any:
        return value.double() if self.resident else value.item()

    def choose(self, condition: Any, if_true: Any, if_false: Any) -> Any:
        if isinstance(condition, torch.Tensor):
            return torch.where(condition, if_true, if_false)
        return super().choose(condition, if_true, if_false)

    def stepper(
        self, going: Callable[..., Any], step: Callable[..., State], run: Run, state: State
    ) -> cuda_graph.Stepper:
        return cuda_graph.EagerStep(going, step, run, state)

    def repeat(
        self, going: Callable[..., Any], step: Callable[..., State], run: Run, state: State
    ) -> State:
        if self.resident:
            return cuda_graph.repeat(going, partial(self.stepper, going, step), run, state)
        return super().repeat(going, step, run, state)

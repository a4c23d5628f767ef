"""The hardware, and its limits as measured."""

import os
import platform
import re
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from linbench.backends import registry
from linbench.bench.run.worker import START_SECONDS, Worker, WorkerError
from linbench.bench.sessions.record import DTYPES, Device, Machine
from linbench.errors import InputError
from linbench.system import free_memory, kernel_text

_SIDE = 512


def usable_cores() -> int:
    """The cores that this process may use, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = re.fullmatch(r"(\d+) (\d+)", kernel_text("/sys/fs/cgroup/cpu.max"))
    return min(cores or 1, -(-int(quota[1]) // int(quota[2]))) if quota else cores or 1


def _cache_bytes() -> int | None:
    caches = {}
    for cache in Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cache/index*"):
        if kernel_text(cache / "type") != "Instruction":
            which = kernel_text(cache / "level"), kernel_text(cache / "shared_cpu_list")
            caches[which] = kernel_text(cache / "size")
    return sum(int(size[:-1]) << 10 for size in caches.values() if size.endswith("K")) or None


def _best_seconds(work: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> float:
    return min(timeit.repeat(work, timer=clock, number=1, repeat=5))


def _cpu_seconds(work: Callable[[], Any], cores: int) -> float:
    """The time on all cores, or else one core's time shared out among `cores`.

    Threads that wait for each other are many times slower while anything else runs, but the
    processor time of a single thread stays much the same.
    """
    from threadpoolctl import threadpool_limits

    together = _best_seconds(work)
    with threadpool_limits(1):
        return min(together, _best_seconds(work, time.thread_time) / cores)


def _measure_cpu() -> Device:
    model = re.search(r"model name\s*: (.*)", kernel_text("/proc/cpuinfo"))
    name = model[1] if model else platform.processor() or platform.machine()
    device = Device(name, psutil.virtual_memory().total, _cache_bytes())
    size = min(max(1 << 28, 4 * (device.cache_bytes or 0)), 1 << 31, free_memory() // 8)
    matrix = np.ones((size // 8192, 1024))
    flat = matrix.ravel()
    reads = min(_cpu_seconds(lambda: matrix @ matrix[0], 1), _best_seconds(lambda: flat @ flat))
    device.read_bytes_per_second = matrix.nbytes / reads
    cores = min(usable_cores(), psutil.cpu_count(logical=False) or 1)
    for dtype in DTYPES:
        square = np.ones((_SIDE, _SIDE), dtype)
        seconds = _cpu_seconds(partial(np.matmul, square, square.copy()), cores)
        device.flops_per_second[dtype] = 2 * _SIDE**3 / seconds
    return device


def _measure_cuda(name: str) -> Device:
    for backend in registry.gpu_backends():
        with suppress(InputError):
            registry.load(backend, name)
            break
    else:
        raise InputError(f"no backend can use {name} here; `linbench backends` says why")
    try:
        import torch

        found = torch.cuda.get_device_properties(name)
    except Exception:  # PyTorch is absent, broken, or built without CUDA
        return Device("CUDA device")
    device = Device(found.name, found.total_memory, found.L2_cache_size)
    values = torch.ones(min(1 << 28, found.total_memory // 64), dtype=torch.float64, device=name)
    device.read_bytes_per_second = values.nbytes / _best_seconds(lambda: values.sum().item())
    for dtype in DTYPES:
        square = torch.ones((4096, 4096), dtype=getattr(torch, dtype), device=name)
        seconds = _best_seconds(partial(lambda matrix: (matrix @ matrix)[0, 0].item(), square))
        device.flops_per_second[dtype] = 2 * 4096**3 / seconds
    return device


def measure(device: str) -> Machine:
    """This machine, with the CPU's limits on all cores and those of `device`."""
    with Worker(usable_cores()) as worker:
        try:
            devices = {"cpu": worker.call(_measure_cpu, timeout=START_SECONDS)}
            if device != "cpu":
                devices[device] = worker.call(_measure_cuda, device, timeout=START_SECONDS)
        except WorkerError as error:
            if error.kind == "InputError":
                raise InputError(error.message) from None
            raise OSError(f"could not measure this machine: {error}") from None
    return Machine(f"{platform.system()} {platform.machine()}", usable_cores(), devices)


def identity(machine: Machine) -> tuple[object, ...]:
    """What must not change within a session."""
    devices = {key: (one.name, set(one.flops_per_second)) for key, one in machine.devices.items()}
    return machine.system, machine.cores, devices


def reset_peak_memory() -> int:
    """Start a new high-water mark of this process's memory, and return its memory now."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    return psutil.Process().memory_info().rss


def peak_memory() -> int:
    """The high-water mark on Linux. Elsewhere it cannot be reset, so this is the memory now."""
    peak = re.search(r"VmHWM:\s*(\d+) kB", kernel_text("/proc/self/status"))
    return int(peak[1]) << 10 if peak else psutil.Process().memory_info().rss

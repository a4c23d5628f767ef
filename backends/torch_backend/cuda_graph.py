"""The driver's loop for PyTorch tensors on a GPU, where no step may wait for the host.

Steps are queued in bursts. One that runs after the end changes nothing, so the epoch count is
the same as on the CPU, and the host looks at the status only between bursts.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakTensorKeyDictionary

from linbench.backends.solvers.iterative.state import RUNNING, Run, State

# A capture must follow a plain step, which loads kernels and gives cuBLAS its workspace.
_STEPS_BEFORE_CAPTURE = 2
# An epoch with more batches or coordinates than this makes too large a graph.
MOST_STEPS_IN_GRAPH = 2048
_SHORTEST_BURST, _LONGEST_BURST = 2, 256
# A process may capture one graph at a time, and destroying one changes state that a capture uses.
# The garbage collector may do so within a capture, hence re-entrant.
_GRAPHS = threading.RLock()


class Stepper(Protocol):
    """Takes one epoch in place. It keeps no tensor of `run`, so that it goes when the fit does."""

    capturable: bool

    def prepare(self, run: Run) -> bool:
        """Take on the run's numbers, and say whether a graph of earlier steps still holds."""

    def __call__(self, run: Run, state: State) -> None: ...


class EagerStep:
    """The epoch as PyTorch's operations, each of them a launch."""

    def __init__(
        self, going: Callable[..., Any], step: Callable[..., State], run: Run, state: State
    ) -> None:
        self.step, self.limits = step, ""
        self.capturable = run.constants.sweep_length <= MOST_STEPS_IN_GRAPH

    def prepare(self, run: Run) -> bool:
        # The numbers in a graph that can change within a fit, as text so that NaN equals itself.
        before, self.limits = self.limits, repr((run.constants.relative, run.constants.absolute))
        return before == self.limits

    def __call__(self, run: Run, state: State) -> None:
        active = state.status == RUNNING
        # The coordinate walks change theta in place.
        after = self.step(run, state._replace(theta=state.theta.clone()))
        for kept, new in zip(tree_leaves(state), tree_leaves(after), strict=True):
            if new is not kept:
                torch.where(active, new, kept, out=kept)


class _Loop:
    """One fit's state at fixed addresses, and the graph that steps it. Holds none of the data."""

    def __init__(self, stepper: Callable[[Run, State], Stepper], run: Run, state: State) -> None:
        # Float64 holds the counters exactly.
        scalars = (state.theta.new_empty((), dtype=torch.float64) for _ in state[3:])
        self.state = State(*tree_map(torch.empty_like, tuple(state[:3])), *scalars)
        self.step = stepper(run, self.state)
        self.replay: Callable[[], None] | None = None
        self.plain_steps = 0

    def load(self, run: Run, state: State) -> None:
        for kept, value in zip(tree_leaves(self.state), tree_leaves(state), strict=True):
            (kept.copy_ if isinstance(value, torch.Tensor) else kept.fill_)(value)
        if not self.step.prepare(run):
            self.replay, self.plain_steps = None, 0

    def take_step(self, run: Run) -> None:
        warm = self.plain_steps >= _STEPS_BEFORE_CAPTURE
        if self.replay is None and warm and self.step.capturable and _has_graphs(self.state):
            self.replay = _captured(partial(self.step, run, self.state))
        if self.replay is None:
            self.step(run, self.state)
            self.plain_steps += 1
        else:
            self.replay()


class _Graph:
    def __init__(self, step: Callable[[], None]) -> None:
        with _GRAPHS:
            self.graph = torch.cuda.CUDAGraph()
            self.graph.capture_begin(capture_error_mode="thread_local")
            try:
                step()
            finally:
                self.graph.capture_end()

    def __del__(self, lock: Any = _GRAPHS) -> None:
        with lock:
            self.__dict__.clear()


class _PerThread(threading.local):
    def __init__(self) -> None:
        # Keyed by a tensor of the fit's constants, so that the graph goes when the fit does. Never
        # more than one: destroying a graph may free its stream's cuBLAS workspace.
        self.loop = WeakTensorKeyDictionary()
        # One for each device, since PyTorch caches freed memory for each stream apart.
        self.streams: dict[torch.device, torch.cuda.Stream] = {}


_this_thread = _PerThread()


def _loop_for(stepper: Callable[[Run, State], Stepper], run: Run, state: State) -> _Loop:
    key = run.constants.penalty[0]
    loop: _Loop | None = _this_thread.loop.get(key)
    if loop is None:
        _this_thread.loop.clear()
        loop = _this_thread.loop[key] = _Loop(stepper, run, state)
    loop.load(run, state)
    return loop


def _has_graphs(state: State) -> bool:
    return bool(state.theta.is_cuda)


def _captured(step: Callable[[], None]) -> Callable[[], None]:
    # A capture cannot reclaim cached memory, where past graphs' pools pile up. `torch.cuda.graph`
    # empties the cache every time, which a small fit cannot afford.
    with _GRAPHS:
        cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        if cached > torch.cuda.mem_get_info()[0] // 8:
            torch.cuda.empty_cache()
    held = _Graph(step)
    return lambda: held.graph.replay()


@contextmanager
def _on_side_stream(device: torch.device) -> Iterator[None]:
    """A graph cannot be captured on the default stream."""
    if device.type != "cuda":
        yield
        return
    if device not in _this_thread.streams:
        _this_thread.streams[device] = torch.cuda.Stream(device)
    side = _this_thread.streams[device]
    side.wait_stream(torch.cuda.current_stream(device))
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        side.synchronize()


def _burst(run: Run, epoch: int) -> int:
    """Steps after the end are wasted, so a run that may end takes a share of those so far."""
    may_end = run.switches.tested or run.constants.stop_cost >= 0
    longest = max(1, _LONGEST_BURST // run.constants.sweep_length)
    wanted = max(_SHORTEST_BURST, epoch // 4) if may_end else longest
    return min(wanted, longest, run.constants.until - epoch)


def repeat(
    going: Callable[..., Any], stepper: Callable[[Run, State], Stepper], run: Run, state: State
) -> State:
    epoch, loop = int(state.epoch), _loop_for(stepper, run, state)
    with _on_side_stream(state.theta.device):
        while going(run, loop.state):
            burst = _burst(run, epoch)
            for _ in range(burst):
                loop.take_step(run)
            epoch += burst
    return tree_map(torch.clone, loop.state)

"""The driver's loop for PyTorch tensors on a GPU, where no step may wait for the host.

Steps are queued in bursts. One that runs after the end changes nothing, so the epoch count is
the same as on the CPU, and the host looks at the status only between bursts.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakTensorKeyDictionary

from linbench.backends.solvers.iterative.state import RUNNING, Run, State

Step = Callable[[Run, State], State]

# A capture must follow a plain step, which loads kernels and gives cuBLAS its workspace.
_STEPS_BEFORE_CAPTURE = 2
# An epoch with more batches or coordinates than this makes too large a graph.
_MOST_STEPS_IN_GRAPH = 2048
_SHORTEST_BURST, _LONGEST_BURST = 2, 256


class _Loop:
    """One fit's state at fixed addresses, and the graph that steps it. Holds none of the data."""

    def __init__(self, run: Run, state: State) -> None:
        self.constants = _constants(run)
        # Float64 holds the counters exactly.
        scalars = (state.theta.new_empty((), dtype=torch.float64) for _ in state[3:])
        self.state = State(*tree_map(torch.empty_like, tuple(state[:3])), *scalars)
        self.replay: Callable[[], None] | None = None
        self.plain_steps = 0

    def load(self, state: State) -> None:
        for kept, value in zip(tree_leaves(self.state), tree_leaves(state), strict=True):
            (kept.copy_ if isinstance(value, torch.Tensor) else kept.fill_)(value)

    def take_step(self, step: Step, run: Run) -> None:
        warm = self.plain_steps >= _STEPS_BEFORE_CAPTURE
        if self.replay is None and warm and _capturable(run, self.state):
            self.replay = _captured(partial(_masked_step, step, run, self.state))
        if self.replay is None:
            _masked_step(step, run, self.state)
            self.plain_steps += 1
        else:
            self.replay()


class _PerThread(threading.local):
    def __init__(self) -> None:
        # Keyed by a tensor of the fit's constants, so that the graph goes when the fit does. Never
        # more than one: destroying a graph may free its stream's cuBLAS workspace.
        self.loop = WeakTensorKeyDictionary()
        # One for each device, since PyTorch caches freed memory for each stream apart.
        self.streams: dict[torch.device, torch.cuda.Stream] = {}


_this_thread = _PerThread()


def _constants(run: Run) -> list[str]:
    """The numbers in a graph that can change within a fit, as text so that NaN equals itself."""
    return [repr(run.constants.relative), repr(run.constants.absolute)]


def _loop_for(run: Run, state: State) -> _Loop:
    key = run.constants.penalty[0]
    loop: _Loop | None = _this_thread.loop.get(key)
    if loop is None or loop.constants != _constants(run):
        _this_thread.loop.clear()
        loop = _this_thread.loop[key] = _Loop(run, state)
    loop.load(state)
    return loop


def _masked_step(step: Step, run: Run, state: State) -> None:
    active = state.status == RUNNING
    # The coordinate walks change theta in place.
    after = step(run, state._replace(theta=state.theta.clone()))
    for kept, new in zip(tree_leaves(state), tree_leaves(after), strict=True):
        if new is not kept:
            torch.where(active, new, kept, out=kept)


def _capturable(run: Run, state: State) -> bool:
    return state.theta.is_cuda and run.constants.sweep_length <= _MOST_STEPS_IN_GRAPH


def _captured(step: Callable[[], None]) -> Callable[[], None]:
    # A capture cannot reclaim cached memory, where past graphs' pools pile up. `torch.cuda.graph`
    # empties the cache every time, which a small fit cannot afford.
    cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    if cached > torch.cuda.mem_get_info()[0] // 8:
        torch.cuda.empty_cache()
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="thread_local")
    try:
        step()
    finally:
        graph.capture_end()
    return graph.replay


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


def repeat(going: Callable[..., torch.Tensor], step: Step, run: Run, state: State) -> State:
    epoch, loop = int(state.epoch), _loop_for(run, state)
    with _on_side_stream(state.theta.device):
        while going(run, loop.state):
            burst = _burst(run, epoch)
            for _ in range(burst):
                loop.take_step(step, run)
            epoch += burst
    return tree_map(torch.clone, loop.state)

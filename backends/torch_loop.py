"""The driver's loop for PyTorch tensors on a GPU, where no step may wait for the host.

Steps are queued in bursts. One that runs after the end changes nothing, so the epoch count is
the same as on the CPU, and the host looks at the status only between bursts.
"""

from collections.abc import Callable
from typing import Any

import torch

from linbench.backends.solvers.state import Run, State

# Capturing a graph costs about as much as a few steps without one.
_STEPS_BEFORE_CAPTURE = 3
# An epoch with more batches or coordinates than this makes too large a graph.
_MOST_STEPS_IN_GRAPH = 2048
# Bursts are kept to about this much data, since steps after the end are wasted.
_BURST_BYTES = 2**29


def _resident(state: State) -> State:
    """A copy whose every part is a tensor of its own; float64 holds the counters exactly."""
    device = state.theta.device
    scalars = (torch.as_tensor(value, dtype=torch.float64, device=device) for value in state[5:])
    return State(*(tensor.clone() for tensor in (*state[:5], *scalars)))


def _captured(step: Callable[[], None]) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    # `torch.cuda.graph` would also collect garbage and empty the allocator's cache each time.
    graph.capture_begin(capture_error_mode="thread_local")
    try:
        step()
    finally:
        graph.capture_end()
    return graph.replay  # type: ignore[no-any-return]


def _run_bursts(
    going: Callable[..., Any], step: Callable[..., State], run: Run, state: State
) -> None:
    def masked_step() -> None:
        active = going(run, state)
        # The coordinate walks change theta in place. The residual is not read after the end.
        after = step(run, state._replace(theta=state.theta.clone()))
        for kept, new in zip(state, after, strict=True):
            if kept is state.residual:
                kept.copy_(new)
            elif new is not kept:
                kept.copy_(torch.where(active, new, kept))

    inner_steps = max(run.plan.batches, len(state.theta) if len(state.residual) > 1 else 1)
    capturable = state.theta.is_cuda and inner_steps <= _MOST_STEPS_IN_GRAPH
    longest = max(1, min(256 // inner_steps, _BURST_BYTES // run.design.x.nbytes))
    take_step, taken = masked_step, 0
    while going(run, state):
        if capturable and take_step is masked_step and taken >= _STEPS_BEFORE_CAPTURE:
            take_step = _captured(masked_step)
        burst = min(taken + 1, run.plan.until - int(state.epoch))
        if run.switches.tested or run.plan.stop_cost >= 0:
            burst = min(burst, longest)
        for _ in range(burst):
            take_step()
        taken += burst


def repeat(going: Callable[..., Any], step: Callable[..., State], run: Run, state: State) -> State:
    state = _resident(state)
    if not state.theta.is_cuda:
        _run_bursts(going, step, run, state)
        return state
    # A graph cannot be captured on the default stream.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        _run_bursts(going, step, run, state)
    side.synchronize()
    return state

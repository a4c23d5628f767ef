"""The shared driver, compiled whole for each way of walking the data."""

from functools import partial
from inspect import isfunction
from typing import Any

from numba import typeof

from linbench.backends.numba_backend import ops, rounds, threads
from linbench.backends.numba_backend.compiling import compile_entry, inlined
from linbench.backends.numba_backend.gradients import HELPERS
from linbench.backends.solvers.iterative import driver, epochs, rules
from linbench.backends.solvers.iterative import state as records
from linbench.backends.solvers.iterative.state import Method, Plan, Run, State, Switches

for _module in driver, epochs, rules, records:
    for _value in vars(_module).values():
        if isfunction(_value) and _value.__module__ == _module.__name__:
            inlined(_value)

_compiled: dict[tuple[Any, ...], Any] = {}


def advance(method: Method, design: Any, plan: Plan, state: State) -> State:
    if getattr(design, "threads", 1) == 1:
        return _advance(method, design, plan, state)
    # A board of its own, since a helper may start only after the loop has ended.
    design = design._replace(board=rounds.new_board(design.threads))
    key = type(design), state.theta.dtype
    if key not in _compiled:
        signature = tuple(map(typeof, (design, state.theta, 0)))
        _compiled[key] = compile_entry(HELPERS[type(design)], signature, _nrt=False)
    try:
        helper = partial(_compiled[key], design, state.theta)
        threads.pool().start([partial(helper, share) for share in range(1, design.threads)])
        return _advance(method, design, plan, state)
    finally:
        rounds.close(design.board)


def _advance(method: Method, design: Any, plan: Plan, state: State) -> State:
    evaluate, epoch, switches = method
    arguments, dtype = (switches, design, plan, state), state.theta.dtype
    if (evaluate, epoch, dtype) not in _compiled:

        def run_loop(switches: Switches, design: Any, plan: Plan, state: State) -> Any:
            end = driver.advance(Run(ops, evaluate, epoch, switches, design, plan), state)
            return end.epoch, end.cost, end.ceiling, end.status

        signature = tuple(map(typeof, arguments))
        label = f"{epoch.__name__}_{dtype}"
        _compiled[evaluate, epoch, dtype] = compile_entry(run_loop, signature, label, _nrt=False)
    return State(*state[:5], *_compiled[evaluate, epoch, dtype](*arguments))

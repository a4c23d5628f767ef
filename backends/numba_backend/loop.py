"""The shared driver, compiled whole for each solver."""

import sys
from functools import cache, partial
from inspect import isfunction
from types import ModuleType
from typing import Any

from numba import typeof

from linbench.backends import sharing
from linbench.backends.numba_backend import designs, rounds
from linbench.backends.numba_backend import ops as built_in_ops
from linbench.backends.numba_backend.cache_files import loop_label
from linbench.backends.numba_backend.compiling import compile_entry, inlined
from linbench.backends.solvers.iterative import driver, penalties
from linbench.backends.solvers.iterative.state import Constants, Program, Run, State, Switches

_compiled: dict[tuple[Any, ...], Any] = {}


@cache
def _make_callable(module: str) -> None:
    """Let compiled code call a solver's plain functions, and those that it takes from others."""
    for value in vars(sys.modules[module]).values():
        if isfunction(value) and value.__module__ == module:
            inlined(value)
        elif isfunction(value) and value.__module__.startswith("linbench.backends.solvers."):
            _make_callable(value.__module__)


def advance(
    ops: ModuleType, program: Program, design: Any, constants: Constants, state: State
) -> State:
    if getattr(design, "threads", 1) == 1:
        return _advance(ops, program, design, constants, state)
    # A board of its own, since a helper may start only after the loop has ended.
    design = design._replace(board=rounds.new_board(design.threads))
    try:
        helper = partial(rounds.helper(), design.board)
        sharing.pool().start([partial(helper, share) for share in range(1, design.threads)])
        return _advance(ops, program, design, constants, state)
    finally:
        rounds.close(design.board)


def _advance(
    ops: ModuleType, program: Program, design: Any, constants: Constants, state: State
) -> State:
    measure, step, squared_distance, switches = program
    arguments, dtype = (switches, design, constants, state), state.theta.dtype
    key = ops, measure, step, squared_distance, type(design), dtype
    if key not in _compiled:
        for function in driver.advance, penalties.cost, measure, step, squared_distance:
            _make_callable(function.__module__)

        carried: Any = designs.itself
        level = 3 if ops is built_in_ops else None
        if isinstance(design, designs.Whole) and ops is built_in_ops:
            carried, level = designs.handle, 2  # no hot loop is left in it to unroll

        def run_loop(switches: Switches, design: Any, constants: Constants, state: State) -> Any:
            held = carried(rounds.anchored(design))
            run = Run(ops, measure, step, squared_distance, switches, held, constants)
            end = driver.advance(run, state)
            return end.epoch, end.cost, end.ceiling, end.status

        label = loop_label(step.__module__, str(dtype))
        if ops is not built_in_ops:  # `auto` must not take this loop for `numba`'s
            label = f"{ops.__name__.split('.')[-2]}_{label}"
        # The disk cache would not notice an edit to another package's kernels.
        stored = ops.__name__ in sys.modules
        signature = tuple(map(typeof, arguments))
        _compiled[key] = compile_entry(run_loop, signature, label, stored, level, _nrt=False)
    # Every kernel works in place, so the vectors are those that went in.
    return State(*state[:3], *_compiled[key](*arguments))

"""The driver's control flow and scalar steps in plain Python, which Numba compiles as they are."""

from collections.abc import Callable
from typing import Any

from linbench.backends.data import Native
from linbench.backends.solvers.iterative.state import Run, State


def put(vector: Native, index: Any, value: Any) -> Native:
    vector[index] = value
    return vector


def clip(value: Any, low: Any, high: Any) -> Any:
    return low if value < low else high if value > high else value


def choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    return if_true if condition else if_false


def repeat(going: Callable[..., Any], step: Callable[..., State], run: Run, state: State) -> State:
    while going(run, state):
        state = step(run, state)
    return state


def sweep(count: int, step: Callable[..., State], run: Run, state: State) -> State:
    for index in range(count):
        state = step(run, index, state)
    return state

"""The kernels that an iterative solver's loop calls, and their control flow in plain Python."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from linbench.backends.data import Native

if TYPE_CHECKING:
    from linbench.backends.solvers.iterative.state import Run, State

Vectors = tuple[Native, ...]
Test = Callable[["Run", "State"], Any]
Step = Callable[..., "State"]


class Ops(Protocol):
    """`out` is spare room that a kernel may fill and return. Any may change a vector in place."""

    # Whether work on a vector's single elements, and a branch on them, cost next to nothing.
    branches: bool

    def gradient(self, design: Native, theta: Native, out: Native) -> tuple[Native, Any]:
        """The gradient of half the mean squared error, and that error."""

    def batch_gradient(self, design: Native, index: Any, theta: Native, out: Native) -> Native:
        """The gradient on one batch, its sum divided by the full batch size."""

    def residual(self, design: Native, theta: Native, out: Native) -> Native:
        """`X theta - y`."""

    def correlate(self, design: Native, residual: Native, out: Native) -> Native:
        """`X' residual / rows`."""

    def column_dot(self, design: Native, column: Any, residual: Native) -> Any:
        """One element of `correlate`."""

    def column_add(self, design: Native, column: Any, step: Any, residual: Native) -> Native:
        """`residual + step * X[:, column]`."""

    def column_step(
        self, design: Native, column: Any, step: Any, residual: Native, following: Any, wanted: Any
    ) -> tuple[Native, Any]:
        """`column_add`, then `column_dot` of the `following` column; any number if not `wanted`."""

    def update(
        self, rule: Callable[..., Any], run: "Run", numbers: Any, changed: Vectors, read: Vectors
    ) -> Vectors:
        """New values of `changed`: `rule(run, numbers, changed, read)` on each one's elements.

        Array libraries give the rule whole vectors. Python and Numba call it in a loop, which
        spares Numba every temporary.
        """

    def total(self, term: Callable[..., Any], run: "Run", read: Vectors) -> Any:
        """The sum of `term(run, read)` over the elements."""

    def dot(self, a: Native, b: Native) -> Any: ...

    # The functions below, or a tracing library's own.
    put: Callable[[Native, Any, Any], Native]
    clip: Callable[[Any, Any, Any], Any]
    choose: Callable[[Any, Any, Any], Any]
    once: Callable[[Test, Step, "Run", "State"], "State"]
    repeat: Callable[[Test, Step, "Run", "State"], "State"]
    sweep: Callable[[int, Step, "Run", "State"], "State"]


def put(vector: Native, index: Any, value: Any) -> Native:
    vector[index] = value
    return vector


def clip(value: Any, low: Any, high: Any) -> Any:
    return low if value < low else high if value > high else value


def choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    return if_true if condition else if_false


def once(needed: Test, step: Step, run: "Run", state: "State") -> "State":
    """`repeat`, for a step that is needed at most once."""
    return step(run, state) if needed(run, state) else state


def repeat(going: Test, step: Step, run: "Run", state: "State") -> "State":
    while going(run, state):
        state = step(run, state)
    return state


def sweep(count: int, step: Step, run: "Run", state: "State") -> "State":
    for index in range(count):
        state = step(run, index, state)
    return state


class PlainControl:
    """For a backend whose loop Python runs."""

    branches = True
    put: Any = staticmethod(put)
    clip: Any = staticmethod(clip)
    choose: Any = staticmethod(choose)
    once: Any = staticmethod(once)
    repeat: Any = staticmethod(repeat)
    sweep: Any = staticmethod(sweep)

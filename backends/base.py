"""The interface that every backend implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import numpy as np

from linbench.backends.data import Array, Data, Frame, Layout, Native, Pair, power_of_two_scale
from linbench.backends.solvers.catalog import SOLVERS
from linbench.backends.solvers.iterative import control, driver
from linbench.backends.solvers.iterative.state import Method, Plan, Run, State
from linbench.backends.traits import Traits

SAMPLE_ROWS = 64


class Backend(ABC):
    """Moves data, waits for its device, and supplies the kernels that touch the data.

    The solvers are not here: `linbench.backends.solvers` holds each once, and calls these
    methods. A library with numpy-like arrays should subclass `ArrayBackend` instead.
    """

    name: ClassVar[str]
    solvers: ClassVar[tuple[str, ...]] = tuple(SOLVERS)
    traits: ClassVar[Traits] = Traits()
    dtypes: ClassVar[tuple[str, ...]] = ("float64", "float32")
    # From this many features on, a float32 Gram matrix with refinement beats a float64 one.
    single_gram_from: ClassVar[float] = float("inf")
    # How much more `gram` can err on columns of a few repeated values: BLAS adds in long runs,
    # along which their rounding does not average out.
    gram_bias: ClassVar[float] = 8.0

    def __init__(self, device: str = "cpu") -> None:
        self.device = device

    @classmethod
    @abstractmethod
    def version(cls) -> str:
        """The version of the library behind this backend."""

    @classmethod
    def devices(cls) -> dict[str, str]:
        """Each usable device's name and description."""
        return {"cpu": "cpu"}

    def scope(self) -> AbstractContextManager[Any]:
        """Settings that hold during a call and are restored after it."""
        return nullcontext()

    def reset_peak_memory(self) -> None:
        """Start the count of `peak_device_bytes` again, where the library allows."""
        return None

    def peak_device_bytes(self) -> int | None:
        return None

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A faster form, if there is one, of a solver's small function of host arrays."""
        return function

    # Moving data

    @abstractmethod
    def to_device(self, array: Any) -> Native: ...

    def hold(self, data: Data) -> Data:
        return Data(*(None if part is None else self.to_device(part) for part in data))

    def to_host(self, array: Native) -> Array:
        return np.asarray(array, dtype=np.float64)

    def vector(self, values: Array, dtype: str) -> Native:
        """A fresh copy of `values` that the solver may overwrite."""
        return self.to_device(values.astype(dtype))

    def wait(self, design: Native) -> None:
        """Return once the device has finished building `design`."""
        return None

    # Passes over the caller's rows. `Z` is the framed matrix; results come back to the host.

    def guess_frame(self, data: Data) -> Frame:
        """A frame from a few rows. The solver checks it, and surveys all rows if it is poor."""
        step = len(data.x) // SAMPLE_ROWS + 1
        return self.frame_of(self.to_host(data.x[::step]), self.to_host(data.y[::step]))

    def frame_of(self, x: Array, y: Array) -> Frame:
        sample = np.hstack([x, y])
        scale = power_of_two_scale(np.abs(sample).max(axis=0))
        sample *= scale
        # Measured from one row, so that a constant column's shift is exactly its value.
        return Frame(scale, sample[0] + (sample - sample[0]).mean(axis=0))

    @abstractmethod
    def magnitudes(self, data: Data) -> Array:
        """The largest absolute value in each column; not finite if any value is not."""

    @abstractmethod
    def gram(self, data: Data, frame: Frame, single: bool) -> Array:
        """`Z' W Z`, with the products in float32 if `single`."""

    @abstractmethod
    def margins(self, data: Data, frame: Frame) -> Array:
        """Of `Z' W Z` just the first row, the diagonal and the targets' rows, in that order."""

    @abstractmethod
    def triangle(self, data: Data, frame: Frame) -> Array:
        """The R of a QR factorisation of `sqrt(W) Z`."""

    @abstractmethod
    def gram_product(self, data: Data, frame: Frame, vector: Pair, exact: bool) -> Pair:
        """`Z' W (Z vector)`, in double-double arithmetic if `exact`."""

    @abstractmethod
    def design(self, data: Data, layout: Layout) -> Native:
        """The standardised copy that the kernels below work on."""

    @abstractmethod
    def square(self, matrix: Array, target: Array, dtype: str) -> Native:
        """A symmetric matrix as a design for the column kernels."""

    def advance(self, method: Method, design: Native, plan: Plan, state: State) -> State:
        """Run the driver up to `plan.until`, compiled in whatever way suits the library."""
        return driver.advance(Run(self, *method, design, plan), state)

    # The kernels that the driver calls. `out` is spare room that a kernel may fill and return.

    @abstractmethod
    def gradient(self, design: Native, theta: Native, out: Native) -> tuple[Native, Any]:
        """The gradient of half the mean squared error, and that error."""

    @abstractmethod
    def batch_gradient(self, design: Native, index: Any, theta: Native, out: Native) -> Native:
        """The gradient on one batch, its sum divided by the full batch size."""

    @abstractmethod
    def heaviest_row(self, design: Native) -> float:
        """The largest squared norm of a row of a design in batches."""

    @abstractmethod
    def residual(self, design: Native, theta: Native, out: Native) -> Native:
        """`X theta - y`."""

    @abstractmethod
    def correlate(self, design: Native, residual: Native, out: Native) -> Native:
        """`X' residual / rows`."""

    @abstractmethod
    def column_dot(self, design: Native, column: Any, residual: Native) -> Any:
        """One element of `correlate`."""

    @abstractmethod
    def column_add(self, design: Native, column: Any, step: Any, residual: Native) -> Native:
        """`residual + step * X[:, column]`."""

    @abstractmethod
    def update(self, rule: Callable[..., Any], run: Run, rate: Any, state: State) -> State:
        """Apply `rule` to every element of theta; see `solvers.rules`."""

    @abstractmethod
    def total(self, term: Callable[..., Any], run: Run, theta: Native, gradient: Native) -> Any:
        """The sum of `term` over the elements of theta."""

    @abstractmethod
    def dot(self, a: Native, b: Native) -> Any: ...

    # A library that traces or runs on a device replaces these.
    put: Any = staticmethod(control.put)
    clip: Any = staticmethod(control.clip)
    choose: Any = staticmethod(control.choose)
    repeat: Any = staticmethod(control.repeat)
    sweep: Any = staticmethod(control.sweep)

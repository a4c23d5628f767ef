"""The interface that every backend implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from linbench.backends.data import Array, Data, Frame, Layout, Native, Pair, power_of_two_scale
from linbench.backends.ops import Ops, PlainControl
from linbench.backends.solvers.catalog import SOLVERS
from linbench.backends.solvers.iterative import driver
from linbench.backends.solvers.iterative.state import Constants, Program, Run, State
from linbench.backends.traits import Traits

if TYPE_CHECKING:
    from linbench.backends.solvers.direct.least_squares import Solution
    from linbench.backends.solvers.moments import Moments

_SAMPLE_ROWS, _FEW_ELEMENTS = 64, 1_500_000
# With more columns numpy beats compiled code on their matrices, since it asks for huge pages.
LARGE_MATRIX = 700


def sample_step(rows: int) -> int:
    """How far apart the rows lie from which a frame is guessed."""
    return rows // _SAMPLE_ROWS + 1


class Backend(PlainControl, ABC):
    """Moves data, waits for its device, and makes the passes over the data.

    The solvers are not here: `linbench.backends.solvers` holds each once, and calls these
    methods and those of `ops`. A library with numpy-like arrays should subclass
    `ArrayBackend` instead.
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
    # Whether the passes of `direct` take `Columns` in place of a matrix.
    reads_columns: ClassVar[bool] = False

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

    def compiler_for(self, rows: int, features: int) -> Callable[[Any], Any]:
        """`compile`, unless the passes over so much data would hide what it saves."""
        small = rows * features < _FEW_ELEMENTS and features <= LARGE_MATRIX
        return self.compile if small else lambda function: function

    # Moving data

    @abstractmethod
    def to_device(self, array: Any) -> Native: ...

    def hold(self, data: Data) -> Data:
        return Data(*(None if part is None else self.to_device(part) for part in data))

    def on_host(self, data: Data) -> Data:
        return Data(*(None if part is None else self.to_host(part) for part in data))

    def of_features(self, data: Data, picked: np.ndarray) -> Data:
        """A copy of the data with only the features at these positions."""
        return self.hold(self.on_host(data).of_features(picked))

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
        step = sample_step(len(data.x))
        return self.frame_of(self.to_host(data.x[::step]), self.to_host(data.y[::step]))

    def frame_of(self, x: Array, y: Array) -> Frame:
        sample = np.concatenate([x, y], axis=1)
        scale = power_of_two_scale(np.abs(sample).max(axis=0))
        sample *= scale
        # Measured from one row, so that a constant column's shift is exactly its value.
        return Frame(scale, sample[0] + (sample - sample[0]).sum(axis=0) / len(sample))

    @abstractmethod
    def magnitudes(self, data: Data) -> Array:
        """The largest absolute value in each column; not finite if any value is not."""

    def are_zero(self, data: Data, features: np.ndarray) -> bool:
        """Whether these columns hold nothing but zeros."""
        return not self.magnitudes(data)[features].any()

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

    def finer_product(
        self, data: Data, rounding: float, moments: "Moments", vector: Pair
    ) -> tuple[Array, float] | None:
        """As `Source.product_within`, where the backend has a pass between plain and exact."""
        return None

    def solve_at_once(self, data: Data, l2: float, goal: float) -> "Solution | None":
        """`direct` with an intercept, where the backend can take all its steps in one call."""
        return None

    @abstractmethod
    def design(self, data: Data, layout: Layout) -> Native:
        """The standardised copy that the loop works on."""

    @abstractmethod
    def square(self, matrix: Array, target: Array, dtype: str) -> Native:
        """A symmetric matrix as a design for the column kernels."""

    @abstractmethod
    def heaviest_row(self, design: Native) -> float:
        """The largest squared norm of a row of a design in batches."""

    # The loop

    @property
    def ops(self) -> Ops:
        """The loop's kernels: by default, the backend's own methods."""
        return cast(Ops, self)

    def column_step(
        self, design: Native, column: Any, step: Any, residual: Native, following: Any, wanted: Any
    ) -> tuple[Native, Any]:
        if not self.branches or step != 0:
            residual = self.ops.column_add(design, column, step, residual)
        return residual, self.ops.column_dot(design, following, residual) if wanted else 0.0

    def advance(
        self, program: Program, design: Native, constants: Constants, state: State
    ) -> State:
        """Run the driver up to `constants.until`, compiled in whatever way suits the library."""
        return driver.advance(Run(self.ops, *program, design, constants), state)

"""The data as the compiled loop sees it, for each walk, with the room that its threads need.

`rounds` reads the last four fields of each.
"""

from typing import Any, NamedTuple

from numba import types
from numba.extending import typeof_impl

from linbench.backends.data import Array
from linbench.backends.numba_backend import rounds
from linbench.backends.numba_backend.compiling import inlined

# A core reads memory fastest from about this many places at once.
STREAMS = 4
# Sums move to float64 after this many additions, which keeps float32 accurate on any length.
RUN = 256


class Whole(NamedTuple):
    """A standardised copy in tiles, or the caller's own rows; `kernel` knows which.

    A copy's `x` is `STREAMS` streams of tiles. In each stream a tile has a register's worth of rows
    for each column, the target last. One more tile follows, whose target marks the last real rows.
    """

    x: Array
    y: Array  # this and the next three are empty in a copy
    weights: Array  # empty too if there are none
    centres: Array  # about the columns' means, in the data's precision
    numbers: Array  # what the centres lack of the means, the gains, and the weights' factor
    rows: int
    ones: int  # 1 if theta starts with an intercept whose column is not stored
    partial: Array  # for each thread, running sums and spare room in the data's precision
    sums: Array  # for each thread, the float64 gradient and then the squared error
    threads: int
    kernel: int = 0
    address: int = 0
    board: rounds.Board = rounds.new_board(1)


@typeof_impl.register(Whole)
def _type_of_whole(design: Whole, context: Any) -> Any:
    """One type for every memory order, read-only or not."""
    fields = [typeof_impl(field, context) for field in design]
    fields[:3] = (field.copy(layout="A", readonly=True) for field in fields[:3])
    return types.NamedTuple(fields, Whole)


class Batches(NamedTuple):
    x: Array  # rows by columns, then the target, then any padding
    rows: int
    batch_size: int
    partial: Array
    sums: Array
    threads: int
    kernel: int = 0
    address: int = 0
    board: rounds.Board = rounds.new_board(1)


class ByColumns(NamedTuple):
    """A `Design` whose columns threads share."""

    x: Array
    y: Array
    rows: int
    sums: Array
    threads: int
    kernel: int = 0
    address: int = 0
    board: rounds.Board = rounds.new_board(1)


class Handle(NamedTuple):
    """All that `gradient` needs of a `Whole`. A loop that carries only this compiles sooner."""

    rows: int
    sums: Array
    threads: int
    kernel: int
    address: int
    board: rounds.Board


@inlined
def handle(design: Whole) -> Handle:
    return Handle(
        design.rows, design.sums, design.threads, design.kernel, design.address, design.board
    )


@inlined
def itself(design: Any) -> Any:
    return design

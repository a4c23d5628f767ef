"""Threads that share each epoch of a compiled loop, through a board of counters.

OpenMP's barrier waits for every thread, so one that has lost its core makes a short epoch fifty
times slower. Here the loop's own thread takes over any share that its helper has not begun.
"""

import os
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from linbench.backends.numba_backend.compiling import inlined

Board = np.ndarray
# Each counter has a cache line to itself. The first holds the round, or -1 at the end.
_LINE = 16
_SPINS, _YIELDS = 2000, 4000
_POSIX = os.name == "posix"
_sched_yield = types.ExternalFunction("sched_yield", types.intc())
_usleep = types.ExternalFunction("usleep", types.intc(types.uintc))


def new_board(threads: int) -> Board:
    return np.zeros(2 * _LINE * threads, dtype=np.int64)


def close(board: Board) -> None:
    board[0] = -1


def _slot(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    board = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(board.data, [arguments[1]])


@intrinsic
def _read(_: Any, board: Any, slot: Any) -> Any:
    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load_atomic(_slot(context, builder, *call), "acquire", 8)

    return types.int64(board, types.intp), generate


@intrinsic
def _raise_to(_: Any, board: Any, slot: Any, value: Any) -> Any:
    """Returns what the counter held."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slot = _slot(context, builder, signature, arguments)
        return builder.atomic_rmw("max", slot, arguments[2], "acq_rel")

    return types.int64(board, types.intp, types.int64), generate


@inlined
def _wait_while(board: Board, slot: int, value: int) -> int:
    """Spin at first, then offer the core to others, then sleep."""
    tries, found = 0, _read(board, slot)
    while found == value:
        tries += 1
        if _POSIX and tries > _YIELDS:
            _usleep(50)
        elif _POSIX and tries > _SPINS:
            _sched_yield()
        found = _read(board, slot)
    return found


@inlined
def begin(board: Board) -> int:
    """Open the next round, and return its number."""
    return _raise_to(board, 0, board[0] + 1) + 1


@inlined
def after(board: Board, number: int) -> int:
    """Wait for a later round; -1 if there will be none."""
    return _wait_while(board, 0, number)


@inlined
def claim(board: Board, share: int, number: int) -> bool:
    return _raise_to(board, 2 * _LINE * share, number) < number


@inlined
def finish(board: Board, share: int, number: int) -> None:
    _raise_to(board, (2 * share + 1) * _LINE, number)


@inlined
def wait_for(board: Board, share: int, number: int) -> None:
    _wait_while(board, (2 * share + 1) * _LINE, number - 1)

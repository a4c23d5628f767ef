"""Threads that share each epoch of a compiled loop, through a board of counters.

OpenMP's barrier waits for every thread, so one that has lost its core makes a short epoch fifty
times slower. Here the loop's own thread takes over any share that its helper has not begun.

A round's kernel is called by its address. So it is compiled once for all solvers and their helper
threads, and one compiled loop serves data in any layout.
"""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from linbench.backends.numba_backend.compiling import compile_checked, compile_entry, inlined

Board = np.ndarray
# Each counter has a cache line to itself. The first holds the round, or -1 at the end.
_LINE = 16
# Beside the round: the addresses of its kernel and of what that kernel works on.
_KERNEL, _DESIGN, _ARGUMENTS = 1, 2, 3
_KERNEL_TYPES = types.intp, types.intp, types.intp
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


def _on_stack(builder: Any, value: Any) -> Any:
    """The address of a copy that lasts as long as the calling function."""
    return builder.ptrtoint(cgutils.alloca_once_value(builder, value), cgutils.intp_t)


@intrinsic
def _address_of(_: Any, value: Any) -> Any:
    return types.intp(value), lambda _, builder, __, arguments: _on_stack(builder, arguments[0])


@intrinsic
def anchored(_: Any, design: Any) -> Any:
    """The design with its `address`, if it has one, good until the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        if "address" not in design.fields:
            return value
        return builder.insert_value(
            value, _on_stack(builder, value), design.fields.index("address")
        )

    return design(design), generate


@intrinsic
def _call(_: Any, kernel: Any, design: Any, arguments: Any, share: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = context.call_conv.get_function_type(types.none, _KERNEL_TYPES)
        function = builder.inttoptr(values[0], kind.as_pointer())
        context.call_conv.call_function(builder, function, types.none, _KERNEL_TYPES, values[1:])

    return types.void(types.intp, *_KERNEL_TYPES), generate


@intrinsic
def _fetch(_: Any, address: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(kind.instance_type).as_pointer()
        return builder.load(builder.inttoptr(arguments[0], pointer))

    return kind.instance_type(types.intp, kind), generate


@cache
def compile_kernel(function: Callable[..., None], design_type: Any, arguments_type: Any) -> Any:
    """An inlined `function(design, arguments, share)`, for one type of each in each precision."""

    def kernel(design: int, arguments: int, share: int) -> None:
        function(_fetch(design, design_type), _fetch(arguments, arguments_type), share)

    label = f"{function.__name__}_{design_type[0].dtype}"
    return compile_checked(kernel, _KERNEL_TYPES, label, _nrt=False).overloads[_KERNEL_TYPES]


def address(kernel: Any) -> int:
    return int(kernel.library.get_pointer_to_function(kernel.fndesc.llvm_func_name))


@inlined
def _take(board: Board, share: int, number: int) -> None:
    """Do this share of the round, unless another thread has claimed it."""
    if _raise_to(board, 2 * _LINE * share, number) < number:
        _call(board[_KERNEL], board[_DESIGN], board[_ARGUMENTS], share)
        _raise_to(board, (2 * share + 1) * _LINE, number)


@inlined
def share_out(design: Any, arguments: Any) -> None:
    """Run every share of an anchored design's kernel. Nothing checks the type of `arguments`."""
    board, at, number = design.board, _address_of(arguments), 0
    if design.threads > 1:
        board[_KERNEL], board[_DESIGN], board[_ARGUMENTS] = design.kernel, design.address, at
        number = _raise_to(board, 0, board[0] + 1) + 1
    _call(design.kernel, design.address, at, 0)
    for share in range(1, design.threads):
        _take(board, share, number)
    for share in range(1, design.threads):
        _wait_while(board, (2 * share + 1) * _LINE, number - 1)


def help_with_rounds(board: Board, share: int) -> None:
    number = _wait_while(board, 0, 0)
    while number > 0:
        _take(board, share, number)
        number = _wait_while(board, 0, number)


@cache
def helper() -> Callable[[Board, int], None]:
    return compile_entry(help_with_rounds, (types.int64[::1], types.intp), level=1, _nrt=False)

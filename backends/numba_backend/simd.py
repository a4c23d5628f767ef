"""Explicit SIMD vectors for Numba.

LLVM's vectoriser neither keeps a block of sums in registers nor uses 512-bit vectors unasked,
so the hot loops name their vectors themselves. Positions count elements from an array's start,
whatever its shape, and nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from linbench.backends.columns import KINDS


def _register_bytes() -> int:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


REGISTER_BYTES = _register_bytes()
DOUBLES = REGISTER_BYTES // 8
_INDEX = ir.IntType(32)
Typed = tuple[Any, Callable[..., Any]]


class Vector(types.Type):
    def __init__(self, dtype: Any, size: int) -> None:
        self.dtype, self.size = dtype, size
        super().__init__(f"Vector({dtype}, {size})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.size))


def _register(dtype: Any) -> Vector:
    return Vector(dtype, 8 * REGISTER_BYTES // dtype.bitwidth)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the element that the first two arguments, an array and a position, name."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _shuffle(builder: Any, a: Any, b: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, len(picks)), picks))


def _joined(builder: Any, vectors: list[Any]) -> Any:
    if len(vectors) == 1:
        return vectors[0]
    half = len(vectors) // 2
    left, right = _joined(builder, vectors[:half]), _joined(builder, vectors[half:])
    return _shuffle(builder, left, right, range(2 * left.type.count))


def _broadcast(builder: Any, value: Any, size: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, size), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, value, _INDEX(0)), empty, [0] * size)


def _widened(builder: Any, vector: Any) -> Any:
    double = ir.VectorType(ir.DoubleType(), vector.type.count)
    return vector if vector.type == double else builder.fpext(vector, double)


def _halved(builder: Any, vector: Any, size: int) -> Any:
    """Add the upper half to the lower until `size` elements are left."""
    while (count := vector.type.count) > size:
        halves = range(count // 2), range(count // 2, count)
        vector = builder.fadd(*(_shuffle(builder, vector, vector, half) for half in halves))
    return vector


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: a if isinstance(a, Vector) and a == b else None)
    lower_builtin(function, Vector, Vector)(
        lambda context, builder, signature, arguments: getattr(builder, instruction)(*arguments)
    )


for _function, _name in (operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"):
    _define_operator(_function, _name)


@intrinsic
def lanes(_: Any, array: Any) -> Typed:
    """How many of the array's elements fill a register."""
    size = _register(array.dtype).size
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, size)


def _load(context: Any, builder: Any, address: Any, dtype: Any, size: int) -> Any:
    kind = context.get_value_type(Vector(dtype, size))
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=4)


def _loader(array: Any, vector: Vector) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        loaded = _load(context, builder, address, array.dtype, vector.size)
        return loaded if vector.dtype == array.dtype else _widened(builder, loaded)

    return vector(array, types.intp), generate


@intrinsic
def load(_: Any, array: Any, position: Any) -> Typed:
    return _loader(array, _register(array.dtype))


@intrinsic
def load_doubles(_: Any, array: Any, position: Any) -> Typed:
    """A register of float64, whatever the array's precision."""
    return _loader(array, _register(types.float64))


@intrinsic
def load_quad(_: Any, array: Any, position: Any) -> Typed:
    return _loader(array, Vector(types.float64, 4))


def _read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Numbers of one of `columns.KINDS` at an address, as float64."""
    (address, kind), result = arguments, context.get_value_type(signature.return_type)
    end, found = builder.append_basic_block(), []
    switch = builder.switch(kind, end)
    for code, dtype in enumerate(KINDS):
        stored = context.get_value_type(from_dtype(dtype))
        if isinstance(result, ir.VectorType):
            stored = ir.VectorType(stored, result.count)
        block = builder.append_basic_block()
        switch.add_case(code, block)
        builder.position_at_end(block)
        value = builder.load(builder.inttoptr(address, stored.as_pointer()), align=1)
        convert = {"f": builder.fpext, "i": builder.sitofp, "u": builder.uitofp}[dtype.kind]
        found.append((convert(value, result), block))
        builder.branch(end)
    switch.default = found[0][1]
    builder.position_at_end(end)
    merged = builder.phi(result)
    for value, block in found:
        merged.add_incoming(value, block)
    return merged


@intrinsic
def read_register(_: Any, address: Any, kind: Any) -> Typed:
    return _register(types.float64)(types.intp, types.intp), _read


@intrinsic
def read_one(_: Any, address: Any, kind: Any) -> Typed:
    return types.float64(types.intp, types.intp), _read


def _two_columns(array: Any, vector: Vector) -> Typed:
    result, size, half = types.UniTuple(vector, 2), vector.size, 64 // vector.dtype.bitwidth
    # With each 128 bits' first rows in one register and its last in the other, no shuffle crosses.
    order = sorted(range(size), key=lambda row: row // half % 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, rows = _address(context, builder, signature, arguments), []
        for _ in range(size):
            rows.append(_load(context, builder, address, array.dtype, 2))
            address = builder.gep(address, [arguments[2]])
        rows = [rows[row] for row in order]
        both = [_joined(builder, rows[: size // 2]), _joined(builder, rows[size // 2 :])]
        if vector.dtype != array.dtype:
            both = [_widened(builder, part) for part in both]
        picks = [[2 * order.index(row) + column for row in range(size)] for column in (0, 1)]
        return context.make_tuple(
            builder, result, [_shuffle(builder, both[0], both[1], p) for p in picks]
        )

    return result(array, types.intp, types.intp), generate


@intrinsic
def load_two_columns(_: Any, array: Any, position: Any, step: Any) -> Typed:
    """Two neighbouring columns of rows that lie `step` apart, as registers of float64."""
    return _two_columns(array, _register(types.float64))


@intrinsic
def load_column_pair(_: Any, array: Any, position: Any, step: Any) -> Typed:
    """As `load_two_columns`, in the array's own precision."""
    return _two_columns(array, _register(array.dtype))


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Typed:
    """Store a vector of any size, rounding it to the array's precision."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind, value = context.get_value_type(Vector(array.dtype, vector.size)), arguments[2]
        address = builder.bitcast(
            _address(context, builder, signature, arguments), kind.as_pointer()
        )
        builder.store(
            value if value.type == kind else builder.fptrunc(value, kind), address, align=4
        )

    return types.void(array, types.intp, vector), generate


@intrinsic
def splat(_: Any, array: Any, value: Any) -> Typed:
    """A register of the array's precision with `value` in every lane."""
    vector = _register(array.dtype)
    return vector(array, array.dtype), lambda _, builder, __, arguments: _broadcast(
        builder, arguments[1], vector.size
    )


@intrinsic
def splat_quad(_: Any, value: Any) -> Typed:
    signature = Vector(types.float64, 4)(types.float64)
    return signature, lambda _, builder, __, arguments: _broadcast(builder, arguments[0], 4)


def _multiply_add(operation: str, vector: Vector, negate: bool) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c = arguments
        name = f"llvm.{operation}.v{vector.size}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(a.type, [a.type] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [a, b, builder.fneg(c) if negate else c])

    return vector(vector, vector, vector), generate


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Typed:
    """`a * b + c`, fused where the processor can."""
    return _multiply_add("fmuladd", a, negate=False)


@intrinsic
def fused(_: Any, a: Any, b: Any, c: Any) -> Typed:
    """`a * b + c` with one rounding, on any processor."""
    return _multiply_add("fma", a, negate=False)


@intrinsic
def product_error(_: Any, a: Any, b: Any, product: Any) -> Typed:
    """`a * b - product` with one rounding, on any processor."""
    return _multiply_add("fma", a, negate=True)


@intrinsic
def total(_: Any, vector: Any) -> Typed:
    """The sum of the lanes, as float64."""
    return types.float64(vector), lambda _, builder, __, arguments: builder.extract_element(
        _widened(builder, _halved(builder, arguments[0], 1)), _INDEX(0)
    )


@intrinsic
def totals(_: Any, a: Any, b: Any, c: Any, d: Any) -> Typed:
    """The four registers' sums as one float64 quad, far cheaper than four `total`s."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def add_neighbours(left: Any, right: Any) -> Any:
            picks = range(0, 2 * left.type.count, 2)
            even = _shuffle(builder, left, right, picks)
            return builder.fadd(even, _shuffle(builder, left, right, (p + 1 for p in picks)))

        size = min(a.size, 128 // a.dtype.bitwidth)
        first, second, third, fourth = (_halved(builder, part, size) for part in arguments)
        left, right = add_neighbours(first, second), add_neighbours(third, fourth)
        if size == 2:
            return _shuffle(builder, left, right, range(4))
        return _widened(builder, add_neighbours(left, right))

    return Vector(types.float64, 4)(a, a, a, a), generate


def _prefetch(builder: Any, pointer: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, _INDEX(0), _INDEX(2), _INDEX(1)])


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Typed:
    """Start fetching an element's cache line. Any position is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        _prefetch(builder, builder.bitcast(address, cgutils.voidptr_t))

    return types.void(array, types.intp), generate


@intrinsic
def prefetch_address(_: Any, address: Any) -> Typed:
    return types.void(types.intp), lambda _, builder, __, arguments: _prefetch(
        builder, builder.inttoptr(arguments[0], cgutils.voidptr_t)
    )


@intrinsic
def first_lane(_: Any, vector: Any) -> Typed:
    return vector.dtype(vector), lambda _, builder, __, arguments: builder.extract_element(
        arguments[0], _INDEX(0)
    )


@intrinsic
def gather_quad(_: Any, array: Any, position: Any, step: Any) -> Typed:
    """Four elements that lie `step` apart, as float64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        quad = ir.Constant(context.get_value_type(Vector(array.dtype, 4)), ir.Undefined)
        for index in range(4):
            quad = builder.insert_element(quad, builder.load(address), _INDEX(index))
            address = builder.gep(address, [arguments[2]])
        return _widened(builder, quad)

    return Vector(types.float64, 4)(array, types.intp, types.intp), generate


@intrinsic
def splat_each(_: Any, array: Any, quad: Any) -> Typed:
    """For each of the quad's lanes, a register of the array's precision that is full of it."""
    vector = _register(array.dtype)
    result = types.UniTuple(vector, 4)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, four = context.get_value_type(Vector(array.dtype, 4)), arguments[1]
        four = four if four.type == kind else builder.fptrunc(four, kind)
        registers = [_shuffle(builder, four, four, [lane] * vector.size) for lane in range(4)]
        return context.make_tuple(builder, result, registers)

    return result(array, quad), generate

"""Runs the shared solver code on symbols, which write down what is done to them as Triton source.

Every value is float64, truth values included: a single number, or one for each coefficient.
"""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from linbench.backends.ops import Step, Vectors
from linbench.backends.solvers.iterative.state import Run, State

_NAME = re.compile(r"\bv\d+\b")


def names_in(lines: list[str]) -> list[str]:
    return list(dict.fromkeys(_NAME.findall(" ".join(lines))))


def _operator(template: str) -> Callable[..., "Symbol"]:
    return lambda self, *others: self.trace.assign(template, self, *others)


def _comparison(sign: str) -> Callable[..., Any]:
    return _operator(f"({{}} {sign} {{}}).to(tl.float64)")


class Symbol:
    __array_ufunc__ = None  # so that a numpy scalar on the left defers to us

    def __init__(self, trace: "Trace", length: int = 0) -> None:
        self.trace, self.length, self.name = trace, length, f"v{len(trace.symbols)}"
        trace.symbols[self.name] = self
        self.pointer, self.shape = "", (length,)  # of the tensor that holds it, if one does

    __add__ = __radd__ = _operator("{} + {}")
    __mul__ = __rmul__ = __and__ = _operator("{} * {}")
    __sub__, __rsub__ = _operator("{0} - {1}"), _operator("{1} - {0}")
    __truediv__, __rtruediv__ = _operator("{0} / {1}"), _operator("{1} / {0}")
    __floordiv__, __mod__ = _operator("tl.floor({} / {})"), _operator("{} % {}")
    __neg__, __abs__ = _operator("-{}"), _operator("tl.abs({})")
    __rpow__ = _operator("tl.exp({} * tl.log({}))")
    __lt__, __le__, __gt__, __ge__, __eq__ = map(_comparison, ("<", "<=", ">", ">=", "=="))

    def __pow__(self, power: Any) -> "Symbol":
        if isinstance(power, Symbol):
            return power.__rpow__(self)
        return self.trace.assign({0.5: "tl.sqrt({0})", 2: "{0} * {0}"}[power], self)

    def __bool__(self) -> bool:
        raise TypeError("a compiled step branches on data only through ops.choose")

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: "Symbol") -> "Symbol":
        if self.pointer:
            load = f"tl.load({self.pointer} + {{}}.to(tl.int32)).to(tl.float64)"
            return self.trace.assign(load, index)
        pick = "tl.sum(tl.where(lane == {}.to(tl.int32), {}, 0.0))"
        return self.trace.assign(pick, index, self, length=0)


class Trace:
    """The `Ops` that write. Each pass over the data ends one kernel's body and begins the next."""

    def __init__(self, size: int) -> None:
        self.size, self.batch_size = size, 1
        self.symbols: dict[str, Symbol] = {}
        self.loads: dict[str, str] = {}  # how any kernel reads the symbols that lie in memory
        self.numbers: list[float] = []  # read from a table, so that one source serves every fit
        self.tensors: list[torch.Tensor] = []
        self.bodies: list[list[str]] = [[]]
        self.active: Any = None  # whether the step counts; if not, loops and passes are skipped
        self._indent = ""

    def write(self, line: str) -> None:
        self.bodies[-1].append(self._indent + line)

    def _loaded(self, load: str, length: int = 0) -> Symbol:
        symbol = Symbol(self, length)
        self.loads[symbol.name] = f"{load}.to(tl.float64)"
        return symbol

    def symbol(self, value: Any) -> Symbol:
        if isinstance(value, Symbol):
            return value
        if not isinstance(value, torch.Tensor):
            self.numbers.append(float(value))
            return self._loaded(f"tl.load(numbers + {len(self.numbers) - 1})")
        pointer = f"tensor{len(self.tensors)}"
        self.tensors.append(value)
        if value.ndim:
            symbol = self._loaded(f"tl.load({pointer} + lane, present, 0.0)", len(value))
        else:
            symbol = self._loaded(f"tl.load({pointer})")
        symbol.pointer, symbol.shape = pointer, value.shape
        return symbol

    def assign(self, template: str, *operands: Any, length: int | None = None) -> Symbol:
        symbols = [*map(self.symbol, operands)]
        result = Symbol(self, max(map(len, symbols)) if length is None else length)
        self.write(f"{result.name} = {template.format(*(one.name for one in symbols))}")
        return result

    def _rounded(self, value: Symbol) -> Symbol:
        return self.assign("{}.to(DTYPE).to(tl.float64)", value)

    def _sum(self, terms: Symbol) -> Symbol:
        return self.assign("tl.sum(tl.where(present, {}, 0.0))", terms, length=0)

    def gradient(self, design: Any, theta: Symbol, out: Symbol) -> tuple[Symbol, Symbol]:
        self.write(f"tl.store(point + lane, {theta.name}, present)")
        self.write(f"tl.store(active, {self.active.name})")
        self.bodies.append([])
        gradient = self.assign("tl.load(gradient + lane, present, 0.0)", length=self.size)
        loss = self.assign("tl.load(loss)", length=0)
        return self.assign("{}.to(tl.float64)", gradient), loss

    def batch_gradient(self, design: Any, index: Symbol, theta: Symbol, out: Symbol) -> Symbol:
        x, y, self.batch_size = design.x.pointer, design.y.pointer, design.y.shape[1]
        call = f"batch_gradient({x}, {y}, {{}}, {{}}, {{}}, size, ROWS)"
        return self.assign(call, index, self.batch_size, theta)

    def residual(self, design: Any, theta: Symbol, out: Symbol) -> Symbol:
        return self.assign(f"symmetric_product({design.x.pointer}, {{}}, size)", theta) - design.y

    def column_add(self, design: Any, column: Symbol, step: Symbol, residual: Symbol) -> Symbol:
        load = f"tl.load({design.x.pointer} + {{}}.to(tl.int32) * size + lane, present, 0.0)"
        return residual + step * self.assign(f"{load}.to(tl.float64)", column, length=self.size)

    def update(
        self, rule: Callable[..., Any], run: Run, numbers: Any, changed: Vectors, read: Vectors
    ) -> Vectors:
        return tuple(map(self._rounded, rule(run, numbers, changed, read)))

    def total(self, term: Callable[..., Any], run: Run, read: Vectors) -> Symbol:
        return self._sum(term(run, read))

    def dot(self, a: Symbol, b: Symbol) -> Symbol:
        return self._sum(a * b)

    def put(self, vector: Symbol, index: Symbol, value: Symbol) -> Symbol:
        choice = "tl.where(lane == {}.to(tl.int32), {}, {})"
        return self.assign(choice, index, self._rounded(value), vector)

    def choose(self, condition: Any, if_true: Any, if_false: Any) -> Symbol:
        return self.assign("tl.where({} != 0, {}, {})", condition, if_true, if_false)

    def clip(self, value: Symbol, low: Symbol, high: Symbol) -> Symbol:
        return self.choose(value < low, low, self.choose(value > high, high, value))

    def sweep(self, count: Any, step: Step, run: Run, state: State) -> State:
        leaves, shape = tree_flatten(state)
        carried = [self.assign("{}", leaf) for leaf in leaves]
        self.write(f"for position in range({(self.active * count).name}.to(tl.int32)):")
        self._indent = "    "
        position = self.assign("tl.cast(position, tl.float64)", length=0)
        after = tree_flatten(step(run, position, tree_unflatten(carried, shape)))[0]
        sides = (", ".join(one.name for one in side) for side in (carried, after))
        self.write(" = ".join(sides))
        self._indent = ""
        return tree_unflatten(carried, shape)

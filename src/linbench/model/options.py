"""The options of a fit, and every check on them that needs no data."""

import math
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from numbers import Integral, Real
from typing import Any

from linbench.backends.solvers import catalog
from linbench.backends.solvers.catalog import SOLVERS
from linbench.backends.solvers.settings import Settings
from linbench.errors import InputError

_LEAST_WHOLE = {"degree": 1, "epochs": 0, "max_epochs": 1, "batch_size": 1, "history": 1, "seed": 0}


def whole_number(name: str, value: Any, least: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) < 2**63
    ):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def real_number(name: str, value: Any, *, zero: bool, below: float = math.inf) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if (number > 0 or (zero and number == 0)) and number < below:
            return number
    bounds = "of at least 0" if zero else "above 0"
    if below < math.inf:
        bounds += f" and under {below:g}"
    raise InputError(f"{name} must be a finite number {bounds}, not {value!r}")


def _checked(name: str, value: Any) -> Any:
    if name in _LEAST_WHOLE:
        return whole_number(
            name, 1 if name == "history" and value is True else value, _LEAST_WHOLE[name]
        )
    if name in ("l1", "l2", "stop_cost", "momentum"):
        return real_number(name, value, zero=True, below=1 if name == "momentum" else math.inf)
    if name in ("learning_rate", "tol"):
        return real_number(name, value, zero=False)
    if name in ("intercept", "positive", "standardize"):
        if (not isinstance(value, Integral) and type(value).__name__ != "bool") or value not in (
            0,
            1,
        ):
            raise InputError(f"{name} must be True or False, not {value!r}")
        return bool(value)
    if name == "dtype":
        value = getattr(value, "__name__", str(value))
        if value not in ("float64", "float32"):
            raise InputError(f"unknown dtype {value!r}; choose float64 or float32")
    elif name in ("solver", "backend", "device") and not isinstance(value, str):
        raise InputError(f"{name} must be a name, not {value!r}")
    elif name == "solver" and value not in SOLVERS:
        raise InputError(f"unknown solver {value!r}; choose from auto, {', '.join(SOLVERS)}")
    elif name == "start" and isinstance(value, str) and value != "random":
        raise InputError(f'start must be a theta or "random", not {value!r}')
    elif name == "callback" and not callable(value):
        raise InputError(f"callback must be a function, not {value!r}")
    return value


@dataclass(frozen=True)
class Options(Settings):
    """See `linbench.fit`."""

    backend: str = "auto"
    device: str = "cpu"
    degree: int = 1

    def __post_init__(self) -> None:
        values = vars(self)
        for name, default in _DEFAULTS.items():
            value = values[name]
            if value is not default and not (isinstance(value, str) and value == default):
                values[name] = _checked(name, value)
        if self.epochs is not None and (self.tol is not None or self.max_epochs is not None):
            raise InputError("epochs runs exactly that many; give it, or tol and max_epochs")
        solver = SOLVERS[self.chosen_solver()]
        for name in self._special:
            if name not in solver.options:
                others = ", ".join(catalog.taking(name))
                raise InputError(f"solver {solver.name!r} cannot take {name}; these can: {others}")

    @cached_property
    def _special(self) -> list[str]:
        """The options in use that only some solvers take."""
        values = vars(self)
        return [
            name
            for name in catalog.SPECIAL_OPTIONS
            if (value := values[name]) is not _DEFAULTS[name] and not (name == "l1" and value == 0)
        ]

    def chosen_solver(self, wide: bool = False) -> str:
        """The solver itself, or for "auto" the fastest one that honours the other options."""
        if self.solver != "auto":
            return self.solver
        given = self._special
        return catalog.choose(given, wide).name if given else catalog.DIRECT.name


_DEFAULTS = {field.name: field.default for field in fields(Options)}
_remembered = lru_cache(maxsize=256, typed=True)(Options)
_PLAIN = frozenset([type(None), bool, int, float, str])


def checked_options(*values: Any) -> Options:
    """`Options(*values)`. Checking costs as much as a small fit, so plain values are remembered."""
    return (_remembered if _PLAIN.issuperset(map(type, values)) else Options)(*values)

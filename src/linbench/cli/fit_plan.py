"""What `linbench fit` was asked to do, checked before any data is read."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

from linbench import InputError


@dataclass(frozen=True)
class Plan:
    """`options` go to every fit. `candidates` lists the values to try for l1, l2 and degree."""

    options: dict[str, Any]
    candidates: dict[str, list[Any]]
    test_size: float | None
    folds: int | None
    shuffle: bool
    level: float
    robust: bool
    compare: bool
    log_every: int | None
    plot: bool

    def __post_init__(self) -> None:
        from linbench.model.options import Options

        for name, values in self.candidates.items():
            if len(values) > 1 and self.folds is None:
                raise InputError(
                    f"--{name} has {len(values)} values: add --cv 5 to choose among them"
                    " (a decimal mark is written as a point)"
                )
        if not self.shuffle and self.folds is None:
            raise InputError("--no-shuffle applies to the folds of --cv, which is not given")
        for name, share in (("--test-size", self.test_size), ("--level", self.level)):
            if share is not None and not 0 < share < 1:
                raise InputError(f"{name} must lie between 0 and 1, not {share:g}")
        for values in map(list, product(*self.candidates.values())):
            Options(**self.options, **dict(zip(self.candidates, values, strict=True)))


def numbers(option: str, text: str, kind: Callable[[str], Any] = float) -> list[Any]:
    """The values of an option that takes a comma-separated list."""
    try:
        return [kind(item) for item in text.split(",")]
    except ValueError:
        wanted = "whole numbers" if kind is int else "numbers"
        raise InputError(f"{option} takes {wanted} with commas between, not {text!r}") from None

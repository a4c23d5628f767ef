"""What is asked of a table's fit, checked before any data is read, and who hears of it."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from linbench import InputError


@dataclass(frozen=True)
class FitRequest:
    """`options` go to every fit. `candidates` lists the values to try for l1, l2 and degree."""

    options: dict[str, Any]
    candidates: dict[str, list[Any]]
    test_size: float | None = None
    folds: int | None = None
    shuffle: bool = True
    level: float = 0.95
    robust: bool = False
    compare: bool = False
    log_every: int | None = None
    plot: bool = False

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

    @property
    def backend(self) -> str:
        return self.options.get("backend", "auto")


class Listener:
    """Hears how the work goes. This one ignores it all."""

    def begin(self, stage: str) -> None: ...

    def note(self, message: str) -> None: ...

    def epoch_done(self, snapshot: Any) -> None: ...

    def part_read(self, parts: int) -> None: ...

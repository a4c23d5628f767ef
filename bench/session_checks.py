"""What a stored session must satisfy beyond its fields' types."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from linbench.bench.session import Cell, Session

_CHOICES = {
    "mode": ("epochs", "converge"),
    "kind": ("backend", "peer", "contender"),
    "dtype": ("float64", "float32"),
    "status": ("ok", "skipped", "wrong", "diverged", "failed", "timeout"),
}


def _cell_faults(cell: "Cell") -> Iterator[str]:
    for name, choices in _CHOICES.items():
        if getattr(cell, name) not in choices:
            yield f"{name} must be one of {', '.join(choices)}"
    if cell.status == "ok" and (cell.seconds is None or not cell.samples):
        yield "it is ok but has no times"


def faults(session: "Session") -> Iterator[str]:
    if "cpu" not in session.machine.devices:
        yield "machine.devices has no cpu"
    for position, cell in enumerate(session.cells):
        yield from (f"cells.{position}: {fault}" for fault in _cell_faults(cell))
    if len({cell.key for cell in session.cells}) < len(session.cells):
        yield "a cell is listed twice"

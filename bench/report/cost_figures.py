"""Charts of what a fit costs beside its time: start-up, memory, and the machine's capacity."""

from collections.abc import Callable, Iterator

from linbench.bench.analysis.ranking import estimate_of, grouped
from linbench.bench.report import payback
from linbench.bench.report.drawing import Painter, row, stacks
from linbench.bench.report.formatting import duration, memory, rounded
from linbench.bench.report.labels import MODES
from linbench.bench.report.overlay import Entry, View
from linbench.bench.sessions.record import Cell
from linbench.model.plots.saving import Figure

_PARTS = ("import", "transfer", "compile", "solve")


def _at_largest(entries: list[Entry]) -> list[Entry]:
    largest = max((entry.size for entry in entries), default=None)
    return [entry for entry in entries if entry.size == largest]


def costs(view: View, painter: Painter) -> Iterator[Figure]:
    fits, fixed = view.timed("converge"), view.timed("epochs")
    starts = {
        name: payback.start_up([entry.cell for entry in own], own[0].session.cells)
        for name, own in grouped(fits or fixed, lambda entry: entry.name).items()
    }
    transfers = {(e.name, e.size): e.cell.transfer_seconds or 0.0 for e in fixed}
    by_size = grouped(fits or fixed, lambda entry: entry.size)
    for size in sorted({min(by_size), max(by_size)} if by_size else ()):
        costs = []
        for entry in by_size[size]:
            importing, compiling = starts[entry.name]
            solving, moving = estimate_of(entry.cell).seconds, transfers.get((entry.name, size), 0)
            if fits:  # a whole fit's time includes the transfer
                moving = min(moving, solving)
                solving -= moving
            costs.append((entry, (importing, moving, compiling, solving)))
        rows = [
            row(entry, _split(entry, starts[entry.name]), part=part)
            | {"start": sum(parts[:at]), "x": sum(parts[: at + 1]), "time": duration(parts[at])}
            for entry, parts in sorted(costs, key=lambda cost: sum(cost[1]))
            for at, part in enumerate(_PARTS)
        ]
        title = f"From a new process to the first answer at {size}"
        note = f"The start, plus one warm call.{view.only(size)}"
        yield Figure(title, stacks(rows, _PARTS, "seconds"), note)


def _split(entry: Entry, start: payback.StartUp) -> str:
    return f"{duration(sum(start))} + {duration(estimate_of(entry.cell).seconds)}"


def memory_used(view: View, painter: Painter) -> Iterator[Figure]:
    entries = _at_largest(view.timed("converge") or view.timed("epochs"))
    measures: dict[str, Callable[[Cell], int | None]] = {
        "Peak memory of the process": lambda cell: cell.peak_bytes,
        "Memory added while solving": _added_bytes,
        "Peak GPU memory": lambda cell: cell.peak_device_bytes,
    }
    for title, measure in measures.items():
        used = ((entry, measure(entry.cell)) for entry in entries)
        if rows := [row(e, memory(size), x=size / 1e6) for e, size in used if size is not None]:
            rows.sort(key=lambda row: row["x"])
            size = entries[0].size
            yield Figure(title, painter.bars(rows, "MB"), f"At {size}.{view.only(size)}")


def _added_bytes(cell: Cell) -> int | None:
    if cell.peak_bytes is None or cell.baseline_bytes is None:
        return None
    return max(0, cell.peak_bytes - cell.baseline_bytes)


def share_of_limit(entry: Entry) -> float | None:
    """The least time in which the device could read the data and do the sums, over the real one."""
    cell = entry.cell
    device = entry.session.machine.devices.get(cell.device)
    if device is None:
        return None
    demands = (
        (cell.least_bytes, device.read_bytes_per_second),
        (cell.least_flops, device.flops_per_second.get(cell.dtype)),
    )
    floors = [work / rate for work, rate in demands if work and rate]
    return max(floors) / estimate_of(cell).seconds if floors else None


def limit(view: View, painter: Painter) -> Iterator[Figure]:
    entries = view.timed("epochs") or view.timed("converge")
    shares = [(entry, share_of_limit(entry)) for entry in _at_largest(entries)]
    if rows := [row(e, f"{rounded(100 * s, 2)}%", x=100 * s) for e, s in shares if s is not None]:
        rows.sort(key=lambda row: -row["x"])
        size = shares[0][0].size
        note = f"At {size}, {MODES[entries[0].cell.mode]}.{view.only(size)}"
        yield Figure("Share of the limit", painter.bars(rows, "% of the limit", end=100), note)

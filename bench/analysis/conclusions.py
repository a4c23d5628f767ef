"""From what was measured of a cell to its figures, flags and status. Nothing else sets those."""

import math
from collections.abc import Iterable
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from linbench.bench.analysis import plausibility, ranking
from linbench.bench.sessions.record import FLAGS, Cell, Machine, Process, Status


class Calls(NamedTuple):
    """Consecutive calls of one cell, each of them checked."""

    seconds: tuple[float, ...]
    error: float  # the worst
    epochs: int | None
    fault: str  # why the last call's result is wrong
    baseline_bytes: int
    peak_bytes: int
    peak_device_bytes: int | None
    transfers: tuple[float, ...] = ()  # the seconds of each untimed set-up
    cause: str = ""  # of the fault, as far as it shows without probing


class Samples(NamedTuple):
    """All that one process has measured of a cell so far."""

    process: Process
    accuracy: str = ""
    tolerance: float | None = None
    flags: frozenset[str] = frozenset()  # those that are seen, and not inferred
    calls: tuple[Calls, ...] = ()
    trace: list[list[float]] | None = None
    failure: tuple[Status, str] | None = None  # with its reason
    cause: str = ""
    output: str = ""
    learning_rate: float | None = None


def skipped(cell: Cell, reason: str, *flags: str) -> Cell:
    return replace(cell, reason=reason, flags=list(flags))


def conclude(earlier: Cell, samples: Samples, machine: Machine) -> Cell:
    """The cell that follows from its earlier processes and from one more's samples."""
    cell = replace(
        earlier,
        accuracy=samples.accuracy or earlier.accuracy,
        tolerance=samples.tolerance or earlier.tolerance,
        flags=sorted({*earlier.flags, *samples.flags}),
        trace=samples.trace or earlier.trace,
        cause=samples.cause,
        output=samples.output or earlier.output,
        learning_rate=samples.learning_rate or earlier.learning_rate,
    )
    if samples.calls:
        cell = _with_calls(cell, samples.calls)
    if samples.process.rounds:
        # An interrupted process's rounds were not interleaved with the ones that followed.
        whole = (process for process in cell.processes if process.finished)
        cell = timed(cell, [*whole, samples.process], machine)
    if samples.failure:
        cell = replace(cell, status=samples.failure[0], reason=samples.failure[1])
        cell = replace(cell, seconds=None, seconds_low=None, seconds_high=None)
    return cell


def _with_calls(cell: Cell, calls: tuple[Calls, ...]) -> Cell:
    worst = max(cell.theta_error or 0.0, *(one.error for one in calls))
    on_device = cell.peak_device_bytes, *(one.peak_device_bytes for one in calls)
    return replace(
        cell,
        theta_error=worst if math.isfinite(worst) else None,
        epochs=calls[-1].epochs,
        baseline_bytes=cell.baseline_bytes or calls[0].baseline_bytes,
        peak_bytes=max(cell.peak_bytes or 0, *(one.peak_bytes for one in calls)),
        peak_device_bytes=max(filter(None, on_device), default=None),
    )


def timed(cell: Cell, processes: list[Process], machine: Machine) -> Cell:
    """The cell, if these processes timed it and every call was right."""
    seconds, low, high = ranking.estimate(processes)
    passes, size, flops = plausibility.least_work(cell)
    doubts = {
        "impossible": seconds < plausibility.fastest_possible(cell, machine),
        "noisy": (plausibility.spread(processes) or 0) > plausibility.NOISY_CELL,
    }
    return replace(
        cell,
        status="ok",
        reason=FLAGS["impossible"] if doubts["impossible"] else "",
        flags=sorted(flag for flag in {*cell.flags, *doubts} if doubts.get(flag, True)),
        processes=processes,
        seconds=seconds,
        seconds_low=low,
        seconds_high=high,
        first_call_seconds=processes[0].first_call_seconds,
        import_seconds=_median(process.import_seconds for process in processes),
        transfer_seconds=_median(process.transfer_seconds for process in processes),
        least_bytes=passes * size,
        least_flops=passes * flops,
    )


def noise(cells: list[Cell]) -> tuple[float | None, bool]:
    """The typical spread between a cell's rounds, and whether that is too much to rank on."""
    typical = _median(plausibility.spread(cell.processes) for cell in cells if cell.status == "ok")
    return typical, (typical or 0) > plausibility.NOISY_MACHINE


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None

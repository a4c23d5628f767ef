"""The timer's checks on itself: times that cannot be true, and a machine too noisy to rank on."""

from statistics import median, quantiles

from linbench.bench.analysis.ranking import round_times
from linbench.bench.sessions.record import FLAGS, Cell, Device, Machine, Session

# The limits were themselves measured, perhaps under load, and virtual machines understate caches.
_BANDWIDTH_MARGIN = 4
_ARITHMETIC_MARGIN = 2
_UNKNOWN_CACHE_BYTES = 1 << 27
NOISY_CELL = 0.5
NOISY_MACHINE = 0.25


def set_flag(cell: Cell, flag: str, raised: bool) -> None:
    cell.flags = sorted({*cell.flags, flag} if raised else set(cell.flags) - {flag})


def least_work(cell: Cell) -> tuple[int, int, int]:
    """Passes over the data that no implementation can avoid, and each one's bytes and flops."""
    stepwise = cell.mode == "epochs" and cell.solver != "cd-gram"
    values = cell.rows * (cell.features + 1)
    size = values * (4 if cell.dtype == "float32" else 8)
    return (cell.epochs or 1, size, 4 * values) if stepwise else (1, size, 2 * values)


def fastest_possible(cell: Cell, device: Device) -> float:
    passes, size, flops = least_work(cell)
    if not device.read_bytes_per_second:
        return 0.0
    uncached = size - (device.cache_bytes or _UNKNOWN_CACHE_BYTES)
    reading = uncached / (device.read_bytes_per_second * _BANDWIDTH_MARGIN)
    return passes * max(reading, flops / (device.flops_per_second[cell.dtype] * _ARITHMETIC_MARGIN))


def spread(cell: Cell) -> float | None:
    """The interquartile range of the rounds, over their median."""
    times = round_times(cell.processes)
    if len(times) < 4:
        return None
    lower, middle, upper = quantiles(times, method="inclusive")
    return (upper - lower) / middle


def review(cell: Cell, machine: Machine) -> None:
    """Flag a timed cell as its samples deserve."""
    passes, size, flops = least_work(cell)
    cell.least_bytes, cell.least_flops = passes * size, passes * flops
    remote = cell.backend == "dask" and cell.workers is None
    floor = 0.0 if remote else fastest_possible(cell, machine.devices[cell.device])
    set_flag(cell, "impossible", (cell.seconds or 0) < floor)
    set_flag(cell, "noisy", (spread(cell) or 0) > NOISY_CELL)
    if "impossible" in cell.flags:
        cell.reason = FLAGS["impossible"]


def review_noise(session: Session) -> None:
    spreads = [spread(cell) for cell in session.cells if cell.status == "ok"]
    known = [value for value in spreads if value is not None]
    session.noise = median(known) if known else None
    session.noisy = (session.noise or 0) > NOISY_MACHINE
